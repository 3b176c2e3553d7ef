// The float8 types as bytes. Generated kernels convert with the same constants.
#pragma once

#include <cstdint>

#include "runtime/base/dtype.h"

namespace lamina {

inline constexpr uint8_t kFloat8Sign = 0x80;

// The byte of the greatest finite value.
constexpr uint8_t GreatestFloat8(DType dtype) {
  const DTypeTraits& traits = TraitsOf(dtype);
  if (traits.specials == Specials::kIeee) return 0x7f - (1 << traits.fraction_bits);
  return traits.specials == Specials::kOnlyNan ? 0x7e : 0x7f;
}

// The byte that a positive value becomes if it is too large: an infinity, the greatest value or
// NaN.
constexpr uint8_t OverflowedFloat8(DType dtype) {
  return GreatestFloat8(dtype) + (TraitsOf(dtype).specials == Specials::kOnlyNan ? 0 : 1);
}

constexpr uint8_t NanFloat8(DType dtype) {
  return TraitsOf(dtype).specials == Specials::kOneNan ? kFloat8Sign : 0x7f;
}

// Rounds to nearest, ties to even.
uint8_t ToFloat8(float value, DType dtype);
float FromFloat8(uint8_t byte, DType dtype);

}  // namespace lamina
