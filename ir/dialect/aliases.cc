#include "ir/dialect/aliases.h"

#include "ir/dialect/conversions.h"
#include "ir/ops/view_map.h"

namespace lamina::ir {

mlir::Value ViewedValue(mlir::Value value) {
  auto op = value.getDefiningOp<ApplyOp>();
  if (!op) return nullptr;
  const OpKind kind = op.getKind();
  return kind == OpKind::kView || kind == OpKind::kReshape ? op.getOperand(0) : nullptr;
}

mlir::Value BehindViews(mlir::Value value) {
  while (const mlir::Value source = ViewedValue(value)) value = source;
  return value;
}

mlir::Value BehindRearrangements(mlir::Value value) {
  while (const mlir::Value source = ViewedValue(value)) {
    if (ApplyOp view = DefiningOp(value, OpKind::kView)) {
      const ViewMap map = ViewMap::FromAttrs(OpSignature(view));
      const Shape shape = TypeOf(source).shape;
      if (!map.Inverse(shape) && !map.IsSplit(shape)) break;
    }
    value = source;
  }
  return value;
}

bool IsCarried(mlir::Value value) {
  const auto argument = mlir::dyn_cast<mlir::BlockArgument>(value);
  auto loop = argument ? mlir::dyn_cast<WhileOp>(argument.getOwner()->getParentOp()) : nullptr;
  return loop && argument.getArgNumber() < loop.getNumResults();
}

}  // namespace lamina::ir
