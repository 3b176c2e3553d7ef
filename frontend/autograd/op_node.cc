#include "frontend/autograd/op_node.h"

#include <cctype>

#include "frontend/autograd/history.h"
#include "frontend/dispatch/dispatch.h"
#include "frontend/dispatch/tensor_builder.h"
#include "frontend/modes.h"
#include "ir/ops/complex.h"
#include "ir/ops/creation.h"
#include "ir/ops/elementwise.h"
#include "ir/ops/reductions.h"

namespace lamina::frontend {

ir::Value ConformGradient(ir::Value grad, const ir::TensorType& type) {
  grad = ir::Cast(ir::SumTo(grad, type.shape), type.dtype);
  if (grad.type().device == type.device) return grad;
  return ir::Apply(ir::kTransfer, {grad}, {type.device.value_or(Device{})});
}

OpNode::OpNode(std::shared_ptr<const OpForm> form, std::span<const Tensor> operands,
               std::span<const Tensor> overwritten)
    : Node(GradientEdges(operands)), form_(std::move(form)) {
  const ir::SavedValues& needed = form_->saved;
  if (!needed.inputs.contains(true) && !needed.outputs.contains(true)) return;
  saved_.resize(operands.size() + form_->result_types.size());
  for (size_t i = 0; i < operands.size(); ++i) {
    const Tensor& operand = operands[i];
    if (!needed.inputs[i] && !operand->is_number()) continue;
    const bool is_overwritten = std::ranges::any_of(overwritten, [&](const Tensor& target) {
      return target && target->storage == operand->storage;
    });
    saved_[i] = SavedTensor(is_overwritten ? Apply(ir::kClone, {Detach(operand)}).front() : operand,
                            SavedTensor::Layout::kAny);
  }
}

void OpNode::AttachResults(std::span<const Tensor> results) {
  for (size_t i = 0; i < form_->saved.outputs.size(); ++i) {
    if (form_->saved.outputs[i])
      saved_[inputs().size() + i] = SavedTensor(results[i], SavedTensor::Layout::kAny);
  }
  for (const Tensor& result :
       results.first(ir::CountDifferentiable(*form_->op, form_->result_types)))
    SetHistory(result, shared_from_this());
}

// "log_softmax" gives "LogSoftmaxBackward".
std::string OpNode::name() const {
  std::string name;
  bool starts_word = true;
  for (const char letter : form_->op->name) {
    if (letter != '_') name += starts_word ? static_cast<char>(std::toupper(letter)) : letter;
    starts_word = letter == '_';
  }
  return name + "Backward";
}

Tensors OpNode::Backward(Tensors grads, const NeedsGrad& needs) {
  if (is_released_) FailReleased(*this);
  TensorBuilder builder;
  const auto restore = [&](size_t position, const ir::TensorType& type, const Edge& history) {
    if (saved_.empty() || !saved_[position]) return builder.Placeholder(type);
    return builder.Wrap(saved_[position].Unpack(*this, history));
  };
  ir::Values operands;
  for (size_t i = 0; i < inputs().size(); ++i)
    operands.push_back(restore(i, form_->operand_types[i], inputs()[i]));
  ir::Values results;
  for (size_t i = 0; i < form_->result_types.size(); ++i) {
    const Edge history =
        i < outputs().size() ? Edge{shared_from_this(), static_cast<int>(i)} : Edge{};
    results.push_back(restore(operands.size() + i, form_->result_types[i], history));
  }
  ir::Values result_grads;
  for (const Tensor& grad : grads) result_grads.push_back(grad ? builder.Wrap(grad) : ir::Value());
  const ir::Backward backward({builder, *form_->op, operands, form_->attrs},
                              {results, result_grads, needs, IsDifferentiating()});
  Tensors input_grads = builder.Unwrap(ir::Gradients(backward));
  input_grads.resize(inputs().size());  // A rule also lists the optional operands that are absent.
  return input_grads;
}

std::optional<ir::ViewMap> OpNode::view_map() const {
  if (form_->op->kind != ir::OpKind::kView) return std::nullopt;
  return ir::ViewMap::FromAttrs({*form_->op, {}, form_->attrs});
}

void OpNode::Release() {
  const auto holds_tensor = [&](size_t operand) {
    return form_->saved.inputs[operand] && !form_->operand_types[operand].is_number();
  };
  // As in PyTorch, a node that holds no tensor can be run again.
  is_released_ = form_->saved.outputs.contains(true);
  for (size_t i = 0; i < form_->saved.inputs.size(); ++i) is_released_ |= holds_tensor(i);
  if (is_released_) saved_.clear();
}

}  // namespace lamina::frontend
