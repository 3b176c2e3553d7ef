// The roots and inverse functions follow Kahan, "Branch cuts for complex elementary functions"
// (1987).
#include "ir/ops/complex_math.h"

namespace lamina::ir {

namespace {

Value Asinh(Value x) { return Apply(kAsinh, {x}); }
Value Atan2(Value y, Value x) { return Apply(kAtan2, {y, x}); }
Value Cosh(Value x) { return Apply(kCosh, {x}); }
Value Sinh(Value x) { return Apply(kSinh, {x}); }
Value WithSignOf(Value sign, Value magnitude) { return Apply(kCopySign, {magnitude, sign}); }

Parts TimesI(Parts z) { return {-z.imag, z.real}; }
Parts OverI(Parts z) { return {z.imag, -z.real}; }

// `scale * x`, but a zero stays one where `scale` has overflowed.
Value Scaled(Value x, Value scale) { return Where(Eq(x, 0), x, scale * x); }

// A real constant, of the type of `like`.
Parts ConstantLike(Parts like, Number value) {
  const Value never = like.real < like.real;
  return {Where(never, like.real, value), Where(never, like.real, 0)};
}

}  // namespace

Parts operator*(Parts a, Parts b) {
  return {(a.real * b.real) - (a.imag * b.imag), (a.real * b.imag) + (a.imag * b.real)};
}

// Smith's algorithm: dividing through by the divisor's larger part avoids its squares.
Parts operator/(Parts a, Parts b) {
  const Value is_upright = Abs(b.real) < Abs(b.imag);
  a = Where(is_upright, OverI(a), a);
  b = Where(is_upright, OverI(b), b);
  const Value ratio = Where(Eq(b.imag, 0), 0, b.imag / b.real);
  const Parts turned = {a.real + Scaled(ratio, a.imag), a.imag - Scaled(ratio, a.real)};
  return turned / (b.real + (b.imag * ratio));
}

Value Abs(Parts z) { return Apply(kHypot, {z.real, z.imag}); }
Value Angle(Parts z) { return Atan2(z.imag, z.real); }

Parts Reciprocal(Parts z) { return ConstantLike(z, 1) / z; }

Parts Sqrt(Parts z) {
  const Value larger = Sqrt((Abs(z.real) / 2) + (Abs(z) / 2));
  const Value size = Abs(z.imag);
  const Value smaller =
      Where(Eq(size, 0) | Eq(size, Highest(DType::kFloat64)), size, size / (2 * larger));
  return {Where(z.real < 0, smaller, larger),
          WithSignOf(z.imag, Where(z.real < 0, larger, smaller))};
}

Parts Pow(Parts base, Parts exponent) {
  const Parts power = Exp(exponent * Log(base));
  const Value vanishes = ~IsNonzero(base) & (exponent.real > 0);
  return Where(IsNonzero(exponent), Where(vanishes, ConstantLike(power, 0), power),
               ConstantLike(power, 1));
}

Parts Exp(Parts z) {
  const Value magnitude = Exp(z.real);
  return {magnitude * Cos(z.imag), Scaled(Sin(z.imag), magnitude)};
}

Parts Expm1(Parts z) {
  const Value half_sine = Sin(z.imag / 2);
  return {(Apply(kExpm1, {z.real}) * Cos(z.imag)) - (2 * half_sine * half_sine), Exp(z).imag};
}

Parts Log(Parts z) { return {Log(Abs(z)), Angle(z)}; }

Parts Log1p(Parts z) {
  const Parts plain = Log(z + 1);
  const Value near_zero = Log1p((z.real * (2 + z.real)) + (z.imag * z.imag)) / 2;
  return {Where(Abs(z) < 0.5, near_zero, plain.real), plain.imag};
}

Parts Sinh(Parts z) { return {Sinh(z.real) * Cos(z.imag), Scaled(Sin(z.imag), Cosh(z.real))}; }
Parts Cosh(Parts z) { return {Cosh(z.real) * Cos(z.imag), Scaled(Sin(z.imag), Sinh(z.real))}; }

Parts Tanh(Parts z) {
  // Beyond this the real part is 1 to the last bit, and the squares below could overflow.
  constexpr double kSaturated = 20;
  const Value x = Maximum(Minimum(z.real, kSaturated), -kSaturated);
  const Value tangent = Apply(kTan, {z.imag});
  const Value secant_squared = 1 + (tangent * tangent);
  const Value sinh = Sinh(x);
  const Value decay = Exp(2 * (Abs(x) - Abs(z.real)));
  return Parts{secant_squared * Cosh(x) * sinh, tangent * decay} /
         (1 + (secant_squared * sinh * sinh));
}

Parts Sin(Parts z) { return OverI(Sinh(TimesI(z))); }
Parts Cos(Parts z) { return Cosh(TimesI(z)); }
Parts Tan(Parts z) { return OverI(Tanh(TimesI(z))); }

Parts Asin(Parts z) {
  const Parts a = Sqrt(-z + 1);
  const Parts b = Sqrt(z + 1);
  return {Atan2(z.real, (a * b).real), Asinh((a.real * b.imag) - (a.imag * b.real))};
}

Parts Acos(Parts z) {
  const Parts a = Sqrt(-z + 1);
  const Parts b = Sqrt(z + 1);
  return {2 * Atan2(a.real, b.real), Asinh((b.real * a.imag) - (b.imag * a.real))};
}

Parts Acosh(Parts z) {
  const Parts a = Sqrt(z + -1);
  const Parts b = Sqrt(z + 1);
  return {Asinh((a.real * b.real) + (a.imag * b.imag)), 2 * Atan2(a.imag, b.real)};
}

Parts Atanh(Parts z) { return (Log1p(z) - Log1p(-z)) / 2; }
Parts Asinh(Parts z) { return OverI(Asin(TimesI(z))); }
Parts Atan(Parts z) { return OverI(Atanh(TimesI(z))); }

}  // namespace lamina::ir
