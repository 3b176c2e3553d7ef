#include "frontend/program/prover.h"

#include <algorithm>
#include <cmath>
#include <ranges>

#include "frontend/program/bounds.h"
#include "frontend/program/search.h"
#include "runtime/base/error.h"

namespace lamina::frontend {
namespace {

using runtime::Condition;
using Relation = Condition::Relation;

constexpr int kMostDepth = 12;
constexpr int kMostSteps = 200;  // For one claim.

// Whether long division by `fact` changes `size`.
bool Divides(Size fact, Size size) {
  const Monomial& factors = TermsOf(fact).begin()->first;
  return std::ranges::any_of(TermsOf(size), [&](const auto& term) {
    return std::ranges::all_of(
        factors, [&](const Atom* atom) { return std::ranges::count(term.first, atom) > 0; });
  });
}

// What is never negative by the atom's own meaning.
void AddFactsOfAtom(const Atom& atom, Ranges ranges, std::vector<Size>& facts) {
  constexpr long double kLargest = 1LL << 40;
  const Size self = FromAtom(atom);
  const auto [least, most] = BoundsOf(atom, ranges);
  if (atom.kind == Atom::Kind::kFloorDiv && !atom.right.is_static() &&
      BoundsOf(atom.right, ranges).least > 0) {
    const Size remainder = atom.left - (self * atom.right);
    facts.insert(facts.end(), {remainder, atom.right - 1 - remainder});
  }
  if (std::abs(least) < kLargest) facts.push_back(self - static_cast<int64_t>(least));
  if (std::abs(most) < kLargest) facts.push_back(static_cast<int64_t>(most) - self);
}

}  // namespace

Prover::Prover(runtime::Region region, Dims example)
    : region_(std::move(region)), example_(std::move(example)) {
  for (const Condition& condition : region_.conditions) AddFactsOf(condition);
}

void Prover::Assume(const Condition& condition) {
  region_.conditions.push_back(condition);
  Narrow(region_, SymbolsIn(condition.size));
  AddFactsOf(condition);
  unproved_.clear();
}

void Prover::AddFactsOf(const Condition& condition) {
  if (condition.relation != Relation::kNotZero) AddFact(condition.size);
  if (condition.relation == Relation::kZero) AddFact(-condition.size);
}

void Prover::AddFact(Size size) {
  if (size.is_static() || std::ranges::count(facts_, size) > 0) return;
  facts_.push_back(size);
  proved_.insert(size.bits());
}

bool Prover::Proves(const Condition& claim) {
  const Size size = claim.size;
  if (claim.relation == Relation::kNotNegative) return ProvesNotNegative(size);
  if (claim.relation == Relation::kZero) return ProvesNotNegative(size) && ProvesNotNegative(-size);
  const auto is_known = [&](const Condition& known) {
    return known.relation == Relation::kNotZero && (known.size == size || known.size == -size);
  };
  return std::ranges::any_of(region_.conditions, is_known) || ProvesNotNegative(size - 1) ||
         ProvesNotNegative(-size - 1);
}

bool Prover::ProvesNotNegative(Size size) {
  if (unproved_.contains(size.bits())) return false;
  steps_left_ = kMostSteps;
  try {
    if (Search(size, 0)) return true;
  } catch (const Error&) {
    return false;  // A step has overflowed.
  }
  unproved_.insert(size.bits());
  return false;
}

bool Prover::Search(Size size, int depth) {
  if (size.is_static()) return size.value() >= 0;
  if (proved_.contains(size.bits())) return true;
  if (size.Evaluate(example_) < 0) return false;
  const bool holds = BoundsOf(size, region_.ranges).least >= 0 ||
                     (depth < kMostDepth && steps_left_-- > 0 &&
                      (ByEliminating(size, depth + 1) || ByFactoring(size, depth + 1)));
  if (holds) proved_.insert(size.bits());
  return holds;
}

// Replaces the outermost quotient, minimum or maximum of a sum by a bound on it.
bool Prover::ByEliminating(Size size, int depth) {
  const Atom* atom = nullptr;
  int64_t scale = 0;
  for (const auto& [monomial, coefficient] : TermsOf(size)) {
    if (monomial.size() > 1) return false;
    if (monomial.empty()) continue;
    const Atom& each = *monomial.front();
    const bool is_linear = each.kind == Atom::Kind::kMin || each.kind == Atom::Kind::kMax ||
                           (each.kind == Atom::Kind::kFloorDiv && each.right.is_static());
    if (is_linear && (atom == nullptr || each.text.size() > atom->text.size())) {
      atom = &each;
      scale = coefficient;
    }
  }
  if (atom == nullptr) return false;
  const Size rest = size - (FromAtom(*atom) * scale);
  if (atom->kind == Atom::Kind::kFloorDiv) {
    // d * floordiv(x, d) lies from x - (d - 1) to x. And an integer above -1 is not negative.
    const Size slack = atom->right - 1;
    const Size bound = scale > 0 ? atom->left - slack : atom->left;
    return Search((rest * atom->right) + (bound * scale) + slack, depth);
  }
  const auto holds_with = [&](Size operand) { return Search(rest + (operand * scale), depth); };
  if ((atom->kind == Atom::Kind::kMin) == (scale > 0))
    return holds_with(atom->left) && holds_with(atom->right);
  return holds_with(atom->left) || holds_with(atom->right);
}

// Writes it as quotient * fact + remainder, where none of the three is negative.
bool Prover::ByFactoring(Size size, int depth) {
  std::vector<Size> candidates;
  for (const Size fact : facts_) {
    if (Divides(fact, size)) candidates.push_back(fact);
  }
  // A fact that is the very sum which a product was made of leaves the least to prove.
  std::ranges::stable_sort(candidates, std::greater<>(),
                           [](Size fact) { return TermsOf(fact).size(); });
  for (const Atom* atom : TermsOf(size).begin()->first)
    AddFactsOfAtom(*atom, region_.ranges, candidates);
  return std::ranges::any_of(candidates, [&](Size fact) {
    if (fact.is_static() || steps_left_ <= 0) return false;
    const auto [quotient, remainder] = DividePolynomials(size, fact);
    return quotient != 0 && remainder.Evaluate(example_) >= 0 && Search(quotient, depth) &&
           Search(remainder, depth);
  });
}

}  // namespace lamina::frontend
