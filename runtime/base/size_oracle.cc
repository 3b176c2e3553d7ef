#include "runtime/base/size_oracle.h"

#include <algorithm>

#include "runtime/base/error.h"

namespace lamina {
namespace {

SizeOracle& OracleFor(Size size) {
  SizeOracle* oracle = CurrentOracle();
  Require(oracle != nullptr, ErrorKind::kInternal, "a constant size is needed, but got ", size);
  return *oracle;
}

}  // namespace

int64_t Size::AskForValue() const { return OracleFor(*this).ValueOf(*this); }

bool Size::AskIfLess(Size a, Size b) {
  const Size gap = a - b;
  return gap.is_static() ? gap.value() < 0 : OracleFor(gap).IsNegative(gap);
}

bool Size::AskIfEqual(Size a, Size b) {
  if (CurrentOracle() == nullptr) return false;
  const Size gap = a - b;
  return !gap.is_static() && CurrentOracle()->IsZero(gap);
}

bool AreEqual(const Shape& a, const Shape& b) {
  return std::ranges::equal(a, b, [](Size x, Size y) { return AreEqual(x, y); });
}

Shape Extents(Shape shape) {
  for (Size& size : shape) {
    if (!size.is_static()) size = OracleFor(size).Extent(size);
  }
  return shape;
}

std::optional<Size> DivideEvenly(Size a, Size b) {
  const std::optional<Size> exact = ExactDiv(a, b);
  if (exact || b == 0 || CurrentOracle() == nullptr) return exact;
  // The simpler question, which is more often one that need not be recorded.
  if (a != 0 && ExactDiv(b, a)) return AreEqual(a, b) ? std::optional<Size>(1) : std::nullopt;
  const Size quotient = FloorDiv(a, b);
  return AreEqual(quotient * b, a) ? std::optional(quotient) : std::nullopt;
}

Division DivideWithRemainder(Size dividend, Size divisor) {
  if (dividend.is_static() && divisor.is_static())
    return {dividend.value() / divisor.value(), dividend.value() % divisor.value()};
  const SizeOracle& oracle = OracleFor(dividend.is_static() ? divisor : dividend);
  auto [quotient, remainder] = DividePolynomials(dividend, divisor);
  // A position that is counted from the end borrows one from the quotient.
  const int64_t carry = FloorDiv(oracle.Example(remainder), oracle.Example(divisor)).value();
  remainder = remainder - (divisor * carry);
  if (std::abs(carry) <= 1 && remainder >= 0 && remainder < divisor)
    return {quotient + carry, remainder};
  quotient = FloorDiv(dividend, divisor);
  return {quotient, dividend - (quotient * divisor)};
}

}  // namespace lamina
