// The first half of fusion: which values are computed once and kept, and which are recomputed by
// each op that reads them.
#pragma once

#include "passes/memory/budget.h"
#include "passes/memory/overwrites.h"

namespace lamina::passes {

// Whether the op can be part of a kernel.
bool IsLoopOp(mlir::Operation* op);

// Whether the op is a scan or a sort, whose results depend on other points of their row.
bool OrdersRows(ir::ApplyOp op);

// The *roots*: the loop ops that a kernel computes as a whole, at one point of the program. Every
// other loop op is inlined into the roots that use it. A root is stored only if another kernel
// reads it.
//
// Inlining puts off the reads of a value's operands. So a value is also a root if there is no
// memory to keep those, or if one of them is overwritten in the meantime.
llvm::DenseSet<mlir::Operation*> FindRoots(mlir::Block& block, const Overwrites& overwrites,
                                           MemoryBudget& budget);

}  // namespace lamina::passes
