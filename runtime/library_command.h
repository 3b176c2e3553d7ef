// Runs a library call together with the kernel that follows it.
#pragma once

#include "runtime/bound_plan.h"

namespace lamina::runtime {

void Enqueue(const LibraryCommand& command, std::span<const uint64_t> words,
             PreparedWeights* prepared, Stream& stream, int64_t part = LibraryPlan::kWhole);

}  // namespace lamina::runtime
