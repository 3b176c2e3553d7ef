// Writes the entry point of a CPU kernel, as its schedule says.
#pragma once

#include "codegen/cpu/schedule.h"
#include "codegen/kernel/split_reduction.h"
#include "codegen/llvm/kernel_module.h"

namespace lamina::codegen {

// `split` is null unless `kernel` is its partial kernel. One with column sums comes from
// `SplitRows`.
runtime::Launch EmitCpuEntry(KernelModule& module, const Kernel& kernel, const Phases& phases,
                             const CpuSchedule& schedule, const SplitReduction* split);

}  // namespace lamina::codegen
