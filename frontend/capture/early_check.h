// Runs an op's checks while it is being recorded.
//
// Most checks look at a call's inputs, such as labels or token ids, or at something close to them.
// Those can be run on the spot, without the rest of the graph. A bad value then raises at the
// user's line, before any later Python has run, and a `try` around the op catches it. The
// graph then leaves the check out.
#pragma once

#include "frontend/capture/recording.h"
#include "ir/ops/analysis.h"

namespace lamina::frontend {

// Raises if the op would. Returns false, having done nothing, if the checked operands are costly to
// compute or are on a GPU, which would have to be waited for.
bool CheckEarly(const Recording& recording, const Trace::Op& op, const ir::Types& results,
                const ir::FailureCause& failure_cause);

}  // namespace lamina::frontend
