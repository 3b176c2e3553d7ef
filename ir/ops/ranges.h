// Interval analysis: the least and greatest value that an op's integer results can have, and
// whether its checks can fail. Like the facts of analysis.h, they follow from its definition.
#pragma once

#include "ir/ops/op_def.h"

namespace lamina::ir {

// Both ends are included. A bool is 0 or 1. Nothing is known of a dtype whose values are not all
// int64s, whatever its range says.
struct ValueRange {
  static bool Tracks(DType dtype) { return !IsFloatOrComplex(dtype) && dtype != DType::kUInt64; }
  static ValueRange Of(DType dtype);
  static ValueRange Of(Number number);

  int64_t least = 0;
  int64_t most = 0;
  bool operator==(const ValueRange&) const = default;
};

struct RangeFacts {
  SmallVector<ValueRange> results;
  bool checks_hold = true;
};

// Given the range of each operand. The sizes must be constants.
RangeFacts PropagateRanges(const Signature& signature, std::span<const ValueRange> operands);

}  // namespace lamina::ir
