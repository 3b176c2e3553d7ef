#include "frontend/program/decisions.h"

#include <atomic>

#include "frontend/modes.h"
#include "frontend/program/search.h"
#include "runtime/base/error.h"

namespace lamina::frontend {
namespace {

using runtime::Condition;
using enum Condition::Relation;
using enum Decision::Reason;

constinit std::atomic<int64_t> log_count = 0;

}  // namespace

DecisionLog::DecisionLog(runtime::Region region, Dims point)
    : symbols_(SymbolsOf(region)),
      prover_(std::move(region), std::move(point)),
      serial_(++log_count) {
  Require(prover_.region().Contains(prover_.example()), ErrorKind::kValue,
          "the point of a trace must lie in its region");
}

bool DecisionLog::Decide(const Condition& condition, Decision::Reason reason) {
  const bool holds = condition.Holds(point());
  const Condition answer = holds ? condition : condition.Negated();
  if (!prover_.Proves(answer)) {
    prover_.Assume(answer);
    decisions_.push_back({answer, reason, CurrentLine()});
  }
  return holds;
}

bool DecisionLog::IsNegative(Size size) { return !Decide({size}, kComparison); }

bool DecisionLog::IsZero(Size size) { return Decide({size, kZero}, kComparison); }

int64_t DecisionLog::ValueOf(Size size) {
  const int64_t value = Example(size);
  Decide({size - value, kZero}, kValue);
  return value;
}

Size DecisionLog::Extent(Size size) {
  const int64_t value = Example(size);
  if (value < 2) {
    Decide({size - value, kZero}, kExtent);
    return value;
  }
  Decide({size - 2}, kExtent);
  // Strides are products of extents.
  prover_.AddFact(size - 2);
  return size;
}

}  // namespace lamina::frontend
