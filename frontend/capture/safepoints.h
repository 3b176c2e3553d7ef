// Finds the ops at which a run of a trace may stop, or let the host look at its tensors.
#pragma once

#include "frontend/graph/trace.h"

namespace lamina::frontend {

// One, with no stores yet, for each of the first `op_count` ops that
//   - can fail on the CPU or in a host function;
//   - waits for a GPU, and so raises what has failed there; or
//   - starts an outermost loop, which stands for all the ops in it.
std::vector<Trace::Safepoint> FindSafepoints(const Trace& trace, size_t op_count);

}  // namespace lamina::frontend
