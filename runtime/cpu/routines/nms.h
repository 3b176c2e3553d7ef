// Non-maximum suppression.
#pragma once

#include "runtime/base/host_array.h"

namespace lamina::runtime {

// For one image: (boxes, scores, groups, eligible, threshold; positions). Those of the boxes that
// stay come best first, and -1 fills the rest.
void SuppressBoxes(HostArrays arrays);

}  // namespace lamina::runtime
