// The attribute {reduction} that every loss has.
#pragma once

#include "ir/ops/elementwise.h"
#include "ir/ops/reductions.h"

namespace lamina::ir {

inline constexpr AttrSpec kLossReductionAttr = {
    .name = "reduction", .kind = AttrKind::kText, .role = AttrRole::kLossReduction};

enum class LossReduction : uint8_t { kNone, kMean, kSum };

inline LossReduction LossReductionOf(const Signature& op) {
  const std::string& name = op.Text("reduction");
  if (name == "mean") return LossReduction::kMean;
  if (name == "sum") return LossReduction::kSum;
  Require(name == "none", ErrorKind::kValue, name,
          " is not a valid value for reduction; use 'none', 'mean' or 'sum'");
  return LossReduction::kNone;
}

inline Value SumOfAll(Value x) { return Sum(x, DimRange(0, x.rank()), Reduced::kDrop); }

}  // namespace lamina::ir
