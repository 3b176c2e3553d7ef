// Facts about an op that follow from its definition, found by running its rules on types alone. So
// a definition never states them, and cannot state them wrongly.
#pragma once

#include "ir/ops/op_def.h"

namespace lamina::ir {

Types InferByExpanding(const Signature& signature);

// Why an op may raise when it runs, as an index out of range does.
struct FailureCause {
  Dims checked_operands;    // Those whose values decide it.
  bool calls_host = false;  // A host function may throw for any reason.
};
// Absent if the op cannot raise.
std::optional<FailureCause> FindFailureCause(const Signature& signature);

// The bytes of the largest value that a composite stores on the way to its results.
int64_t LargestTemporary(const Signature& signature);

// Whether each element of the result depends only on the operands' elements at its position.
bool IsPointwise(const Signature& signature);

// Whether the op, or a part of it, is random.
bool Draws(const Signature& signature);

// What the op's gradient reads.
struct SavedValues {
  SmallVector<bool, 16> inputs;
  SmallVector<bool, 16> outputs;
};
SavedValues FindSavedValues(const Signature& signature, const Types& results,
                            const SmallVector<bool, 16>& needs_grad);

}  // namespace lamina::ir
