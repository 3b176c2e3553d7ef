// Operators and functions on `Scalar`, so that formulas read as arithmetic. A plain number takes
// the dtype of the scalar beside it.
#pragma once

#include "ir/ops/scalar.h"

namespace lamina::ir {

#define LAMINA_SCALAR_BINARY(function, expression)                              \
  inline Scalar function(Scalar a, Scalar b) { return expression; }             \
  inline Scalar function(Scalar a, Number b) { return function(a, a.Like(b)); } \
  inline Scalar function(Number a, Scalar b) { return function(b.Like(a), b); }

LAMINA_SCALAR_BINARY(operator+, Compute(ScalarOp::kAdd, {a, b}))
LAMINA_SCALAR_BINARY(operator-, Compute(ScalarOp::kSub, {a, b}))
LAMINA_SCALAR_BINARY(operator*, Compute(ScalarOp::kMul, {a, b}))
LAMINA_SCALAR_BINARY(operator/, Compute(ScalarOp::kDiv, {a, b}))
LAMINA_SCALAR_BINARY(operator%, Compute(ScalarOp::kRem, {a, b}))
LAMINA_SCALAR_BINARY(operator&, Compute(ScalarOp::kAnd, {a, b}))
LAMINA_SCALAR_BINARY(operator|, Compute(ScalarOp::kOr, {a, b}))
LAMINA_SCALAR_BINARY(operator^, Compute(ScalarOp::kXor, {a, b}))
LAMINA_SCALAR_BINARY(operator<<, Compute(ScalarOp::kShiftLeft, {a, b}))
LAMINA_SCALAR_BINARY(operator>>, Compute(ScalarOp::kShiftRight, {a, b}))
LAMINA_SCALAR_BINARY(operator<, Compute(ScalarOp::kLt, {a, b}))
LAMINA_SCALAR_BINARY(operator<=, Compute(ScalarOp::kLe, {a, b}))
LAMINA_SCALAR_BINARY(operator>, Compute(ScalarOp::kLt, {b, a}))
LAMINA_SCALAR_BINARY(operator>=, Compute(ScalarOp::kLe, {b, a}))
LAMINA_SCALAR_BINARY(Eq, Compute(ScalarOp::kEq, {a, b}))
LAMINA_SCALAR_BINARY(Ne, Compute(ScalarOp::kNe, {a, b}))
LAMINA_SCALAR_BINARY(Minimum, Compute(ScalarOp::kMin, {a, b}))
LAMINA_SCALAR_BINARY(Maximum, Compute(ScalarOp::kMax, {a, b}))
LAMINA_SCALAR_BINARY(Pow, Compute(ScalarOp::kPow, {a, b}))
LAMINA_SCALAR_BINARY(Atan2, Compute(ScalarOp::kAtan2, {a, b}))

#undef LAMINA_SCALAR_BINARY

inline Scalar operator-(Scalar x) { return Compute(ScalarOp::kNeg, {x}); }
inline Scalar operator~(Scalar x) { return Compute(ScalarOp::kNot, {x}); }
inline Scalar Abs(Scalar x) { return Compute(ScalarOp::kAbs, {x}); }
inline Scalar Sqrt(Scalar x) { return Compute(ScalarOp::kSqrt, {x}); }
inline Scalar Floor(Scalar x) { return Compute(ScalarOp::kFloor, {x}); }
inline Scalar Round(Scalar x) { return Compute(ScalarOp::kRound, {x}); }
inline Scalar Trunc(Scalar x) { return Compute(ScalarOp::kTrunc, {x}); }
inline Scalar Exp(Scalar x) { return Compute(ScalarOp::kExp, {x}); }
inline Scalar Expm1(Scalar x) { return Compute(ScalarOp::kExpm1, {x}); }
inline Scalar Log(Scalar x) { return Compute(ScalarOp::kLog, {x}); }
inline Scalar Log1p(Scalar x) { return Compute(ScalarOp::kLog1p, {x}); }
inline Scalar Sin(Scalar x) { return Compute(ScalarOp::kSin, {x}); }
inline Scalar Cos(Scalar x) { return Compute(ScalarOp::kCos, {x}); }
inline Scalar Tanh(Scalar x) { return Compute(ScalarOp::kTanh, {x}); }
inline Scalar Erf(Scalar x) { return Compute(ScalarOp::kErf, {x}); }
inline Scalar IsNan(Scalar x) { return Ne(x, x); }
// `a * b + c`, rounded once.
inline Scalar Fma(Scalar a, Scalar b, Scalar c) { return Compute(ScalarOp::kFma, {a, b, c}); }

// From the constant term up.
inline Scalar Polynomial(Scalar x, std::span<const double> coefficients) {
  Scalar sum = x.Like(coefficients.back());
  for (size_t i = coefficients.size() - 1; i-- > 0;) sum = Fma(sum, x, x.Like(coefficients[i]));
  return sum;
}

inline Scalar Select(Scalar condition, Scalar if_true, Number if_false) {
  return Select(condition, if_true, if_true.Like(if_false));
}
inline Scalar Select(Scalar condition, Number if_true, Scalar if_false) {
  return Select(condition, if_false.Like(if_true), if_false);
}

}  // namespace lamina::ir
