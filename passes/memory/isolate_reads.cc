#include "ir/dialect/aliases.h"
#include "ir/dialect/conversions.h"
#include "ir/dialect/ir_builder.h"
#include "ir/ops/elementwise.h"
#include "ir/ops/views.h"
#include "passes/memory/budget.h"
#include "passes/memory/overwrites.h"
#include "passes/passes.h"
#include "passes/walk.h"

namespace lamina::passes {
namespace {

// A view, with each dimension along which it repeats itself cut to size 1.
ir::ViewMap WithoutRepeats(ir::ApplyOp view) {
  ir::ViewMap map = ir::ViewMap::FromAttrs(ir::OpSignature(view));
  for (size_t dim = 0; dim < map.sizes.size(); ++dim) {
    if (map.axes[dim] == ir::ViewMap::kNoAxis) map.sizes[dim] = 1;
  }
  return map;
}

class Isolator {
 public:
  explicit Isolator(mlir::Block& block) {
    for (mlir::Operation& op : block) positions_.try_emplace(&op, positions_.size());
  }

  void Isolate(mlir::Value memory, mlir::Operation* writer) {
    writer_ = writer;
    late_.clear();
    Collect(memory);
    int64_t bytes = 0;
    for (const auto& [value, uses] : late_) bytes += BytesOf(value);
    // Then the writer may as well work on a copy. But an argument may be a mere slice of the
    // output.
    if (bytes >= EstimateBytes(writer->getResult(0))) return;
    for (const auto& [value, uses] : late_) {
      const mlir::Value copy = Copy(value);
      for (mlir::OpOperand* use : uses) use->set(copy);
    }
  }

 private:
  // An update may read what it is about to write only through ops that fusion can cut short.
  bool IsLate(mlir::OpOperand& use) const {
    if (use.getOwner() == writer_)
      return ir::IsUpdate(mlir::dyn_cast<ir::ApplyOp>(writer_)) && use.getOperandNumber() > 0;
    return positions_.lookup(use.getOwner()) > positions_.at(writer_);
  }

  void Collect(mlir::Value value) {
    for (mlir::OpOperand& use : value.getUses()) {
      mlir::Operation* user = use.getOwner();
      if (user->getNumResults() == 1 && ir::ViewedValue(user->getResult(0))) {
        Collect(user->getResult(0));
      } else if (IsLate(use)) {
        late_[value].push_back(&use);
      }
    }
  }

  static int64_t BytesOf(mlir::Value value) {
    ir::ApplyOp view = ir::DefiningOp(value, ir::OpKind::kView);
    return view ? EstimateBytes(ir::TypeOf(value).With(WithoutRepeats(view).sizes))
                : EstimateBytes(value);
  }

  // The views that lead to `value` may come after the writer, so they are made again before it.
  ir::Value Rebuild(ir::IrBuilder& builder, mlir::Value value) const {
    const mlir::Value source = ir::ViewedValue(value);
    auto alias = value.getDefiningOp<ir::ApplyOp>();
    if (!source || positions_.lookup(alias) < positions_.at(writer_)) return builder.Wrap(value);
    return ir::Apply(alias.getDef(), {Rebuild(builder, source)}, ir::OpSignature(alias)->attrs());
  }

  mlir::Value Copy(mlir::Value value) const {
    ir::IrBuilder builder(writer_);
    ir::ApplyOp view = ir::DefiningOp(value, ir::OpKind::kView);
    const ir::Value part =
        view ? ir::View(Rebuild(builder, view.getOperand(0)), WithoutRepeats(view))
             : Rebuild(builder, value);
    return builder.Unwrap(ir::BroadcastTo(ir::Apply(ir::kClone, {part}), ir::TypeOf(value).shape));
  }

  llvm::DenseMap<mlir::Operation*, size_t> positions_;  // An op that is added counts as the first.
  mlir::Operation* writer_ = nullptr;
  llvm::MapVector<mlir::Value, llvm::SmallVector<mlir::OpOperand*, 2>> late_;
};

}  // namespace

void IsolateReads(mlir::func::FuncOp graph) {
  bool has_writes = false;
  ForEachBlock(graph.front(), [&](mlir::Block& block) {
    const Overwrites overwrites = FindOverwrites(block);
    if (overwrites.empty()) return;
    has_writes = true;
    Isolator isolator(block);
    for (const auto& [memory, writer] : overwrites) isolator.Isolate(memory, writer);
  });
  if (has_writes) EraseDeadOps(graph.front());
}

}  // namespace lamina::passes
