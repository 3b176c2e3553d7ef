// Roots, exponentials, trigonometry and rounding.
#include <numbers>

#include "ir/ops/complex_math.h"
#include "ir/ops/elementwise.h"
#include "ir/ops/scalar_math.h"

namespace lamina::ir {
namespace {

const OpDef& DefineFunction(std::string_view name, Scalar (*element)(Scalars),
                            Values (*gradient)(const Backward&), ComplexRule complex = {}) {
  return Define({.name = name,
                 .complex = complex,
                 .infer = Floating,
                 .element = element,
                 .gradient = gradient});
}

template <ScalarOp kOp>
Scalar Direct(Scalars in) {
  return Compute(kOp, {in[0]});
}

// Integers are already round.
template <ScalarOp kOp>
const OpDef& DefineRounding(std::string_view name) {
  return Define({
      .name = name,
      .infer = Numeric,
      .element = [](Scalars in) { return IsFloat(in[0].dtype()) ? Direct<kOp>(in) : in[0]; },
      .gradient = ZeroGradient,
  });
}

// exp(|x|) / 2, in two factors so that it overflows no sooner than the true value.
Scalar HalfExp(Scalar x) {
  const Scalar root = Exp(Abs(x) / 2);
  return root / 2 * root;
}

Scalar SinhOf(Scalars in) {
  const Scalar grown = Expm1(Abs(in[0]));
  const Scalar magnitude =
      Select(Abs(in[0]) < 20, (grown + (grown / (grown + 1))) / 2, HalfExp(in[0]));
  return Select(in[0] < 0, -magnitude, magnitude);
}

// Through f64, so that whole powers of the base come out whole.
Scalar ScaledLog(Scalar x, double log_of_base) {
  return Log(Cast(x, DType::kFloat64)) / log_of_base;
}

}  // namespace

const OpDef& kSqrt = DefineFunction(
    "sqrt", Direct<ScalarOp::kSqrt>,
    [](const Backward& b) { return Values{b.grad() / (2 * b.output())}; }, Holomorphic<Sqrt>());

const OpDef& kRsqrt = DefineFunction(
    "rsqrt", [](Scalars in) { return 1 / Sqrt(in[0]); },
    [](const Backward& b) {
      return Values{-0.5 * b.grad() * (b.output() * b.output() * b.output())};
    },
    Holomorphic([](Complexes in) { return Reciprocal(Sqrt(in[0])); }));

const OpDef& kExp = DefineFunction(
    "exp", Direct<ScalarOp::kExp>, [](const Backward& b) { return Values{b.grad() * b.output()}; },
    Holomorphic<Exp>());

const OpDef& kExpm1 = DefineFunction(
    "expm1", Direct<ScalarOp::kExpm1>,
    [](const Backward& b) { return Values{b.grad() * (b.output() + 1)}; }, Holomorphic<Expm1>());

const OpDef& kLog = DefineFunction(
    "log", Direct<ScalarOp::kLog>, [](const Backward& b) { return Values{b.grad() / b.input(0)}; },
    Holomorphic<Log>());

const OpDef& kLog1p = DefineFunction(
    "log1p", Direct<ScalarOp::kLog1p>,
    [](const Backward& b) { return Values{b.grad() / (b.input(0) + 1)}; }, Holomorphic<Log1p>());

const OpDef& kLog2 = DefineFunction(
    "log2", [](Scalars in) { return ScaledLog(in[0], std::numbers::ln2); },
    [](const Backward& b) { return Values{b.grad() / (b.input(0) * std::numbers::ln2)}; },
    Holomorphic([](Complexes in) { return Log(in[0]) / std::numbers::ln2; }));

const OpDef& kLog10 = DefineFunction(
    "log10", [](Scalars in) { return ScaledLog(in[0], std::numbers::ln10); },
    [](const Backward& b) { return Values{b.grad() / (b.input(0) * std::numbers::ln10)}; },
    Holomorphic([](Complexes in) { return Log(in[0]) / std::numbers::ln10; }));

const OpDef& kSin = DefineFunction(
    "sin", Direct<ScalarOp::kSin>,
    [](const Backward& b) { return Values{b.grad() * Cos(b.input(0))}; }, Holomorphic<Sin>());

const OpDef& kCos = DefineFunction(
    "cos", Direct<ScalarOp::kCos>,
    [](const Backward& b) { return Values{-b.grad() * Sin(b.input(0))}; }, Holomorphic<Cos>());

const OpDef& kTan = DefineFunction(
    "tan", Direct<ScalarOp::kTan>,
    [](const Backward& b) { return Values{b.grad() * (1 + (b.output() * b.output()))}; },
    Holomorphic<Tan>());

const OpDef& kAsin = DefineFunction(
    "asin", Direct<ScalarOp::kAsin>,
    [](const Backward& b) { return Values{b.grad() * Rsqrt(1 - (b.input(0) * b.input(0)))}; },
    Holomorphic<Asin>());

const OpDef& kAcos = DefineFunction(
    "acos", Direct<ScalarOp::kAcos>,
    [](const Backward& b) { return Values{-b.grad() * Rsqrt(1 - (b.input(0) * b.input(0)))}; },
    Holomorphic<Acos>());

const OpDef& kAtan = DefineFunction(
    "atan", [](Scalars in) { return Atan2(in[0], 1); },
    [](const Backward& b) { return Values{b.grad() / (1 + (b.input(0) * b.input(0)))}; },
    Holomorphic<Atan>());

const OpDef& kAtan2 = Define({
    .name = "atan2",
    .operands = 2,
    .infer = Floating,
    .element = [](Scalars in) { return Atan2(in[0], in[1]); },
    .gradient =
        [](const Backward& b) {
          const Value y = b.input(0);
          const Value x = b.input(1);
          // The origin has no direction, and gets no gradient.
          const Value square = (x * x) + (y * y);
          const Value scale = b.grad() / Where(Eq(square, 0), 1, square);
          return b.Each([&] { return scale * x; }, [&] { return -scale * y; });
        },
});

const OpDef& kSinh = DefineFunction(
    "sinh", SinhOf, [](const Backward& b) { return Values{b.grad() * Apply(kCosh, {b.input(0)})}; },
    Holomorphic<Sinh>());

const OpDef& kCosh = DefineFunction(
    "cosh", [](Scalars in) { return HalfExp(in[0]) + (0.25 / HalfExp(in[0])); },
    [](const Backward& b) { return Values{b.grad() * Apply(kSinh, {b.input(0)})}; },
    Holomorphic<Cosh>());

const OpDef& kTanh = DefineFunction(
    "tanh", Direct<ScalarOp::kTanh>,
    [](const Backward& b) { return Values{b.grad() * (1 - (b.output() * b.output()))}; },
    Holomorphic<Tanh>());

const OpDef& kErf = DefineFunction("erf", Direct<ScalarOp::kErf>, [](const Backward& b) {
  return Values{b.grad() * (2 * std::numbers::inv_sqrtpi) * Exp(-(b.input(0) * b.input(0)))};
});

const OpDef& kFloor = DefineRounding<ScalarOp::kFloor>("floor");
const OpDef& kCeil = DefineRounding<ScalarOp::kCeil>("ceil");
const OpDef& kRound = DefineRounding<ScalarOp::kRound>("round");
const OpDef& kTrunc = DefineRounding<ScalarOp::kTrunc>("trunc");

}  // namespace lamina::ir
