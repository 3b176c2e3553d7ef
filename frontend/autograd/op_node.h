// The node of an op that `ir/ops` defines: its backward pass is the op's `gradient`.
#pragma once

#include <span>

#include "frontend/autograd/node.h"

namespace lamina::frontend {

// Undoes the broadcasting, promotion and transfer that an op applied to an operand of this type.
ir::Value ConformGradient(ir::Value grad, const ir::TensorType& type);

class OpNode : public Node {
 public:
  // Made before the op runs. An operand that shares memory with one of `overwritten` is copied, if
  // the gradient needs it.
  OpNode(std::shared_ptr<const OpForm> form, std::span<const Tensor> operands,
         std::span<const Tensor> overwritten = {});
  // After the op has run: keeps what the gradient reads, and becomes the history of the results
  // that are differentiable.
  void AttachResults(std::span<const Tensor> results);

  std::string name() const override;
  Tensors Backward(Tensors grads, const NeedsGrad& needs) override;
  void Release() override;
  std::optional<ir::ViewMap> view_map() const override;
  bool is_predictable() const override { return !form_->op->has_effect; }

 private:
  std::shared_ptr<const OpForm> form_;
  std::vector<SavedTensor> saved_;  // The operands and then the results; empty if it has none.
  bool is_released_ = false;
};

}  // namespace lamina::frontend
