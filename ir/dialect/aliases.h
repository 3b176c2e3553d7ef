// Values that show the memory of another.
#pragma once

#include "ir/dialect/dialect.h"

namespace lamina::ir {

// The operand of a view or reshape. Null for any other value.
mlir::Value ViewedValue(mlir::Value value);
// The value itself, or what any number of views and reshapes have made it from.
mlir::Value BehindViews(mlir::Value value);
// The same, but only through those that show each element exactly once, as a permutation does.
mlir::Value BehindRearrangements(mlir::Value value);

// Whether the value is one that a loop carries, as its body sees it. That has memory of its own,
// whereas the other arguments of control flow show that of its operands.
bool IsCarried(mlir::Value value);

}  // namespace lamina::ir
