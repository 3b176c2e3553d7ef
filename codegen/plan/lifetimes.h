// When the memory of each value is last read, and so when it may be written over.
#pragma once

#include <span>

#include "ir/dialect/dialect.h"
#include "ir/dialect/memory_attrs.h"

namespace lamina::codegen {

// The operand that a view or reshape shows, or the value on the other side of the boundary of
// control flow. Null for any other value, and for one that a loop carries in memory of its own.
mlir::Value AliasedValue(mlir::Value value);
// The value whose memory `value` shows, through any number of aliases.
mlir::Value MemoryOf(mlir::Value value);
// If a fusion is a `view_update` or `scatter`: the argument of its body that is the base.
mlir::BlockArgument UpdatedArgument(mlir::Operation* op);
// The same, as the value outside the fusion.
mlir::Value UpdatedValue(mlir::Operation* op);

// Whether `writer` can read `memory` while it writes its results there, element for element.
bool MayWriteInPlace(mlir::Operation* writer, mlir::Value memory);

class Lifetimes {
 public:
  Lifetimes(mlir::func::FuncOp graph, std::span<const ir::Store> stores);

  // Whether an update may write into its base, because nothing else will look at it.
  bool MayReuseBase(mlir::Operation* update) const;

  // An operand whose memory an elementwise result may take, because nothing else will look at it.
  // Null if there is none.
  mlir::Value DonorOf(mlir::Value result) const { return donors_.lookup(result); }

  // Whether the run may stop at `writer`, or between it and the later `op`.
  bool MayStopBetween(mlir::Operation* writer, mlir::Operation* op) const;

  // Each takes a value that is no alias, and counts the reads of all its aliases.
  bool IsReadFrom(mlir::Value memory, mlir::Operation* op) const;
  bool IsReadAfter(mlir::Value memory, mlir::Operation* op) const;
  // It and its aliases, as far as an op after this one uses them.
  llvm::SmallVector<mlir::Value> AliasesUsedAfter(mlir::Value memory, mlir::Operation* op) const;

 private:
  struct Reads {
    int last = 0;
    llvm::SmallVector<mlir::Value, 1> aliases;
  };

  void Visit(mlir::Block& block);
  void NoteRead(mlir::Value value, int position);
  int LastRead(mlir::Value memory) const;
  // Whether the value has memory of its own, which nothing needs after `op` has read it.
  bool DiesAt(mlir::Value value, mlir::Operation* op) const;
  void FindDonors(ir::FusionOp fusion);

  llvm::DenseMap<mlir::Operation*, int> positions_;
  llvm::DenseMap<mlir::Value, Reads> reads_;  // By `MemoryOf`.
  llvm::DenseMap<mlir::Value, int> last_uses_;
  llvm::DenseMap<mlir::Value, mlir::Value> donors_;
  llvm::DenseSet<mlir::Value> stored_;  // By `MemoryOf`. An output may keep these for the caller.
  std::vector<int> stops_;              // The positions at which the run may stop, ascending.
};

}  // namespace lamina::codegen
