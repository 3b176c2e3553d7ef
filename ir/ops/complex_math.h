// Arithmetic and the elementary functions on the parts of complex values. Branch cuts are those of
// C and NumPy, and the sign of a zero chooses the side.
#pragma once

#include "ir/ops/complex.h"
#include "ir/ops/elementwise.h"

namespace lamina::ir {

inline Parts operator-(Parts z) { return {-z.real, -z.imag}; }
inline Parts operator+(Parts a, Parts b) { return {a.real + b.real, a.imag + b.imag}; }
inline Parts operator-(Parts a, Parts b) { return {a.real - b.real, a.imag - b.imag}; }
inline Parts operator+(Parts z, Number x) { return {z.real + x, z.imag}; }
inline Parts operator/(Parts z, Value x) { return {z.real / x, z.imag / x}; }
inline Parts operator/(Parts z, Number x) { return {z.real / x, z.imag / x}; }
Parts operator*(Parts a, Parts b);
Parts operator/(Parts a, Parts b);

inline Parts Where(Value condition, Parts a, Parts b) {
  return {Where(condition, a.real, b.real), Where(condition, a.imag, b.imag)};
}
inline Value Eq(Parts a, Parts b) { return Eq(a.real, b.real) & Eq(a.imag, b.imag); }
inline Value IsNonzero(Parts z) { return Ne(z.real, 0) | Ne(z.imag, 0); }

Value Abs(Parts z);
Value Angle(Parts z);

Parts Reciprocal(Parts z);
Parts Sqrt(Parts z);
Parts Pow(Parts base, Parts exponent);
Parts Exp(Parts z);
Parts Expm1(Parts z);
Parts Log(Parts z);
Parts Log1p(Parts z);

Parts Sin(Parts z);
Parts Cos(Parts z);
Parts Tan(Parts z);
Parts Sinh(Parts z);
Parts Cosh(Parts z);
Parts Tanh(Parts z);
Parts Asin(Parts z);
Parts Acos(Parts z);
Parts Atan(Parts z);
Parts Asinh(Parts z);
Parts Acosh(Parts z);
Parts Atanh(Parts z);

}  // namespace lamina::ir
