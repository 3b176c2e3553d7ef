// Looks for the points of a region, by bisecting its ranges and discarding the parts that interval
// arithmetic rules out.
#pragma once

#include <optional>

#include "runtime/program/region.h"

namespace lamina::frontend {

// Moves the ends of the ranges of some symbols, given as bits, past values that no point has.
// Returns false if it finds the region empty.
bool Narrow(runtime::Region& region, uint64_t symbols = ~uint64_t{0});

struct Found {
  std::optional<Dims> point;
  bool gave_up = false;  // If so, the region may have a point all the same.
};

// Tries the values near `preferred` first, and gives up after about `budget` steps.
Found FindPoint(const runtime::Region& region, const Dims& preferred, int64_t budget = 30'000);

// The same points, without the conditions that are found to follow from the rest. `example` is one.
runtime::Region Simplified(runtime::Region region, const Dims& example);

// Each symbol, or its value if it has only one.
Shape SymbolsOf(const runtime::Region& region);

}  // namespace lamina::frontend
