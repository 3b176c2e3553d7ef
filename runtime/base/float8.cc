#include "runtime/base/float8.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace lamina {

uint8_t ToFloat8(float value, DType dtype) {
  const DTypeTraits& traits = TraitsOf(dtype);
  if (std::isnan(value)) return NanFloat8(dtype);
  const float magnitude = std::min(std::abs(value), 0x1p20F);
  // Subnormal numbers have the spacing of the least normal exponent.
  const int least = 1 - traits.exponent_bias;
  const int exponent = std::max(std::ilogb(magnitude), least);
  const auto steps =
      static_cast<int>(std::nearbyint(std::ldexp(magnitude, traits.fraction_bits - exponent)));
  const int byte =
      std::min<int>(((exponent - least) << traits.fraction_bits) + steps, OverflowedFloat8(dtype));
  const bool has_sign = std::signbit(value) && (byte != 0 || traits.specials != Specials::kOneNan);
  return has_sign ? byte | kFloat8Sign : byte;
}

float FromFloat8(uint8_t byte, DType dtype) {
  using Limits = std::numeric_limits<float>;
  const DTypeTraits& traits = TraitsOf(dtype);
  if (byte == NanFloat8(dtype)) return Limits::quiet_NaN();
  const int rest = byte & ~kFloat8Sign;
  const int field = std::max(rest >> traits.fraction_bits, 1);
  const auto steps = static_cast<float>(rest - ((field - 1) << traits.fraction_bits));
  float magnitude = std::ldexp(steps, field - traits.exponent_bias - traits.fraction_bits);
  if (rest > GreatestFloat8(dtype))
    magnitude = rest == OverflowedFloat8(dtype) ? Limits::infinity() : Limits::quiet_NaN();
  return (byte & kFloat8Sign) != 0 ? -magnitude : magnitude;
}

}  // namespace lamina
