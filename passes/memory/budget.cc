#include "passes/memory/budget.h"

#include "ir/dialect/aliases.h"
#include "ir/dialect/conversions.h"
#include "ir/dialect/memory_attrs.h"
#include "mlir/IR/Builders.h"

namespace lamina::passes {
namespace {

using ir::OpKind;

// Beyond any machine, and small enough that sums cannot overflow.
constexpr int64_t kMostBytes = int64_t{1} << 44;
constexpr int64_t kNoLimit = std::numeric_limits<int64_t>::max() / 4;

// The sizes of the first run would be a better guess, but a plan must not depend on history.
int64_t EstimateCount(const Shape& shape) {
  static const auto& symbols = *new std::vector<int64_t>(1 << 12, 1024);
  try {
    return std::max<int64_t>(Product(shape).Evaluate(symbols), 0);
  } catch (const Error&) {
    return kMostBytes;  // It overflows, or has still more symbols.
  }
}

bool IsPointwise(mlir::Operation* op) {
  auto apply = mlir::dyn_cast<ir::ApplyOp>(op);
  if (!apply) return mlir::isa<ir::ConstantOp>(op);
  return llvm::is_contained({OpKind::kElementwise, OpKind::kGather, OpKind::kIota, OpKind::kSize,
                             OpKind::kView, OpKind::kCheck},
                            apply.getKind());
}

// Whether the op can compute an operand on the way, and needs none in memory.
bool Inlines(mlir::OpOperand& use) {
  auto apply = mlir::dyn_cast<ir::ApplyOp>(use.getOwner());
  if (ir::IsUpdate(apply)) return use.getOperandNumber() > 0;
  return apply && (IsPointwise(apply) || apply.getKind() == OpKind::kReduce);
}

// The first operand of an elementwise op that has the result's type, as `x` has in `x.add_(y)`.
mlir::Value OverwritableOperand(ir::ApplyOp op) {
  if (!op || op.getKind() != OpKind::kElementwise || !ir::IsTensor(op.getResult(0).getType()))
    return nullptr;
  for (const mlir::Value operand : op.getOperands()) {
    if (operand.getType() == op.getResult(0).getType()) return operand;
  }
  return nullptr;
}

int64_t LimitOf(mlir::Block& block) {
  mlir::Operation* graph = block.front().getParentOfType<mlir::func::FuncOp>();
  const auto limit = graph->getAttrOfType<mlir::IntegerAttr>(kMemoryLimitAttr);
  return limit ? std::min(limit.getInt(), kNoLimit) : kNoLimit;
}

}  // namespace

void LiftMemoryLimit(mlir::func::FuncOp graph) {
  graph->setAttr(kMemoryLimitAttr, mlir::Builder(graph.getContext()).getI64IntegerAttr(kNoLimit));
}

int64_t EstimateBytes(const ir::TensorType& type) {
  return std::min(EstimateCount(type.shape), kMostBytes) * ItemSize(type.dtype);
}

int64_t EstimateBytes(mlir::Value value) {
  return ir::IsTensor(value.getType()) ? EstimateBytes(ir::TypeOf(value)) : 0;
}

MemoryBudget::MemoryBudget(mlir::Block& block)
    : end_(static_cast<int>(block.getOperations().size())),
      live_(end_ + 1),
      limit_(LimitOf(block)),
      added_dynamic_(end_ + 1) {
  Measure(block);
  DiscountWritesInPlace(block);
  if (auto graph = mlir::dyn_cast<mlir::func::FuncOp>(block.getParentOp())) DiscountVersions(graph);
  for (const Lifetime& lifetime : lifetimes_) {
    if (!lifetime.is_transient) live_.Add(lifetime.first, lifetime.last, lifetime.bytes);
    if (lifetime.is_dynamic) dynamic_limit_ = std::max(dynamic_limit_, lifetime.bytes);
  }
  if (limit_ == kNoLimit) dynamic_limit_ = kNoLimit;
}

int64_t MemoryBudget::EagerPeak() const {
  RangeMax live(end_ + 1);
  for (const Lifetime& lifetime : lifetimes_) {
    if (!lifetime.may_be_fused) live.Add(lifetime.first, lifetime.last, lifetime.bytes);
  }
  return live.Max(0, end_);
}

// An elementwise result takes the memory of an operand that dies, so the two are never both live.
void MemoryBudget::DiscountWritesInPlace(mlir::Block& block) {
  for (ir::ApplyOp op : block.getOps<ir::ApplyOp>()) {
    const mlir::Value operand = OverwritableOperand(op);
    const Lifetime* old = operand ? LifetimeOf(operand) : nullptr;
    if (old != nullptr && !old->is_transient && old->last == PositionOf(op))
      ++LifetimeOf(op.getResult(0))->first;
  }
}

// What is stored over the caller's data is computed there, and so are the versions that lead to it.
void MemoryBudget::DiscountVersions(mlir::func::FuncOp graph) {
  llvm::DenseSet<mlir::Value> visited;
  for (const ir::Store& store : ir::FindStores(graph)) {
    if (!store.replaces) continue;
    llvm::SmallVector<mlir::Value> versions;
    mlir::Value value = store.value;
    while (value && value.getDefiningOp() != nullptr && visited.insert(value).second) {
      versions.push_back(value);
      value = OverwritableOperand(value.getDefiningOp<ir::ApplyOp>());
    }
    const auto argument = mlir::dyn_cast_if_present<mlir::BlockArgument>(value);
    const std::optional<ir::Overwrite> overwrite = ir::OutputOverwrite(graph, store.output);
    if (!argument || !overwrite || overwrite->same != argument.getArgNumber())
      versions = {store.value};
    for (const mlir::Value version : versions) {
      if (Lifetime* lifetime = LifetimeOf(version)) lifetime->bytes = 0;
    }
  }
}

void MemoryBudget::Measure(mlir::Block& block) {
  int position = 0;
  int last_boundary = 0;  // The latest op that ends a kernel, or at least a pass over the data.
  int last_step = 0;      // The latest of those that is no reduction.
  for (mlir::Operation& op : block) {
    positions_[&op] = ++position;
    for (mlir::OpOperand& use : op.getOpOperands()) {
      if (Lifetime* lifetime = LifetimeOf(use.get())) {
        lifetime->last = position;
        lifetime->is_transient &= last_boundary < lifetime->first && Inlines(use);
        lifetime->may_be_fused &= last_step < lifetime->first && Inlines(use);
      }
    }
    auto apply = mlir::dyn_cast<ir::ApplyOp>(op);
    const bool is_pointwise = IsPointwise(&op);
    if (!is_pointwise) last_boundary = position;
    if (!is_pointwise && (!apply || apply.getKind() != OpKind::kReduce)) last_step = position;
    for (const mlir::Value result : op.getResults()) {
      if (!ir::IsTensor(result.getType()) || ir::ViewedValue(result)) continue;
      if (!ir::IsUpdate(apply)) {
        const bool is_dynamic = !mlir::cast<mlir::ShapedType>(result.getType()).hasStaticShape();
        tensors_[result] = lifetimes_.size();
        lifetimes_.push_back(
            {EstimateBytes(result), position, position, is_dynamic, is_pointwise, is_pointwise});
      } else if (const Lifetime* base = LifetimeOf(op.getOperand(0))) {
        tensors_[result] = base - lifetimes_.data();
      }
    }
  }
}

MemoryBudget::Lifetime* MemoryBudget::LifetimeOf(mlir::Value value) {
  const auto found = tensors_.find(ir::BehindViews(value));
  return found == tensors_.end() ? nullptr : &lifetimes_[found->second];
}

// Where the limit is already passed, a change is still granted if it makes nothing worse.
bool MemoryBudget::TryCharge(llvm::ArrayRef<Charge> charges, bool is_forced) {
  int first = end_;
  int last = 0;
  for (const Charge& charge : charges) {
    if (charge.bytes <= 0 || charge.first > charge.last) continue;
    first = std::min(first, charge.first);
    last = std::max(last, charge.last);
  }
  const int64_t allowed = std::max(limit_, live_.Max(first, last));
  const int64_t allowed_dynamic = std::max(dynamic_limit_, added_dynamic_.Max(first, last));
  const auto add = [&](int64_t sign) {
    for (const Charge& charge : charges) {
      live_.Add(charge.first, charge.last, sign * charge.bytes);
      if (charge.is_dynamic) added_dynamic_.Add(charge.first, charge.last, sign * charge.bytes);
    }
  };
  add(1);
  if (is_forced ||
      (live_.Max(first, last) <= allowed && added_dynamic_.Max(first, last) <= allowed_dynamic)) {
    return true;
  }
  add(-1);
  return false;
}

bool MemoryBudget::Change(Lifetime* freed, int position, llvm::ArrayRef<mlir::Value> extended,
                          int last, bool is_forced) {
  llvm::SmallVector<Lifetime*, 8> lifetimes;
  llvm::SmallVector<Charge, 8> charges;
  for (const mlir::Value value : extended) {
    Lifetime* lifetime = LifetimeOf(value);
    if (lifetime == freed) freed = nullptr;
    if (lifetime == nullptr || lifetime->last >= last || llvm::is_contained(lifetimes, lifetime))
      continue;
    lifetimes.push_back(lifetime);
    charges.push_back({lifetime->bytes, lifetime->last + 1, last, lifetime->is_dynamic});
  }
  if (freed != nullptr && !freed->is_transient)
    charges.push_back({-freed->bytes, std::max(position, freed->first), last, freed->is_dynamic});
  if (!TryCharge(charges, is_forced)) return false;
  for (Lifetime* lifetime : lifetimes) lifetime->last = last;
  if (freed != nullptr) freed->last = position - 1;
  return true;
}

bool MemoryBudget::TryReserve(int64_t bytes, int first, int last) {
  return TryCharge(Charge{bytes, first, last});
}

bool MemoryBudget::TryHoist(mlir::Value value, int position) {
  Lifetime* lifetime = LifetimeOf(value);
  if (lifetime == nullptr || lifetime->first <= position) return true;
  if (!TryCharge(Charge{lifetime->bytes, position, lifetime->first - 1, lifetime->is_dynamic}))
    return false;
  lifetime->first = position;
  return true;
}

bool MemoryBudget::TryExtend(llvm::ArrayRef<mlir::Value> values, int position) {
  return Change(nullptr, position, values, position, /*is_forced=*/false);
}

// What stands in for a transient value is used up just as soon.
bool MemoryBudget::TryReplace(mlir::Value value, llvm::ArrayRef<mlir::Value> sources,
                              int position) {
  Lifetime* old = LifetimeOf(value);
  if (old == nullptr) return true;
  const bool is_brief = old->is_transient && llvm::all_of(sources, [&](mlir::Value source) {
                          const Lifetime* lifetime = LifetimeOf(source);
                          return lifetime == nullptr || lifetime->last >= position;
                        });
  return Change(old, position, sources, old->last, is_brief);
}

void MemoryBudget::Rename(mlir::Value value, mlir::Value successor, int position) {
  const auto found = tensors_.find(value);
  if (found == tensors_.end()) return;
  const size_t index = found->second;
  tensors_.erase(found);  // A new value may get its address.
  const mlir::Value memory = ir::BehindViews(successor);
  if (memory.getDefiningOp() != nullptr && tensors_.try_emplace(memory, index).second) return;
  Lifetime& old = lifetimes_[index];
  if (old.last >= position) Change(&old, position, successor, old.last, /*is_forced=*/true);
}

}  // namespace lamina::passes
