// Lets the rules of `ir/ops` run on tensors, through dispatch.
#pragma once

#include "frontend/dispatch/dispatch.h"

namespace lamina::frontend {

// Keeps every tensor that it has seen alive, so it should not outlive one rule.
class TensorBuilder : public ir::Builder {
 public:
  ir::Value Wrap(Tensor tensor);
  // A value of which only the type may be used.
  ir::Value Placeholder(ir::TensorType type);
  // Null for none.
  Tensor Unwrap(ir::Value value) const;
  Tensors Unwrap(const ir::Values& values) const;

  ir::Values Apply(const ir::OpDef& op, const ir::Values& operands,
                   const ir::Attrs& attrs = {}) override;
  ir::Value Constant(Number value) override { return Wrap(WrapNumber(value, /*is_literal=*/true)); }

 private:
  Tensors tensors_;
};

// The results of a composite, from its parts. Those that it `updates` are not yet written.
Tensors ExpandOn(const ir::OpDef& op, const Tensors& operands, const ir::Attrs& attrs);

}  // namespace lamina::frontend
