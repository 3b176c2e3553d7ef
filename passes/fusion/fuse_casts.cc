#include "ir/dialect/aliases.h"
#include "ir/dialect/conversions.h"
#include "ir/dialect/ir_builder.h"
#include "ir/dialect/memory_attrs.h"
#include "ir/ops/elementwise.h"
#include "ir/ops/library.h"
#include "passes/memory/overwrites.h"
#include "passes/passes.h"
#include "passes/walk.h"

namespace lamina::passes {
namespace {

// The float32 argument that `value` is a cast of, with any views before and after the cast.
mlir::Value CastArgument(mlir::Value value) {
  while (ir::ApplyOp view = ir::DefiningOp(value, ir::OpKind::kView)) value = view.getOperand(0);
  auto cast = value.getDefiningOp<ir::ApplyOp>();
  if (!cast || &cast.getDef() != &ir::kCast ||
      ir::TypeOf(cast.getOperand(0)).dtype != DType::kFloat32)
    return nullptr;
  const mlir::Value source = ir::BehindViews(cast.getOperand(0));
  return mlir::isa<mlir::BlockArgument>(source) ? source : nullptr;
}

mlir::Value WithoutCast(ir::IrBuilder& builder, mlir::Value value) {
  auto op = value.getDefiningOp<ir::ApplyOp>();
  if (op.getKind() != ir::OpKind::kView) return op.getOperand(0);
  const ir::Value source = builder.Wrap(WithoutCast(builder, op.getOperand(0)));
  return builder.Unwrap(ir::Apply(op.getDef(), {source}, ir::OpSignature(op)->attrs()));
}

void FuseCastsIn(mlir::Block& block) {
  const Overwrites overwrites = FindOverwrites(block);
  llvm::DenseSet<mlir::Operation*> passed;
  ForEachOp(block, [&](mlir::Operation* any) {
    passed.insert(any);
    auto op = mlir::dyn_cast<ir::ApplyOp>(any);
    const ir::OpDef* casting =
        op && op.getKind() == ir::OpKind::kLibrary ? ir::CastingForm(op.getDef()) : nullptr;
    if (casting == nullptr) return;
    const ir::TensorType first = ir::TypeOf(op.getOperand(0));
    if (!IsHalf(first.dtype) || first.device.value_or(Device{}).is_cuda()) return;
    // An argument that has been replaced by then would have to be copied.
    const auto is_fusable = [&](mlir::Value operand) {
      const mlir::Value argument = CastArgument(operand);
      return argument && !passed.contains(overwrites.lookup(argument));
    };
    if (llvm::none_of(op.getOperands().drop_front(), is_fusable)) return;
    ir::IrBuilder builder(op);
    ir::Values operands = {builder.Wrap(op.getOperand(0))};
    for (const mlir::Value operand : op.getOperands().drop_front())
      operands.push_back(
          builder.Wrap(is_fusable(operand) ? WithoutCast(builder, operand) : operand));
    for (size_t i = 0; i < operands.size(); ++i) op.setOperand(i, builder.Unwrap(operands[i]));
    op.setCallee(casting->name);
  });
}

}  // namespace

void FuseCasts(mlir::func::FuncOp graph) {
  ForEachBlock(graph.front(), FuseCastsIn);
  EraseDeadOps(graph.front());
}

}  // namespace lamina::passes
