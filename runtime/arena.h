// Lays out the temporaries of a plan in one block of memory, reusing what is no longer live.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace lamina::runtime {

// Enough for a library's workspace, and for any vector access.
inline constexpr int64_t kArenaAlignment = 256;

// A temporary that is live from step `first` through step `last`.
struct LiveRange {
  int64_t bytes = 0;
  int first = 0;
  int last = 0;
  bool may_borrow = false;  // It needs no more alignment than a tensor.
};

// Memory outside the arena that nothing uses before step `until`, such as a gradient during the
// forward pass.
struct Lender {
  int64_t bytes = 0;
  int until = 0;
};

struct ArenaLayout {
  static constexpr int kNoLender = -1;
  // One of each for each range. An offset is into the lender, if there is one.
  std::vector<int64_t> offsets;
  std::vector<int> lenders;
  int64_t bytes = 0;
};

// Ranges that share a step do not share memory. A range borrows only where the arena would have to
// grow. Takes O(n log n) time.
ArenaLayout LayOutArena(std::span<const LiveRange> ranges, std::span<const Lender> lenders = {});

}  // namespace lamina::runtime
