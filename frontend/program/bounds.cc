#include "frontend/program/bounds.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "runtime/base/real_size.h"

namespace lamina::frontend {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr Interval kAnyReal = {-kInfinity, kInfinity};

bool IsPoint(Interval it) { return it.least == it.most; }
bool HasZero(Interval it) { return it.least <= 0 && it.most >= 0; }

// For a function that is monotonic in each operand while the other is held.
template <typename Function>
Interval AtCorners(Interval a, Interval b, const Function& function) {
  const std::array<long double, 4> values = {function(a.least, b.least), function(a.least, b.most),
                                             function(a.most, b.least), function(a.most, b.most)};
  if (std::ranges::any_of(values, [](long double value) { return std::isnan(value); }))
    return kAnyReal;
  return {std::ranges::min(values), std::ranges::max(values)};
}

Interval QuotientBounds(Interval a, Interval b) {
  if (!HasZero(b))
    return AtCorners(a, b, [](long double x, long double y) { return std::floor(x / y); });
  // Dividing by zero gives zero, and no other divisor makes the magnitude grow.
  const long double magnitude = IsPoint(b) ? 0 : std::max(-a.least, a.most);
  return {a.least >= 0 && b.least >= 0 ? 0 : -magnitude, magnitude};
}

// Rounding to a double is monotonic, so the corners are computed just as a value is.
Interval RealBounds(const RealSize& real, Ranges ranges) {
  if (real.is_constant()) return {real.constant, real.constant};
  if (real.function == nullptr) {
    const auto [least, most] = BoundsOf(real.size, ranges);
    return {static_cast<double>(least), static_cast<double>(most)};
  }
  const Interval left = RealBounds(*real.left, ranges);
  const Interval right = real.right == nullptr ? Interval{} : RealBounds(*real.right, ranges);
  const std::string_view name = real.function->name;
  const bool has_pole = (name == "div" && HasZero(right)) || (name == "pow" && left.least <= 0);
  if (has_pole && !(IsPoint(left) && IsPoint(right))) return kAnyReal;
  return AtCorners(left, right, [&](long double x, long double y) -> long double {
    return real.function->compute(static_cast<double>(x), static_cast<double>(y));
  });
}

uint64_t SymbolsOfReal(const RealSize* real) {
  if (real == nullptr) return 0;
  return SymbolsIn(real->size) | SymbolsOfReal(real->left) | SymbolsOfReal(real->right);
}

}  // namespace

Interval BoundsOf(const Atom& atom, Ranges ranges) {
  if (atom.kind == Atom::Kind::kSymbol) {
    const auto [least, most] = ranges[atom.left.value()];
    return {static_cast<long double>(least), static_cast<long double>(most)};
  }
  if (atom.kind == Atom::Kind::kFloor) {
    const auto [least, most] = RealBounds(*atom.real, ranges);
    return {static_cast<long double>(FloorOf(static_cast<double>(least))),
            static_cast<long double>(FloorOf(static_cast<double>(most)))};
  }
  const Interval a = BoundsOf(atom.left, ranges);
  const Interval b = BoundsOf(atom.right, ranges);
  if (atom.kind == Atom::Kind::kFloorDiv) return QuotientBounds(a, b);
  if (atom.kind == Atom::Kind::kMin) return {std::min(a.least, b.least), std::min(a.most, b.most)};
  return {std::max(a.least, b.least), std::max(a.most, b.most)};
}

Interval BoundsOf(Size size, Ranges ranges) {
  const auto point = [](int64_t value) {
    return Interval{static_cast<long double>(value), static_cast<long double>(value)};
  };
  if (size.is_static()) return point(size.value());
  Interval sum;
  for (const auto& [monomial, coefficient] : TermsOf(size)) {
    Interval term = point(coefficient);
    for (const Atom* atom : monomial)
      term = AtCorners(term, BoundsOf(*atom, ranges), std::multiplies<>());
    sum = {sum.least + term.least, sum.most + term.most};
  }
  return sum;
}

std::optional<bool> Judge(const runtime::Condition& condition, Ranges ranges) {
  using enum runtime::Condition::Relation;
  const Interval bounds = BoundsOf(condition.size, ranges);
  if (condition.relation == kNotNegative) {
    if (bounds.least < 0 && bounds.most >= 0) return std::nullopt;
    return bounds.least >= 0;
  }
  if (HasZero(bounds) && !IsPoint(bounds)) return std::nullopt;
  return HasZero(bounds) == (condition.relation == kZero);
}

uint64_t SymbolsIn(Size size) {
  if (size.is_static()) return 0;
  uint64_t symbols = 0;
  for (const auto& [monomial, coefficient] : TermsOf(size)) {
    for (const Atom* atom : monomial) {
      symbols |= atom->kind == Atom::Kind::kSymbol
                     ? uint64_t{1} << atom->left.value()
                     : SymbolsIn(atom->left) | SymbolsIn(atom->right) | SymbolsOfReal(atom->real);
    }
  }
  return symbols;
}

}  // namespace lamina::frontend
