#include "ir/dialect/ir_builder.h"

#include "ir/dialect/conversions.h"
#include "ir/ops/views.h"

namespace lamina::ir {

Value IrBuilder::Adopt(mlir::Value value, TensorType type) {
  values_.push_back(value);
  return NewValue(std::move(type));
}

Value IrBuilder::Wrap(mlir::Value value) { return Adopt(value, ImportType(value.getType())); }

Values IrBuilder::Wrap(mlir::ValueRange values) {
  Values wrapped;
  for (const mlir::Value value : values) wrapped.push_back(Wrap(value));
  return wrapped;
}

Values IrBuilder::Apply(const OpDef& op, const Values& operands, const Attrs& attrs) {
  if (checks_hold_ && op.kind == OpKind::kCheck) return {};
  mlir::MLIRContext* context = builder_.getContext();
  Types types = Infer(Call(*this, op, operands, attrs));
  llvm::SmallVector<mlir::Value> inputs;
  for (const Value operand : operands) inputs.push_back(Unwrap(operand));
  llvm::SmallVector<mlir::Type> outputs;
  for (const TensorType& type : types) outputs.push_back(ExportType(context, type));
  auto apply = builder_.create<ApplyOp>(location_, outputs, llvm::StringRef(op.name), inputs,
                                        ExportAttrs(context, op, attrs));
  if (checks_hold_ && op.kind == OpKind::kComposite)
    apply->setDiscardableAttr(kChecksHoldAttr, builder_.getUnitAttr());
  Values results;
  for (size_t i = 0; i < types.size(); ++i) {
    results.push_back(Adopt(apply.getResult(i), std::move(types[i])));
  }
  return results;
}

Value IrBuilder::Constant(Number value) {
  const mlir::TypedAttr attribute = ExportNumber(builder_.getContext(), value);
  return Adopt(builder_.create<ConstantOp>(location_, attribute.getType(), attribute),
               TensorType::OfNumber(value.dtype()));
}

mlir::Value IrBuilder::InPlaceOf(mlir::Value old, Value value) {
  const TensorType declared = ir::TypeOf(old);
  Require(MayEqual(value.type(), declared), ErrorKind::kInternal, "a result of type ", declared,
          " was replaced by ", value.type());
  if (value.shape() != declared.shape) value = View(value, ViewMap::Identity(declared.shape));
  return Unwrap(value);
}

void IrBuilder::Replace(mlir::Operation* op, const Values& results) {
  Require(results.size() == op->getNumResults(), ErrorKind::kInternal, "an op with ",
          op->getNumResults(), " results was replaced by ", results.size(), " values");
  for (auto [old, result] : llvm::zip(op->getResults(), results))
    old.replaceAllUsesWith(InPlaceOf(old, result));
  op->erase();
}

}  // namespace lamina::ir
