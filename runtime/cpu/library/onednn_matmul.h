#pragma once

#include "runtime/cpu/library/calls.h"

namespace lamina::runtime::cpu::library {

// Throws `dnnl::error` if oneDNN refuses.
void AddOneDnn(StagedPlan& plan, Matmul matmul);

}  // namespace lamina::runtime::cpu::library
