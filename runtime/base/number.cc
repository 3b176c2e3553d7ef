#include "runtime/base/number.h"

#include <array>
#include <cmath>
#include <cstring>
#include <limits>
#include <tuple>

#include "runtime/base/float8.h"
#include "runtime/base/text.h"

namespace lamina {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

template <typename T>
T Read(const void* element) {
  T value{};
  std::memcpy(&value, element, sizeof(T));
  return value;
}

template <typename T>
void Write(void* element, T value) {
  std::memcpy(element, &value, sizeof(T));
}

// Rounds to nearest, ties to even.
uint16_t ToBFloat16(float value) {
  if (std::isnan(value)) return 0x7fc0;
  const auto bits = std::bit_cast<uint32_t>(value);
  return (bits + 0x7fff + ((bits >> 16) & 1)) >> 16;
}

float FromBFloat16(uint16_t bits) { return std::bit_cast<float>(uint32_t{bits} << 16); }

// A float that is too large for an int64 may still fit.
uint64_t ToUInt64(Number number) {
  if (!IsFloatOrComplex(number.dtype()) || !(number.ToDouble() >= 0x1p63)) return number.ToInt();
  return (uint64_t{1} << 63) + Number(number.ToDouble() - 0x1p63).ToInt();
}

}  // namespace

Number Number::Unsigned(uint64_t value) {
  Number number(value);
  if (number.ToInt() < 0) number.dtype_ = DType::kUInt64;
  return number;
}

Number Number::Complex(double real, double imag) {
  Number number(real);
  number.dtype_ = DType::kComplex128;
  number.imag_bits_ = std::bit_cast<uint64_t>(imag);
  return number;
}

Number Number::Load(DType dtype, const void* element) {
  switch (dtype) {
    case DType::kBool:
      return Read<uint8_t>(element) != 0;
    case DType::kUInt8:
      return Read<uint8_t>(element);
    case DType::kInt8:
      return Read<int8_t>(element);
    case DType::kInt16:
      return Read<int16_t>(element);
    case DType::kInt32:
      return Read<int32_t>(element);
    case DType::kInt64:
      return Read<int64_t>(element);
    case DType::kFloat16:
      return static_cast<double>(Read<_Float16>(element));
    case DType::kBFloat16:
      return FromBFloat16(Read<uint16_t>(element));
    case DType::kFloat32:
      return Read<float>(element);
    case DType::kFloat64:
      return Read<double>(element);
    case DType::kUInt16:
      return Read<uint16_t>(element);
    case DType::kUInt32:
      return Read<uint32_t>(element);
    case DType::kUInt64:
      return Unsigned(Read<uint64_t>(element));
    case DType::kFloat8E4M3Fn:
    case DType::kFloat8E5M2:
    case DType::kFloat8E4M3Fnuz:
    case DType::kFloat8E5M2Fnuz:
      return FromFloat8(Read<uint8_t>(element), dtype);
    case DType::kComplex64:
      return std::apply(Complex, Read<std::array<float, 2>>(element));
    case DType::kComplex128:
      return std::apply(Complex, Read<std::array<double, 2>>(element));
  }
  __builtin_unreachable();
}

double Number::ToDouble() const {
  if (IsFloatOrComplex(dtype_)) return std::bit_cast<double>(bits_);
  return dtype_ == DType::kUInt64 ? static_cast<double>(bits_) : static_cast<double>(ToInt());
}

int64_t Number::ToInt() const {
  if (!IsFloatOrComplex(dtype_)) return static_cast<int64_t>(bits_);
  const auto value = std::bit_cast<double>(bits_);
  if (std::isnan(value)) return 0;
  if (value >= 0x1p63) return std::numeric_limits<int64_t>::max();
  if (value <= -0x1p63) return std::numeric_limits<int64_t>::min();
  return static_cast<int64_t>(value);
}

void Number::Store(DType dtype, void* element) const {
  const auto single = [&] {
    if (IsFloatOrComplex(dtype_)) return static_cast<float>(ToDouble());
    return dtype_ == DType::kUInt64 ? static_cast<float>(bits_) : static_cast<float>(ToInt());
  };
  switch (dtype) {
    case DType::kBool:
      return Write<uint8_t>(element, ToBool() ? 1 : 0);
    case DType::kUInt8:
    case DType::kInt8:
      return Write(element, static_cast<uint8_t>(ToInt()));
    case DType::kUInt16:
    case DType::kInt16:
      return Write(element, static_cast<int16_t>(ToInt()));
    case DType::kUInt32:
    case DType::kInt32:
      return Write(element, static_cast<int32_t>(ToInt()));
    case DType::kInt64:
      return Write(element, ToInt());
    case DType::kFloat16:
      return Write(element, static_cast<_Float16>(single()));
    case DType::kBFloat16:
      return Write(element, ToBFloat16(single()));
    case DType::kFloat32:
      return Write(element, single());
    case DType::kFloat64:
      return Write(element, ToDouble());
    case DType::kUInt64:
      return Write(element, ToUInt64(*this));
    case DType::kFloat8E4M3Fn:
    case DType::kFloat8E5M2:
    case DType::kFloat8E4M3Fnuz:
    case DType::kFloat8E5M2Fnuz:
      return Write(element, ToFloat8(single(), dtype));
    case DType::kComplex64:
      return Write(element, std::array{single(), static_cast<float>(imag())});
    case DType::kComplex128:
      return Write(element, std::array{ToDouble(), imag()});
  }
}

Number Number::RoundedTo(DType dtype) const {
  std::array<uint64_t, 2> element{};
  Store(dtype, &element);
  return Load(dtype, &element);
}

std::string ToString(Number number) {
  if (number.dtype() == DType::kBool) return ToString(number.ToBool());
  if (number.dtype() == DType::kUInt64) return std::to_string(number.bits());
  if (number.is_complex())
    return Str("(", number.ToDouble(), std::signbit(number.imag()) ? "" : "+", number.imag(), "j)");
  return number.is_float() ? ToString(number.ToDouble()) : ToString(number.ToInt());
}

Number Lowest(DType dtype) {
  if (IsFloat(dtype)) return -Highest(dtype).ToDouble();
  if (IsUnsigned(dtype)) return Number(0).RoundedTo(dtype);
  return -Highest(dtype).ToInt() - 1;
}

Number Highest(DType dtype) {
  if (TraitsOf(dtype).specials != Specials::kIeee) return FromFloat8(GreatestFloat8(dtype), dtype);
  if (IsFloat(dtype)) return kInfinity;
  if (IsUnsigned(dtype)) return Number(-1).RoundedTo(dtype);
  return std::numeric_limits<int64_t>::max() >> (64 - (8 * ItemSize(dtype)));
}

}  // namespace lamina
