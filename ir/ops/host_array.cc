#include "ir/ops/host_array.h"

#include <cmath>

namespace lamina::ir {
namespace {

template <typename T>
T Combined(Reduction reduction, T a, T b) {
  switch (reduction) {
    case Reduction::kSum:
      return a + b;
    case Reduction::kProduct:
      return a * b;
    case Reduction::kMin:
      return std::min(a, b);
    case Reduction::kMax:
      return std::max(a, b);
  }
  return a;
}

}  // namespace

Number Combine(Reduction reduction, Number a, Number b) {
  if (a.is_float()) {
    return std::isnan(b.ToDouble()) ? b : Combined(reduction, a.ToDouble(), b.ToDouble());
  }
  const bool may_wrap = reduction == Reduction::kSum || reduction == Reduction::kProduct;
  if (may_wrap) return Combined(reduction, a.bits(), b.bits());
  if (a.dtype() == DType::kUInt64 || b.dtype() == DType::kUInt64)
    return Number::Unsigned(Combined(reduction, a.bits(), b.bits()));
  return Combined(reduction, a.ToInt(), b.ToInt());
}

int64_t LaneDim(const Signature& op) {
  op.Require(op.type(0).rank() > 0, "the operand must have a dimension, but got ", op.type(0));
  return WrapDim(op.Int("dim"), op.type(0).rank());
}

}  // namespace lamina::ir
