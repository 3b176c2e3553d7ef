// Type rules of elementwise ops, and the elementwise ops that other definitions are written with.
#pragma once

#include "ir/ops/op_def.h"

namespace lamina::ir {

// Each broadcasts the operands and gives one result, whose dtype is:
Types Promoted(const Signature& op);    // the promoted one
Types Numeric(const Signature& op);     // the same, but bool is refused
Types Integral(const Signature& op);    // the same, but floats are refused
Types Floating(const Signature& op);    // the same, but integers become floats
Types FloatsOnly(const Signature& op);  // the same, but only floats are taken
Types Predicate(const Signature& op);   // bool

extern const OpDef &kAdd, &kSub, &kMul, &kDiv, &kNeg, &kAbs, &kSign, &kPow, &kMaximum, &kMinimum;
extern const OpDef &kClampMin, &kClampMax, &kQuotient, &kTruncatedRemainder;
extern const OpDef &kEq, &kNe, &kLt, &kLe, &kGt, &kGe, &kIsNan, &kIsInf, &kIsFinite, &kWhere;
extern const OpDef &kAnd, &kOr, &kXor, &kNot, &kShiftRight;
extern const OpDef &kExp, &kLog, &kLog1p, &kSqrt, &kRsqrt, &kSin, &kCos, &kTanh, &kErf, &kFloor;
extern const OpDef &kExpm1, &kTan, &kAtan2, &kSinh, &kCosh, &kAsinh, &kHypot, &kCopySign;
extern const OpDef &kSigmoid, &kRelu;
extern const OpDef& kCast;  // {dtype}
extern const OpDef& kClone;
// (target, source): the source, broadcast and cast to the type of the target.
extern const OpDef& kAssign;
// (holds, value, limit) {kind, message}: no result, but raises unless `holds` is true everywhere.
extern const OpDef& kCheck;

#define LAMINA_VALUE_BINARY(function, op)                                                   \
  inline Value function(Value a, Value b) { return Apply(op, {a, b}); }                     \
  inline Value function(Value a, Number b) { return function(a, a.builder().Constant(b)); } \
  inline Value function(Number a, Value b) { return function(b.builder().Constant(a), b); }

LAMINA_VALUE_BINARY(operator+, kAdd)
LAMINA_VALUE_BINARY(operator-, kSub)
LAMINA_VALUE_BINARY(operator*, kMul)
LAMINA_VALUE_BINARY(operator/, kDiv)
LAMINA_VALUE_BINARY(operator&, kAnd)
LAMINA_VALUE_BINARY(operator|, kOr)
LAMINA_VALUE_BINARY(operator^, kXor)
LAMINA_VALUE_BINARY(operator>>, kShiftRight)
LAMINA_VALUE_BINARY(operator<, kLt)
LAMINA_VALUE_BINARY(operator<=, kLe)
LAMINA_VALUE_BINARY(operator>, kGt)
LAMINA_VALUE_BINARY(operator>=, kGe)
LAMINA_VALUE_BINARY(Eq, kEq)
LAMINA_VALUE_BINARY(Ne, kNe)
LAMINA_VALUE_BINARY(Pow, kPow)
LAMINA_VALUE_BINARY(Maximum, kMaximum)
LAMINA_VALUE_BINARY(Minimum, kMinimum)
// Division that rounds toward zero, and its remainder. A zero divisor is not checked.
LAMINA_VALUE_BINARY(Quotient, kQuotient)
LAMINA_VALUE_BINARY(operator%, kTruncatedRemainder)

#undef LAMINA_VALUE_BINARY

inline Value operator-(Value x) { return Apply(kNeg, {x}); }
inline Value operator~(Value x) { return Apply(kNot, {x}); }
inline Value Abs(Value x) { return Apply(kAbs, {x}); }
inline Value Sign(Value x) { return Apply(kSign, {x}); }
inline Value Exp(Value x) { return Apply(kExp, {x}); }
inline Value Log(Value x) { return Apply(kLog, {x}); }
inline Value Log1p(Value x) { return Apply(kLog1p, {x}); }
inline Value Sqrt(Value x) { return Apply(kSqrt, {x}); }
inline Value Rsqrt(Value x) { return Apply(kRsqrt, {x}); }
inline Value Sin(Value x) { return Apply(kSin, {x}); }
inline Value Cos(Value x) { return Apply(kCos, {x}); }
inline Value Tanh(Value x) { return Apply(kTanh, {x}); }
inline Value Erf(Value x) { return Apply(kErf, {x}); }
inline Value Floor(Value x) { return Apply(kFloor, {x}); }
inline Value Sigmoid(Value x) { return Apply(kSigmoid, {x}); }
inline Value IsNan(Value x) { return Apply(kIsNan, {x}); }

inline Value Where(Value condition, Value a, Value b) { return Apply(kWhere, {condition, a, b}); }
inline Value Where(Value condition, Value a, Number b) {
  return Where(condition, a, a.builder().Constant(b));
}
inline Value Where(Value condition, Number a, Value b) {
  return Where(condition, b.builder().Constant(a), b);
}

// A number stays as it is: it adapts to the tensors beside it.
inline Value Cast(Value x, DType dtype) {
  return x.dtype() == dtype || x.type().is_number() ? x : Apply(kCast, {x}, {dtype});
}
// Half types as f32, so that a composite rounds only once.
inline Value Widen(Value x) { return Cast(x, ComputeType(x.dtype())); }

// In `message`, "{value}" and "{limit}" stand for those integers where the check fails.
void Check(Value holds, Value value, Value limit, ErrorKind kind, std::string message);

// The gradient of an op that is flat almost everywhere, such as `floor`.
Values ZeroGradient(const Backward& b);

}  // namespace lamina::ir
