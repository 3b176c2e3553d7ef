// Whether a gradient exists, where that depends on what a staged `if` or index has chosen.
//
// A gradient of zero is not the same as none: it would turn an infinity into NaN, run hooks, and
// make `.grad` a tensor.
#pragma once

#include "frontend/tensor/tensor.h"

namespace lamina::frontend {

class GradientPredicate {
 public:
  // Always, by default.
  GradientPredicate() = default;

  bool IsAlways() const { return terms_.empty(); }
  // And only if `selector`, which has `count` values, has this one. Absent if that cannot be.
  std::optional<GradientPredicate> If(const Tensor& selector, int64_t value, int64_t count) const;
  GradientPredicate Or(const GradientPredicate& other) const;
  bool operator==(const GradientPredicate& other) const;

  // Whether it has grown too complicated to be worth computing in the graph.
  bool IsUnwieldy() const;
  // As a 0-d bool, computed by ops without a predicate.
  Tensor Flag() const;
  // Its value, which breaks the graph if a selector is pending.
  bool Read(std::string_view reason) const;

 private:
  struct Case {
    Tensor selector;
    int64_t value = 0;
    int64_t count = 0;
    bool operator==(const Case&) const = default;
  };
  using Term = std::vector<Case>;  // All of them.

  static bool Implies(const Term& a, const Term& b);
  static bool CoverAll(const std::vector<Term>& terms);
  void Add(Term term);

  std::vector<Term> terms_;  // Any of them.
  mutable Tensor flag_;
};

}  // namespace lamina::frontend
