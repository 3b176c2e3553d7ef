// Hand-made kernels for every schedule, on every target.
#include "tests/codegen/harness.h"
#include "tests/codegen/interpreter.h"
#include "tests/codegen/typical_kernels.h"

namespace lamina::codegen::testing {
namespace {

using enum DType;
using enum ir::Reduction;
using ir::Scalar;

using Schedule = TargetTest;

TEST_P(Schedule, NoAxes) {
  CaseBuilder k({});
  k.Store(k.Load(kFloat32, {}) * Cast(k.Argument(2.5), kFloat32));
  ExpectCorrect(k.Finish());
}

TEST_P(Schedule, LoopWithEveryTail) {
  for (int64_t extent = 2; extent < 70; ++extent) {
    CaseBuilder k({Parallel(extent)});
    k.Store(k.Load(kFloat32, {1}) + Cast(k.Load(kBFloat16, {1}), kFloat32));
    ExpectCorrect(WithSymbolicSizes(k.Finish()));
  }
}

TEST_P(Schedule, ValuesOfAChannel) {
  for (const int64_t channels : {3, 18, 72, 144, 203}) {
    CaseBuilder k({Parallel(37), Parallel(channels)});
    const Scalar scale = 1 / Sqrt(Abs(k.Load(kFloat32, {0, 1})) + 1e-5);
    k.Store(Maximum(k.Load(kFloat32, k.Dense()) * scale + 0.5, 0));
    ExpectCorrectAtAnySize(k.Finish());
  }
}

TEST_P(Schedule, ColumnSumsBesideRowReductions) {
  if (device().is_cuda()) GTEST_SKIP() << "only the CPU has column sums";
  for (const auto [rows, columns] : {std::pair{2, 3}, {87, 70}, {1500, 16}}) {
    CaseBuilder k({Parallel(3), Parallel(rows), Sequential(columns)});
    const Scalar x = k.Load(kFloat32, k.Over({1, 0, 2}));
    const Scalar below_top = k.Reduce(kMax, x) - x;
    k.Store(below_top);
    k.SumColumns(x, kFloat16, 2);
    k.SumColumns(Cast(below_top, kFloat64), kFloat64);
    k.SumColumns(k.Load(kFloat32, k.PerRow()), kFloat32);
    ExpectCorrectAtAnySize(k.Finish());
  }
}

TEST_P(Schedule, UpdateInPlace) {
  CaseBuilder k({Parallel(1003)});
  const Scalar before = k.Load(kFloat32, {1});
  k.Store(before + 1);
  k.Store(before * 2);
  Case test = k.Finish();
  test.kernel.accesses[1].buffer = 0;
  ExpectCorrectAtAnySize(test);
}

TEST_P(Schedule, Transpose) {
  for (const DType dtype : {kBool, kFloat16, kFloat32, kInt64}) {
    CaseBuilder k({Parallel(2), Parallel(45), Parallel(99)});
    k.Store(Select(k.Load(kBool, k.Dense()), k.Load(dtype, k.Over({0, 2, 1})), 0));
    ExpectCorrectAtAnySize(k.Finish());
  }
}

TEST_P(Schedule, LookupOfRows) {
  CaseBuilder k({Parallel(21), Parallel(100)});
  const Scalar row = k.Checked(k.Load(kInt64, {1, 0}, [](int64_t i) { return i * 5 % 7; }), 7);
  k.Store(k.Gather(kFloat32, {0, 1}, row * 100, 600));
  ExpectCorrectAtAnySize(k.Finish());
}

TEST_P(Schedule, Softmax) {
  for (const int64_t length : {5, 100, 768, 3001, 20000}) {
    CaseBuilder k({Parallel(3), Sequential(length)});
    const Scalar x = k.Load(kFloat32, k.Dense());
    const Scalar power = Exp(x - k.Reduce(kMax, x));
    const Scalar sum = k.Reduce(kSum, power);
    k.Store(power / sum);
    k.StoreRow(Log(sum));
    ExpectCorrectAtAnySize(k.Finish(), {.ulps = 32});
  }
}

TEST_P(Schedule, ThreePassesShareACostlyValue) {
  for (const int64_t length : {700, 9000})
    ExpectCorrectAtAnySize(GeluLayerNorm(2, length), {.absolute = 2e-5});
}

TEST_P(Schedule, CostlyScalarsServeManyPoints) {
  // Odd, and more than a GPU's grid covers at once.
  CaseBuilder k({Parallel(600'001)});
  k.Store(k.Load(kFloat64, {1}) * Pow(2, k.Argument(3.0)));
  ExpectCorrect(k.Finish(), {.ulps = 2});
}

TEST_P(Schedule, SoftmaxDownColumns) {
  CaseBuilder k({Parallel(2), Sequential(150), Parallel(41)});
  const Scalar x = k.Load(kFloat32, k.Dense());
  const Scalar power = Exp(x - k.Reduce(kMax, x));
  k.Store(power / k.Reduce(kSum, power));
  ExpectCorrectAtAnySize(k.Finish(), {.ulps = 32});
}

TEST_P(Schedule, BatchStatistics) {
  const std::vector<Axis> layouts[] = {{Sequential(3000), Parallel(18)},
                                       {Sequential(600), Parallel(144)},
                                       {Sequential(7), Parallel(3), Sequential(5000)}};
  for (const std::vector<Axis>& axes : layouts) {
    CaseBuilder k(axes);
    const Scalar x = k.Load(kFloat32, k.Dense());
    k.StoreRow(k.Reduce(kSum, x) * k.Load(kFloat32, k.PerRow()));
    k.StoreRow(k.Reduce(kSum, x * x));
    k.Store(-x);
    ExpectCorrectAtAnySize(k.Finish());
  }
}

TEST_P(Schedule, WideColumnsAreReducedInBands) {
  for (const auto& [length, width] : {std::pair{1030, 131}, {61, 2203}}) {
    CaseBuilder k({Sequential(length), Parallel(width)});
    const Scalar x = k.Load(kFloat32, k.Dense());
    k.StoreRow(k.Reduce(kSum, x * x) + k.Reduce(kMax, x));
    k.StoreRow(k.Reduce(kMax, x > 0));
    k.Store(-x);
    ExpectCorrectAtAnySize(k.Finish());
  }
}

TEST_P(Schedule, PaddedPoolingWindow) {
  constexpr int64_t kSide = 10;
  constexpr int64_t kChannels = 18;
  CaseBuilder k({Parallel(5), Sequential(3), Parallel(5), Sequential(3), Parallel(kChannels)});
  const Scalar y = k.Index({2, 1, 0, 0, 0}, -1);
  const Scalar x = k.Index({0, 0, 2, 1, 0}, -1);
  const Scalar inside = (y >= 0) & (x >= 0);
  const Scalar offset = Select(inside, (y * kSide + x) * kChannels, 0);
  const Scalar value = k.Gather(kFloat32, {0, 0, 0, 0, 1}, offset, (kSide * kSide - 1) * kChannels);
  k.StoreRow(k.Reduce(kMax, Select(inside, value, -100)));
  ExpectCorrectAtAnySize(k.Finish());
}

TEST_P(Schedule, OneLongRow) {
  CaseBuilder k({Sequential(70001)});
  const Scalar x = k.Load(kInt16, {1});
  k.StoreRow(k.Reduce(kMin, x));
  k.StoreRow(k.Reduce(kSum, Cast(x, kFloat64)));
  k.StoreRow(k.Reduce(kMax, Eq(k.Index({1}), 70000)));
  ExpectCorrectAtAnySize(k.Finish());
}

TEST_P(Schedule, EmptyRowsGiveIdentitiesAndLoadNothing) {
  CaseBuilder k({Parallel(5), Sequential(0)});
  k.StoreRow(k.Reduce(kProduct, k.Load(kFloat32, {1, 0})));
  Case test = k.Finish();
  const Outcome expected = Interpret(test);
  test.buffers[0].clear();
  for (const Case& variant : {test, WithSymbolicSizes(test)}) {
    EXPECT_EQ(RunOn(device(), variant).buffers[1], expected.buffers[1]);
  }
}

TEST_P(Schedule, NanSurvivesMinimaAndMaxima) {
  CaseBuilder k({Parallel(40), Sequential(77)});
  const Scalar x =
      k.Load(kFloat32, k.Dense(), [](int64_t i) { return i % 157 == 0 ? NAN : 1.0 * i; });
  k.StoreRow(k.Reduce(kMin, x));
  k.StoreRow(k.Reduce(kMax, x));
  ExpectCorrectAtAnySize(k.Finish());
}

TEST_P(Schedule, ScatterAddInEveryDType) {
  for (const DType dtype : KernelDTypes()) {
    if (IsFloat8(dtype)) continue;  // The op refuses these.
    CaseBuilder k({Sequential(12), Parallel(19)});
    const Scalar row = k.Load(kInt64, {1, 0}, [](int64_t i) { return i % 3; });
    k.Scatter(Store::Mode::kScatterAdd, k.Load(dtype, k.Dense()), {0, 1}, row * 19, 38);
    ExpectCorrect(k.Finish());
  }
}

TEST_P(Schedule, ScatterKeepsTheLastWriteOnTheCpu) {
  const int64_t targets = device().is_cpu() ? 7 : 50;
  CaseBuilder k({Parallel(20), Sequential(50)});
  const Scalar column = k.Load(kInt64, k.Dense(), [&](int64_t i) { return i * 3 % targets; });
  k.Scatter(Store::Mode::kScatter, k.Index(k.Dense()), {targets, 0}, column, targets - 1);
  ExpectCorrectAtAnySize(k.Finish());
}

TEST_P(Schedule, FailedCheckReportsItsValues) {
  for (const bool reduces : {false, true}) {
    CaseBuilder k({{40003, reduces}});
    k.Checked(k.Argument(0), 1);
    const Scalar index = k.Load(kInt64, {1}, [](int64_t i) { return i == 40001 ? -77 : i % 9; });
    const Scalar value = k.Gather(kFloat32, {0}, k.Checked(index, 9), 8);
    reduces ? k.StoreRow(k.Reduce(kSum, value)) : k.Store(value);
    const Case test = k.Finish();
    const Outcome outcome = RunOn(device(), test);
    EXPECT_TRUE(Matches(test, outcome, Interpret(test)));
    EXPECT_EQ(outcome.status.code, 2);
    EXPECT_EQ(outcome.status.value, -77);
    EXPECT_EQ(outcome.status.limit, 9);
  }
}

TEST_P(Schedule, LanesPastTheEndFailNoCheck) {
  CaseBuilder k({Parallel(21)});
  k.Store(k.Checked(k.Index({1}), 21));
  ExpectCorrectAtAnySize(k.Finish());
}

LAMINA_ON_EVERY_TARGET(Schedule);

double FirstResult(const Case& test) {
  return ElementAt(RunOn(kCpu, test).buffers.back(), kFloat32, 0).ToDouble();
}

TEST(LongSum, CountsAHundredMillionOnes) {
  for (const std::vector<Axis>& axes :
       {std::vector{Sequential(100'000'000)}, std::vector{Sequential(100'000'000), Parallel(16)}}) {
    CaseBuilder k(axes);
    k.StoreRow(k.Reduce(kSum, k.Load(kFloat32, k.PerRow(), [](int64_t) { return 1; })));
    EXPECT_EQ(FirstResult(k.Finish()), 1e8);
  }
}

TEST(LongSum, DoesNotDriftEvenInOnePiece) {
  constexpr int64_t kCount = 10'000'000;
  std::mt19937 random(1);
  double exact = 0;
  CaseBuilder k({Sequential(kCount)});
  const Scalar x = k.Load(kFloat32, {1}, [&](int64_t) {
    const double value = static_cast<double>(random() >> 8) * 0x1p-24;
    exact += value;
    return value;
  });
  // The second pass rules out splitting the row.
  k.StoreRow(k.Reduce(kSum, Minimum(x, k.Reduce(kMax, x))));
  EXPECT_LE(Ulps(FirstResult(k.Finish()), exact, kFloat32), 1);
}

}  // namespace
}  // namespace lamina::codegen::testing
