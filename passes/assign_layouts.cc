#include <map>

#include "ir/dialect/conversions.h"
#include "ir/dialect/ir_builder.h"
#include "ir/dialect/memory_attrs.h"
#include "ir/ops/attention.h"
#include "ir/ops/elementwise.h"
#include "ir/ops/gather.h"
#include "ir/ops/layout.h"
#include "ir/ops/library.h"
#include "ir/ops/reductions.h"
#include "ir/ops/view_map.h"
#include "passes/memory/budget.h"
#include "passes/passes.h"
#include "passes/walk.h"

namespace lamina::passes {
namespace {

using ir::OpKind;

// For each dimension of a value, its place in memory, counted from 1 at the innermost. Dimensions
// that share a place keep their order. The place is 0 along a dimension where the value only
// repeats, or has nothing in memory behind it: there it has no preference.
using Preference = Dims;

int Strength(const Preference& preference) {
  return static_cast<int>(preference.size() - llvm::count(preference, 0));
}

Preference Dense(const Shape& shape, const Dims& order) {
  Preference preference(shape.size());
  int64_t place = 0;
  for (const int64_t dim : llvm::reverse(order)) {
    if (shape[dim] != 1) preference[dim] = ++place;
  }
  return preference;
}

Dims OrderOf(const Shape& shape, const Preference& preference) {
  Dims sizes;
  for (const Size size : shape) sizes.push_back(size == 1 ? 1 : 2);
  return ir::OrderOf(ToShape(sizes), ToShape(preference));
}

class LayoutAssigner {
 public:
  explicit LayoutAssigner(mlir::func::FuncOp graph) {
    for (const mlir::BlockArgument argument : graph.getArguments()) {
      if (!ir::IsTensor(argument.getType())) continue;
      const ir::BoundaryLayout layout = ir::ArgumentLayout(graph, argument.getArgNumber());
      Preference preference = Dense(ir::TypeOf(argument).shape, layout.order);
      for (size_t dim = 0; layout.strides && dim < preference.size(); ++dim) {
        if ((*layout.strides)[dim] == 0) preference[dim] = 0;
      }
      preferences_[argument] = preference;
    }
    for (const ir::Store& store : ir::FindStores(graph)) {
      if (!store.layout.any_order) wanted_.try_emplace(store.value, store.layout.order);
    }
  }

  void Visit(mlir::Operation* op) {
    if (mlir::Block* body = ir::ControlledBlock(op)) return VisitControlFlow(op, *body);
    auto apply = mlir::dyn_cast<ir::ApplyOp>(op);
    for (const mlir::Value result : op->getResults()) {
      if (!ir::IsTensor(result.getType())) continue;
      const Shape shape = ir::TypeOf(result).shape;
      Preference preference = apply ? Propagate(apply, shape) : RowMajor(shape);
      if (const auto wanted = wanted_.find(result); wanted != wanted_.end()) {
        preference = Dense(shape, wanted->second);
      }
      Assign(result, shape, std::move(preference));
    }
    // An update reuses the memory of its base, which should therefore be made to suit it.
    if (ir::IsUpdate(apply) && Strength(Of(op->getOperand(0))) == 0) {
      if (mlir::Operation* base = op->getOperand(0).getDefiningOp()) {
        ir::SetPreferredOrder(base, ir::PreferredOrder(op->getResult(0)));
      }
    }
  }

 private:
  static Preference RowMajor(const Shape& shape) {
    return Dense(shape, ir::DimRange(0, std::ssize(shape)));
  }

  // What crosses the boundary is in memory, in the order that `PreferredOrder` follows across it.
  void VisitControlFlow(mlir::Operation* op, mlir::Block& body) {
    const auto prefer_stored = [&](mlir::ValueRange values) {
      for (const mlir::Value value : values) {
        if (ir::IsTensor(value.getType()))
          preferences_[value] = Dense(ir::TypeOf(value).shape, ir::PreferredOrder(value));
      }
    };
    prefer_stored(body.getArguments());
    for (const auto [result, yielded] : llvm::zip(op->getResults(), body.back().getOperands())) {
      if (mlir::isa<ir::WhileOp>(op)) {
        wanted_.try_emplace(yielded, ir::PreferredOrder(result));
      } else if (const auto wanted = wanted_.find(result); wanted != wanted_.end()) {
        wanted_.try_emplace(yielded, Dims(wanted->second));
      }
    }
    ForEachOp(body, [&](mlir::Operation* inner) { Visit(inner); });
    prefer_stored(op->getResults());
  }

  Preference Of(mlir::Value value) const { return preferences_.lookup(value); }

  void Assign(mlir::Value result, const Shape& shape, Preference preference) {
    if (result.getDefiningOp()->getNumResults() == 1 ||
        (ir::DefiningOp(result, OpKind::kLibrary) &&
         mlir::cast<mlir::OpResult>(result).getResultNumber() == 0)) {
      ir::SetPreferredOrder(result.getDefiningOp(), OrderOf(shape, preference));
    }
    preferences_[result] = std::move(preference);
  }

  Preference Propagate(ir::ApplyOp op, const Shape& shape) {
    switch (op.getKind()) {
      case OpKind::kElementwise:
      case OpKind::kTransfer:
        return Strongest(op.getOperands(), shape);
      case OpKind::kView:
        return ThroughView(op);
      case OpKind::kReshape:
        return ThroughReshape(op, shape);
      case OpKind::kReduce:
        return ThroughReduce(op, shape);
      case OpKind::kScan:
      case OpKind::kSort:
        return Dense(shape, OrderOf(shape, Of(op.getOperand(0))));
      case OpKind::kGather:
        return ThroughGather(op, shape);
      case OpKind::kViewUpdate:
      case OpKind::kScatter:
        return ThroughUpdate(op, shape);
      case OpKind::kCollective:
        return RowMajor(shape);
      case OpKind::kLibrary:
        return ThroughContraction(op, shape);
      default:
        return Preference(shape.size());
    }
  }

  // The order of an output that a few elementwise ops make of the value, as a cast or an update
  // does.
  std::optional<Dims> WantedDownstream(mlir::Value value) const {
    constexpr int kMostOps = 12;
    for (int distance = 0; distance < kMostOps; ++distance) {
      if (const auto wanted = wanted_.find(value); wanted != wanted_.end()) return wanted->second;
      const auto users = value.getUsers();
      const auto next = llvm::find_if(users, [&](mlir::Operation* user) {
        return user->getNumResults() == 1 &&
               ir::DefiningOp(user->getResult(0), OpKind::kElementwise) &&
               ir::TypeOf(user->getResult(0)).shape == ir::TypeOf(value).shape;
      });
      if (next == users.end()) break;
      value = (*next)->getResult(0);
    }
    return std::nullopt;
  }

  Preference ThroughContraction(ir::ApplyOp op, const Shape& shape) {
    const ir::OpDef* def = &op.getDef();
    if (def == &ir::kConvolutionWeightGradient &&
        !ir::TypeOf(op.getResult(0)).device.value_or(Device{}).is_cuda()) {
      if (const std::optional<Dims> order = WantedDownstream(op.getResult(0)))
        return Dense(shape, *order);
    }
    if (def == &ir::kConvolution || def == &ir::kConvolutionInputGradient ||
        def == &ir::kConvolutionWeightGradient)
      return Dense(shape, ir::ChannelsLastOrder(std::ssize(shape)));
    if (def == &ir::kBlockedAttention || def == &ir::kBlockedAttentionGradient) {
      // The heads are usually about to be joined.
      const Dims order = ir::PreferredOrder(op.getOperand(0));
      const bool has_heads_inside = llvm::find(order, 2) < llvm::find(order, 1);
      return has_heads_inside ? Dense(shape, {0, 2, 1, 3}) : RowMajor(shape);
    }
    if (def == &ir::kGemm) TransposeOnce(op);
    return RowMajor(shape);
  }

  // Among equals, row-major order yields: it is only a default, and any other was asked for.
  Preference Strongest(mlir::ValueRange operands, const Shape& shape) const {
    Preference best(shape.size());
    for (const mlir::Value operand : operands) {
      Preference candidate = Of(operand);
      while (candidate.size() < shape.size()) candidate.insert(candidate.begin(), 0);
      if (Strength(candidate) > Strength(best) ||
          (Strength(candidate) == Strength(best) && std::ranges::is_sorted(OrderOf(shape, best)))) {
        best = std::move(candidate);
      }
    }
    return best;
  }

  Preference ThroughView(ir::ApplyOp op) const {
    const ir::ViewMap map = ir::ViewMap::FromAttrs(ir::OpSignature(op));
    const Preference source = Of(op.getOperand(0));
    Preference preference;
    for (const int64_t axis : map.axes) {
      preference.push_back(axis == ir::ViewMap::kNoAxis ? 0 : source[axis]);
    }
    return preference;
  }

  Preference ThroughReshape(ir::ApplyOp op, const Shape& shape) {
    const mlir::Value source = op.getOperand(0);
    const Shape from = ir::TypeOf(source).shape;
    const Shape strides = ir::DenseStrides(from, ir::PreferredOrder(source));
    if (const auto reshaped = ir::ReshapeStrides(from, strides, shape)) {
      if (const auto order = ir::DenseOrder(shape, *reshaped)) return Dense(shape, *order);
    }
    ir::IrBuilder builder(op);
    const mlir::Value copy = builder.Unwrap(ir::Apply(ir::kClone, {builder.Wrap(source)}));
    Assign(copy, from, RowMajor(from));
    op.setOperand(0, copy);
    return RowMajor(shape);
  }

  // On the CPU, each product transposes a right operand that lies in columns. The steps of a
  // recurrent layer would spend a third of their time on that.
  void TransposeOnce(ir::ApplyOp product) {
    constexpr int kManyUses = 4;
    mlir::Value matrix = product.getOperand(1);
    const ir::TensorType type = ir::TypeOf(matrix);
    if (type.rank() != 2 || type.device.value_or(Device{}).is_cuda() ||
        OrderOf(type.shape, Of(matrix)) == Dims{0, 1} || !considered_.insert(matrix).second) {
      return;
    }
    const auto is_right_operand = [](mlir::OpOperand& use) {
      auto user = mlir::dyn_cast<ir::ApplyOp>(use.getOwner());
      return user && &user.getDef() == &ir::kGemm && use.getOperandNumber() == 1;
    };
    if (llvm::count_if(matrix.getUses(), is_right_operand) < kManyUses) return;
    mlir::Block* block = product->getBlock();
    MemoryBudget& budget = budgets_.try_emplace(block, *block).first->second;
    int last = 0;
    for (mlir::Operation* user : matrix.getUsers()) last = std::max(last, budget.PositionOf(user));
    if (!budget.TryReserve(EstimateBytes(matrix), budget.PositionOf(product), last)) return;
    ir::IrBuilder builder(product);
    const mlir::Value copy = builder.Unwrap(ir::Apply(ir::kClone, {builder.Wrap(matrix)}));
    Assign(copy, type.shape, RowMajor(type.shape));
    matrix.replaceUsesWithIf(copy, is_right_operand);
  }

  Preference ThroughReduce(ir::ApplyOp op, const Shape& shape) const {
    const ir::OpSignature signature(op);
    Preference kept = Of(op.getOperand(0));
    if (!signature->Flag("keepdim")) {
      for (const Dims dims = ir::ReducedDims(signature); const int64_t dim : llvm::reverse(dims)) {
        kept.erase(kept.begin() + dim);
      }
    }
    return Dense(shape, OrderOf(shape, kept));
  }

  // A dimension of the space takes the place of the table's dimension that it walks along.
  Preference ThroughGather(ir::ApplyOp op, const Shape& shape) const {
    const Preference table = Of(op.getOperand(0));
    const Dims axes = ir::OpSignature(op)->Ints("axes");
    Preference preference(shape.size());
    unsigned next_index = 1;
    for (const auto& [axis, place] : llvm::zip(axes, table)) {
      if (axis != ir::kIndexed) {
        preference[axis] = place;
        continue;
      }
      const Shape index = ir::TypeOf(op.getOperand(next_index++)).shape;
      for (size_t dim = 0; dim < index.size(); ++dim) {
        int64_t& slot = preference[shape.size() - index.size() + dim];
        if (index[dim] != 1) slot = std::max(slot, place);
      }
    }
    return preference;
  }

  Preference ThroughUpdate(ir::ApplyOp op, const Shape& shape) const {
    const Preference base = Of(op.getOperand(0));
    const mlir::Value value = op.getOperand(1);
    if (Strength(base) > 0) return Dense(shape, OrderOf(shape, base));
    // A new tensor of images stays channels-last if what is written to it is.
    const Dims order = ir::PreferredOrder(value);
    const bool is_channels_last = shape.size() >= 4 && order.size() >= 4 && order.back() == 1;
    return is_channels_last ? Dense(shape, ir::ChannelsLastOrder(std::ssize(shape)))
                            : RowMajor(shape);
  }

  llvm::DenseMap<mlir::Value, Preference> preferences_;
  llvm::DenseMap<mlir::Value, Dims> wanted_;
  llvm::DenseSet<mlir::Value> considered_;  // By `TransposeOnce`.
  std::map<mlir::Block*, MemoryBudget> budgets_;
};

}  // namespace

void AssignLayouts(mlir::func::FuncOp graph) {
  LayoutAssigner assigner(graph);
  ForEachOp(graph.front(), [&](mlir::Operation* op) { assigner.Visit(op); });

  llvm::SmallVector<mlir::DictionaryAttr> outputs;
  for (const auto [index, value] : llvm::enumerate(graph.front().getTerminator()->getOperands())) {
    outputs.push_back(ir::OutputLayout(graph, index).any_order
                          ? ir::ExportBoundary(graph.getContext(), {ir::PreferredOrder(value)})
                          : graph.getResultAttrDict(index));
  }
  graph.setAllResultAttrs(outputs);
}

}  // namespace lamina::passes
