// The canonical form of `lamina.if` and `lamina.while`: they pass only the values that are used.
#pragma once

#include "ir/dialect/dialect.h"
#include "mlir/IR/PatternMatch.h"

namespace lamina::ir {

// Gives the op that replaces `op`, or null if all its results are used.
IfOp DropUnusedResults(IfOp op, mlir::RewriterBase& rewriter);

// For an `if` or a `while`. The condition and what a loop carries stay. Fails if nothing changes.
mlir::LogicalResult DropUnusedInputs(mlir::Operation* op, mlir::RewriterBase& rewriter);

}  // namespace lamina::ir
