#include "codegen/kernel/elementary.h"

#include <bit>
#include <limits>
#include <numbers>

#include "codegen/kernel/rewrite.h"
#include "ir/ops/scalar_math.h"

namespace lamina::codegen {
namespace {

using ir::Scalar;
using ir::ScalarOp;

// Minimax fits from the constant term up, weighted for the relative error of the final result.
// Each coefficient was rounded to f32 before those after it were fitted.

// (e^r - 1 - r) / r^2 for |r| <= ln(2) / 2.
constexpr double kExpTail[] = {0.49999997, 0.16666546, 0.041667435, 0.008366259, 0.0013870646};
// 2^r for |r| <= 1/2, as precise as erf needs it.
constexpr double kExp2[] = {1, 0.693147, 0.24022247, 0.055507112, 0.009671294, 0.0013269406};
// (log(1 + f) - f) / f^2 for sqrt(1/2) <= 1 + f <= sqrt(2).
constexpr double kLogTail[] = {-0.49999988, 0.33333325,  -0.250016,  0.20002,    -0.16608763,
                               0.14181219,  -0.13244689, 0.12908499, -0.07622862};
// (tanh(a) - a) / a^3 in powers of a^2, for a <= 0.6.
constexpr double kTanhTail[] = {-0.333333, 0.13331936, -0.053784717, 0.020798625, -0.0058979667};
// erf(a) / a - 1 in powers of a^2, for a <= 1.
constexpr double kErfTail[] = {0.12837917,  -0.37612626,   0.11283579,  -0.026853347,
                               0.005187162, -0.0007997853, 7.806903e-05};
// log2(1 - erf(1 + t)) for 0 <= t <= 3.
constexpr double kLogErfc[] = {-2.6684167,   -3.8072214,    -1.2164017,  -0.059698768,
                               0.0139460135, -0.0023766863, 0.0001954663};

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kLn2High = static_cast<float>(std::numbers::ln2);
constexpr double kLn2Low = std::numbers::ln2 - kLn2High;
constexpr int kMantissaBits = 23;
constexpr int kExponentBias = 127;
// Adding this rounds a small f32 to an integer, which then stands in the low bits of the sum.
constexpr double kRounder = 0x1.8p23;

Scalar Bits(Scalar x) { return Bitcast(x, DType::kInt32); }
Scalar FromBits(Scalar bits) { return Bitcast(bits, DType::kFloat32); }

// 2^(e - 127), where e is the low bits of `biased`.
Scalar PowerOfTwo(Scalar biased) { return FromBits(biased << kMantissaBits); }

Scalar WithSignOf(Scalar x, Scalar magnitude) {
  return FromBits(Bits(magnitude) | (Bits(x) & std::numeric_limits<int32_t>::min()));
}

// e^x = 2^n * (1 + excess).
struct Exponential {
  Scalar exponent;  // n plus the given bias, in its low bits.
  Scalar excess;
};

Exponential SplitExponential(Scalar x, int bias) {
  const Scalar rounded = Fma(x, x.Like(std::numbers::log2e), x.Like(kRounder + bias));
  const Scalar n = rounded - (kRounder + bias);
  const Scalar r = Fma(n, x.Like(-kLn2Low), Fma(n, x.Like(-kLn2High), x));
  return {Bits(rounded), Fma(r * r, Polynomial(r, kExpTail), r)};
}

Scalar InlineExp(Scalar x) {
  // Underflow is slow on some processors, and masked attention is full of it.
  const Scalar vanishes = x < -104;
  const auto [exponent, excess] = SplitExponential(Minimum(x, 89), 2 * kExponentBias);
  // In two factors, 2^n reaches both the denormals and infinity.
  const Scalar half = exponent >> 1;
  const Scalar first = PowerOfTwo(half);
  return Select(vanishes, 0, Fma(excess, first, first)) *
         Select(vanishes, 0, PowerOfTwo(exponent - half));
}

Scalar InlineExpm1(Scalar x) {
  // Works with half the result, because 2^n can overflow before e^x does.
  const auto [exponent, excess] = SplitExponential(Maximum(Minimum(x, 89), -20), kExponentBias - 1);
  const Scalar scale = PowerOfTwo(exponent);
  return Select(Abs(x) < 0x1p-25, x, Fma(excess, scale, scale - 0.5) * 2);
}

// log(x * 2^shift) + correction, for a normal and positive x.
Scalar LogOfNormal(Scalar x, Scalar shift, Scalar correction) {
  constexpr auto kSqrtHalfBits = std::bit_cast<int32_t>(std::numbers::sqrt2_v<float> / 2);
  const Scalar exponent = (Bits(x) - kSqrtHalfBits) >> kMantissaBits;
  const Scalar f = FromBits(Bits(x) - (exponent << kMantissaBits)) - 1;
  const Scalar n = Cast(exponent, DType::kFloat32) + shift;
  const Scalar small_terms =
      Fma(f * f, Polynomial(f, kLogTail), Fma(n, x.Like(kLn2Low), correction));
  return Fma(n, x.Like(kLn2High), f + small_terms);
}

Scalar WithLogLimits(Scalar x, Scalar logarithm) {
  const Scalar outside =
      Select(Eq(x, 0), -kInfinity, x.Like(std::numeric_limits<double>::quiet_NaN()));
  return Select(x > 0, Select(x < kInfinity, logarithm, x), outside);
}

Scalar InlineLog(Scalar x) {
  const Scalar denormal = x < 0x1p-126;
  const Scalar shift = Select(denormal, -kMantissaBits, x.Like(0));
  return WithLogLimits(x, LogOfNormal(Select(denormal, x * 0x1p23, x), shift, x.Like(0)));
}

Scalar InlineLog1p(Scalar x) {
  const Scalar sum = x + 1;
  const Scalar lost = x - (sum - 1);
  return Select(Eq(x, 0), x, WithLogLimits(sum, LogOfNormal(sum, x.Like(0), lost / sum)));
}

Scalar InlineTanh(Scalar x) {
  const Scalar a = Minimum(Abs(x), 10);
  const Scalar square = a * a;
  const Scalar near = Fma(a * square, Polynomial(square, kTanhTail), a);
  const auto [exponent, excess] = SplitExponential(a + a, kExponentBias);
  const Scalar scale = PowerOfTwo(exponent);
  const Scalar far = 1 - (2 / Fma(excess, scale, scale + 1));
  return WithSignOf(x, Select(a < 0.6, near, far));
}

Scalar InlineErf(Scalar x) {
  const Scalar a = Minimum(Abs(x), 4);
  const Scalar near = Fma(a, Polynomial(a * a, kErfTail), a);
  const Scalar logarithm = Polynomial(a - 1, kLogErfc);
  const Scalar rounded = logarithm + (kRounder + kExponentBias);
  const Scalar fraction = logarithm - (rounded - (kRounder + kExponentBias));
  const Scalar far = Fma(-PowerOfTwo(Bits(rounded)), Polynomial(fraction, kExp2), x.Like(1));
  return WithSignOf(x, Select(a < 1, near, far));
}

}  // namespace

Kernel ExpandElementaryFunctions(const Kernel& kernel) {
  return RewriteNodes(kernel, [](ir::ScalarProgram& program, const ir::ScalarNode& node) {
    if (node.dtype != DType::kFloat32) return program.Add(node);
    const Scalar x(&program, node.operands[0]);
    switch (node.op) {
      case ScalarOp::kExp:
        return InlineExp(x);
      case ScalarOp::kExpm1:
        return InlineExpm1(x);
      case ScalarOp::kLog:
        return InlineLog(x);
      case ScalarOp::kLog1p:
        return InlineLog1p(x);
      case ScalarOp::kTanh:
        return InlineTanh(x);
      case ScalarOp::kErf:
        return InlineErf(x);
      default:
        return program.Add(node);
    }
  });
}

}  // namespace lamina::codegen
