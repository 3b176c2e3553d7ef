#include "runtime/arena.h"

#include <gtest/gtest.h>

#include <random>

#include "tests/runtime/matchers.h"

namespace lamina::runtime {
namespace {

// Mostly short lives, with some that last long, as activations saved for the backward pass do.
std::vector<LiveRange> RandomRanges(int seed, int steps) {
  std::mt19937 random(seed);
  std::vector<LiveRange> ranges;
  for (int i = 0; i < 2 * steps; ++i) {
    const int first = random() % steps;
    const int length = random() % (random() % 8 == 0 ? steps : 4);
    const int64_t bytes = random() % (int64_t{256} << (random() % 10));
    ranges.push_back({bytes, first, first + length});
  }
  return ranges;
}

int64_t PeakLiveBytes(const std::vector<LiveRange>& ranges) {
  std::map<int, int64_t> changes;
  for (const LiveRange& range : ranges) {
    const int64_t bytes = (range.bytes + kArenaAlignment - 1) / kArenaAlignment * kArenaAlignment;
    changes[range.first] += bytes;
    changes[range.last + 1] -= bytes;
  }
  int64_t live = 0;
  int64_t peak = 0;
  for (const auto& [step, change] : changes) peak = std::max(peak, live += change);
  return peak;
}

TEST(Arena, ClosesTheHolesThatAHeapWouldLeave) {
  // A heap puts each small range, which lasts, above a large one, whose hole the next cannot use.
  std::vector<LiveRange> ranges;
  for (int i = 0; i < 20; ++i) {
    ranges.push_back({(100 + i) * kArenaAlignment, 3 * i, (3 * i) + 1});
    ranges.push_back({60 * kArenaAlignment, (3 * i) + 1, (3 * i) + 7});
  }
  EXPECT_LE(LayOutArena(ranges).bytes, PeakLiveBytes(ranges) * 11 / 10);
}

TEST(Arena, BorrowsWhatIsNotNeededYet) {
  constexpr int64_t kBytes = 1 << 20;
  const std::vector<LiveRange> ranges = {
      {kBytes, 0, 3, true}, {kBytes, 1, 2, true}, {kBytes, 1, 5, true}, {kBytes, 3, 3, false}};
  const ArenaLayout layout = LayOutArena(ranges, std::vector<Lender>{{kBytes, 3}, {kBytes, 5}});
  EXPECT_THAT(layout.lenders,
              testing::ElementsAre(1, 0, ArenaLayout::kNoLender, ArenaLayout::kNoLender));
  EXPECT_EQ(layout.bytes, 2 * kBytes);
}

TEST(Arena, LoansNeverOverlapOrOutlastTheirLender) {
  std::vector<Lender> lenders(20);
  for (int i = 0; i < 20; ++i) lenders[i] = {int64_t{20'000} * (i + 1), 10 * i};
  for (int seed = 0; seed < 20; ++seed) {
    std::vector<LiveRange> ranges = RandomRanges(seed, 200);
    for (LiveRange& range : ranges) range.may_borrow = true;
    const auto [offsets, sources, bytes] = LayOutArena(ranges, lenders);
    for (size_t i = 0; i < ranges.size(); ++i) {
      if (sources[i] == ArenaLayout::kNoLender) continue;
      ASSERT_LT(ranges[i].last, lenders[sources[i]].until);
      ASSERT_LE(offsets[i] + ranges[i].bytes, lenders[sources[i]].bytes);
      for (size_t j = 0; j < i; ++j) {
        ASSERT_TRUE(sources[i] != sources[j] || ranges[i].first > ranges[j].last ||
                    ranges[j].first > ranges[i].last ||
                    offsets[i] >= offsets[j] + ranges[j].bytes ||
                    offsets[j] >= offsets[i] + ranges[i].bytes);
      }
    }
  }
}

TEST(Arena, LiveRangesNeverOverlap) {
  for (int seed = 0; seed < 50; ++seed) {
    const std::vector<LiveRange> ranges = RandomRanges(seed, 5 + (seed * 4));
    const auto [offsets, lenders, bytes] = LayOutArena(ranges);
    for (size_t i = 0; i < ranges.size(); ++i) {
      ASSERT_EQ(offsets[i] % kArenaAlignment, 0);
      ASSERT_LE(offsets[i] + ranges[i].bytes, bytes);
      for (size_t j = 0; j < i; ++j) {
        const bool share_time =
            ranges[i].first <= ranges[j].last && ranges[j].first <= ranges[i].last;
        const bool share_memory =
            std::max(offsets[i], offsets[j]) <
            std::min(offsets[i] + ranges[i].bytes, offsets[j] + ranges[j].bytes);
        ASSERT_FALSE(share_time && share_memory) << "seed " << seed;
      }
    }
  }
}

TEST(Arena, StaysNearThePeakOfLiveMemory) {
  for (int seed = 0; seed < 10; ++seed) {
    const std::vector<LiveRange> ranges = RandomRanges(seed, 3000);
    EXPECT_LE(LayOutArena(ranges).bytes, PeakLiveBytes(ranges) * 5 / 4) << "seed " << seed;
  }
}

TEST(Arena, AChainNeedsTwoBuffers) {
  std::vector<LiveRange> ranges(100);
  for (int step = 0; step < 100; ++step) ranges[step] = {1024, step, step + 1};
  EXPECT_EQ(LayOutArena(ranges).bytes, 2048);
}

TEST(Arena, PrefersTheHoleThatWasFreedLast) {
  const std::vector<LiveRange> ranges = {
      {1024, 0, 3}, {256, 1, 9}, {1024, 2, 5}, {256, 3, 9}, {1024, 6, 7}};
  const ArenaLayout layout = LayOutArena(ranges);
  EXPECT_EQ(layout.offsets[4], layout.offsets[2]);
}

TEST(Arena, RefusesSizesThatWouldOverflow) {
  const std::vector<LiveRange> ranges(4, {int64_t{1} << 62, 0, 0});
  EXPECT_THAT([&] { LayOutArena(ranges); }, Fails(ErrorKind::kOutOfMemory, "cannot allocate"));
}

}  // namespace
}  // namespace lamina::runtime
