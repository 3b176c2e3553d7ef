// Kernels that end in a scan, on every target.
#include "tests/codegen/harness.h"
#include "tests/codegen/typical_kernels.h"

namespace lamina::codegen::testing {
namespace {

using enum DType;
using enum Store::Mode;
using ir::Scalar;

using Scan = TargetTest;

TEST_P(Scan, AlongRowsOfEveryKindOfTeam) {
  for (const int64_t length : {2, 3, 8, 21, 64, 131, 516, 1100, 4100}) {
    ExpectCorrectAtAnySize(RunningSum({Parallel(length < 100 ? 37 : 3), Sequential(length)}));
  }
}

TEST_P(Scan, DownColumns) {
  for (const int64_t columns : {2, 7, 18, 100, 300}) {
    for (const int64_t length : {5, 70}) {
      ExpectCorrectAtAnySize(RunningSum({Sequential(length), Parallel(columns)}));
    }
  }
  ExpectCorrectAtAnySize(RunningSum({Parallel(3), Sequential(19), Parallel(11)}));
}

TEST_P(Scan, FewLongRows) {
  ExpectCorrectAtAnySize(RunningSum({Sequential(70'000)}));
  ExpectCorrectAtAnySize(RunningSum({Parallel(2), Sequential(35'001)}, kInt64));
  ExpectCorrectAtAnySize(RunningSum({Sequential(5000), Parallel(3)}));
}

TEST_P(Scan, SumAndProductOfEveryDType) {
  for (const DType dtype : KernelDTypes()) {
    for (const bool along_row : {true, false}) {
      const std::vector<Axis> axes = along_row ? std::vector{Parallel(3), Sequential(600)}
                                               : std::vector{Sequential(40), Parallel(19)};
      ExpectCorrect(RunningSum(axes, dtype));
      CaseBuilder k(axes);
      const auto factor = [&](int64_t at) -> Number {
        if (dtype == kBool) return at % 211 != 100;
        if (IsFloat(dtype)) return at % 2 == 0 ? -2.0 : 0.5;
        return (at % 7 * 2) - 5;
      };
      k.Scan(kScanProduct, k.Load(dtype, k.Dense(), factor), k.Dense());
      ExpectCorrect(k.Finish());
    }
  }
}

TEST_P(Scan, BackwardsWithAProducerAndOtherStrides) {
  CaseBuilder k({Parallel(5), Sequential(44)});
  const Scalar term = k.Load(kFloat32, {1, -5}) * k.Load(kFloat32, {1, 0});
  k.Scan(kScanSum, term + Cast(k.Argument(0.5), kFloat32), {50, -1});
  ExpectCorrectAtAnySize(k.Finish());
}

TEST_P(Scan, SmallTermsAreNotLostInALargeTotal) {
  for (const auto& [dtype, large] :
       {std::pair{kFloat16, 2048.0}, {kBFloat16, 256.0}, {kFloat32, 0x1p24}}) {
    CaseBuilder k({Sequential(3000)});
    k.Scan(kScanSum, k.Load(dtype, {1}, [&](int64_t i) { return i == 0 ? large : 1.0; }), {1});
    ExpectCorrect(k.Finish());
  }
}

TEST_P(Scan, NanAffectsOnlyWhatFollowsIt) {
  CaseBuilder k({Parallel(2), Sequential(700)});
  k.Scan(kScanSum, k.Load(kFloat32, k.Dense(), [](int64_t i) { return i == 333 ? NAN : 1.0; }),
         k.Dense());
  ExpectCorrectAtAnySize(k.Finish());
}

LAMINA_ON_EVERY_TARGET(Scan);

}  // namespace
}  // namespace lamina::codegen::testing
