#include "passes/fusion/roots.h"

#include "ir/dialect/aliases.h"
#include "ir/dialect/conversions.h"
#include "ir/ops/view_map.h"
#include "llvm/ADT/SetVector.h"
#include "mlir/IR/TypeUtilities.h"

namespace lamina::passes {
namespace {

using ir::OpKind;

// Limits on what is recomputed, in units of one arithmetic instruction.
constexpr int kCheapToRepeatPerElement = 2;  // A broadcast reads each element many times.
constexpr int kCheapToRepeatPerUser = 8;
constexpr int kCheapWithoutMemory = 32;  // Masks and indices, which cost no load when recomputed.
constexpr int kLargestInlined = 96;
constexpr int kMostInlinedLoads = 12;
// Inlining recurses, and some ops, such as casts, cost nothing.
constexpr int kDeepestInlined = 128;

int InstructionCost(ir::ScalarOp op) {
  if (op == ir::ScalarOp::kConstant || op == ir::ScalarOp::kLoad) return 0;
  if (op == ir::ScalarOp::kDiv || op == ir::ScalarOp::kRem || op == ir::ScalarOp::kSqrt) return 3;
  return op >= ir::ScalarOp::kExp ? 12 : 1;
}

// What computing one element of a value takes, with all that is inlined into it.
struct Work {
  int cost = 0;
  int loads = 0;
  int full_loads = 0;  // Those that are not broadcast, and so cost memory bandwidth.
  int depth = 0;       // The longest chain of ops.
};

// What an inlined value reads.
struct Sources {
  llvm::SmallVector<mlir::Value, 4> values;
  mlir::Operation* writer = nullptr;  // The first op to overwrite one of them.
  // That op is a `view_update`, and each element comes from the one that it is to replace.
  bool is_in_step = false;
};

// How a value is used, looking through views.
struct Uses {
  int count = 0;
  bool repeats = false;  // Some user reads an element more than once.
  bool needs_memory = false;
};

int64_t VaryingDims(mlir::Value value) {
  const auto tensor = mlir::dyn_cast<mlir::RankedTensorType>(value.getType());
  return tensor ? tensor.getRank() - llvm::count(tensor.getShape(), 1) : 0;
}

bool IsView(mlir::Value value) { return ir::DefiningOp(value, OpKind::kView) != nullptr; }

// Such a view has more dimensions than its operand, but no more elements.
bool SplitsDimensions(ir::ApplyOp op) {
  if (op.getKind() != OpKind::kView) return false;
  const ir::OpSignature signature(op);
  return ir::ViewMap::FromAttrs(signature).IsSplit(signature->type(0).shape);
}

// Library calls and reshapes read through the strides of a view.
bool TakesStrides(mlir::Operation* op) {
  return !mlir::isa<mlir::func::ReturnOp, ir::YieldOp, ir::SafepointOp>(op) && !IsLoopOp(op);
}

bool ReadsFromMemory(mlir::OpOperand& use) {
  return !IsLoopOp(use.getOwner()) ||
         (use.getOperandNumber() == 0 && ir::IsUpdate(mlir::dyn_cast<ir::ApplyOp>(use.getOwner())));
}

void CollectUses(mlir::Value value, int64_t varying_dims, Uses& uses) {
  for (mlir::OpOperand& use : value.getUses()) {
    auto user = mlir::dyn_cast<ir::ApplyOp>(use.getOwner());
    if (user && user.getKind() == OpKind::kView) {
      CollectUses(user.getResult(0), varying_dims, uses);
      continue;
    }
    // `x * x` is one use.
    if (!llvm::is_contained(use.getOwner()->getOperands().take_front(use.getOperandNumber()),
                            value)) {
      ++uses.count;
    }
    if (ReadsFromMemory(use)) {
      // A view that must be in memory as such is a root itself.
      uses.needs_memory |= !IsView(value) || TakesStrides(use.getOwner());
    } else if (user.getKind() == OpKind::kGather && use.getOperandNumber() == 0) {
      uses.repeats = true;
    } else {
      const bool spans_result =
          user.getKind() == OpKind::kElementwise || user.getKind() == OpKind::kGather;
      uses.repeats |= VaryingDims(spans_result ? user.getResult(0) : value) > varying_dims;
    }
  }
}

class RootFinder {
 public:
  RootFinder(const Overwrites& overwrites, MemoryBudget& budget)
      : overwrites_(overwrites), budget_(budget) {}

  llvm::DenseSet<mlir::Operation*> Find(mlir::Block& block) {
    for (ir::ApplyOp op : block.getOps<ir::ApplyOp>()) {
      if (ir::IsUpdate(op)) SeparateReadsFrom(op);
      if (IsLoopOp(op) && IsRoot(op)) roots_.insert(op);
    }
    return std::move(roots_);
  }

 private:
  bool IsRoot(ir::ApplyOp op) {
    if (op.getKind() == OpKind::kReduce || op.getKind() == OpKind::kCheck || ir::IsUpdate(op) ||
        OrdersRows(op)) {
      return true;
    }
    const mlir::Value result = op.getResult(0);
    const Work work = WorkOf(op);
    if (ir::IsTensor(result.getType())) {
      Sources sources = SourcesOf(op);
      if (op.getKind() == OpKind::kView
              ? IsRootView(op)
              : IsWorthKeeping(result, work) || IsUsedAfter(result, sources.writer) ||
                    !budget_.TryReplace(result, sources.values, budget_.PositionOf(op))) {
        return true;
      }
      sources_[result] = std::move(sources);
    }
    inlined_[result] = work;
    return false;
  }

  Sources SourcesOf(mlir::Value value) const {
    if (const auto inlined = sources_.find(value); inlined != sources_.end())
      return inlined->second;
    return {{value}, overwrites_.lookup(ir::BehindViews(value))};
  }

  Sources SourcesOf(ir::ApplyOp op) const {
    Sources all;
    for (const mlir::Value operand : op.getOperands()) {
      if (!ir::IsTensor(operand.getType())) continue;
      const Sources part = SourcesOf(operand);
      for (const mlir::Value value : part.values) {
        if (!llvm::is_contained(all.values, value)) all.values.push_back(value);
      }
      // A read that already comes too late is past saving.
      if (part.writer == nullptr || budget_.PositionOf(part.writer) <= budget_.PositionOf(op))
        continue;
      const bool is_in_step = IsInStep(op, operand, part);
      if (part.writer == all.writer) {
        all.is_in_step &= is_in_step;
      } else if (all.writer == nullptr ||
                 budget_.PositionOf(part.writer) < budget_.PositionOf(all.writer)) {
        all.writer = part.writer;
        all.is_in_step = is_in_step;
      }
    }
    return all;
  }

  static bool IsInStep(ir::ApplyOp op, mlir::Value operand, const Sources& sources) {
    if (op.getKind() == OpKind::kElementwise)
      return sources.is_in_step && ir::TypeOf(operand).shape == ir::TypeOf(op.getResult(0)).shape;
    auto update = mlir::dyn_cast<ir::ApplyOp>(sources.writer);
    return op.getKind() == OpKind::kView && update && update.getKind() == OpKind::kViewUpdate &&
           update.getOperand(0) == operand && update.getSettingsAttr() == op.getSettingsAttr();
  }

  // Looking through views.
  bool IsUsedAfter(mlir::Value value, mlir::Operation* op) const {
    return op != nullptr && llvm::any_of(value.getUsers(), [&](mlir::Operation* user) {
             if (user->getNumResults() == 1 && IsView(user->getResult(0)))
               return IsUsedAfter(user->getResult(0), op);
             return budget_.PositionOf(user) > budget_.PositionOf(op);
           });
  }

  // As in `x[i] = f(x[i - 1])` or `x[rows] += y`. Inlined, the value would read the tensor while it
  // is being written.
  void SeparateReadsFrom(ir::ApplyOp update) {
    for (const mlir::Value operand : update.getOperands().drop_front()) {
      const auto sources = sources_.find(operand);
      if (sources == sources_.end() || sources->second.writer != update ||
          sources->second.is_in_step) {
        continue;
      }
      roots_.insert(operand.getDefiningOp());
      sources_.erase(sources);
      inlined_.erase(operand);
    }
  }

  // A view that is an output, say, is written directly by the kernel that computes its source. But
  // an update writes only a part, so its result is rearranged where it lies.
  static bool IsRootView(ir::ApplyOp view) {
    mlir::Operation* source = view.getOperand(0).getDefiningOp();
    if (ir::IsUpdate(ir::BehindRearrangements(view.getResult(0)).getDefiningOp<ir::ApplyOp>()))
      return false;
    return source != nullptr && IsLoopOp(source) &&
           llvm::any_of(view.getResult(0).getUses(), [](mlir::OpOperand& use) {
             return ReadsFromMemory(use) && !TakesStrides(use.getOwner());
           });
  }

  static bool IsWorthKeeping(mlir::Value value, const Work& work) {
    Uses uses;
    CollectUses(value, VaryingDims(value), uses);
    if (uses.needs_memory || work.cost > kLargestInlined || work.loads > kMostInlinedLoads ||
        work.depth > kDeepestInlined) {
      return true;
    }
    if (work.loads == 0) return (uses.count > 1 || uses.repeats) && work.cost > kCheapWithoutMemory;
    if (uses.repeats && work.cost > kCheapToRepeatPerElement) return true;
    return uses.count > 1 && (work.full_loads > 1 || work.cost > kCheapToRepeatPerUser);
  }

  Work WorkOf(ir::ApplyOp op) {
    Work work{.cost = OwnCost(op)};
    const int64_t varying_dims = VaryingDims(op.getResult(0));
    for (const mlir::Value operand :
         llvm::SmallSetVector<mlir::Value, 4>(op.operand_begin(), op.operand_end())) {
      // Arithmetic on numbers is done once, outside the loops.
      if (!ir::IsTensor(operand.getType())) continue;
      const Work part = inlined_.lookup_or(operand, Work{.loads = 1, .full_loads = 1});
      work.cost += part.cost;
      work.loads += part.loads;
      work.depth = std::max(work.depth, part.depth + 1);
      if (VaryingDims(operand) >= varying_dims || SplitsDimensions(op))
        work.full_loads += part.full_loads;
    }
    return work;
  }

  int OwnCost(ir::ApplyOp op) {
    const ir::OpDef& def = op.getDef();
    if (def.element == nullptr) return 0;
    const auto [entry, is_new] =
        formula_costs_.try_emplace({&def, mlir::getElementTypeOrSelf(op.getResult(0))}, 0);
    if (is_new) {
      const ir::OpSignature signature(op);
      ir::ScalarProgram program;
      std::vector<ir::Scalar> operands;
      for (const ir::TensorType* type : signature->types()) {
        operands.push_back(program.Add(
            {.op = ir::ScalarOp::kLoad, .dtype = type->dtype, .immediate = std::ssize(operands)}));
      }
      ir::ComputeElement(signature, ir::TypeOf(op.getResult(0)).dtype, operands);
      for (const ir::ScalarNode& node : program.nodes()) {
        if (node.op != ir::ScalarOp::kCast) entry->second += InstructionCost(node.op);
      }
    }
    return entry->second;
  }

  const Overwrites& overwrites_;
  MemoryBudget& budget_;
  llvm::DenseSet<mlir::Operation*> roots_;
  llvm::DenseMap<mlir::Value, Sources> sources_;  // Of the tensors that are inlined.
  llvm::DenseMap<mlir::Value, Work> inlined_;
  llvm::DenseMap<std::pair<const ir::OpDef*, mlir::Type>, int> formula_costs_;
};

}  // namespace

bool IsLoopOp(mlir::Operation* op) {
  auto apply = mlir::dyn_cast<ir::ApplyOp>(op);
  if (!apply) return mlir::isa<ir::ConstantOp>(op);
  switch (apply.getKind()) {
    case OpKind::kComposite:
    case OpKind::kLibrary:
    case OpKind::kHost:
    case OpKind::kReshape:
    case OpKind::kEmpty:
    case OpKind::kTransfer:
    case OpKind::kCollective:
      return false;
    default:
      return true;
  }
}

bool OrdersRows(ir::ApplyOp op) {
  return op.getKind() == OpKind::kScan || op.getKind() == OpKind::kSort;
}

llvm::DenseSet<mlir::Operation*> FindRoots(mlir::Block& block, const Overwrites& overwrites,
                                           MemoryBudget& budget) {
  return RootFinder(overwrites, budget).Find(block);
}

}  // namespace lamina::passes
