// Element types. All that is known of one is its row in `kDTypeTraits`.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

namespace lamina {

// Stored programs hold these numbers, so a new type goes at the end.
enum class DType : uint8_t {
  kBool,
  kUInt8,
  kInt8,
  kInt16,
  kInt32,
  kInt64,
  kFloat16,
  kBFloat16,
  kFloat32,
  kFloat64,
  kUInt16,
  kUInt32,
  kUInt64,
  kFloat8E4M3Fn,
  kFloat8E5M2,
  kFloat8E4M3Fnuz,
  kFloat8E5M2Fnuz,
  kComplex64,
  kComplex128,
};
inline constexpr int kDTypeCount = 19;

// In the order of promotion: mixing two categories gives the later one.
enum class DTypeCategory : uint8_t { kBool, kInteger, kFloat, kComplex };

// The values of a float type that are not finite numbers.
enum class Specials : uint8_t {
  kIeee,     // The highest exponent is for infinities and NaNs.
  kOnlyNan,  // "fn": all ones is NaN. What is too large becomes the greatest number.
  kOneNan,   // "fnuz": the bits of minus zero are NaN. What is too large becomes that.
};

struct DTypeTraits {
  std::string_view short_name;  // In messages and the IR.
  std::string_view long_name;   // In Python.
  DTypeCategory category = DTypeCategory::kBool;
  int bits = 8;  // In memory. A bool is one byte that holds 0 or 1.
  bool is_signed = false;
  // Of a float, or of each part of a complex number.
  int fraction_bits = 0;
  int exponent_bias = 0;
  Specials specials = Specials::kIeee;
};

inline constexpr std::array<DTypeTraits, kDTypeCount> kDTypeTraits = [] {
  using enum DTypeCategory;
  return std::to_array<DTypeTraits>({
      {"bool", "bool", kBool, 8, false},
      {"u8", "uint8", kInteger, 8, false},
      {"i8", "int8", kInteger, 8, true},
      {"i16", "int16", kInteger, 16, true},
      {"i32", "int32", kInteger, 32, true},
      {"i64", "int64", kInteger, 64, true},
      {"f16", "float16", kFloat, 16, true, 10, 15},
      {"bf16", "bfloat16", kFloat, 16, true, 7, 127},
      {"f32", "float32", kFloat, 32, true, 23, 127},
      {"f64", "float64", kFloat, 64, true, 52, 1023},
      {"u16", "uint16", kInteger, 16, false},
      {"u32", "uint32", kInteger, 32, false},
      {"u64", "uint64", kInteger, 64, false},
      {"f8e4m3fn", "float8_e4m3fn", kFloat, 8, true, 3, 7, Specials::kOnlyNan},
      {"f8e5m2", "float8_e5m2", kFloat, 8, true, 2, 15},
      {"f8e4m3fnuz", "float8_e4m3fnuz", kFloat, 8, true, 3, 8, Specials::kOneNan},
      {"f8e5m2fnuz", "float8_e5m2fnuz", kFloat, 8, true, 2, 16, Specials::kOneNan},
      {"c64", "complex64", kComplex, 64, true, 23, 127},
      {"c128", "complex128", kComplex, 128, true, 52, 1023},
  });
}();

inline constexpr std::array<DType, kDTypeCount> kAllDTypes = [] {
  std::array<DType, kDTypeCount> all{};
  for (int i = 0; i < kDTypeCount; ++i) all[i] = static_cast<DType>(i);
  return all;
}();

constexpr const DTypeTraits& TraitsOf(DType dtype) { return kDTypeTraits[static_cast<int>(dtype)]; }
constexpr DTypeCategory CategoryOf(DType dtype) { return TraitsOf(dtype).category; }
constexpr int64_t ItemSize(DType dtype) { return TraitsOf(dtype).bits / 8; }

constexpr bool IsInteger(DType dtype) { return CategoryOf(dtype) == DTypeCategory::kInteger; }
constexpr bool IsUnsigned(DType dtype) { return !TraitsOf(dtype).is_signed; }
// Real floats only.
constexpr bool IsFloat(DType dtype) { return CategoryOf(dtype) == DTypeCategory::kFloat; }
constexpr bool IsComplex(DType dtype) { return CategoryOf(dtype) == DTypeCategory::kComplex; }
// The types that can have gradients.
constexpr bool IsFloatOrComplex(DType dtype) { return CategoryOf(dtype) >= DTypeCategory::kFloat; }
constexpr bool IsHalf(DType dtype) { return IsFloat(dtype) && ItemSize(dtype) == 2; }
constexpr bool IsFloat8(DType dtype) { return IsFloat(dtype) && ItemSize(dtype) == 1; }
// A half type or a float8 type. These are only stored.
constexpr bool IsNarrowFloat(DType dtype) { return IsFloat(dtype) && ItemSize(dtype) < 4; }

// The type that arithmetic on `dtype` is done in.
constexpr DType ComputeType(DType dtype) { return IsNarrowFloat(dtype) ? DType::kFloat32 : dtype; }

// The type of a complex number's two parts, which lie side by side. Any other type is its own.
constexpr DType PartType(DType dtype) {
  if (!IsComplex(dtype)) return dtype;
  return dtype == DType::kComplex128 ? DType::kFloat64 : DType::kFloat32;
}
// The smallest complex type that holds a float or complex type.
constexpr DType ComplexType(DType dtype) {
  return PartType(dtype) == DType::kFloat64 ? DType::kComplex128 : DType::kComplex64;
}

constexpr std::string_view ToString(DType dtype) { return TraitsOf(dtype).short_name; }
constexpr std::string_view LongName(DType dtype) { return TraitsOf(dtype).long_name; }
// Reads a short name.
constexpr std::optional<DType> ParseDType(std::string_view name) {
  for (const DType dtype : kAllDTypes) {
    if (ToString(dtype) == name) return dtype;
  }
  return std::nullopt;
}

}  // namespace lamina
