// What the records of reductions, scans and sorts have in common.
#pragma once

#include "ir/ops/op_def.h"

namespace lamina::ir {

// One step of a reduction, as a kernel takes it: integers wrap, and NaN is the most extreme value.
Number Combine(Reduction reduction, Number a, Number b);

// The attribute `dim`, checked against the first operand, which must have a dimension.
int64_t LaneDim(const Signature& op);

}  // namespace lamina::ir
