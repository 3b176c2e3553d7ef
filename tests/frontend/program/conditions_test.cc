// Bounds, proofs and searches, each against trying every point of a small region.
#include <gtest/gtest.h>

#include <random>

#include "frontend/modes.h"
#include "frontend/program/bounds.h"
#include "frontend/program/decisions.h"
#include "frontend/program/search.h"
#include "runtime/base/error.h"
#include "runtime/base/real_size.h"

namespace lamina::frontend {
namespace {

using runtime::Condition;
using runtime::ParseCondition;
using runtime::Region;

constexpr int64_t kMost = 12;

Size RandomSize(std::mt19937& random, int depth) {
  if (depth == 0) {
    const int pick = static_cast<int>(random() % 14);
    return pick < 8 ? Size::Symbol(pick % 2) : pick - 9;
  }
  const Size a = RandomSize(random, depth - 1);
  const Size b = RandomSize(random, static_cast<int>(random() % depth));
  const std::array<Size, 8> options = {
      a + b,          a - b,
      a * b,          Min(a, b),
      Max(a, b),      FloorDiv(a, b),
      FloorDiv(a, 3), FloorOf(ApplyReal(*FindRealFunction("mul"), ToReal(a), RealConstant(0.7)))};
  return options[random() % options.size()];
}

Condition RandomCondition(std::mt19937& random) {
  return {RandomSize(random, 1 + static_cast<int>(random() % 3)),
          static_cast<Condition::Relation>(random() % 3)};
}

Region RandomRegion(std::mt19937& random) {
  Region region{{{1 + static_cast<int64_t>(random() % 3), kMost}, {1, kMost}}};
  for (auto count = random() % 3; count > 0; --count)
    region.conditions.push_back(RandomCondition(random));
  return region;
}

std::vector<Dims> PointsOf(const Region& region) {
  std::vector<Dims> points;
  for (int64_t i = 0; i < kMost * kMost; ++i) {
    const Dims point = {1 + (i / kMost), 1 + (i % kMost)};
    if (region.Contains(point)) points.push_back(point);
  }
  return points;
}

TEST(Conditions, ReadTheirOwnTextAndNegate) {
  std::mt19937 random(0);
  for (int trial = 0; trial < 500; ++trial) {
    const Condition condition = RandomCondition(random);
    ASSERT_EQ(ParseCondition(ToString(condition)), condition);
    ASSERT_NE(condition.Holds(Dims{3, 7}), condition.Negated().Holds(Dims{3, 7}));
  }
  EXPECT_THROW(ParseCondition("s0 < 3"), Error);
}

TEST(Conditions, BoundsHoldEveryValue) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 1000; ++trial) {
    const Region region = RandomRegion(random);
    const Size size = RandomSize(random, 3);
    const auto [least, most] = BoundsOf(size, region.ranges);
    for (const Dims& point : PointsOf(region)) {
      ASSERT_TRUE(least <= size.Evaluate(point) && size.Evaluate(point) <= most) << ToString(size);
    }
  }
}

TEST(Conditions, WhatIsProvedIsTrue) {
  std::mt19937 random(2);
  int proved = 0;
  for (int trial = 0; trial < 3000; ++trial) {
    const Region region = RandomRegion(random);
    const std::vector<Dims> points = PointsOf(region);
    const Condition claim = RandomCondition(random);
    if (points.empty() || !Prover(region, points[random() % points.size()]).Proves(claim)) continue;
    ++proved;
    for (const Dims& point : points) ASSERT_TRUE(claim.Holds(point)) << ToString(claim);
  }
  EXPECT_GT(proved, 500);
}

TEST(Conditions, NarrowingAndSimplifyingKeepThePointsAndASearchFindsOne) {
  std::mt19937 random(3);
  for (int trial = 0; trial < 1000; ++trial) {
    Region region = RandomRegion(random);
    const std::vector<Dims> points = PointsOf(region);
    const Found found = FindPoint(region, {5, 7});
    ASSERT_EQ(found.point.has_value(), !points.empty());
    if (!found.point) continue;
    ASSERT_TRUE(Narrow(region));
    ASSERT_EQ(PointsOf(Simplified(region, *found.point)), points);
  }
}

TEST(Conditions, ASearchFindsOneValueAmongAMillion) {
  const Region region{
      {{1, 1 << 20}, {1, 1 << 20}},
      {ParseCondition("7*s0 == 70007"), ParseCondition("s1 == 3000*floordiv(s1, 3000)")}};
  EXPECT_EQ(FindPoint(region, {521, 523}).point, (Dims{10001, 3000}));
}

TEST(DecisionLog, RecordsOnlyWhatTheRegionLeavesOpen) {
  DecisionLog log({{{2, 1000}, {2, 1000}}}, {521, 523});
  const Size height = Size::Symbol(0);
  const Size width = Size::Symbol(1);
  {
    const Override<SizeOracle*> deciding(CurrentOracle(), &log);
    EXPECT_TRUE(height * width > width);
    EXPECT_TRUE(2 * CeilDiv(height, 2) >= height);
    EXPECT_EQ(Min(FloorDiv(height, 2), height), FloorDiv(height, 2));
    EXPECT_TRUE(log.decisions().empty());
    EXPECT_FALSE(height < 100);
    EXPECT_FALSE(height < 50);
    EXPECT_EQ(width.value(), 523);
  }
  ASSERT_EQ(log.decisions().size(), 2);
  EXPECT_EQ(ToString(log.decisions()[0].condition), "s0 >= 100");
  EXPECT_EQ(ToString(log.decisions()[1].condition), "s1 == 523");
  EXPECT_EQ(log.decisions()[1].reason, Decision::Reason::kValue);
}

}  // namespace
}  // namespace lamina::frontend
