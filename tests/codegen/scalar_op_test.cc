// Each scalar op on awkward operands, and the accuracy of the inline functions.
#include <bit>
#include <cmath>
#include <cstdlib>
#include <cstring>

#include "tests/codegen/harness.h"
#include "tests/codegen/interpreter.h"

namespace lamina::codegen::testing {
namespace {

using enum DType;
using enum ir::ScalarOp;
using ir::Scalar;

const std::vector<Number>& Awkward(DType dtype) {
  static const std::vector<Number> floats = {0.0,   -0.0,  1.0,      -1.0,      0.5,     -1.5,
                                             2.5,   255.9, -300.7,   65519.0,   65520.0, 0x1p-25,
                                             3e-8,  1e-40, 1e-310,   0x1p31,    0x1p63,  -0x1p63,
                                             -1e30, 1e300, INFINITY, -INFINITY, NAN};
  static const std::vector<Number> integers = {
      0,  1,  -1,  2,    7,      8,        -9,        15,        16,        31,       32,
      63, 64, 127, -128, -32768, 16777217, INT32_MIN, INT32_MAX, INT64_MIN, INT64_MAX};
  return IsFloat(dtype) ? floats : integers;
}

// Every pair of awkward values, along one axis. Its extent is a multiple of 16, because a GPU would
// otherwise take the points one by one even from aligned buffers.
struct Pairs {
  explicit Pairs(DType dtype)
      : count(std::ssize(Awkward(dtype))),
        k({Parallel((count * count + 15) / 16 * 16)}),
        x(k.Load(dtype, {1}, [&](int64_t i) { return Awkward(dtype)[i / count % count]; })),
        y(k.Load(dtype, {1}, [&](int64_t i) { return Awkward(dtype)[i % count]; })) {}

  int64_t count;
  CaseBuilder k;
  Scalar x;
  Scalar y;
};

using ScalarOps = TargetTest;

TEST_P(ScalarOps, OnIntegers) {
  for (const DType dtype :
       {kBool, kUInt8, kInt8, kInt16, kInt32, kInt64, kUInt16, kUInt32, kUInt64}) {
    Pairs p(dtype);
    for (const auto op : {kMin, kMax, kEq, kNe, kLt, kLe, kAnd, kOr, kXor, kAdd, kMul}) {
      p.k.Store(Compute(op, {p.x, p.y}));
    }
    p.k.Store(~p.x);
    if (dtype != kBool) {
      for (const auto op : {kSub, kDiv, kRem, kShiftLeft, kShiftRight})
        p.k.Store(Compute(op, {p.x, p.y}));
      for (const auto op : {kNeg, kAbs}) p.k.Store(Compute(op, {p.x}));
    }
    ExpectCorrect(p.k.Finish());
  }
}

// One op to a kernel, which is then cheap enough for a GPU to load four or more bytes as one word.
TEST_P(ScalarOps, OnPackedSignedIntegers) {
  const auto expect_correct = [&](DType dtype, const std::function<Scalar(Scalar, Scalar)>& op) {
    Pairs p(dtype);
    p.k.Store(op(p.x, p.y));
    ExpectCorrect(p.k.Finish());
  };
  for (const auto& [loaded, used] : {std::pair{kInt8, kInt8},
                                     {kInt8, kInt16},
                                     {kInt8, kInt32},
                                     {kInt8, kUInt8},
                                     {kInt16, kInt8},
                                     {kInt16, kInt16}}) {
    for (const auto op : {kLt, kLe, kEq, kMin, kMax, kShiftRight, kDiv}) {
      expect_correct(
          loaded, [&](Scalar x, Scalar y) { return Compute(op, {Cast(x, used), Cast(y, used)}); });
    }
    expect_correct(
        loaded, [&](Scalar x, Scalar y) { return Select(Cast(x, used) < Cast(y, used), x, ~y); });
    expect_correct(loaded, [&](Scalar, Scalar y) { return Cast(y, used) < -2; });
    expect_correct(loaded, [&](Scalar, Scalar y) { return Abs(Cast(y, used)); });
  }
  for (const DType to : KernelDTypes()) {
    expect_correct(kInt8, [&](Scalar, Scalar y) { return Cast(y, to); });
  }
}

TEST_P(ScalarOps, OnFloatsExactly) {
  for (const DType dtype : {kFloat32, kFloat64}) {
    Pairs p(dtype);
    for (const auto op : {kAdd, kSub, kMul, kDiv, kRem, kEq, kNe, kLt, kLe})
      p.k.Store(Compute(op, {p.x, p.y}));
    for (const auto op : {kMin, kMax}) p.k.Store(Compute(op, {p.x, p.y}) + 0);
    for (const auto op : {kNeg, kAbs, kSqrt, kFloor, kCeil, kRound, kTrunc})
      p.k.Store(Compute(op, {p.x}));
    p.k.Store(Bitcast(p.x, dtype == kFloat32 ? kInt32 : kInt64));
    ExpectCorrect(p.k.Finish());
  }
}

TEST_P(ScalarOps, OnlyFmaRoundsOnce) {
  CaseBuilder k({Parallel(19)});
  const Scalar x = k.Load(kFloat32, {1}, [](int64_t i) { return 1 + (0x1p-20 * i); });
  k.Store(x * x - 1);
  k.Store(Fma(x, x, x.Like(-1)));
  const Case test = k.Finish();
  ExpectCorrect(test);
  EXPECT_NE(Interpret(test).buffers[1], Interpret(test).buffers[2]);
}

TEST_P(ScalarOps, Transcendental) {
  for (const DType dtype : {kFloat32, kFloat64}) {
    for (const auto op :
         {kExp, kExpm1, kLog, kLog1p, kSin, kCos, kTan, kAsin, kAcos, kTanh, kErf, kPow, kAtan2}) {
      Pairs p(dtype);
      p.k.Store(op == kPow || op == kAtan2 ? Compute(op, {p.x, p.y}) : Compute(op, {p.y}));
      ExpectCorrect(p.k.Finish(), {.ulps = 4});
    }
  }
}

TEST_P(ScalarOps, EveryCast) {
  for (const DType from : KernelDTypes()) {
    Pairs p(from);
    for (const DType to : KernelDTypes()) p.k.Store(Cast(p.y, to));
    ExpectCorrect(p.k.Finish());
  }
}

TEST_P(ScalarOps, EveryHalfAndEveryTieBetweenTwo) {
  for (const DType dtype : {kFloat16, kBFloat16}) {
    const auto half = [&](int64_t bits) { return Number::Load(dtype, &bits); };
    CaseBuilder k({Parallel(65535)});
    k.Store(Cast(k.Load(dtype, {1}, half), kFloat32));
    k.Store(
        Cast(k.Load(kFloat32, {1},
                    [&](int64_t i) { return (half(i).ToDouble() + half(i + 1).ToDouble()) / 2; }),
             dtype));
    ExpectCorrect(k.Finish());
  }
}

LAMINA_ON_EVERY_TARGET(ScalarOps);

struct Function {
  ir::ScalarOp op;
  double (*reference)(double);
};

constexpr Function kInlineFunctions[] = {{kExp, std::exp},   {kExpm1, std::expm1},
                                         {kLog, std::log},   {kLog1p, std::log1p},
                                         {kTanh, std::tanh}, {kErf, std::erf}};

// The function at `count` floats whose bits are `step` apart.
Case Sweep(ir::ScalarOp op, uint32_t first, uint32_t step, int64_t count) {
  CaseBuilder k({Parallel(count)});
  k.Store(Compute(op, {k.Load(kFloat32, {1}, [&](int64_t i) {
                    return double{std::bit_cast<float>(static_cast<uint32_t>(first + (i * step)))};
                  })}));
  return k.Finish();
}

// LAMINA_ULP_STEP=1 tries every f32.
TEST(InlineFunctions, AreWithinTwoUlpOverTheWholeRange) {
  constexpr int64_t kBatch = 1 << 20;
  const char* wanted = std::getenv("LAMINA_ULP_STEP");
  const int64_t step = wanted ? std::stoi(wanted) : 4099;
  for (const auto& [op, reference] : kInlineFunctions) {
    double worst = 0;
    double worst_at = 0;
    for (int64_t first = 0; first <= UINT32_MAX; first += kBatch * step) {
      const Outcome outcome =
          RunOn(kCpu, Sweep(op, first, step, kBatch), Placement::kAligned, kBatch);
      for (int64_t i = 0; i < kBatch; ++i) {
        const double x = ElementAt(outcome.buffers[0], kFloat32, i).ToDouble();
        double exact = reference(x);
        if (const auto rounded = static_cast<float>(exact); std::isinf(rounded)) exact = rounded;
        const double error =
            Ulps(ElementAt(outcome.buffers[1], kFloat32, i).ToDouble(), exact, kFloat32);
        if (error <= worst) continue;
        worst = error;
        worst_at = x;
      }
    }
    EXPECT_LE(worst, 2) << ToString(op) << " at " << worst_at;
    RecordProperty(Str(op), Str(worst));
  }
}

using InlineFunction = TargetTest;

TEST_P(InlineFunction, GivesTheSameBitsAsTheHost) {
  for (const Function& function : kInlineFunctions) {
    const Case test = Sweep(function.op, 0, 429'497, 10'001);
    const Outcome here = RunOn(device(), WithSymbolicSizes(test));
    const ScopedVariable host("LAMINA_CPU", nullptr);
    EXPECT_TRUE(Matches(test, here, RunOn(kCpu, test)));
  }
}

LAMINA_ON_EVERY_TARGET(InlineFunction);

}  // namespace
}  // namespace lamina::codegen::testing
