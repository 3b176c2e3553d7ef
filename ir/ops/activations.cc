// Activation functions. A gradient of several steps is a composite of its own, so that eager mode
// runs it as one kernel.
#include <numbers>

#include "ir/ops/complex_math.h"
#include "ir/ops/elementwise.h"
#include "ir/ops/scalar_math.h"

namespace lamina::ir {
namespace {

// (gradient, the activation's input or output)
const OpDef& DefineGradient(std::string_view name, Values (*expand)(const Call&),
                            ComplexRule complex = {}) {
  return Define({.name = name,
                 .operands = 2,
                 .layout = ResultLayout::kLikeOperands,
                 .complex = complex,
                 .infer = FloatsOnly,
                 .expand = expand});
}

Values Scaled(const Call& c, Value slope) {
  return {Cast(Widen(c.input(0)) * slope, c.input(0).dtype())};
}

const OpDef& kReluGradient = DefineGradient(
    "relu_gradient", [](const Call& c) { return Values{Where(c.input(1) <= 0, 0, c.input(0))}; });

const OpDef& kSigmoidGradient = DefineGradient(
    "sigmoid_gradient",
    [](const Call& c) {
      const Value y = Widen(c.input(1));
      return Scaled(c, y * (1 - y));
    },
    kTakesComplex);

const OpDef& kSiluGradient = DefineGradient(
    "silu_gradient",
    [](const Call& c) {
      const Value x = Widen(c.input(1));
      const Value gate = Sigmoid(x);
      return Scaled(c, gate * (1 + (x * (1 - gate))));
    },
    kTakesComplex);

constexpr double kInverseSqrt2 = std::numbers::sqrt2 / 2;
constexpr double kSqrt2OverPi = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
constexpr double kGeluCubic = 0.044715;

// exp(-x^2 / 2). In f32 it is 0 where it would be denormal, which spares half the work of `Exp`.
Scalar Bell(Scalar x) {
  if (x.dtype() != DType::kFloat32) return Exp(-0.5 * x * x);
  // 2^r for |r| <= 1/2. Adding `kRounder` leaves a biased exponent in the low bits of the sum.
  constexpr double kExp2[] = {1, 0.693147, 0.24022247, 0.055507112, 0.009671294, 0.0013269406};
  constexpr double kRounder = 0x1.8p23 + 127;
  const Scalar power = x * x * (-0.5 * std::numbers::log2e);
  const Scalar rounded = power + kRounder;
  const Scalar scale = Bitcast(Bitcast(rounded, DType::kInt32) << 23, DType::kFloat32);
  return Select(power < -120, 0, scale * Polynomial(power - (rounded - kRounder), kExp2));
}

// The distribution function of the standard normal. In f32 it shares `Bell` with the density, and
// is within 3e-7. Unlike (1 + erf) / 2, it does not cancel in the lower tail.
Scalar NormalCdf(Scalar x) {
  if (x.dtype() != DType::kFloat32) return 0.5 * (1 + Erf(x * kInverseSqrt2));
  // A minimax fit of the tail over `t * Bell(x)`, in powers of t.
  constexpr double kTail[] = {0.116586454, 0.07148449, 0.25828847,
                              -0.22003014, 0.3778667,  -0.104195975};
  const Scalar t = 1 / Fma(Abs(x), x.Like(0.28125), x.Like(1));
  const Scalar tail = Polynomial(t, kTail) * (t * Bell(x));
  return Select(x < 0, tail, 1 - tail);
}

// The derivative of GELU.
const OpDef& kGeluSlope = Define({
    .name = "gelu_slope",
    .infer = FloatsOnly,
    .element =
        [](Scalars in) { return Fma(in[0] * (kSqrt2OverPi / 2), Bell(in[0]), NormalCdf(in[0])); },
    .gradient =
        [](const Backward& b) {
          const Value square = b.input(0) * b.input(0);
          return Values{b.grad() * Exp(-0.5 * square) * (kSqrt2OverPi / 2) * (2 - square)};
        },
});

const OpDef& kGeluGradient = DefineGradient("gelu_gradient", [](const Call& c) {
  return Scaled(c, Apply(kGeluSlope, {Widen(c.input(1))}));
});

const OpDef& kGeluTanhGradient = DefineGradient("gelu_tanh_gradient", [](const Call& c) {
  const Value x = Widen(c.input(1));
  const Value t = Tanh(kSqrt2OverPi * (x + (kGeluCubic * x * x * x)));
  const Value inner_slope = kSqrt2OverPi * (1 + (3 * kGeluCubic * x * x));
  return Scaled(c, 0.5 * (1 + t + (x * (1 - (t * t)) * inner_slope)));
});

}  // namespace

const OpDef& kRelu = Define({
    .name = "relu",
    .infer = Numeric,
    .element = [](Scalars in) { return Select(in[0] < 0, 0, in[0]); },
    .gradient =
        [](const Backward& b) { return Values{Apply(kReluGradient, {b.grad(), b.output()})}; },
});

const OpDef& kSigmoid = Define({
    .name = "sigmoid",
    .complex = Holomorphic([](Complexes in) { return Reciprocal(Exp(-in[0]) + 1); }),
    .infer = Floating,
    .element = [](Scalars in) { return 1 / (1 + Exp(-in[0])); },
    .gradient =
        [](const Backward& b) { return Values{Apply(kSigmoidGradient, {b.grad(), b.output()})}; },
});

const OpDef& kSilu = Define({
    .name = "silu",
    .complex = Holomorphic([](Complexes in) { return in[0] / (Exp(-in[0]) + 1); }),
    .infer = FloatsOnly,
    .element = [](Scalars in) { return in[0] / (1 + Exp(-in[0])); },
    .gradient =
        [](const Backward& b) { return Values{Apply(kSiluGradient, {b.grad(), b.input(0)})}; },
});

const OpDef& kGelu = Define({
    .name = "gelu",
    .infer = FloatsOnly,
    .element = [](Scalars in) { return in[0] * NormalCdf(in[0]); },
    .gradient =
        [](const Backward& b) { return Values{Apply(kGeluGradient, {b.grad(), b.input(0)})}; },
});

const OpDef& kGeluTanh = Define({
    .name = "gelu_tanh",
    .infer = FloatsOnly,
    .element =
        [](Scalars in) {
          const Scalar x = in[0];
          return 0.5 * x * (1 + Tanh(kSqrt2OverPi * (x + (kGeluCubic * x * x * x))));
        },
    .gradient =
        [](const Backward& b) { return Values{Apply(kGeluTanhGradient, {b.grad(), b.input(0)})}; },
});

}  // namespace lamina::ir
