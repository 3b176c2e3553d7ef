// The second half of fusion: roots that iterate over one space and touch the same data share a
// kernel. A group runs at one point of the program. A root may move up to it if all that the root
// reads is ready by then, and the group may move down to a root if nothing has read its results
// yet. So groups form in one sweep, and can never depend on each other in a cycle. Either move
// keeps tensors alive for longer, which the memory budget has to grant.
#include "ir/dialect/aliases.h"
#include "ir/dialect/conversions.h"
#include "ir/dialect/memory_attrs.h"
#include "llvm/ADT/SetVector.h"
#include "mlir/IR/Builders.h"
#include "mlir/IR/IRMapping.h"
#include "passes/fusion/loop_nest.h"
#include "passes/fusion/roots.h"
#include "passes/passes.h"
#include "passes/walk.h"

namespace lamina::passes {
namespace {

// Larger kernels run out of registers and are slow to compile.
constexpr size_t kMostOps = 160;
constexpr size_t kMostBuffers = 40;
// A root that moves far up keeps its result alive for long, and writes in place too early.
constexpr int kFarthestMove = 256;
// Rows that are passed over twice cannot be split among cores, so there must be enough of them.
constexpr int64_t kFewRows = 16;
constexpr int64_t kShortRow = 1 << 14;
// Smaller tensors are still in the cache when a second kernel sums their columns.
constexpr int64_t kManyRows = 256;
constexpr int64_t kWideRow = 64;

struct Group {
  int position = 0;
  Shape space;
  Dims reduced;
  Dims order;
  bool is_closed = false;
  bool is_read = false;               // By something outside it.
  bool may_stop = false;              // It has a check that stops the run if it fails.
  bool overwrites = false;            // It has a result that replaces what the caller can see.
  mlir::Operation* anchor = nullptr;  // The op at `position`.
  llvm::SetVector<mlir::Operation*> ops;
  llvm::SetVector<mlir::Value> inputs;
  std::vector<ir::ApplyOp> roots;

  Dims AllAxes() const { return ir::DimRange(0, std::ssize(space)); }

  Dims KeptAxes() const {
    Dims kept;
    for (const int64_t axis : AllAxes()) {
      if (!reduced.contains(axis)) kept.push_back(axis);
    }
    return kept;
  }

  Shape SizesAlong(const Dims& axes) const {
    Shape sizes;
    for (const int64_t axis : axes) sizes.push_back(space[axis]);
    return sizes;
  }

  // Whether a result of a reduction may be used across its own row, as softmax does.
  bool MayRevisitRows() const {
    if (reduced.empty() || !reduced.contains(order.back())) return false;
    const Size rows = Product(SizesAlong(KeptAxes()));
    const Size length = Product(SizesAlong(reduced));
    return ir::MayBeAtMost(kFewRows, rows) || (length.is_static() && length.value() <= kShortRow);
  }

  // Whether the nest sums over all rows, as the gradient of a bias does, and can do so on the way.
  bool MaySumColumns(const LoopNest& nest) const {
    ir::ApplyOp root = nest.root;
    const ir::TensorType type = ir::TypeOf(root.getResult(0));
    return root.getKind() == ir::OpKind::kReduce &&
           root.getDef().reduction == ir::Reduction::kSum && IsFloat(type.dtype) &&
           !type.device.value_or(Device{}).is_cuda() && reduced == Dims{order.back()} &&
           nest.reduced == KeptAxes() && ir::MayBeAtMost(kWideRow, space[order.back()]) &&
           ir::MayBeAtMost(space[order.back()], kShortRow) &&
           ir::MayBeAtMost(kManyRows, Product(SizesAlong(nest.reduced)));
  }
};

// Where a root is computed.
struct Placement {
  Group* group = nullptr;
  // Those of the group that its result spans. None for a column sum, which is complete only when
  // the kernel ends.
  std::optional<Dims> axes;
};

// Whether an op that is no root will still be there after fusion.
bool StaysOutside(mlir::Operation* op) {
  if (!IsLoopOp(op)) return true;
  return op->getNumResults() == 1 && ir::DefiningOp(op->getResult(0), ir::OpKind::kView) &&
         llvm::any_of(op->getUsers(), [](mlir::Operation* user) {
           return ir::IsUpdate(mlir::dyn_cast<ir::ApplyOp>(user)) || StaysOutside(user);
         });
}

// A loop may never end unless the checks before it have run. And what follows an `if` that raises
// may read results that no arm has computed. A safepoint says which op a failed check belongs to.
bool OrdersChecks(mlir::Operation* op) {
  return mlir::isa<ir::WhileOp, ir::SafepointOp>(op) ||
         (mlir::isa<ir::IfOp>(op) && !mlir::isMemoryEffectFree(op));
}

class Grouper {
 public:
  Grouper(mlir::Block& block, const llvm::DenseSet<mlir::Operation*>& overwriters)
      : block_(block),
        overwriters_(overwriters),
        overwrites_(FindOverwrites(block)),
        budget_(block) {}

  std::deque<Group> Run() {
    const llvm::DenseSet<mlir::Operation*> roots = FindRoots(block_, overwrites_, budget_);
    ForEachOp(block_, [&](mlir::Operation* op) {
      ++position_;
      if (roots.contains(op)) {
        Place(LoopNest(mlir::cast<ir::ApplyOp>(op), roots));
      } else if (StaysOutside(op)) {
        for (const mlir::Value operand : op->getOperands()) MarkRead(operand);
        if (op->getNumResults() != 1 || !ir::ViewedValue(op->getResult(0))) last_step_ = position_;
        auto apply = mlir::dyn_cast<ir::ApplyOp>(op);
        if (apply ? apply.getDef().has_effect : OrdersChecks(op)) last_effect_ = position_;
      }
    });
    return std::move(groups_);
  }

 private:
  using Readers = llvm::DenseMap<mlir::Value, Group*>;

  void Place(const LoopNest& nest) {
    const bool stands_alone = ir::IsUpdate(nest.root) || OrdersRows(nest.root);
    if (!stands_alone) {
      for (Group* group : Candidates(nest)) {
        const std::optional<Dims> axes = AxesIn(*group, nest);
        if (axes && TryToMeet(*group, nest)) return Join(*group, nest, *axes);
      }
    }
    Group& group =
        groups_.emplace_back(Group{position_, nest.space, nest.reduced, nest.order, stands_alone});
    Join(group, nest, group.AllAxes());
  }

  const Placement* PlacementOf(mlir::Value value) const {
    const auto found = placements_.find(value.getDefiningOp());
    return found == placements_.end() ? nullptr : &found->second;
  }

  void MarkRead(mlir::Value value) {
    if (const Placement* producer = PlacementOf(value)) producer->group->is_read = true;
  }

  // The earliest position at which the nest can run.
  int ReadyAt(const LoopNest& nest) const {
    int ready = position_ - kFarthestMove;
    for (const Read& read : nest.reads) {
      const Placement* producer = PlacementOf(read.source);
      ready =
          std::max(ready, producer != nullptr ? producer->group->position
                                              : budget_.PositionOf(read.source.getDefiningOp()));
    }
    return ready;
  }

  // The group that computes what the nest needs last, then those that read what it reads, and then
  // those that would have to move down.
  llvm::SmallSetVector<Group*, 4> Candidates(const LoopNest& nest) const {
    const int ready = ReadyAt(nest);

    llvm::SmallSetVector<Group*, 4> candidates;
    for (const Read& read : nest.reads) {
      const Placement* producer = PlacementOf(read.source);
      if (producer != nullptr && producer->group->position == ready)
        candidates.insert(producer->group);
    }
    const auto add_siblings = [&](const Readers& readers) {
      for (const Read& read : nest.reads) {
        Group* sibling = IsWhole(read, nest) ? readers.lookup(read.source) : nullptr;
        if (sibling != nullptr && sibling->position >= ready && sibling->order == nest.order)
          candidates.insert(sibling);
      }
    };
    // A total takes no memory, and the sooner it is there, the sooner its users can be: a loss's
    // gradient then joins the loss's own pass.
    if (!nest.reduced.empty() && nest.reduced.size() == nest.space.size())
      add_siblings(first_reader_);
    add_siblings(last_reader_);
    for (const Read& read : nest.reads) {
      const Placement* producer = IsWhole(read, nest) ? PlacementOf(read.source) : nullptr;
      if (producer != nullptr && !producer->group->is_read && !producer->group->may_stop &&
          producer->group->position >= position_ - kFarthestMove) {
        candidates.insert(producer->group);
      }
    }
    return candidates;
  }

  static bool IsWhole(const Read& read, const LoopNest& nest) {
    return ir::IsTensor(read.source.getType()) && read.axes &&
           read.axes->size() == nest.space.size();
  }

  static bool ReducesAcross(const Group& group, const LoopNest& nest) {
    return !nest.reduced.empty() && !group.reduced.empty() && group.reduced != nest.reduced;
  }

  // The group's axes that the nest would iterate over, if it can join.
  std::optional<Dims> AxesIn(const Group& group, const LoopNest& nest) const {
    if (group.is_closed || group.position < last_effect_ ||
        group.ops.size() + nest.ops.size() > kMostOps ||
        group.inputs.size() + group.roots.size() + nest.reads.size() > kMostBuffers ||
        DeviceOf(group.roots.front()) != DeviceOf(nest.root)) {
      return std::nullopt;
    }
    // A kernel goes on after a failed check, so it could not write in place.
    if ((group.may_stop && overwriters_.contains(nest.root)) ||
        (group.overwrites && MayStop(nest.root))) {
      return std::nullopt;
    }
    const bool is_per_point = nest.space.size() == group.space.size();
    Dims axes = is_per_point ? group.AllAxes() : group.KeptAxes();
    if (group.SizesAlong(axes) != nest.space) return std::nullopt;
    if (!nest.reduced.empty() && !is_per_point) return std::nullopt;
    if (ReducesAcross(group, nest) && !group.MaySumColumns(nest)) return std::nullopt;
    // Within a kernel, a value exists only at the point or in the row where it is computed.
    for (const Read& read : nest.reads) {
      const Placement* producer = PlacementOf(read.source);
      if (producer == nullptr || producer->group != &group) continue;
      if (!read.axes) return std::nullopt;
      Dims read_along;
      for (const int64_t axis : *read.axes) read_along.push_back(axes[axis]);
      if (read_along != producer->axes) return std::nullopt;
      if (read_along.size() < axes.size() && !group.MayRevisitRows()) return std::nullopt;
    }
    return axes;
  }

  static std::optional<Device> DeviceOf(ir::ApplyOp root) {
    return ir::TypeOf(root.getNumResults() == 0 ? root.getOperand(0) : root.getResult(0)).device;
  }

  // Whether the nest may move up to the group, or else the group down to it, as far as memory goes.
  bool TryToMeet(const Group& group, const LoopNest& nest) {
    if (group.position >= ReadyAt(nest)) {
      return group.position == last_step_ ||
             llvm::all_of(nest.root->getResults(),
                          [&](auto result) { return budget_.TryHoist(result, group.position); });
    }
    const bool would_read_too_late = llvm::any_of(group.inputs, [&](mlir::Value input) {
      mlir::Operation* writer = overwrites_.lookup(ir::BehindViews(input));
      const int overwritten = budget_.PositionOf(writer);
      return overwritten > group.position && overwritten < position_ && !group.ops.contains(writer);
    });
    return !would_read_too_late && (group.position == last_step_ ||
                                    budget_.TryExtend(group.inputs.getArrayRef(), position_));
  }

  static bool MayStop(ir::ApplyOp root) {
    return root.getKind() == ir::OpKind::kCheck && DeviceOf(root).value_or(Device{}).is_cpu();
  }

  void Join(Group& group, const LoopNest& nest, const Dims& axes) {
    if (group.roots.empty() || group.position < ReadyAt(nest)) {
      group.position = last_step_ = position_;
      group.anchor = nest.root;
    }
    if (group.reduced.empty()) group.reduced = nest.reduced;
    for (const Read& read : nest.reads) {
      const Placement* producer = PlacementOf(read.source);
      if (producer == nullptr || producer->group != &group) {
        group.inputs.insert(read.source);
        MarkRead(read.source);
      }
      if (!IsWhole(read, nest)) continue;
      first_reader_.try_emplace(read.source, &group);
      last_reader_[read.source] = &group;
    }
    group.ops.insert(nest.ops.begin(), nest.ops.end());
    group.roots.push_back(nest.root);
    group.may_stop |= MayStop(nest.root);
    group.overwrites |= overwriters_.contains(nest.root);
    Placement& placement = placements_[nest.root] = {&group};
    if (!ReducesAcross(group, nest))
      placement.axes = nest.reduced.empty() ? axes : group.KeptAxes();
  }

  mlir::Block& block_;
  const llvm::DenseSet<mlir::Operation*>& overwriters_;
  Overwrites overwrites_;
  MemoryBudget budget_;
  int position_ = 0;
  int last_step_ = 0;    // The position of the latest group, or op that is a step of its own.
  int last_effect_ = 0;  // No root moves across an op that has one.
  std::deque<Group> groups_;
  llvm::DenseMap<mlir::Operation*, Placement> placements_;
  Readers first_reader_;
  Readers last_reader_;
};

// The results that something outside their own group reads.
llvm::DenseSet<mlir::Value> FindStored(mlir::Block& block, const std::deque<Group>& groups) {
  llvm::DenseSet<mlir::Value> stored;
  llvm::DenseSet<mlir::Operation*> roots;
  for (const Group& group : groups) {
    stored.insert(group.inputs.begin(), group.inputs.end());
    roots.insert(group.roots.begin(), group.roots.end());
  }
  // Backwards, so that a view which stays outside is known as such before its source is reached.
  for (mlir::Operation& op : llvm::reverse(block)) {
    if (!IsLoopOp(&op) || (!roots.contains(&op) && stored.contains(op.getResult(0)))) {
      stored.insert(op.operand_begin(), op.operand_end());
    }
  }
  return stored;
}

// Copies the group's ops into a new fusion, and notes in `fused` which values its results replace.
void Outline(const Group& group, const llvm::DenseSet<mlir::Value>& stored,
             mlir::IRMapping& fused) {
  llvm::SmallVector<mlir::Value> results;
  for (mlir::Operation* root : group.roots) {
    if (root->getNumResults() == 1 && stored.contains(root->getResult(0))) {
      results.push_back(root->getResult(0));
    }
  }
  mlir::OpBuilder builder(group.anchor);
  mlir::MLIRContext* context = builder.getContext();
  const mlir::Location location = group.roots.front()->getLoc();
  auto fusion = builder.create<ir::FusionOp>(
      location, mlir::ValueRange(results).getTypes(), group.inputs.getArrayRef(),
      ir::ExportSizes(context, group.space), ir::ExportInts(context, group.reduced),
      ir::ExportInts(context, group.order));

  mlir::Block* body = builder.createBlock(&fusion.getRegion());
  mlir::IRMapping inside;
  for (const mlir::Value input : group.inputs)
    inside.map(input, body->addArgument(input.getType(), location));
  for (mlir::Operation* op : group.ops) builder.clone(*op, inside);
  builder.create<ir::YieldOp>(location, llvm::map_to_vector(results, [&](mlir::Value result) {
                                return inside.lookup(result);
                              }));
  fused.map(results, fusion.getResults());
}

void FuseBlock(mlir::Block& block, const llvm::DenseSet<mlir::Operation*>& overwriters) {
  const std::deque<Group> groups = Grouper(block, overwriters).Run();
  const llvm::DenseSet<mlir::Value> stored = FindStored(block, groups);
  mlir::IRMapping fused;
  for (const Group& group : groups) Outline(group, stored, fused);
  for (const auto& [original, replacement] : fused.getValueMap()) {
    mlir::Value(original).replaceAllUsesWith(replacement);
  }
  for (mlir::Operation& op : llvm::make_early_inc_range(llvm::reverse(block))) {
    if (IsLoopOp(&op) && op.use_empty()) op.erase();
  }
}

}  // namespace

void Fuse(mlir::func::FuncOp graph) {
  llvm::DenseSet<mlir::Operation*> overwriters;
  for (const ir::Store& store : ir::FindStores(graph)) {
    if (store.replaces) overwriters.insert(store.value.getDefiningOp());
  }
  ForEachBlock(graph.front(), [&](mlir::Block& block) { FuseBlock(block, overwriters); });
}

}  // namespace lamina::passes
