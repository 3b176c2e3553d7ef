#pragma once

#include "runtime/cpu/library/calls.h"

namespace lamina::runtime::cpu::library {

// False if oneDNN has no implementation that good.
bool AddOneDnn(StagedPlan& plan, const Convolution& convolution, Quality least);

}  // namespace lamina::runtime::cpu::library
