// A Python number: a bool, a 64-bit integer, a double, or a complex number of two doubles.
#pragma once

#include <bit>
#include <concepts>
#include <cstdint>
#include <string>

#include "runtime/base/dtype.h"

namespace lamina {

class Number {
 public:
  Number() = default;
  // Implicit, so that formulas can be written with plain literals.
  template <std::integral T>
  Number(T value)
      : dtype_(std::same_as<T, bool> ? DType::kBool : DType::kInt64),
        bits_(static_cast<uint64_t>(value)) {}
  Number(double value) : dtype_(DType::kFloat64), bits_(std::bit_cast<uint64_t>(value)) {}

  static Number Unsigned(uint64_t value);
  static Number Complex(double real, double imag);
  // Reads one element from host memory.
  static Number Load(DType dtype, const void* element);

  // kBool, kInt64, kFloat64, kComplex128, or kUInt64 for an integer too large for kInt64.
  DType dtype() const { return dtype_; }
  bool is_float() const { return dtype_ == DType::kFloat64; }
  bool is_complex() const { return dtype_ == DType::kComplex128; }
  // The value as one word of a kernel's arguments. A complex number is passed as its two parts.
  uint64_t bits() const { return bits_; }
  double imag() const { return std::bit_cast<double>(imag_bits_); }

  // These two give the real part of a complex number.
  double ToDouble() const;
  // Truncates. A float out of range saturates, and NaN is 0, as in a kernel's cast.
  int64_t ToInt() const;
  bool ToBool() const { return ToDouble() != 0 || imag() != 0; }

  // Writes one element to host memory, converting as a kernel's cast does.
  void Store(DType dtype, void* element) const;
  // The value that an element of `dtype` would hold.
  Number RoundedTo(DType dtype) const;

  // Same type and same bits.
  bool operator==(const Number&) const = default;

 private:
  DType dtype_ = DType::kInt64;
  uint64_t bits_ = 0;
  uint64_t imag_bits_ = 0;
};

std::string ToString(Number number);

// The least and the greatest value of a real `dtype`; infinities if it has them.
Number Lowest(DType dtype);
Number Highest(DType dtype);

}  // namespace lamina
