// A size that is either a constant or an expression of symbols s0, s1, ... bound at run time.
//
// Expressions are polynomials over symbols, floor quotients, minima, maxima and rounded floats.
// They are kept in a canonical form and interned, so a Size is one word, and `==` means "equal for
// every binding". `!=` therefore only says that equality is not known.
//
// `value` and `<` need more than that. For an expression they ask the oracle of the program that is
// being traced (size_oracle.h), and throw if there is none.
#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "runtime/base/small_vector.h"

namespace lamina {

class Size {
 public:
  // Constants lie within plus and minus this; arithmetic that leaves the range throws.
  static constexpr int64_t kLimit = int64_t{1} << 62;

  constexpr Size() = default;
  // Implicit: most sizes are plain integers.
  constexpr Size(int64_t value) : bits_(value) {
    if (value < -kLimit || value > kLimit) FailOverflow();
  }
  static Size Symbol(int index);

  bool is_static() const { return bits_ >= -kLimit; }
  int64_t value() const { return is_static() ? bits_ : AskForValue(); }
  // The value when symbol i is `symbols[i]`.
  int64_t Evaluate(std::span<const int64_t> symbols) const {
    return is_static() ? bits_ : Substitute(symbols).value();
  }
  Size Substitute(std::span<const int64_t> symbols) const;
  Size Substitute(std::span<const Size> symbols) const;

  // Equal for equal sizes within one process; for hashing.
  int64_t bits() const { return bits_; }
  bool operator==(const Size&) const = default;
  // As `==`, but asks the oracle if there is one.
  friend bool AreEqual(Size a, Size b) {
    return a == b || (!(a.is_static() && b.is_static()) && AskIfEqual(a, b));
  }
  friend bool operator<(Size a, Size b) {
    return a.is_static() && b.is_static() ? a.bits_ < b.bits_ : AskIfLess(a, b);
  }
  friend bool operator>(Size a, Size b) { return b < a; }
  friend bool operator<=(Size a, Size b) { return !(b < a); }
  friend bool operator>=(Size a, Size b) { return !(a < b); }

  friend Size operator+(Size a, Size b);
  friend Size operator*(Size a, Size b);

 private:
  friend class SizeAlgebra;
  [[noreturn]] static void FailOverflow();
  int64_t AskForValue() const;
  static bool AskIfLess(Size a, Size b);
  static bool AskIfEqual(Size a, Size b);
  static Size AddTerms(Size a, Size b);
  static Size MultiplyTerms(Size a, Size b);

  // Below -kLimit, the distance from the least integer is the address of a polynomial.
  int64_t bits_ = 0;
};

// Inline for constants, which every eager op computes with.
inline Size operator+(Size a, Size b) {
  if (!a.is_static() || !b.is_static()) return Size::AddTerms(a, b);
  int64_t sum = 0;
  if (__builtin_add_overflow(a.bits_, b.bits_, &sum)) Size::FailOverflow();
  return sum;
}
inline Size operator*(Size a, Size b) {
  if (!a.is_static() || !b.is_static()) return Size::MultiplyTerms(a, b);
  int64_t product = 0;
  if (__builtin_mul_overflow(a.bits_, b.bits_, &product)) Size::FailOverflow();
  return product;
}
inline Size operator-(Size a) { return a * -1; }
inline Size operator-(Size a, Size b) { return a + -b; }
inline Size& operator+=(Size& a, Size b) { return a = a + b; }
inline Size& operator*=(Size& a, Size b) { return a = a * b; }
// Rounds down. Dividing by zero gives zero, which suits the empty tensors that cause it.
Size FloorDiv(Size a, Size b);
inline Size CeilDiv(Size a, Size b) { return FloorDiv(a + b - 1, b); }
Size Min(Size a, Size b);
Size Max(Size a, Size b);
// `a / b` if `b` is known to divide `a`.
std::optional<Size> ExactDiv(Size a, Size b);

// Such as "18", "2*s0*s1 + 1" or "floordiv(s2 + 1, 2)". `ParseSize` reads it back, or throws.
// Under an oracle it is the example's value, so that an error reads as it does in eager mode.
std::string ToString(Size size);
Size ParseSize(std::string_view text);

// Sizes or strides.
using Shape = SmallVector<Size>;

template <typename Sizes = Dims>
Shape ToShape(const Sizes& sizes) {
  return {sizes.begin(), sizes.end()};
}
bool AreEqual(const Shape& a, const Shape& b);
// With no symbols given, the `value` of each size.
Dims Evaluate(const Shape& shape, std::span<const int64_t> symbols = {});
Size Product(const Shape& shape);

}  // namespace lamina
