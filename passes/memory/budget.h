// The memory cost of a rewrite.
//
// Most optimizations trade memory for time: sharing a repeated op, inlining a value into its users
// or moving a kernel all keep some tensor alive for longer. A budget models the bytes that are live
// at each op of a block, and grants such a rewrite unless it lifts them above the graph's limit.
//
// The model is that of eager mode: a tensor lives from its op to its last use, views share memory,
// and updates are in place. Arguments cost nothing, nor do the values that overwrite them, nor
// elementwise results that are used up before the next op that cannot share their kernel.
//
// Sizes that are left to run time cannot be weighed against others, so the room under the limit may
// not be real. Rewrites may therefore add no more such bytes than the largest such tensor has.
#pragma once

#include "ir/dialect/dialect.h"
#include "passes/memory/range_max.h"

namespace lamina::passes {

// On a graph: the most bytes that may be live in the model. Without it, every rewrite is granted.
inline constexpr llvm::StringLiteral kMemoryLimitAttr = "lamina.memory_limit";
void LiftMemoryLimit(mlir::func::FuncOp graph);

// The size of a value. Every size that is left to run time is taken to be large.
int64_t EstimateBytes(mlir::Value value);
int64_t EstimateBytes(const ir::TensorType& type);

// Positions count the ops that the block has when the budget is made, from 1.
class MemoryBudget {
 public:
  explicit MemoryBudget(mlir::Block& block);

  int PositionOf(mlir::Operation* op) const { return positions_.lookup(op); }
  // Of the block as it was given. A value that crosses only reductions is left out: it may be
  // inside a composite such as softmax, which eager mode runs as one kernel.
  int64_t EagerPeak() const;
  // The bytes that can be added from one position through another.
  int64_t Headroom(int first, int last) const { return limit_ - live_.Max(first, last); }

  // Each of these returns whether it has granted the change, which it then remembers.

  // New memory.
  bool TryReserve(int64_t bytes, int first, int last);
  // `value` is computed at an earlier position.
  bool TryHoist(mlir::Value value, int position);
  // `values` are read at a later position.
  bool TryExtend(llvm::ArrayRef<mlir::Value> values, int position);
  // From `position` on `value` has no memory, and its users read `sources` in its place.
  bool TryReplace(mlir::Value value, llvm::ArrayRef<mlir::Value> sources, int position);

  // `value` is about to be erased in favour of `successor`, whatever that costs.
  void Rename(mlir::Value value, mlir::Value successor, int position);

 private:
  struct Lifetime {
    int64_t bytes = 0;
    int first = 0;
    int last = 0;
    bool is_dynamic = false;
    bool is_transient = false;  // It counts only for as long as it is extended.
    bool may_be_fused = false;  // It would be transient if reductions could share its kernel.
  };
  struct Charge {
    int64_t bytes = 0;
    int first = 0;
    int last = 0;
    bool is_dynamic = false;
  };

  void Measure(mlir::Block& block);
  void DiscountWritesInPlace(mlir::Block& block);
  void DiscountVersions(mlir::func::FuncOp graph);
  // Null for an argument, a number, or a tensor that is newer than the budget.
  Lifetime* LifetimeOf(mlir::Value value);
  bool TryCharge(llvm::ArrayRef<Charge> charges, bool is_forced = false);
  bool Change(Lifetime* freed, int position, llvm::ArrayRef<mlir::Value> extended, int last,
              bool is_forced);

  llvm::DenseMap<mlir::Operation*, int> positions_;
  llvm::DenseMap<mlir::Value, size_t> tensors_;  // Into `lifetimes_`. Has no views.
  std::vector<Lifetime> lifetimes_;
  int end_;
  RangeMax live_;
  int64_t limit_;
  RangeMax added_dynamic_;
  int64_t dynamic_limit_ = 0;
};

}  // namespace lamina::passes
