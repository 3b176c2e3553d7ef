// The executor trusts a plan's indices, so those of a stored plan are checked when it is loaded.
#pragma once

#include <cstddef>

#include "runtime/plan.h"

namespace lamina::runtime {

// Whether each buffer, run-time number and jump target that a storable step names exists. It leaves
// out the plans of fallbacks, and cannot tell whether a step stays within its buffers.
bool IsWellFormed(const Plan& plan, size_t number_count);

}  // namespace lamina::runtime
