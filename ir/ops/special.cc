// Inverse hyperbolic, error and gamma functions, built from the scalar ops that every back end has.
#include <cmath>
#include <limits>
#include <numbers>

#include "ir/ops/complex_math.h"
#include "ir/ops/elementwise.h"
#include "ir/ops/scalar_math.h"

namespace lamina::ir {
namespace {

using std::numbers::inv_sqrtpi;
using std::numbers::ln2;
using std::numbers::pi;

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
// Beyond this, x^2 + 1 is x^2 in every dtype.
constexpr double kHuge = 1e8;

const OpDef& DefineFunction(std::string_view name, Scalar (*element)(Scalars),
                            Values (*gradient)(const Backward&), ComplexRule complex = {}) {
  return Define({.name = name,
                 .complex = complex,
                 .infer = Floating,
                 .element = element,
                 .gradient = gradient});
}

Scalar WithSignOf(Scalar x, Scalar magnitude) {
  return Select(Eq(x, 0), x, Select(x < 0, -magnitude, magnitude));
}

const OpDef& kAcosh = DefineFunction(
    "acosh",
    [](Scalars in) {
      const Scalar excess = Select(in[0] < 1, kNan, in[0] - 1);
      return Select(in[0] > kHuge, Log(in[0]) + ln2, Log1p(excess + Sqrt(excess * (excess + 2))));
    },
    // Two roots, since the root of the product takes the other branch for half of the plane.
    [](const Backward& b) {
      return Values{b.grad() * Rsqrt(b.input(0) - 1) * Rsqrt(b.input(0) + 1)};
    },
    Holomorphic<Acosh>());

const OpDef& kAtanh = DefineFunction(
    "atanh", [](Scalars in) { return (Log1p(in[0]) - Log1p(-in[0])) / 2; },
    [](const Backward& b) { return Values{b.grad() / (1 - (b.input(0) * b.input(0)))}; },
    Holomorphic<Atanh>());

// Where 1 - erf(x) starts to cancel, and Laplace's continued fraction converges in few terms.
double TailStart(Scalar x) { return x.dtype() == DType::kFloat64 ? 1.5 : 1.25; }

Scalar Erfc(Scalar given) {
  const Scalar x = Minimum(given, 30);
  const Scalar square = x * x;
  Scalar fraction = x.Like(0);
  for (int n = x.dtype() == DType::kFloat64 ? 44 : 13; n > 0; --n) {
    fraction = ((2 * n) - 1) * (2 * n) / ((2 * square) + ((4 * n) + 1) - fraction);
  }
  // The exponential magnifies the rounding error of the square, so that is put back.
  const Scalar bell = Exp(-square) * (1 - Fma(x, x, -square));
  const Scalar tail = 2 * inv_sqrtpi * x * bell / ((2 * square) + 1 - fraction);
  return Select(x < TailStart(x), 1 - Erf(x), tail);
}

const OpDef& kErfc = DefineFunction(
    "erfc", [](Scalars in) { return Erfc(in[0]); },
    [](const Backward& b) {
      return Values{b.grad() * (-2 * inv_sqrtpi) * Exp(-(b.input(0) * b.input(0)))};
    });

// Halley's iteration, from Winitzki's approximation, which is good to 2e-3.
Scalar ErfInverse(Scalars in) {
  constexpr double kFit = 0.147;
  const Scalar y = Abs(in[0]);
  const Scalar log = Log((1 - y) * (1 + y));
  const Scalar middle = (2 / (pi * kFit)) + (log / 2);
  Scalar x =
      Select(y < 0.05, y / (2 * inv_sqrtpi), Sqrt(Sqrt((middle * middle) - (log / kFit)) - middle));
  for (int step = y.dtype() == DType::kFloat64 ? 3 : 2; step > 0; --step) {
    const Scalar error = Select(x < TailStart(x), Erf(x) - y, (1 - y) - Erfc(x));
    x = x - (error / ((2 * inv_sqrtpi * Exp(-(x * x))) + (x * error)));
  }
  return WithSignOf(in[0], Select(Eq(y, 1), kInfinity, x));
}

const OpDef& kErfInverse = DefineFunction("erfinv", ErfInverse, [](const Backward& b) {
  return Values{b.grad() * Exp(b.output() * b.output()) / (2 * inv_sqrtpi)};
});

// The gamma functions reflect arguments below 1/2, move them up by kShift through the recurrence,
// and then sum the asymptotic series, whose coefficients come from B(2), B(4), ...
constexpr int kShift = 10;
constexpr std::array kBernoulli = {1.0 / 6,   -1.0 / 30, 1.0 / 42,
                                   -1.0 / 30, 5.0 / 66,  -691.0 / 2730};

// A composite, so that its derivatives of every order follow from the formula.
Values ExpandDigamma(const Call& c) {
  const DType dtype = Floating(c)[0].dtype;
  const Value given = Cast(c.input(0), DType::kFloat64);
  const Value is_reflected = given < 0;
  const Value x = Where(is_reflected, 1 - given, given);
  const Value shifted = x + kShift;
  Value sum = Log(shifted) - (0.5 / shifted);
  Value power = 1 / (shifted * shifted);
  for (int n = 1; n <= std::ssize(kBernoulli); ++n) {
    sum = sum - (power * (kBernoulli[n - 1] / (2 * n)));
    power = power / (shifted * shifted);
  }
  sum = sum - (1 / x);  // Apart from the loop, since -0 + 0 would lose its sign.
  for (int i = 1; i < kShift; ++i) sum = sum - (1 / (x + i));
  const Value angle = pi * Where(is_reflected, given - Floor(given), 0.5);
  const Value reflected = Where(Eq(angle, 0), kNan, sum - (pi * Cos(angle) / Sin(angle)));
  return {Cast(Where(is_reflected, reflected, sum), dtype)};
}

const OpDef& kDigamma = Define({.name = "digamma",
                                .layout = ResultLayout::kLikeOperands,
                                .infer = Floating,
                                .expand = ExpandDigamma});

Scalar LogGamma(Scalars in) {
  const Scalar given = Cast(in[0], DType::kFloat64);
  const Scalar x = Select(given < 0, 1 - given, given);
  const Scalar shifted = x + kShift;
  Scalar sum = ((x - 0.5) * Log(shifted)) - shifted + (std::log(2 * pi) / 2);
  Scalar power = 1 / shifted;
  for (int n = 1; n <= std::ssize(kBernoulli); ++n) {
    sum = sum + (power * (kBernoulli[n - 1] / (2 * n * ((2 * n) - 1))));
    power = power / (shifted * shifted);
  }
  // Each factor of the recurrence is relative to `shifted`, so that the product cannot overflow.
  Scalar product = x.Like(1);
  for (int i = 1; i < kShift; ++i) product = product * ((x + i) / shifted);
  sum = sum - Log(product) - (Log(x) - Log(shifted));
  const Scalar reflected = std::log(pi) - Log(Abs(Sin(pi * (given - Round(given))))) - sum;
  return Select(Eq(Abs(given), kInfinity), kInfinity,
                Select(Eq(given, 1) | Eq(given, 2), 0, Select(given < 0, reflected, sum)));
}

const OpDef& kLogGamma = DefineFunction("lgamma", LogGamma, [](const Backward& b) {
  return Values{b.grad() * Apply(kDigamma, {b.input(0)})};
});

// Equal infinities have no difference.
Scalar Gap(Scalar a, Scalar b) { return Select(Eq(a, b), 0, Abs(a - b)); }

const OpDef& kLogAddExp = Define({
    .name = "logaddexp",
    .operands = 2,
    .complex = Holomorphic([](Complexes in) {
      const Value first_leads = in[0].real >= in[1].real;
      const Parts leader = Where(first_leads, in[0], in[1]);
      return leader + Log1p(Exp(Where(first_leads, in[1], in[0]) - leader));
    }),
    .infer = Floating,
    .element = [](Scalars in) { return Maximum(in[0], in[1]) + Log1p(Exp(-Gap(in[0], in[1]))); },
    .gradient =
        [](const Backward& b) {
          return b.Each([&] { return b.grad() * Sigmoid(b.input(0) - b.input(1)); },
                        [&] { return b.grad() * Sigmoid(b.input(1) - b.input(0)); });
        },
});

const OpDef& kLogAddExp2 = Define({
    .name = "logaddexp2",
    .operands = 2,
    .infer = Floating,
    .element =
        [](Scalars in) {
          return Maximum(in[0], in[1]) + (Log1p(Exp(-ln2 * Gap(in[0], in[1]))) / ln2);
        },
    .gradient =
        [](const Backward& b) {
          const Value lead = (b.input(0) - b.input(1)) * ln2;
          return b.Each([&] { return b.grad() * Sigmoid(lead); },
                        [&] { return b.grad() * Sigmoid(-lead); });
        },
});

}  // namespace

const OpDef& kHypot = Define({
    .name = "hypot",
    .operands = 2,
    .infer = Floating,
    .element =
        [](Scalars in) {
          const Scalar larger = Maximum(Abs(in[0]), Abs(in[1]));
          const Scalar ratio = Select(Eq(larger, 0), 0, Minimum(Abs(in[0]), Abs(in[1])) / larger);
          return Select(Eq(Abs(in[0]), kInfinity) | Eq(Abs(in[1]), kInfinity), kInfinity,
                        larger * Sqrt(1 + (ratio * ratio)));
        },
    .gradient =
        [](const Backward& b) {
          const Value scale = b.grad() / Where(Eq(b.output(), 0), 1, b.output());
          return b.Each([&] { return scale * b.input(0); }, [&] { return scale * b.input(1); });
        },
});

const OpDef& kAsinh = DefineFunction(
    "asinh",
    [](Scalars in) {
      const Scalar x = Abs(in[0]);
      return WithSignOf(
          in[0], Select(x > kHuge, Log(x) + ln2, Log1p(x + (x * x / (1 + Sqrt(1 + (x * x)))))));
    },
    [](const Backward& b) { return Values{b.grad() * Rsqrt((b.input(0) * b.input(0)) + 1)}; },
    Holomorphic<Asinh>());

}  // namespace lamina::ir
