#include "ir/dialect/aliases.h"
#include "ir/dialect/conversions.h"
#include "passes/memory/budget.h"
#include "passes/memory/overwrites.h"
#include "passes/passes.h"
#include "passes/walk.h"

namespace lamina::passes {
namespace {

constexpr int kFarthestMove = 32;

bool IsAlias(mlir::Operation* op) {
  return op->getNumResults() == 1 && ir::ViewedValue(op->getResult(0));
}

bool IsOfKind(mlir::Operation* op, ir::OpKind kind) {
  return op->getNumResults() == 1 && ir::DefiningOp(op->getResult(0), kind);
}

bool Reads(mlir::Operation* op, mlir::Value memory) {
  return llvm::any_of(op->getOperands(),
                      [&](mlir::Value it) { return ir::BehindViews(it) == memory; });
}

class Sinker {
 public:
  Sinker(ir::ApplyOp contraction, const Overwrites& overwrites)
      : contraction_(contraction), product_(contraction.getResult(0)), overwrites_(overwrites) {}

  void Run() {
    llvm::SmallVector<mlir::Operation*> moved = {contraction_};
    mlir::Operation* next = contraction_->getNextNode();
    for (int distance = 0; distance < kFarthestMove; ++distance, next = next->getNextNode()) {
      if (!Reads(next, product_)) {
        if (!MayPass(next)) return;
      } else if (IsAlias(next)) {
        moved.push_back(next);
      } else {
        // Of two products that a fusion reads, the later keeps it.
        if (!mlir::isa<ir::FusionOp>(next) || ReadsSibling(next)) return;
        for (mlir::Operation* op : moved) op->moveBefore(next);
        return;
      }
    }
  }

 private:
  bool ReadsSibling(mlir::Operation* op) const {
    return llvm::any_of(siblings_, [&](mlir::Value sibling) { return Reads(op, sibling); });
  }

  // Only what keeps little more memory alive: small fusions, and a sibling with its epilogue.
  bool MayPass(mlir::Operation* op) {
    if (IsAlias(op) || IsOfKind(op, ir::OpKind::kEmpty)) return true;
    const auto operands = llvm::map_range(contraction_.getOperands(), ir::BehindViews);
    if (IsOfKind(op, ir::OpKind::kLibrary)) {
      siblings_.push_back(op->getResult(0));
      return llvm::any_of(operands, [&](mlir::Value operand) { return Reads(op, operand); });
    }
    auto fusion = mlir::dyn_cast<ir::FusionOp>(op);
    if (!fusion ||
        llvm::any_of(operands, [&](mlir::Value it) { return overwrites_.lookup(it) == op; }) ||
        llvm::any_of(fusion.getOps<ir::ApplyOp>(),
                     [](ir::ApplyOp it) { return it.getKind() == ir::OpKind::kCheck; })) {
      return false;
    }
    const auto is_small = [&](mlir::Value it) {
      return EstimateBytes(it) <= EstimateBytes(product_);
    };
    return ReadsSibling(op) ||
           (fusion.getSpace().size() <= 1 && llvm::all_of(fusion.getResults(), is_small));
  }

  ir::ApplyOp contraction_;
  mlir::Value product_;
  const Overwrites& overwrites_;
  llvm::SmallVector<mlir::Value> siblings_;
};

}  // namespace

void SinkContractions(mlir::func::FuncOp graph) {
  ForEachBlock(graph.front(), [](mlir::Block& block) {
    const Overwrites overwrites = FindOverwrites(block);
    for (ir::ApplyOp op : llvm::to_vector(block.getOps<ir::ApplyOp>())) {
      if (IsOfKind(op, ir::OpKind::kLibrary) &&
          !ir::TypeOf(op.getResult(0)).device.value_or(Device{}).is_cuda())
        Sinker(op, overwrites).Run();
    }
  });
}

}  // namespace lamina::passes
