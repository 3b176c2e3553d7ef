#include "runtime/cpu/products/tasks.h"

#include <algorithm>

namespace lamina::runtime::cpu::products {
namespace {

// A few microseconds of work, which is what it takes to gain from another thread.
constexpr double kMultiplyAddsPerThread = 1 << 17;
// Packing a block takes as long as multiplying it by about five rows.
constexpr int64_t kRowsWorthPacking = 96;

int64_t CeilDiv(int64_t a, int64_t b) { return (a + b - 1) / b; }

}  // namespace

void Batch::AddAxis(int64_t count, Offsets strides) {
  if (count > 1) axes_.push_back({count, strides});
  count_ *= count;
}

Batch::Offsets Batch::Locate(int64_t index) const {
  Offsets offsets;
  for (size_t level = axes_.size(); level-- > 0;) {
    const auto& [count, strides] = axes_[level];
    const int64_t i = index % count;
    index /= count;
    offsets = {offsets.a + (i * strides.a), offsets.b + (i * strides.b),
               offsets.bias + (i * strides.bias), offsets.c + (i * strides.c)};
  }
  return offsets;
}

int UsefulThreads(double multiply_adds, int threads) {
  return static_cast<int>(std::clamp<double>(multiply_adds / kMultiplyAddsPerThread, 1, threads));
}

Blocking::Blocking(const Tiles& tiles, const Weight& weight, int64_t most_rows,
                   int64_t most_elements)
    : channels(weight.channels),
      columns(weight.columns),
      panel_width(int64_t{tiles.usual_vectors} * tiles.lanes) {
  channel_blocks = CeilDiv(channels, std::max<int64_t>(most_rows / weight.taps, 1));
  const int64_t rows = CeilDiv(channels, channel_blocks) * weight.taps;
  const int64_t panels = std::clamp<int64_t>(most_elements / rows / panel_width, 1, 32);
  column_blocks = CeilDiv(CeilDiv(columns, panel_width), panels);
}

void Blocking::SplitColumns(int64_t count) {
  column_blocks = std::max(column_blocks,
                           std::min(CeilDiv(column_blocks, count) * count, columns / panel_width));
}

Interval Blocking::Columns(int64_t block) const {
  return Interval{0, columns}.Part(block, column_blocks, panel_width);
}

// Threads share out rows if they can, as the kernels around them do. With few rows, each would
// spend its time on packing the same blocks.
int64_t ShareOut(int64_t rows, const Batch& batch, int threads, Blocking& blocking) {
  const int64_t sharers = CeilDiv(threads, batch.count());
  if (rows >= sharers * kRowsWorthPacking || rows > blocking.columns)
    return sharers * std::clamp<int64_t>(rows / (sharers * 8 * kRowsWorthPacking), 1, 4);
  blocking.SplitColumns(sharers);
  return CeilDiv(sharers, blocking.column_blocks);
}

}  // namespace lamina::runtime::cpu::products
