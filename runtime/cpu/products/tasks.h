// How a product is divided among blocks and threads.
#pragma once

#include <cstdint>

#include "runtime/cpu/products/panels.h"
#include "runtime/thread_pool.h"

namespace lamina::runtime::cpu::products {

// Products that are independent: the matrices of a batch, or the groups of a convolution.
class Batch {
 public:
  struct Offsets {
    int64_t a = 0;
    int64_t b = 0;
    int64_t bias = 0;
    int64_t c = 0;
  };

  void AddAxis(int64_t count, Offsets strides);
  int64_t count() const { return count_; }
  Offsets Locate(int64_t index) const;

 private:
  struct Axis {
    int64_t count = 1;
    Offsets strides;
  };
  SmallVector<Axis, 2> axes_;
  int64_t count_ = 1;
};

// How many threads that much work keeps busy, up to `threads`.
int UsefulThreads(double multiply_adds, int threads);

// How a weight is cut into blocks.
struct Blocking {
  // Blocks have up to so many rows and elements, or else one channel and one panel.
  Blocking(const Tiles& tiles, const Weight& weight, int64_t most_rows, int64_t most_elements);
  // Makes the number of column blocks a multiple of `count`, as far as there are panels for that.
  void SplitColumns(int64_t count);
  Interval Channels(int64_t block) const {
    return Interval{0, channels}.Part(block, channel_blocks);
  }
  Interval Columns(int64_t block) const;

  int64_t channels;
  int64_t columns;
  int64_t panel_width;
  int64_t channel_blocks;
  int64_t column_blocks;
};

// Into how many pieces the rows are cut, so that each thread has a task. May cut columns instead.
int64_t ShareOut(int64_t rows, const Batch& batch, int threads, Blocking& blocking);

// How many of `left` rows to take next: `usual`, unless that would leave very few.
inline int64_t NextGroup(int64_t left, int64_t usual) {
  return left <= usual ? left : (left < usual * 3 / 2 ? usual / 2 : usual);
}

// Some rows and columns of one product of a batch.
struct Task {
  Batch::Offsets offsets;
  int64_t piece = 0;
  Interval columns;
};

template <typename Body>
void ForEachTask(const Batch& batch, int64_t pieces, const Blocking& blocking, int threads,
                 const Body& body) {
  const int64_t blocks = blocking.column_blocks;
  const int64_t count = batch.count() * pieces * blocks;
  ParallelFor(count, threads == 1 ? count : 1, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i)
      body(Task{batch.Locate(i / blocks / pieces), i / blocks % pieces,
                blocking.Columns(i % blocks)});
  });
}

}  // namespace lamina::runtime::cpu::products
