#include "frontend/dispatch/tensor_builder.h"

#include "frontend/modes.h"

namespace lamina::frontend {

ir::Value TensorBuilder::Wrap(Tensor tensor) {
  return NewValue(tensors_.emplace_back(std::move(tensor))->type());
}

ir::Value TensorBuilder::Placeholder(ir::TensorType type) {
  tensors_.emplace_back();
  return NewValue(std::move(type));
}

Tensor TensorBuilder::Unwrap(ir::Value value) const {
  if (!value) return nullptr;
  const Tensor& tensor = tensors_[value.id()];
  Require(tensor != nullptr, ErrorKind::kInternal, "a gradient uses a value of ", value.type(),
          " that was not saved");
  return tensor;
}

Tensors TensorBuilder::Unwrap(const ir::Values& values) const {
  Tensors tensors;
  tensors.reserve(values.size());
  for (const ir::Value value : values) tensors.push_back(Unwrap(value));
  return tensors;
}

ir::Values TensorBuilder::Apply(const ir::OpDef& op, const ir::Values& operands,
                                const ir::Attrs& attrs) {
  ir::Values values;
  for (Tensor& result : frontend::Apply(op, Unwrap(operands), attrs))
    values.push_back(Wrap(std::move(result)));
  return values;
}

Tensors ExpandOn(const ir::OpDef& op, const Tensors& operands, const ir::Attrs& attrs) {
  const Override autocast(CurrentModes().autocast, {});
  TensorBuilder builder;
  ir::Values values;
  for (const Tensor& operand : operands) values.push_back(builder.Wrap(operand));
  return builder.Unwrap(op.expand(ir::Call(builder, op, values, attrs)));
}

}  // namespace lamina::frontend
