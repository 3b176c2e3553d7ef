// The oracle of one trace of a program. It answers each question on the dynamic sizes as for one
// point of a region, and records the answers that the region does not already imply.
#pragma once

#include <vector>

#include "frontend/host.h"
#include "frontend/program/prover.h"
#include "runtime/base/size_oracle.h"

namespace lamina::frontend {

struct Decision {
  enum class Reason : uint8_t {
    kComparison,
    kExtent,  // Whether a dimension is longer than 1.
    kValue,   // Something has needed the size as a plain integer.
  };
  runtime::Condition condition;
  Reason reason = Reason::kComparison;
  const SourceLine* line = nullptr;
};

class DecisionLog final : public SizeOracle {
 public:
  DecisionLog(runtime::Region region, Dims point);

  // The trace is right wherever these hold in the given region.
  const std::vector<Decision>& decisions() const { return decisions_; }
  // The program's dynamic sizes.
  const Shape& symbols() const { return symbols_; }
  const Dims& point() const { return prover_.example(); }

  int64_t serial() const override { return serial_; }
  int64_t Example(Size size) const override { return size.Evaluate(point()); }
  bool ProvesNotNegative(Size size) override { return prover_.Proves({size}); }
  bool IsNegative(Size size) override;
  bool IsZero(Size size) override;
  int64_t ValueOf(Size size) override;
  Size Extent(Size size) override;

 private:
  // Records whichever of the condition and its negation holds at the point, and tells which.
  bool Decide(const runtime::Condition& condition, Decision::Reason reason);

  Shape symbols_;
  Prover prover_;
  std::vector<Decision> decisions_;
  int64_t serial_;
};

}  // namespace lamina::frontend
