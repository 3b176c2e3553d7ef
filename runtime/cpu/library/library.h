// Matrix products and convolutions in f32: by lamina's own tiles where they are faster, and else by
// oneDNN on lamina's thread pool. The choice follows from the call and the processor, and never
// from a timing, so that a resumed run gets the same bits.
#pragma once

#include <memory>
#include <string>

#include "runtime/cpu/products/tiles.h"
#include "runtime/library_call.h"

namespace lamina::runtime::cpu::library {

// As `Backend::Prepare`. A plan divides its work by the number of threads at the time of this call,
// and gives the same bits on every run, however many threads there are by then. Without `tiles`,
// oneDNN does everything.
std::shared_ptr<const LibraryPlan> Prepare(const LibraryCall& call,
                                           const products::Tiles* tiles = products::HostTiles());

// The stages of a plan from `Prepare`, such as "reorder, tiles" or "brgconv:avx512_core".
std::string Describe(const LibraryPlan& plan);

}  // namespace lamina::runtime::cpu::library
