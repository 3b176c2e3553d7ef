// Reductions. Each has the attributes {dims, keepdim}; `dims` may be negative, and reduces nothing
// if it is empty. Half types accumulate in f32 and round once.
#pragma once

#include "ir/ops/op_def.h"

namespace lamina::ir {

extern const OpDef &kSum, &kMean, &kAmax, &kAmin;
extern const OpDef& kCumprod;  // (x) {dim}: a scan, and no reduction.

// The dimensions of the first operand that `dims` names: checked, not negative and sorted.
Dims ReducedDims(const Signature& op);
// How many elements of `x` go into each result, as a number.
Value ReducedCount(Value x, const Dims& dims);

enum class Reduced : uint8_t { kKeep, kDrop };

inline Value Reduce(const OpDef& op, Value x, const Dims& dims, Reduced reduced) {
  return Apply(op, {x}, {dims, reduced == Reduced::kKeep});
}
inline Value Sum(Value x, const Dims& dims, Reduced reduced = Reduced::kKeep) {
  return Reduce(kSum, x, dims, reduced);
}
inline Value Mean(Value x, const Dims& dims, Reduced reduced = Reduced::kKeep) {
  return Reduce(kMean, x, dims, reduced);
}
inline Value Amax(Value x, const Dims& dims, Reduced reduced = Reduced::kKeep) {
  return Reduce(kAmax, x, dims, reduced);
}
inline Value Amin(Value x, const Dims& dims, Reduced reduced = Reduced::kKeep) {
  return Reduce(kAmin, x, dims, reduced);
}

// Undoes a broadcast from `shape` by summing.
Value SumTo(Value x, const Shape& shape);

}  // namespace lamina::ir
