// Seeded random kernels against the interpreter. They are built so that no result depends on the
// order of a reduction or a scatter, and so must match exactly.
#include <algorithm>
#include <cstdlib>
#include <random>

#include "codegen/kernel/analysis.h"
#include "tests/codegen/harness.h"

namespace lamina::codegen::testing {
namespace {

using ir::Reduction;
using ir::Scalar;
using ir::ScalarOp;

class Generator {
 public:
  explicit Generator(uint64_t seed) : random_(seed), axes_(RandomAxes()), builder_(axes_, seed) {}

  Case Generate() {
    for (int i = Below(3); i >= 0; --i) points_.push_back(Leaf());
    Grow(points_);
    if (!has_rows_) {
      for (int i = Below(2); i >= 0; --i) builder_.Store(Latest(points_), Layout());
    } else if (Below(5) == 0 && !empty_) {
      AddScatter();
    } else {
      AddReductions();
    }
    Case test = builder_.Finish();
    test.kernel.small_buffers = Below(4) != 0;
    return Below(2) == 0 ? test : WithSymbolicSizes(test);
  }

 private:
  int Below(size_t count) { return static_cast<int>(random_() % count); }
  template <typename T>
  T Pick(std::initializer_list<T> choices) {
    return choices.begin()[Below(choices.size())];
  }
  DType AnyDType() {
    // Float8 is too coarse for sums in any order, and cannot be scattered into.
    const DType dtype =
        Below(2) == 0 ? DType::kFloat32 : KernelDTypes()[Below(std::ssize(KernelDTypes()))];
    return IsFloat8(dtype) ? DType::kFloat32 : dtype;
  }
  Scalar Any(const std::vector<Scalar>& values) { return values[Below(values.size())]; }
  Scalar Latest(const std::vector<Scalar>& values) {
    return values[values.size() - 1 - Below(std::min<size_t>(values.size(), 2))];
  }

  std::vector<Axis> RandomAxes() {
    std::vector<Axis> axes(Pick({0, 1, 1, 2, 2, 2, 2, 3, 3, 3, 4}));
    const bool reduces = Below(3) != 0;
    int64_t room = Below(8) == 0 ? 70000 : 4000;
    for (Axis& axis : axes) {
      const int extent =
          Pick({2, 3, 4, 5, 8, 13, 16, 18, 32, 36, 64, 72, 83, 128, 257, 600, 2048, 35001});
      axis = {extent <= room ? extent : 2 + Below(3), reduces && Below(2) == 0};
      room /= axis.extent.value();
      has_rows_ |= axis.sequential;
      if (axis.sequential && Below(30) == 0) {
        axis.extent = 0;
        empty_ = true;
      }
    }
    std::ranges::shuffle(axes, random_);
    return axes;
  }

  // Reaches distinct elements: mostly dense, else permuted, spaced out or reversed.
  Dims Layout(AxisSet among = ~AxisSet{0}) {
    AxisList order;
    for (size_t axis = 0; axis < axes_.size(); ++axis) {
      if (among & Only(axis)) order.push_back(axis);
    }
    if (Below(4) == 0) std::ranges::shuffle(order, random_);
    Dims strides = builder_.Over(order);
    const int spacing = Below(6) == 0 ? Pick({2, 3, 4, 7}) : 1;
    for (int64_t& stride : strides) stride *= Below(12) == 0 ? -spacing : spacing;
    return strides;
  }

  AxisSet SomeAxes() { return Below(2) == 0 ? ~AxisSet{0} : random_(); }

  Scalar Position(AxisSet axes, int64_t limit) {
    const auto fill = [&](int64_t) { return Below(limit); };
    return builder_.Checked(builder_.Load(DType::kInt64, Layout(axes), fill), limit);
  }

  Scalar Leaf() {
    switch (Below(10)) {
      case 0:
        return builder_.Index(Layout(SomeAxes()), Below(5));
      case 1:
        return builder_.Argument(Pick<Number>({1.5, 3, true}));
      case 2:
        return builder_.Gather(AnyDType(), Layout(random_()), Position(SomeAxes(), 9), 8);
      default:
        return builder_.Load(AnyDType(), Layout(SomeAxes()));
    }
  }

  Scalar Combine(Scalar x, Scalar y) {
    using enum ScalarOp;
    const DType dtype = ComputeType(x.dtype());
    x = Cast(x, dtype);
    y = Cast(y, dtype);
    if (Below(6) == 0) return Select(Compute(Pick({kEq, kNe, kLt, kLe}), {x, y}), x, y.Like(1));
    if (Below(6) == 0) return Cast(Compute(kLt, {x, y}), AnyDType());
    if (dtype == DType::kBool) return Compute(Pick({kAnd, kOr, kXor, kMin, kMax}), {x, y});
    if (IsInteger(dtype)) {
      return Compute(
          Pick({kAdd, kSub, kMul, kDiv, kRem, kMin, kMax, kXor, kShiftLeft, kShiftRight}), {x, y});
    }
    if (Below(5) == 0) return Compute(Pick({kNeg, kAbs, kSqrt, kFloor, kRound}), {x}) + y;
    // Adding 0 hides which of two zeros a minimum is.
    if (Below(5) == 0) return Compute(Pick({kMin, kMax}), {x, y}) + 0;
    return Compute(Pick({kAdd, kAdd, kSub, kMul, kMul, kDiv, kRem}), {x, y});
  }

  void Grow(std::vector<Scalar>& values) {
    for (int i = Below(6); i > 0; --i) {
      const Scalar value = Combine(Latest(values), Any(values));
      values.push_back(Below(4) == 0 ? Cast(value, AnyDType()) : value);
    }
  }

  Scalar Reduce(Scalar x) {
    const DType dtype = ComputeType(x.dtype());
    const auto kind = Pick(
        {Reduction::kSum, Reduction::kSum, Reduction::kProduct, Reduction::kMin, Reduction::kMax});
    x = Cast(x, dtype);
    if (!IsFloat(dtype)) return builder_.Reduce(kind, x);
    if (kind == Reduction::kSum) x = Cast(Cast(x, DType::kInt8), dtype);
    if (kind == Reduction::kProduct) x = Select(x < 0, x.Like(-1), 1);
    return builder_.Reduce(kind, x) + 0;
  }

  void AddReductions() {
    AxisSet parallel = 0;
    for (size_t axis = 0; axis < axes_.size(); ++axis)
      parallel |= axes_[axis].sequential ? 0 : Only(axis);
    std::vector<Scalar> rows = {builder_.Load(AnyDType(), Layout(parallel & SomeAxes()))};
    for (int pass = Pick({1, 1, 1, 2, 3}); pass > 0; --pass) {
      if (Below(4) == 0) builder_.Store(Latest(points_), Layout());
      for (int i = Below(2); i >= 0; --i) rows.push_back(Reduce(Latest(points_)));
      if (pass == 1 && Below(3) != 0) break;
      points_.push_back(Combine(Latest(points_), rows.back()));
      Grow(points_);
      if (pass == 1) builder_.Store(points_.back(), Layout());
    }
    builder_.StoreRow(rows.back());
    Grow(rows);
    builder_.StoreRow(Latest(rows));
  }

  // Each row adds zeros and ones to 5 elements of its own, few enough to be exact in a half type.
  void AddScatter() {
    int64_t row_length = 1;
    for (const Axis& axis : axes_) row_length *= axis.sequential ? axis.extent.value() : 1;
    DType dtype = AnyDType();
    if (IsHalf(dtype) && row_length > 50) dtype = DType::kFloat32;
    Dims strides = builder_.PerRow();
    int64_t rows = 1;
    for (const Axis& axis : axes_) rows *= axis.sequential ? 1 : axis.extent.value();
    builder_.Scatter(Store::Mode::kScatterAdd, Cast(Cast(Latest(points_), DType::kBool), dtype),
                     strides, Position(SomeAxes(), 5) * rows, 4 * rows);
  }

  std::mt19937_64 random_;
  bool has_rows_ = false;
  bool empty_ = false;
  std::vector<Axis> axes_;
  CaseBuilder builder_;
  std::vector<Scalar> points_;
};

using RandomKernel = TargetTest;

// For a longer search, set LAMINA_RANDOM_KERNELS.
TEST_P(RandomKernel, MatchesTheInterpreter) {
  const char* wanted = std::getenv("LAMINA_RANDOM_KERNELS");
  const int count = wanted ? std::stoi(wanted) : 100;
  // Each target gets other kernels.
  const uint64_t first = uint64_t{1'000'000} *
                         (std::ranges::find(kTargets, GetParam().name, &Target::name) - kTargets);
  for (uint64_t seed = first; seed < first + count && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    ExpectCorrect(Generator(seed).Generate());
  }
}

LAMINA_ON_EVERY_TARGET(RandomKernel);

}  // namespace
}  // namespace lamina::codegen::testing
