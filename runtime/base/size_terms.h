// The parts of a symbolic `Size`, for code that reasons about expressions.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "runtime/base/size.h"

namespace lamina {

struct RealSize;

// A factor that polynomial arithmetic cannot look into. Interned.
struct Atom {
  enum class Kind : uint8_t { kSymbol, kFloorDiv, kMin, kMax, kFloor };
  Kind kind = Kind::kSymbol;
  Size left;  // A symbol's index.
  Size right;
  std::string text;
  const RealSize* real = nullptr;  // What kFloor rounds.
};

// A sorted product of atoms; empty for the constant term.
using Monomial = std::vector<const Atom*>;

// Graded lexicographic order, by text, so that it is independent of what the process did before.
struct HigherDegreeFirst {
  bool operator()(const Monomial& a, const Monomial& b) const;
};

// The coefficient of each monomial.
using Terms = std::map<Monomial, int64_t, HigherDegreeFirst>;

// `size` must not be a constant.
const Terms& TermsOf(Size size);
Size FromTerms(Terms terms);
Size FromAtom(const Atom& atom);

// The expression as `ParseSize` reads it, even while `ToString` shows an oracle's examples.
std::string Spell(Size size);

// dividend = quotient * divisor + remainder
struct Division {
  Size quotient;
  Size remainder;
};
// Long division, with coefficients rounded toward zero. The divisor must not be 0.
Division DividePolynomials(Size dividend, Size divisor);

}  // namespace lamina
