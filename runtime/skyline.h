// Packs live ranges as rectangles of steps by bytes, with the skyline heuristic for strip packing:
// the lowest gap is filled first, or given up if nothing fits. Since it sees all ranges at once, it
// leaves far smaller holes than a heap does.
#pragma once

#include "runtime/arena.h"

namespace lamina::runtime {

// An offset for each range, in O(n log n) time. Each is a sum of the ranges' sizes.
std::vector<int64_t> PackBySkyline(std::span<const LiveRange> ranges);

}  // namespace lamina::runtime
