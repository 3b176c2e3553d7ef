// Proves, while an op is being recorded, that its checks cannot fail, from the ranges that its
// integer operands are bound to lie in: `table[scores.argmax()]` needs no check.
#pragma once

#include "frontend/capture/recording.h"
#include "ir/ops/analysis.h"

namespace lamina::frontend {

// The proof uses this call's sizes and numbers, and no tensor's values.
bool RangesProveChecks(const Recording& recording, const Trace::Op& op,
                       const ir::FailureCause& failure_cause);

}  // namespace lamina::frontend
