#include <unordered_set>

#include "ir/dialect/conversions.h"
#include "ir/dialect/ir_builder.h"
#include "ir/ops/creation.h"
#include "ir/ops/elementwise.h"
#include "ir/ops/gather.h"
#include "ir/ops/reductions.h"
#include "ir/ops/view_scatter.h"
#include "ir/ops/views.h"
#include "passes/control_flow.h"
#include "passes/memory/budget.h"
#include "passes/passes.h"
#include "passes/walk.h"

namespace lamina::passes {
namespace {

using ir::OpKind;

// Finds a simpler value for the one result of an op. Each rule gives none if it has nothing better.
class Rules {
 public:
  Rules(ir::ApplyOp op, ir::IrBuilder& builder)
      : op_(op), signature_(op), type_(ir::TypeOf(op.getResult(0))), builder_(builder) {}

  ir::Value Apply() {
    if (type_.is_empty())
      return op_.getKind() == OpKind::kEmpty ? ir::Value() : ir::Empty(builder_, type_);
    switch (op_.getKind()) {
      case OpKind::kElementwise:
        return Elementwise();
      case OpKind::kView:
        return View();
      case OpKind::kReshape:
        return Reshape();
      case OpKind::kReduce:
        return Reduce();
      case OpKind::kViewUpdate:
      case OpKind::kScatter:
        return Update();
      case OpKind::kSize:
        return SizeOp();
      case OpKind::kTransfer:
        return op_.getNumOperands() == 1 ? Unchanged(0) : ir::Value();
      default:
        return {};
    }
  }

 private:
  ir::Value Input(unsigned operand) { return builder_.Wrap(op_.getOperand(operand)); }

  // The operand, provided that it already has the result's type.
  ir::Value Unchanged(unsigned operand) {
    return signature_->type(operand) == type_ ? Input(operand) : ir::Value();
  }

  bool IsOne(unsigned operand) {
    const std::optional<Number> number = ir::ConstantNumber(op_.getOperand(operand));
    return number && number->ToDouble() == 1;
  }

  ir::Value Elementwise() {
    const ir::OpDef* def = &op_.getDef();
    if (def == &ir::kClone || def == &ir::kCast) return Unchanged(0);
    if ((def == &ir::kMul || def == &ir::kDiv) && IsOne(1)) return Unchanged(0);
    return def == &ir::kMul && IsOne(0) ? Unchanged(1) : ir::Value();
  }

  // Rearranging a tensor whose elements are all alike gives another such tensor.
  ir::Value Uniform() {
    auto source = op_.getOperand(0).getDefiningOp<ir::ApplyOp>();
    if (!source) return {};
    if (&source.getDef() == &ir::kFull)
      return ir::ConvertTo(builder_.Wrap(source.getOperand(0)), type_);
    return source.getKind() == OpKind::kEmpty ? ir::Empty(builder_, type_) : ir::Value();
  }

  ir::Value View() {
    const ir::ViewMap map = ir::ViewMap::FromAttrs(signature_);
    if (map.IsIdentity(signature_->type(0).shape)) return Unchanged(0);
    if (ir::ApplyOp inner = ir::DefiningOp(op_.getOperand(0), OpKind::kView)) {
      const ir::ViewMap both = ir::ViewMap::FromAttrs(ir::OpSignature(inner)).Then(map);
      if (both.sizes == type_.shape) return ir::View(builder_.Wrap(inner.getOperand(0)), both);
    }
    return Uniform();
  }

  // A view can be fused, whereas a reshape needs its operand in memory.
  ir::Value Reshape() {
    if (const auto split = ir::ViewMap::Split(signature_->type(0).shape, type_.shape)) {
      return ir::View(Input(0), *split);
    }
    mlir::Operation* inner = op_.getOperand(0).getDefiningOp();
    if (ir::DefiningOp(op_.getOperand(0), OpKind::kReshape) || IsSplit(op_.getOperand(0))) {
      return ir::Reshape(builder_.Wrap(inner->getOperand(0)), type_.shape);
    }
    return Uniform();
  }

  static bool IsSplit(mlir::Value value) {
    ir::ApplyOp view = ir::DefiningOp(value, OpKind::kView);
    if (!view) return false;
    const ir::OpSignature signature(view);
    return ir::ViewMap::FromAttrs(signature).IsSplit(signature->type(0).shape);
  }

  ir::Value Reduce() {
    const ir::TensorType& input = signature_->type(0);
    if (input.is_empty())
      return ir::Full(builder_, type_, ir::Identity(op_.getDef().reduction, type_.dtype));
    const Dims dims = ir::ReducedDims(signature_);
    if (!llvm::all_of(dims, [&](int64_t dim) { return input.shape[dim] == 1; })) return {};
    const ir::Value converted = ir::Cast(Input(0), type_.dtype);
    return signature_->Flag("keepdim") ? converted : ir::Squeeze(converted, dims);
  }

  ir::Value Update() {
    if (signature_->type(1).is_empty()) return Input(0);
    if (op_.getKind() == OpKind::kScatter) return {};
    const ir::ViewMap map = ir::ViewMap::FromAttrs(signature_);
    if (const auto inverse = map.Inverse(type_.shape)) return ir::View(Input(1), *inverse);
    // view_update(x, scatter(view(x), ...)) => view_scatter(x, ...)
    auto scatter = op_.getOperand(1).getDefiningOp<ir::ApplyOp>();
    if (!scatter || &scatter.getDef() != &ir::kScatter || !scatter->hasOneUse() ||
        !IsViewOf(scatter.getOperand(0), op_.getOperand(0), map)) {
      return {};
    }
    ir::Values operands = builder_.Wrap(scatter.getOperands());
    operands.front() = Input(0);
    return ir::Apply(ir::kViewScatter, operands,
                     ir::ViewScatterAttrs(ir::OpSignature(scatter), map));
  }

  // If `whole` is a view itself, the two have been merged by now.
  static bool IsViewOf(mlir::Value value, mlir::Value whole, const ir::ViewMap& map) {
    if (ir::ApplyOp outer = ir::DefiningOp(whole, OpKind::kView))
      return IsViewOf(value, outer.getOperand(0),
                      ir::ViewMap::FromAttrs(ir::OpSignature(outer)).Then(map));
    ir::ApplyOp view = ir::DefiningOp(value, OpKind::kView);
    return view && view.getOperand(0) == whole &&
           ir::ViewMap::FromAttrs(ir::OpSignature(view)) == map;
  }

  ir::Value SizeOp() {
    const Size size = signature_->Sizes("value").front();
    return size.is_static() ? builder_.Constant(size.value()) : ir::Value();
  }

  ir::ApplyOp op_;
  ir::OpSignature signature_;
  ir::TensorType type_;
  ir::IrBuilder& builder_;
};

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

class Simplifier {
 public:
  explicit Simplifier(mlir::Block& block) : block_(block), budget_(block) {}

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
    // What a rule has built may itself be simplified.
    for (mlir::Operation* built = before ? before->getNextNode() : &after->getBlock()->front();
         built != after;) {
      Visit(std::exchange(built, built->getNextNode()));
    }
  }

  // Whether the op was replaced by simpler ones, which then stand in its place.
  bool Rewrite(mlir::Operation* op) {
    auto apply = mlir::dyn_cast<ir::ApplyOp>(op);
    if (!apply) return false;
    if (apply.getKind() == OpKind::kCheck && ir::TypeOf(op->getOperand(0)).is_empty()) {
      op->erase();
      return true;
    }
    if (op->getNumResults() != 1) return false;
    ir::IrBuilder builder(op);
    const ir::Value simpler = Rules(apply, builder).Apply();
    if (!simpler) return false;
    const mlir::Value old = op->getResult(0);
    const mlir::Value next = builder.Unwrap(simpler);
    if (apply.getKind() == OpKind::kElementwise) {
      // The copy of a slice may be what lets a large tensor go.
      if (!budget_.TryReplace(old, next, position_)) return false;
    }
    budget_.Rename(old, next, position_);
    builder.Replace(op, {simpler});
    return true;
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
    if (!llvm::all_of(pairs, [&](auto pair) {
          return budget_.TryReplace(std::get<0>(pair), mlir::Value(std::get<1>(pair)), position_);
        })) {
      for (const auto [own, earlier] : pairs) numbering_.NoteEqual(own, earlier);
      seen_.erase(first);
      seen_.insert(op);
      return;
    }
    for (const auto [own, earlier] : pairs) budget_.Rename(own, earlier, position_);
    op->replaceAllUsesWith(*first);
    op->erase();
  }

  mlir::Block& block_;
  MemoryBudget budget_;
  int position_ = 0;  // Of the original op that is being simplified.
  Numbering numbering_;
  // The latest of each kind.
  std::unordered_set<mlir::Operation*, SameOp, SameOp> seen_{0, {&numbering_}, {&numbering_}};
};

}  // namespace

void Simplify(mlir::func::FuncOp graph) {
  SimplifyControlFlow(graph.front());
  ForEachBlock(graph.front(), [](mlir::Block& block) { Simplifier(block).Run(); });
  EraseDeadOps(graph.front());
}

}  // namespace lamina::passes
