#pragma once

#include "runtime/cpu/library/calls.h"

namespace lamina::runtime::cpu::library {

// False if oneDNN refuses.
bool AddOneDnn(StagedPlan& plan, const Convolution& convolution);

}  // namespace lamina::runtime::cpu::library
