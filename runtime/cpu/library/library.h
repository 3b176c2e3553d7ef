// Library calls on the CPU: by lamina's own contractions, and by oneDNN on lamina's thread pool
// where that is faster. The choice follows from the call and the processor, and never from a
// timing, so that a resumed run gets the same bits.
#pragma once

#include <memory>
#include <string>

#include "runtime/cpu/contraction/simd/microkernels.h"
#include "runtime/library_call.h"

namespace lamina::runtime::cpu::library {

struct Engines {
  const contraction::Microkernels* kernels = &contraction::HostMicrokernels();
  // oneDNN then takes large contractions of bfloat16.
  bool has_amx = HostHasAmx();

  static bool HostHasAmx();
};

// As `Backend::Prepare`. A plan divides its work by the number of threads at the time of this call,
// and gives the same bits on every run, however many threads there are by then.
std::shared_ptr<const LibraryPlan> Prepare(const LibraryCall& call, const Engines& engines = {});

// The stages of a plan from `Prepare`, such as "copy, tiles" or "brgconv:avx512_core".
std::string Describe(const LibraryPlan& plan);

}  // namespace lamina::runtime::cpu::library
