#include "runtime/base/size.h"

#include <algorithm>
#include <numeric>

#include "runtime/base/error.h"
#include "runtime/base/intern.h"
#include "runtime/base/real_size.h"
#include "runtime/base/size_oracle.h"
#include "runtime/base/size_terms.h"

namespace lamina {
namespace {

bool AtomPrecedes(const Atom* a, const Atom* b) { return a != b && a->text < b->text; }

struct Polynomial {
  Terms terms;
  std::string text;
};

std::string Print(const Terms& terms) {
  std::string text;
  for (const auto& [monomial, coefficient] : terms) {
    if (coefficient < 0) text += text.empty() ? "-" : " - ";
    if (coefficient > 0 && !text.empty()) text += " + ";
    std::vector<std::string> factors;
    if (monomial.empty() || std::abs(coefficient) != 1)
      factors.push_back(Str(std::abs(coefficient)));
    for (const Atom* atom : monomial) factors.push_back(atom->text);
    text += Join(factors, "*");
  }
  return text;
}

}  // namespace

// The only code that knows how a Size is encoded.
class SizeAlgebra {
 public:
  static const Polynomial& Of(Size size) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr): the tagged word keeps a Size as small as an int.
    return *reinterpret_cast<const Polynomial*>(size.bits_ - kLeast);
  }

  static Terms TermsOf(Size size) {
    return size.is_static() ? Terms{{{}, size.bits_}} : Of(size).terms;
  }

  static Size FromTerms(Terms terms) {
    std::erase_if(terms, [](const auto& term) { return term.second == 0; });
    if (terms.empty()) return 0;
    if (terms.begin()->first.empty()) return terms.begin()->second;
    std::string text = Print(terms);
    Size size;
    size.bits_ =
        kLeast + reinterpret_cast<intptr_t>(Intern(Polynomial{std::move(terms), std::move(text)}));
    return size;
  }

  template <typename Bound>
  static Size Substitute(Size size, std::span<const Bound> symbols) {
    if (size.is_static()) return size;
    Size sum = 0;
    for (const auto& [monomial, coefficient] : Of(size).terms) {
      Size term = coefficient;
      for (const Atom* atom : monomial) term *= Substitute(*atom, symbols);
      sum += term;
    }
    return sum;
  }

  static int64_t Multiply(int64_t a, int64_t b) {
    int64_t product = 0;
    if (__builtin_mul_overflow(a, b, &product)) Size::FailOverflow();
    return product;
  }

  static int64_t Add(int64_t a, int64_t b) {
    int64_t sum = 0;
    if (__builtin_add_overflow(a, b, &sum)) Size::FailOverflow();
    return sum;
  }

 private:
  static constexpr int64_t kLeast = std::numeric_limits<int64_t>::min();

  template <typename Bound>
  static Size Substitute(const Atom& atom, std::span<const Bound> symbols) {
    if (atom.kind == Atom::Kind::kSymbol) {
      const auto index = static_cast<size_t>(atom.left.value());
      Require(index < symbols.size(), ErrorKind::kInternal, "symbol ", atom.text, " has no value");
      return symbols[index];
    }
    if (atom.kind == Atom::Kind::kFloor) {
      if constexpr (std::same_as<Bound, Size>) {
        return FloorOf(atom.real->Substitute(symbols));
      } else {
        return FloorOf(atom.real->Evaluate(symbols));
      }
    }
    const Size left = Substitute(atom.left, symbols);
    const Size right = Substitute(atom.right, symbols);
    if (atom.kind == Atom::Kind::kFloorDiv) return FloorDiv(left, right);
    return atom.kind == Atom::Kind::kMin ? Min(left, right) : Max(left, right);
  }
};

namespace {

Size Call(Atom::Kind kind, std::string_view name, Size left, Size right) {
  return FromAtom({kind, left, right, Str(name, "(", Spell(left), ", ", Spell(right), ")")});
}

// Adds `coefficient * monomial * terms` to `sum`.
void AddProduct(Terms& sum, int64_t coefficient, const Monomial& monomial, const Terms& terms) {
  for (const auto& [other, factor] : terms) {
    Monomial merged;
    std::ranges::merge(monomial, other, std::back_inserter(merged), AtomPrecedes);
    int64_t& total = sum[merged];
    total = SizeAlgebra::Add(total, SizeAlgebra::Multiply(coefficient, factor));
  }
}

// The quotient and the remainder.
std::pair<Terms, Terms> LongDivision(Size dividend, Size divisor) {
  const Terms by = SizeAlgebra::TermsOf(divisor);
  const auto& [factors, scale] = *by.begin();
  Terms quotient;
  Terms rest = SizeAlgebra::TermsOf(dividend);
  // Each step changes only this term and later ones.
  for (auto term = rest.begin(); term != rest.end();) {
    const int64_t times = term->second / scale;
    if (times != 0 && std::ranges::includes(term->first, factors, AtomPrecedes)) {
      Monomial others;
      std::ranges::set_difference(term->first, factors, std::back_inserter(others), AtomPrecedes);
      quotient[others] = times;
      AddProduct(rest, -times, others, by);
    }
    term = term->second == 0 ? rest.erase(term) : std::next(term);
  }
  return {std::move(quotient), std::move(rest)};
}

// One form for each quotient, so that the sizes that a network's strides give are known to be equal
// however they were reached. `divisor` is above 1.
Size FloorDivByConstant(Size dividend, int64_t divisor) {
  Terms whole;
  Terms rest;
  int64_t constant = 0;
  int64_t common = divisor;
  for (const auto& [monomial, coefficient] : TermsOf(dividend)) {
    if (monomial.empty()) {
      constant = coefficient;
    } else if (coefficient % divisor == 0) {
      whole[monomial] = coefficient / divisor;
    } else {
      rest[monomial] = coefficient;
      common = std::gcd(common, coefficient);
    }
  }
  if (rest.empty()) return FromTerms(whole) + FloorDiv(constant, divisor);
  if (rest.begin()->second < 0) return -FloorDiv(divisor - 1 - dividend, divisor);

  for (auto& [monomial, coefficient] : rest) coefficient /= common;
  divisor /= common;
  const Size reduced = FloorDiv(constant, common);
  const Size carried = FloorDiv(reduced, divisor);
  const Size shift = reduced - (carried * divisor);
  const Size outside = FromTerms(whole) + carried;
  const auto& [first, scale] = *rest.begin();
  const Atom& inner = *first.front();
  if (rest.size() == 1 && first.size() == 1 && scale == 1 && inner.kind == Atom::Kind::kFloorDiv &&
      inner.right.is_static() && inner.right.value() <= Size::kLimit / 2 / divisor) {
    return outside + FloorDiv(inner.left + (shift * inner.right), inner.right * divisor);
  }
  return outside + Call(Atom::Kind::kFloorDiv, "floordiv", FromTerms(rest) + shift, divisor);
}

bool IsKnownAtMost(Size a, Size b) {
  const Size slack = b - a;
  if (slack.is_static()) return slack.value() >= 0;
  return CurrentOracle() != nullptr && CurrentOracle()->ProvesNotNegative(slack);
}

}  // namespace

bool HigherDegreeFirst::operator()(const Monomial& a, const Monomial& b) const {
  if (a.size() != b.size()) return a.size() > b.size();
  return std::ranges::lexicographical_compare(a, b, AtomPrecedes);
}

const Terms& TermsOf(Size size) { return SizeAlgebra::Of(size).terms; }

Size FromTerms(Terms terms) { return SizeAlgebra::FromTerms(std::move(terms)); }

Size FromAtom(const Atom& atom) { return FromTerms({{{Intern(atom)}, 1}}); }

Size Size::Symbol(int index) { return FromAtom({Atom::Kind::kSymbol, index, 0, Str("s", index)}); }

Size Size::Substitute(std::span<const int64_t> symbols) const {
  return SizeAlgebra::Substitute(*this, symbols);
}

Size Size::Substitute(std::span<const Size> symbols) const {
  return SizeAlgebra::Substitute(*this, symbols);
}

void Size::FailOverflow() {
  Fail(ErrorKind::kRuntime, "a size, stride or element count overflows: the limit is 2**62");
}

Size Size::AddTerms(Size a, Size b) {
  if (a == 0 || b == 0) return a == 0 ? b : a;
  Terms sum = SizeAlgebra::TermsOf(a);
  for (const auto& [monomial, coefficient] : SizeAlgebra::TermsOf(b)) {
    sum[monomial] = SizeAlgebra::Add(sum[monomial], coefficient);
  }
  return FromTerms(std::move(sum));
}

Size Size::MultiplyTerms(Size a, Size b) {
  if (a == 0 || b == 0) return 0;
  if (a == 1 || b == 1) return a == 1 ? b : a;
  Terms product;
  const Terms right = SizeAlgebra::TermsOf(b);
  for (const auto& [monomial, coefficient] : SizeAlgebra::TermsOf(a))
    AddProduct(product, coefficient, monomial, right);
  return FromTerms(std::move(product));
}

Division DividePolynomials(Size dividend, Size divisor) {
  auto [quotient, remainder] = LongDivision(dividend, divisor);
  return {FromTerms(std::move(quotient)), FromTerms(std::move(remainder))};
}

std::optional<Size> ExactDiv(Size a, Size b) {
  if (b == 0) return std::nullopt;
  if (a == b) return 1;
  if (a.is_static() && b.is_static()) {
    return a.bits() % b.bits() == 0 ? std::optional<Size>(a.bits() / b.bits()) : std::nullopt;
  }
  auto [quotient, remainder] = LongDivision(a, b);
  return remainder.empty() ? std::optional(FromTerms(std::move(quotient))) : std::nullopt;
}

Size FloorDiv(Size a, Size b) {
  if (b == 0) return 0;
  if (a.is_static() && b.is_static()) {
    const int64_t remainder = a.bits() % b.bits();
    return (a.bits() / b.bits()) - (remainder != 0 && (remainder < 0) != (b.bits() < 0) ? 1 : 0);
  }
  if (const std::optional<Size> exact = ExactDiv(a, b)) return *exact;
  if (!b.is_static()) return Call(Atom::Kind::kFloorDiv, "floordiv", a, b);
  return b.value() < 0 ? FloorDivByConstant(-a, -b.value()) : FloorDivByConstant(a, b.value());
}

Size Min(Size a, Size b) {
  if (IsKnownAtMost(a, b)) return a;
  return IsKnownAtMost(b, a) ? b : Call(Atom::Kind::kMin, "min", a, b);
}

Size Max(Size a, Size b) {
  if (IsKnownAtMost(a, b)) return b;
  return IsKnownAtMost(b, a) ? a : Call(Atom::Kind::kMax, "max", a, b);
}

std::string Spell(Size size) {
  return size.is_static() ? ToString(size.bits()) : SizeAlgebra::Of(size).text;
}

std::string ToString(Size size) {
  return Spell(CurrentOracle() == nullptr ? size : CurrentOracle()->Example(size));
}

Dims Evaluate(const Shape& shape, std::span<const int64_t> symbols) {
  Dims dims;
  for (const Size size : shape)
    dims.push_back(symbols.empty() ? size.value() : size.Evaluate(symbols));
  return dims;
}

Size Product(const Shape& shape) {
  Size product = 1;
  for (const Size size : shape) product *= size;
  return product;
}

}  // namespace lamina
