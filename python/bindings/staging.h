// What the other bindings need of staging.
#pragma once

#include "python/bindings/casters.h"

namespace lamina::python {

// The very tensor, for a change to something other than its values. That cannot depend on a
// condition, so a speculative trace is abandoned unless it has made the tensor.
Tensor Changeable(const Tensor& tensor);

}  // namespace lamina::python
