// All that the microkernels share with other code. It must be included before an instruction set is
// turned on, or the linker could choose a copy of an inline function that needs the set.
#pragma once

#include <immintrin.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <numbers>
#include <type_traits>
#include <utility>

#include "runtime/cpu/contraction/simd/microkernels.h"

namespace lamina::runtime::cpu::contraction {

template <typename T, int kCount>
using Vector __attribute__((ext_vector_type(kCount))) = T;

}  // namespace lamina::runtime::cpu::contraction
