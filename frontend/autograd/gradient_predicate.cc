#include "frontend/autograd/gradient_predicate.h"

#include <ranges>

#include "frontend/capture/host_access.h"
#include "frontend/dispatch/predicate.h"
#include "frontend/dispatch/tensor_builder.h"
#include "ir/ops/elementwise.h"

namespace lamina::frontend {

bool GradientPredicate::Implies(const Term& a, const Term& b) {
  return std::ranges::all_of(
      b, [&](const Case& each) { return std::ranges::find(a, each) != a.end(); });
}

std::optional<GradientPredicate> GradientPredicate::If(const Tensor& selector, int64_t value,
                                                       int64_t count) const {
  if (count == 1) return *this;
  if (!IsPending(*selector))
    return Item(selector).ToInt() == value ? std::optional(*this) : std::nullopt;
  GradientPredicate narrower;
  for (Term term : IsAlways() ? std::vector<Term>(1) : terms_) {
    const auto same = std::ranges::find(term, selector, &Case::selector);
    if (same == term.end()) {
      term.push_back({selector, value, count});
    } else if (same->value != value) {
      continue;
    }
    narrower.terms_.push_back(std::move(term));
  }
  return narrower.terms_.empty() ? std::nullopt : std::optional(std::move(narrower));
}

// Terms that cover every value of a selector, and are otherwise the same, become one without it.
void GradientPredicate::Add(Term term) {
  if (std::ranges::any_of(terms_, [&](const Term& other) { return Implies(term, other); })) return;
  for (size_t i = 0; i < term.size(); ++i) {
    const auto is_covered = [&](int64_t value) {
      Term sibling = term;
      sibling[i].value = value;
      return value == term[i].value || std::ranges::any_of(terms_, [&](const Term& other) {
               return Implies(sibling, other);
             });
    };
    if (std::ranges::all_of(std::views::iota(int64_t{0}, term[i].count), is_covered)) {
      term.erase(term.begin() + static_cast<int64_t>(i));
      return Add(std::move(term));
    }
  }
  std::erase_if(terms_, [&](const Term& other) { return Implies(other, term); });
  terms_.push_back(std::move(term));
}

// Tries each value of one selector after another.
bool GradientPredicate::CoverAll(const std::vector<Term>& terms) {
  if (terms.empty() || std::ranges::any_of(terms, &Term::empty)) return !terms.empty();
  const Case& first = std::ranges::min_element(terms, {}, &Term::size)->front();
  return std::ranges::all_of(std::views::iota(int64_t{0}, first.count), [&](int64_t value) {
    std::vector<Term> possible;
    for (Term term : terms) {
      std::erase(term, Case{first.selector, value, first.count});
      if (std::ranges::find(term, first.selector, &Case::selector) == term.end())
        possible.push_back(std::move(term));
    }
    return CoverAll(possible);
  });
}

GradientPredicate GradientPredicate::Or(const GradientPredicate& other) const {
  if (IsAlways() || other.IsAlways()) return {};
  GradientPredicate either;
  either.terms_ = terms_;
  for (const Term& term : other.terms_) either.Add(term);
  return CoverAll(either.terms_) ? GradientPredicate() : either;
}

bool GradientPredicate::operator==(const GradientPredicate& other) const {
  return std::ranges::is_permutation(terms_, other.terms_, [](const Term& a, const Term& b) {
    return a.size() == b.size() && Implies(a, b);
  });
}

bool GradientPredicate::IsUnwieldy() const {
  constexpr size_t kMostTerms = 32;
  return terms_.size() > kMostTerms;
}

Tensor GradientPredicate::Flag() const {
  if (flag_ || IsAlways()) return flag_;
  const PredicateScope always(*CurrentModes().tape, nullptr);
  const Device device = terms_.front().front().selector->device();
  TensorBuilder builder;
  ir::Value any;
  for (const Term& term : terms_) {
    ir::Value all;
    for (const Case& each : term) {
      const ir::Value holds = ir::Eq(builder.Wrap(MoveTo(each.selector, device)), each.value);
      all = all ? all & holds : holds;
    }
    any = any ? any | all : all;
  }
  return flag_ = builder.Unwrap(any);
}

bool GradientPredicate::Read(std::string_view reason) const {
  const auto holds = [&](const Case& each) {
    Materialize(*each.selector, Access::kRead, reason);
    return Item(each.selector).ToInt() == each.value;
  };
  return IsAlways() || std::ranges::any_of(terms_, [&](const Term& term) {
           return std::ranges::all_of(term, holds);
         });
}

}  // namespace lamina::frontend
