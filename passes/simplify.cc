// Drives the dialect's folds and patterns, and shares repeated ops. MLIR's `canonicalize` and `cse`
// would do both without asking the memory budget, and would merge a checkpoint's recomputation with
// the original. They also iterate to a fixed point, where one walk in program order is enough.
#include <unordered_set>

#include "ir/dialect/conversions.h"
#include "ir/dialect/dialect.h"
#include "ir/ops/creation.h"
#include "mlir/IR/PatternMatch.h"
#include "passes/control_flow.h"
#include "passes/memory/budget.h"
#include "passes/passes.h"
#include "passes/walk.h"

namespace lamina::passes {
namespace {

using ir::OpKind;

// Value numbering: a repeated op that has to stay is still known to give what the first one gave.
class Numbering {
 public:
  mlir::Value NumberOf(mlir::Value value) const { return firsts_.lookup_or(value, value); }
  void NoteEqual(mlir::Value value, mlir::Value earlier) {
    const mlir::Value number = NumberOf(earlier);
    firsts_[value] = number;
  }

 private:
  llvm::DenseMap<mlir::Value, mlir::Value> firsts_;
};

// Hashes and compares ops. They are the same if only their locations differ, and their operands are
// known to be equal.
struct SameOp {
  using Equivalence = mlir::OperationEquivalence;

  size_t operator()(mlir::Operation* op) const {
    return Equivalence::computeHash(
        op, [&](mlir::Value operand) { return mlir::hash_value(numbering->NumberOf(operand)); },
        Equivalence::ignoreHashValue, Equivalence::IgnoreLocations);
  }
  bool operator()(mlir::Operation* a, mlir::Operation* b) const {
    const auto are_equal = [&](mlir::Value x, mlir::Value y) {
      return mlir::success(numbering->NumberOf(x) == numbering->NumberOf(y));
    };
    return Equivalence::isEquivalentTo(a, b, are_equal, nullptr, Equivalence::IgnoreLocations);
  }

  const Numbering* numbering;
};

class Simplifier : mlir::RewriterBase::Listener {
 public:
  Simplifier(mlir::Block& block, mlir::RewritePatternSet& patterns)
      : block_(block), patterns_(patterns), rewriter_(patterns.getContext()), budget_(block) {
    rewriter_.setListener(this);
  }

  void Run() {
    ForEachOp(block_, [&](mlir::Operation* op) {
      ++position_;
      Visit(op);
    });
  }

 private:
  void Visit(mlir::Operation* op) {
    if (auto apply = mlir::dyn_cast<ir::ApplyOp>(op); apply && apply.getDef().has_effect) return;
    mlir::Operation* before = op->getPrevNode();
    mlir::Operation* after = op->getNextNode();
    if (!Rewrite(op)) return Share(op);
    // What a pattern has built may itself be simplified.
    for (mlir::Operation* built = before ? before->getNextNode() : &after->getBlock()->front();
         built != after;) {
      Visit(std::exchange(built, built->getNextNode()));
    }
  }

  // Whether the op was replaced by simpler ones, which then stand in its place.
  bool Rewrite(mlir::Operation* op) {
    auto apply = mlir::dyn_cast<ir::ApplyOp>(op);
    if (!apply) return false;
    rewriter_.setInsertionPoint(op);
    return Fold(apply) || llvm::any_of(patterns_.getNativePatterns(), [&](const auto& pattern) {
             return mlir::succeeded(pattern->matchAndRewrite(op, rewriter_));
           });
  }

  bool Fold(ir::ApplyOp op) {
    llvm::SmallVector<mlir::OpFoldResult, 1> folded;
    if (mlir::failed(op->fold(folded))) return false;
    const mlir::Value old = op.getResult(0);
    auto next = mlir::dyn_cast<mlir::Value>(folded.front());
    if (!next) {
      next = rewriter_.create<ir::ConstantOp>(op.getLoc(), old.getType(),
                                              mlir::cast<mlir::Attribute>(folded.front()));
    }
    // The copy of a slice may be what lets a large tensor go.
    if (op.getKind() == OpKind::kElementwise && !budget_.TryReplace(old, next, position_))
      return false;
    rewriter_.replaceOp(op, next);
    return true;
  }

  using Listener::notifyOperationReplaced;
  void notifyOperationReplaced(mlir::Operation* op, mlir::ValueRange replacement) override {
    for (const auto [old, next] : llvm::zip(op->getResults(), replacement))
      budget_.Rename(old, next, position_);
  }

  // Even a check need not be repeated: it has raised or passed already. A tensor that is filled
  // only to be written to is cheaper to fill again than to copy.
  void Share(mlir::Operation* op) {
    auto apply = mlir::dyn_cast<ir::ApplyOp>(op);
    if (apply ? apply.getKind() == OpKind::kEmpty || &apply.getDef() == &ir::kFull
              : !mlir::isa<ir::ConstantOp>(op)) {
      return;
    }
    const auto [first, is_new] = seen_.insert(op);
    if (is_new) return;
    // Work is often repeated in order to save memory, as in activation checkpointing.
    const auto pairs = llvm::zip(op->getResults(), (*first)->getResults());
    if (!MayKeepCopy(*first) || !llvm::all_of(pairs, [&](auto pair) {
          return budget_.TryReplace(std::get<0>(pair), mlir::Value(std::get<1>(pair)), position_);
        })) {
      for (const auto [own, earlier] : pairs) numbering_.NoteEqual(own, earlier);
      seen_.erase(first);
      seen_.insert(op);
      return;
    }
    rewriter_.replaceOp(op, (*first)->getResults());
  }

  // A reshape of a transposed tensor is likely to become a copy, which the budget knows nothing of.
  bool MayKeepCopy(mlir::Operation* op) {
    ir::ApplyOp reshape =
        op->getNumResults() == 1 ? ir::DefiningOp(op->getResult(0), OpKind::kReshape) : nullptr;
    ir::ApplyOp view = reshape ? ir::DefiningOp(reshape.getOperand(0), OpKind::kView) : nullptr;
    return !view || std::ranges::is_sorted(ir::OpSignature(view)->Ints("axes")) ||
           budget_.TryReserve(EstimateBytes(op->getResult(0)), std::max(budget_.PositionOf(op), 1),
                              position_);
  }

  mlir::Block& block_;
  mlir::RewritePatternSet& patterns_;
  mlir::PatternRewriter rewriter_;
  MemoryBudget budget_;
  int position_ = 0;  // Of the original op that is being simplified.
  Numbering numbering_;
  // The latest of each kind.
  std::unordered_set<mlir::Operation*, SameOp, SameOp> seen_{0, {&numbering_}, {&numbering_}};
};

}  // namespace

void Simplify(mlir::func::FuncOp graph) {
  SimplifyControlFlow(graph.front());
  mlir::RewritePatternSet patterns(graph.getContext());
  ir::ApplyOp::getCanonicalizationPatterns(patterns, graph.getContext());
  ForEachBlock(graph.front(), [&](mlir::Block& block) { Simplifier(block, patterns).Run(); });
  EraseDeadOps(graph.front());
}

}  // namespace lamina::passes
