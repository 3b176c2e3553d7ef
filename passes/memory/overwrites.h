// Finds the ops that should write over the memory of another value. The plan can do so only if all
// reads of that value are done by then. Otherwise it copies the whole tensor, however little the op
// writes, and a loop like `out[i] = f(out[i - 1])` takes quadratic time.
#pragma once

#include "ir/dialect/dialect.h"
#include "llvm/ADT/MapVector.h"

namespace lamina::passes {

// From a value that is no view to the op of the block that overwrites it: the last update that has
// it as its base, or else the op that starts on the next content of the output that it lies in.
using Overwrites = llvm::MapVector<mlir::Value, mlir::Operation*>;
Overwrites FindOverwrites(mlir::Block& block);

}  // namespace lamina::passes
