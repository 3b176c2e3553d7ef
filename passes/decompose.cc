#include "ir/dialect/conversions.h"
#include "ir/dialect/ir_builder.h"
#include "ir/ops/attention.h"
#include "ir/ops/complex.h"
#include "ir/ops/elementwise.h"
#include "ir/ops/library.h"
#include "passes/passes.h"
#include "passes/walk.h"

namespace lamina::passes {
namespace {

enum class Treatment : uint8_t { kKeep, kWiden, kExpand, kSplit };

Treatment ForLibrary(const ir::Signature& op) {
  const DType dtype = op.type(0).dtype;
  if (llvm::any_of(op.types(), [](const auto* type) { return type->is_empty(); }))
    return Treatment::kExpand;
  const bool is_cuda = op.device().value_or(Device{}).is_cuda();
  if (!IsFloat(dtype))
    return !is_cuda && IsInteger(dtype) && ItemSize(dtype) == 1 ? Treatment::kKeep
                                                                : Treatment::kExpand;
  if (&op.op() == &ir::kBlockedAttention || &op.op() == &ir::kBlockedAttentionGradient)
    return is_cuda ? Treatment::kExpand : Treatment::kKeep;
  if (&op.op() == &ir::kRecurrence || &op.op() == &ir::kRecurrenceGradient)
    return !is_cuda && dtype == DType::kFloat32 ? Treatment::kKeep : Treatment::kExpand;
  if (&op.op() == &ir::kQuantizedGemm) {
    const auto is_read = [](const auto* type) {
      return !IsFloat8(type->dtype) && type->dtype != DType::kFloat64;
    };
    return !is_cuda && llvm::all_of(op.types(), is_read) ? Treatment::kKeep : Treatment::kExpand;
  }
  // cuDNN has no such call, and narrow groups of all runs together fill more lanes.
  if (&op.op() == &ir::kStackedWeightGradients && (is_cuda || op.Int("groups") != 1))
    return Treatment::kExpand;
  return IsFloat8(dtype) ? Treatment::kWiden : Treatment::kKeep;
}

// Builds primitives only, by expanding whatever else it is given.
class Decomposer : public ir::IrBuilder {
 public:
  Decomposer(mlir::Operation* before, bool use_libraries)
      : IrBuilder(before), use_libraries_(use_libraries) {}

  Treatment TreatmentOf(const ir::Signature& op) const {
    if (op.op().kind == ir::OpKind::kComposite) return Treatment::kExpand;
    if (op.op().complex.split != nullptr && ir::InvolvesComplex(op)) return Treatment::kSplit;
    if (op.op().kind != ir::OpKind::kLibrary) return Treatment::kKeep;
    return use_libraries_ ? ForLibrary(op) : Treatment::kExpand;
  }

  ir::Values Apply(const ir::OpDef& op, const ir::Values& operands,
                   const ir::Attrs& attrs) override {
    const ir::Call call(*this, op, operands, attrs);
    const Treatment treatment = TreatmentOf(call);
    if (treatment == Treatment::kKeep) return IrBuilder::Apply(op, operands, attrs);
    if (treatment == Treatment::kExpand) return op.expand(call);
    if (treatment == Treatment::kSplit) return op.complex.split(call);
    ir::Values wide;
    for (const ir::Value operand : operands) wide.push_back(ir::Widen(operand));
    return {ir::Cast(Apply(op, wide, attrs).front(), operands.front().dtype())};
  }

 private:
  bool use_libraries_;
};

void DecomposeAll(mlir::func::FuncOp graph, bool use_libraries) {
  ForEachNestedOp(graph.front(), [&](mlir::Operation* op) {
    auto apply = mlir::dyn_cast<ir::ApplyOp>(op);
    if (!apply || (apply.getKind() != ir::OpKind::kComposite &&
                   apply.getKind() != ir::OpKind::kLibrary && !ir::TouchesComplex(op))) {
      return;
    }
    const ir::OpSignature signature(apply);
    Decomposer builder(op, use_libraries);
    if (builder.TreatmentOf(signature) == Treatment::kKeep) return;
    builder.Replace(
        op, builder.Apply(apply.getDef(), builder.Wrap(op->getOperands()), signature->attrs()));
  });
}

}  // namespace

void Decompose(mlir::func::FuncOp graph) { DecomposeAll(graph, /*use_libraries=*/true); }

void ExpandLibraryCalls(mlir::func::FuncOp graph) { DecomposeAll(graph, /*use_libraries=*/false); }

}  // namespace lamina::passes
