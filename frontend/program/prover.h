// Proves inequalities between sizes from the ranges and conditions of a region.
//
// What it proves is true, but it cannot prove all that is. That costs a program only a condition
// which always holds.
#pragma once

#include <unordered_set>
#include <vector>

#include "runtime/base/size_terms.h"
#include "runtime/program/region.h"

namespace lamina::frontend {

class Prover {
 public:
  // `example` is a point of the region. A claim that is false there needs no search.
  Prover(runtime::Region region, Dims example);

  const runtime::Region& region() const { return region_; }
  const Dims& example() const { return example_; }

  bool Proves(const runtime::Condition& claim);
  // Restricts the region to where the condition holds, as it must at the example.
  void Assume(const runtime::Condition& condition);
  // Keeps a proved `size >= 0` at hand as a factor for later proofs.
  void AddFact(Size size);

 private:
  void AddFactsOf(const runtime::Condition& condition);
  bool ProvesNotNegative(Size size);
  bool Search(Size size, int depth);
  bool ByEliminating(Size size, int depth);
  bool ByFactoring(Size size, int depth);

  runtime::Region region_;
  Dims example_;
  std::vector<Size> facts_;  // None is negative.
  // By `Size::bits`.
  std::unordered_set<int64_t> proved_;
  std::unordered_set<int64_t> unproved_;
  int steps_left_ = 0;
};

}  // namespace lamina::frontend
