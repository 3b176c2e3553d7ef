#include "runtime/base/size.h"

#include <gtest/gtest.h>

#include <cmath>
#include <random>

#include "runtime/base/error.h"

namespace lamina {
namespace {

struct Sample {
  Size size;
  int64_t value;  // Worked out with plain integers.
};

Sample RandomSample(std::mt19937& random, const Dims& symbols, int depth) {
  if (depth == 0) {
    const int pick = random() % 12;
    if (pick < 6) return {Size::Symbol(pick % 3), symbols[pick % 3]};
    return {pick - 7, pick - 7};
  }
  const auto [a, x] = RandomSample(random, symbols, depth - 1);
  const auto [b, y] = RandomSample(random, symbols, random() % depth);
  switch (random() % 6) {
    case 0:
      return {a + b, x + y};
    case 1:
      return {a - b, x - y};
    case 2:
      return {a * b, x * y};
    case 3:
      return {Min(a, b), std::min(x, y)};
    case 4:
      return {Max(a, b), std::max(x, y)};
    default:
      return {FloorDiv(a, b), y == 0 ? 0 : static_cast<int64_t>(std::floor(1.0 * x / y))};
  }
}

TEST(Size, EvaluatesAsIntegersDoAndReadsItsOwnText) {
  std::mt19937 random(0);
  for (int trial = 0; trial < 3000; ++trial) {
    Dims symbols(3);
    for (int64_t& symbol : symbols) symbol = 1 + (random() % 9);
    const auto [size, value] = RandomSample(random, symbols, 1 + (trial % 3));
    ASSERT_EQ(size.Evaluate(symbols), value) << ToString(size) << " at " << ToString(symbols);
    ASSERT_EQ(ParseSize(ToString(size)), size) << ToString(size);
  }
}

TEST(Size, EqualPolynomialsAreEqualSizes) {
  const Size a = Size::Symbol(0);
  const Size b = Size::Symbol(1);
  EXPECT_EQ((a + b) * (a - b), (a * a) - (b * b));
  EXPECT_EQ((a + 2 - a).value(), 2);
  EXPECT_EQ(FloorDiv(4 * a, 2), 2 * a);
  EXPECT_EQ(ExactDiv(6 * a * b, 2 * b), 3 * a);
  EXPECT_EQ(ExactDiv(a + 1, a), std::nullopt);
  EXPECT_EQ((a * b).Substitute(Shape{b, 3}), 3 * b);
}

TEST(Size, QuotientsHaveOneForm) {
  const Size a = Size::Symbol(0);
  const auto strided = [](Size size) { return FloorDiv(size - 1, 2) + 1; };
  EXPECT_EQ(strided(strided(32 * a)), 8 * a);
  EXPECT_EQ(strided(strided(a)), CeilDiv(a, 4));
  EXPECT_EQ(-FloorDiv(-a, 4), CeilDiv(a, 4));
  EXPECT_EQ(FloorDiv((2 * a) + 1, 4), FloorDiv(a, 2));
  EXPECT_EQ(ExactDiv((a - 2) * (Size::Symbol(1) + 3), a - 2), Size::Symbol(1) + 3);
  // As an earlier release has printed it.
  EXPECT_EQ(ParseSize("floordiv(s0 - 1, 2)*s1 + s1"), strided(a) * Size::Symbol(1));
}

TEST(Size, RoundsAFloatAsADoubleDoes) {
  const Size scaled = ParseSize("floor(mul(float(s0), 0.7))");
  EXPECT_EQ(scaled.Evaluate(Dims{10}), 7);
  EXPECT_EQ(scaled.Evaluate(Dims{90}), 62);  // 90 * 0.7 is 62.99999999999999.
  EXPECT_EQ(ParseSize(ToString(scaled)), scaled);
  EXPECT_EQ(scaled.Substitute(Shape{90}), 62);
}

TEST(Size, ThrowsRatherThanGuess) {
  EXPECT_THROW(Size::Symbol(0).value(), Error);
  EXPECT_THROW(static_cast<void>(Size::Symbol(0) < 5), Error);
  EXPECT_THROW(Size(Size::kLimit) * 4, Error);
  for (const char* text :
       {"", "s", "1 +", "floordiv(s0)", "2 2", "floor(sin(1))", "floor(mul(2))"}) {
    EXPECT_THROW(ParseSize(text), Error) << text;
  }
  std::string sums = "1";
  for (int i = 0; i < 40; ++i) sums += Str("*floordiv(s", i, " + 1, 1)");
  EXPECT_THROW(ParseSize(sums), Error);
}

}  // namespace
}  // namespace lamina
