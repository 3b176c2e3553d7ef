// Routines for one vector, in which each step depends on the steps before it. Each takes an op's
// operands and then its results. As in a kernel, integers wrap, and NaN is the most extreme value.
#pragma once

#include "runtime/base/host_array.h"

namespace lamina::runtime {

enum class Fold : uint8_t { kProduct, kMin, kMax };

// (x; the product so far)
void RunningProduct(HostArrays lanes);
// (x; the least or greatest element so far, its last position)
void RunningExtreme(HostArrays lanes, Fold fold);
// (table, index, source; the table with each element of the source folded in at its index). An
// index that is out of range is skipped.
void ScatterFold(HostArrays lanes, Fold fold);
// (sorted, values; how many entries lie before each value, with its equals if `right`)
void SearchSorted(HostArrays lanes, bool right);

}  // namespace lamina::runtime
