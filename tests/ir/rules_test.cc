// Promotion, broadcasting, subscripts, and what is derived from an op's definition.
#include <gtest/gtest.h>

#include "ir/ops/analysis.h"
#include "ir/ops/elementwise.h"
#include "ir/ops/subscript.h"
#include "tests/runtime/matchers.h"

namespace lamina::ir {
namespace {

using enum DType;

TEST(Promotion, FollowsPyTorchsTable) {
  constexpr DType kAll[] = {kBool,  kUInt8,   kInt8,     kInt16,   kInt32,
                            kInt64, kFloat16, kBFloat16, kFloat32, kFloat64};
  // Positions in `kAll`.
  constexpr std::string_view kTable[] = {
      "0123456789", "1133456789", "2323456789", "3333456789", "4444456789",
      "5555556789", "6666666889", "7777778789", "8888888889", "9999999999",
  };
  for (size_t row = 0; row < std::size(kAll); ++row) {
    for (size_t column = 0; column < std::size(kAll); ++column) {
      EXPECT_EQ(Promote(kAll[row], kAll[column]), kAll[kTable[row][column] - '0'])
          << Str(kAll[row], " with ", kAll[column]);
    }
  }
}

DType Together(const Types& types) { return Promote(RefsTo(types)); }

TEST(Promotion, ZeroDimTensorsAndNumbersCountOnlyFromAHigherCategory) {
  const auto number = TensorType::OfNumber;
  EXPECT_EQ(Together({{kFloat16, {2}}, {kFloat64, {}}}), kFloat16);
  EXPECT_EQ(Together({{kInt64, {2}}, {kFloat16, {}}}), kFloat16);
  EXPECT_EQ(Together({{kUInt8, {2}}, number(kInt64)}), kUInt8);
  EXPECT_EQ(Together({{kBool, {2}}, number(kInt64)}), kInt64);
  EXPECT_EQ(Together({{kInt32, {2}}, number(kFloat64)}), kFloat32);
  EXPECT_EQ(Together({{kInt32, {2}}, {kBFloat16, {}}, number(kFloat64)}), kBFloat16);
  EXPECT_EQ(Together({number(kInt64), number(kFloat64)}), kFloat64);
}

TEST(Broadcasting, RejectsOnlySizesThatAreKnownToDiffer) {
  const Size n = Size::Symbol(0);
  EXPECT_EQ(Broadcast({4, 1, 0}, {3, 1}), (Shape{4, 3, 0}));
  EXPECT_EQ(Broadcast({n, 1}, {5, n}), (Shape{5, n}));
  EXPECT_FALSE(Broadcast({2}, {3}));
  EXPECT_FALSE(BroadcastsTo({1, 3}, {3}));
}

// Python's definition of a slice, step by step.
Dims Walk(const Range& range, int64_t length) {
  const int64_t step = range.step.value_or(1);
  const auto wrap = [&](Bound bound) {
    const int64_t position = bound.value.value();
    return position < 0 ? position + length : position;
  };
  const int64_t first = step > 0 ? std::max<int64_t>(wrap(range.start.value_or(0)), 0)
                                 : std::min(wrap(range.start.value_or(length)), length - 1);
  Dims positions;
  for (int64_t i = first; i >= 0 && i < length; i += step) {
    if (range.stop && (wrap(*range.stop) - i) * step <= 0) break;
    positions.push_back(i);
  }
  return positions;
}

TEST(Slices, TakeWhatPythonTakesAtStaticAndSymbolicLengths) {
  std::vector<std::optional<int64_t>> bounds(1);
  for (int64_t bound = -6; bound <= 6; ++bound) bounds.emplace_back(bound);
  const auto check = [](const Range& range, int64_t length) {
    for (const Size spelled : {Size(length), Size::Symbol(0)}) {
      const SliceBounds slice = ResolveRange(range, spelled);
      const Dims values = Evaluate({slice.start, slice.count}, {&length, 1});
      Dims positions;
      for (int64_t i = 0; i < values[1]; ++i) positions.push_back(values[0] + (i * slice.step));
      ASSERT_EQ(positions, Walk(range, length));
    }
  };
  for (const auto start : bounds) {
    for (const auto stop : bounds) {
      for (const int64_t step : {-3, -1, 1, 2}) {
        for (const int64_t length : {0, 1, 4, 5}) check({start, stop, step}, length);
      }
    }
  }
}

TEST(Slices, BoundsMayBeOfAnySize) {
  using Limits = std::numeric_limits<int64_t>;
  EXPECT_EQ(ResolveRange({Limits::min(), Limits::max()}, 5).count, 5);
  EXPECT_EQ(ResolveRange({.step = Limits::min()}, 5).count, 1);
}

Subscript Parse(const std::vector<SubscriptItem>& items) {
  return ParseSubscript({4, 5, 6}, items);
}

TEST(Subscripts, BasicItemsMakeAView) {
  const Subscript parsed = Parse({-1, Ellipsis{}, NewAxis{}, Range{.start = 1, .step = 2}});
  EXPECT_EQ(parsed.view, (ViewMap{{5, 1, 3}, {1, ViewMap::kNoAxis, 2}, {1, 0, 2}, {3, 0, 1}}));
  EXPECT_TRUE(parsed.indexed_dims.empty());
}

TEST(Subscripts, IndexTensorsNameDimensionsOfTheView) {
  const IndexTensor positions{{kInt64, {7}}};
  EXPECT_EQ(Parse({0, positions, NewAxis{}, positions}).indexed_dims, (Dims{0, 2}));
  EXPECT_EQ(Parse({IndexTensor{{kBool, {4, 5}}}, positions}).indexed_dims, (Dims{0, 2}));
  EXPECT_EQ(Parse({IndexTensor{{kBool, {}}}}).view.sizes, (Shape{1, 4, 5, 6}));
}

TEST(Subscripts, RaiseWhatPyTorchRaises) {
  const auto parsing = [](const std::vector<SubscriptItem>& items) {
    return [=] { Parse(items); };
  };
  EXPECT_THAT(parsing({0, -6}), Fails(ErrorKind::kIndex, "-6 is out of bounds for dimension 1"));
  EXPECT_THAT(parsing({0, 0, 0, 0}), Fails(ErrorKind::kIndex, "too many indices"));
  EXPECT_THAT(parsing({Range{.step = 0}}), Fails(ErrorKind::kValue, "cannot be zero"));
  EXPECT_THAT(parsing({IndexTensor{{kBool, {5}}}}), Fails(ErrorKind::kIndex, "does not match"));
}

// "xy" for both inputs, "r" for the result.
std::string Saved(const OpDef& op, const SmallVector<bool, 16>& needs) {
  const Types types(needs.size(), {kFloat32, {3}});
  const Attrs attrs;
  const Signature signature(op, RefsTo(types), attrs);
  const SavedValues saved = FindSavedValues(signature, Infer(signature), needs);
  std::string names;
  for (size_t i = 0; i < needs.size(); ++i) {
    if (saved.inputs[i]) names += "xy"[i];
  }
  return saved.outputs.front() ? names + "r" : names;
}

TEST(SavedValues, AreWhatTheNeededGradientsRead) {
  EXPECT_EQ(Saved(kAdd, {true, true}), "");
  EXPECT_EQ(Saved(kMul, {true, true}), "xy");
  EXPECT_EQ(Saved(kMul, {true, false}), "y");
  EXPECT_EQ(Saved(kSin, {true}), "x");
  EXPECT_EQ(Saved(kExp, {true}), "r");
  EXPECT_EQ(Saved(kRelu, {true}), "r");
}

TEST(Definitions, AreComplete) {
  for (const OpDef* op : AllOps()) {
    SCOPED_TRACE(op->name);
    EXPECT_EQ(FindOp(op->name), op);
    const bool expands = op->kind == OpKind::kComposite || op->kind == OpKind::kLibrary;
    EXPECT_EQ(op->expand != nullptr, expands);
    // No kernel computes `complex`, which `lower-complex` removes.
    EXPECT_EQ(op->element != nullptr, op->kind == OpKind::kElementwise && op->name != "complex");
    EXPECT_EQ(op->host != nullptr, op->kind == OpKind::kHost);
  }
}

}  // namespace
}  // namespace lamina::ir
