#include "codegen/plan/lifetimes.h"

#include "codegen/plan/epilogues.h"
#include "ir/dialect/aliases.h"
#include "ir/dialect/conversions.h"

namespace lamina::codegen {
namespace {

using ir::OpKind;

// Whether, inside a fusion, each element of `value` is used only at its own position.
bool IsUsedPointwise(mlir::Value value, llvm::DenseSet<mlir::Operation*>& seen) {
  return llvm::all_of(value.getUsers(), [&](mlir::Operation* user) {
    if (mlir::isa<ir::YieldOp>(user) || !seen.insert(user).second) return true;
    if (mlir::cast<ir::ApplyOp>(user).getKind() == OpKind::kViewUpdate)
      return user->getOperand(0) != value;
    return mlir::cast<ir::ApplyOp>(user).getKind() == OpKind::kElementwise &&
           ir::TypeOf(user->getResult(0)).shape == ir::TypeOf(value).shape &&
           IsUsedPointwise(user->getResult(0), seen);
  });
}

// The operands of `op` that show the memory of `value`.
llvm::SmallVector<mlir::OpOperand*> OperandsShowing(mlir::Operation* op, mlir::Value value) {
  llvm::SmallVector<mlir::OpOperand*> operands;
  for (mlir::OpOperand& operand : op->getOpOperands()) {
    if (MemoryOf(operand.get()) == value) operands.push_back(&operand);
  }
  return operands;
}

// Whether all of `value` is the base of `update`, which reads no element of it but the one that it
// is about to write, as `x[i] += y` does.
bool IsSafeBase(mlir::Operation* update, mlir::Value value) {
  if (ir::BehindRearrangements(UpdatedValue(update)) != value ||
      OperandsShowing(update, value).size() != 1) {
    return false;
  }
  const mlir::BlockArgument base = UpdatedArgument(update);
  auto root = base.getOwner()->back().getOperand(0).getDefiningOp<ir::ApplyOp>();
  llvm::DenseSet<mlir::Operation*> seen;
  return llvm::all_of(base.getUses(), [&](mlir::OpOperand& use) {
    auto user = mlir::cast<ir::ApplyOp>(use.getOwner());
    if (user == root) return use.getOperandNumber() == 0;
    return root.getKind() == OpKind::kViewUpdate && user.getKind() == OpKind::kView &&
           user.getSettingsAttr() == root.getSettingsAttr() &&
           IsUsedPointwise(user.getResult(0), seen);
  });
}

// Whether `op` reads each element of `value` only at the point where it writes that element.
bool ReadsInStep(mlir::Operation* op, mlir::Value value) {
  auto fusion = mlir::dyn_cast<ir::FusionOp>(op);
  const auto operands = OperandsShowing(op, MemoryOf(value));
  if (!fusion || !fusion.getReduced().empty() || operands.size() != 1 ||
      operands.front()->get() != value) {
    return false;
  }
  llvm::DenseSet<mlir::Operation*> seen;
  return IsUsedPointwise(fusion.getBody()->getArgument(operands.front()->getOperandNumber()), seen);
}

// A check on a GPU does not stop the run: its failure is noticed at the next synchronization.
bool MayStop(mlir::Operation* op) {
  if (mlir::isa<ir::HostCallOp, ir::SafepointOp>(op)) return true;
  auto fusion = mlir::dyn_cast<ir::FusionOp>(op);
  return fusion && llvm::any_of(fusion.getOps<ir::ApplyOp>(), [](ir::ApplyOp inner) {
           return inner.getKind() == OpKind::kCheck &&
                  ir::TypeOf(inner.getOperand(0)).device.value_or(Device{}).is_cpu();
         });
}

mlir::Value NextValueOf(mlir::Value carried) {
  const auto argument = mlir::cast<mlir::BlockArgument>(carried);
  return argument.getOwner()->back().getOperand(argument.getArgNumber());
}

// Inside a fusion: visits the arguments that `value` is an elementwise function of, leftmost first,
// until `accept` takes one.
bool FindPointwiseSource(mlir::Value value, llvm::DenseSet<mlir::Value>& seen,
                         llvm::function_ref<bool(unsigned)> accept) {
  if (!seen.insert(value).second) return false;
  if (const auto argument = mlir::dyn_cast<mlir::BlockArgument>(value))
    return accept(argument.getArgNumber());
  ir::ApplyOp op = ir::DefiningOp(value, OpKind::kElementwise);
  return op && llvm::any_of(op.getOperands(), [&](mlir::Value operand) {
           return FindPointwiseSource(operand, seen, accept);
         });
}

}  // namespace

mlir::Value AliasedValue(mlir::Value value) {
  if (const auto argument = mlir::dyn_cast<mlir::BlockArgument>(value)) {
    mlir::Operation* owner = argument.getOwner()->getParentOp();
    const bool is_alias = ir::ControlledBlock(owner) != nullptr && !ir::IsCarried(value);
    return is_alias ? owner->getOperand(argument.getArgNumber()) : nullptr;
  }
  if (auto branch = value.getDefiningOp<ir::IfOp>())
    return branch.getBody()->back().getOperand(mlir::cast<mlir::OpResult>(value).getResultNumber());
  return ir::ViewedValue(value);
}

mlir::Value MemoryOf(mlir::Value value) {
  while (const mlir::Value source = AliasedValue(value)) value = source;
  return value;
}

mlir::BlockArgument UpdatedArgument(mlir::Operation* op) {
  auto fusion = mlir::dyn_cast_if_present<ir::FusionOp>(op);
  if (!fusion || fusion.getNumResults() != 1) return nullptr;
  auto root = fusion.getBody()->back().getOperand(0).getDefiningOp<ir::ApplyOp>();
  return ir::IsUpdate(root) ? mlir::cast<mlir::BlockArgument>(root.getOperand(0)) : nullptr;
}

mlir::Value UpdatedValue(mlir::Operation* op) {
  const mlir::BlockArgument base = UpdatedArgument(op);
  return base ? op->getOperand(base.getArgNumber()) : nullptr;
}

bool MayWriteInPlace(mlir::Operation* writer, mlir::Value memory) {
  return UpdatedValue(writer) ? IsSafeBase(writer, memory) : ReadsInStep(writer, memory);
}

Lifetimes::Lifetimes(mlir::func::FuncOp graph, std::span<const ir::Store> stores) {
  Visit(graph.front());
  for (const ir::Store& store : stores) {
    NoteRead(store.value, positions_.at(store.op));
    stored_.insert(MemoryOf(store.value));
  }
  graph.walk([&](ir::FusionOp fusion) { FindDonors(fusion); });
}

// `x.add_(y)` has `x` leftmost, so the versions of one tensor find each other.
void Lifetimes::FindDonors(ir::FusionOp fusion) {
  if (!fusion.getReduced().empty()) return;
  llvm::SmallVector<mlir::Value> taken;
  const ir::ApplyOp contraction = ContractionBefore(fusion);
  for (const mlir::OpResult result : fusion.getResults()) {
    llvm::DenseSet<mlir::Value> seen;
    const mlir::Value yielded = fusion.getBody()->back().getOperand(result.getResultNumber());
    FindPointwiseSource(yielded, seen, [&](unsigned index) {
      const mlir::Value operand = fusion.getOperand(index);
      // An epilogue may take the memory of its contraction's result, and none that this reads.
      if (contraction && !OperandsShowing(contraction, operand).empty()) return false;
      const mlir::Value source = ir::BehindRearrangements(operand);
      const bool is_product = contraction && source.getDefiningOp() == contraction;
      if (operand.getType() != result.getType() || llvm::is_contained(taken, operand) ||
          !DiesAt(is_product ? source : operand, fusion) ||
          ir::PreferredOrder(operand) != ir::PreferredOrder(result) ||
          !ReadsInStep(fusion, operand)) {
        return false;
      }
      // Any other value would have to be moved out of the way of the next iteration's.
      if (ir::IsCarried(operand) && NextValueOf(operand) != result) return false;
      donors_[result] = taken.emplace_back(operand);
      return true;
    });
  }
}

bool Lifetimes::DiesAt(mlir::Value value, mlir::Operation* op) const {
  return (value.getDefiningOp() != nullptr || ir::IsCarried(value)) && !stored_.contains(value) &&
         LastRead(value) == positions_.at(op);
}

void Lifetimes::NoteRead(mlir::Value value, int position) {
  Reads& reads = reads_[MemoryOf(value)];
  reads.last = std::max(reads.last, position);
  const auto [use, is_first] = last_uses_.try_emplace(value, position);
  use->second = std::max(use->second, position);
  if (is_first) reads.aliases.push_back(value);
}

void Lifetimes::Visit(mlir::Block& block) {
  const auto note_reads = [&](mlir::ValueRange values) {
    for (const mlir::Value value : values) NoteRead(value, static_cast<int>(positions_.size()));
  };
  for (mlir::Operation& op : block) {
    const int position = static_cast<int>(positions_.size()) + 1;
    positions_[&op] = position;
    // These two read only what they have yet to store.
    if (!mlir::isa<ir::SafepointOp, mlir::func::ReturnOp>(op)) note_reads(op.getOperands());
    if (MayStop(&op)) stops_.push_back(position);
    if (mlir::Block* body = ir::ControlledBlock(&op)) Visit(*body);
    if (mlir::isa<ir::WhileOp>(op)) {
      note_reads(op.getOperands().drop_front(op.getNumResults()));  // In every iteration.
      stops_.push_back(static_cast<int>(positions_.size()));        // It can be interrupted.
    }
  }
}

int Lifetimes::LastRead(mlir::Value memory) const {
  const auto reads = reads_.find(memory);
  return reads == reads_.end() ? 0 : reads->second.last;
}

bool Lifetimes::MayReuseBase(mlir::Operation* update) const {
  const mlir::Value base = ir::BehindRearrangements(UpdatedValue(update));
  return DiesAt(base, update) && IsSafeBase(update, base);
}

bool Lifetimes::MayStopBetween(mlir::Operation* writer, mlir::Operation* op) const {
  const auto stop = llvm::lower_bound(stops_, positions_.at(writer));
  return stop != stops_.end() && *stop < positions_.at(op);
}

bool Lifetimes::IsReadFrom(mlir::Value memory, mlir::Operation* op) const {
  return LastRead(memory) >= positions_.at(op);
}

bool Lifetimes::IsReadAfter(mlir::Value memory, mlir::Operation* op) const {
  return LastRead(memory) > positions_.at(op);
}

llvm::SmallVector<mlir::Value> Lifetimes::AliasesUsedAfter(mlir::Value memory,
                                                           mlir::Operation* op) const {
  if (!IsReadAfter(memory, op)) return {};
  return llvm::to_vector(llvm::make_filter_range(reads_.at(memory).aliases, [&](mlir::Value alias) {
    return last_uses_.at(alias) > positions_.at(op);
  }));
}

}  // namespace lamina::codegen
