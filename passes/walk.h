// Walking a graph, so that an error names the op that caused it.
#pragma once

#include "mlir/IR/Operation.h"
#include "runtime/base/error.h"

namespace lamina::passes {

class LocatedError : public Error {
 public:
  LocatedError(const Error& error, mlir::Location location) : Error(error), location_(location) {}
  mlir::Location location() const { return location_; }

 private:
  mlir::Location location_;
};

// Ends a pass whose error MLIR has already got as a diagnostic.
class AlreadyReported : public std::exception {};

// Visits the ops of a block in order. `visit` may erase its op, or insert others before it.
template <typename Visit>
void ForEachOp(mlir::Block& block, const Visit& visit) {
  for (mlir::Operation& op : llvm::make_early_inc_range(block)) {
    const mlir::Location location = op.getLoc();
    try {
      visit(&op);
    } catch (const Error& error) {
      throw LocatedError(error, location);
    }
  }
}

// Visits a block, and then each that the control flow in it holds.
void ForEachBlock(mlir::Block& block, llvm::function_ref<void(mlir::Block&)> visit);

// As `ForEachOp`, in all those blocks.
template <typename Visit>
void ForEachNestedOp(mlir::Block& outermost, const Visit& visit) {
  ForEachBlock(outermost, [&](mlir::Block& block) { ForEachOp(block, visit); });
}

// Erases the ops that have no users and no effects.
void EraseDeadOps(mlir::Block& block);

}  // namespace lamina::passes
