#include "runtime/cpu/products/product.h"

#include <algorithm>
#include <array>
#include <utility>

namespace lamina::runtime::cpu::products {
namespace {

// A multiple of the height of every tile.
constexpr int64_t kRowsAtOnce = 48;
// A matrix has short sums and wide blocks. Taps share what they read, which favours long sums.
constexpr int64_t kMostMatrixRows = 256;
// An operand that spans no more elements stays in the innermost cache, however it is laid out.
constexpr int64_t kSmallOperand = 8192;

// Memory that is needed next, in runs of equal length. It arrives while tiles compute.
struct Lookahead {
  const float* first = nullptr;
  int64_t runs = 0;
  int64_t stride = 0;
  int64_t length = 0;

  void Fetch(int64_t part, int64_t parts) const {
    constexpr int kLine = 16;
    const Interval some = Interval{0, runs}.Part(part, parts);
    for (int64_t run = some.begin; run < some.end; ++run) {
      const float* start = first + (run * stride);
      for (int64_t i = 0; i < length + kLine - 1; i += kLine) __builtin_prefetch(start + i, 0, 2);
    }
  }
};

// One for each tap, or for each run of taps that are next to each other in both operands.
SmallVector<Segment, 32> SegmentsOf(const RowClass& rows, const Block& block, int64_t a_step) {
  SmallVector<Segment, 32> segments;
  for (const RowClass::Tap& tap : rows.taps) {
    const Segment next = {tap.a_offset + (block.channels().begin * a_step),
                          block.FirstRow(tap.index), block.channels().size()};
    Segment* last = segments.empty() ? nullptr : &segments.back();
    if (last != nullptr && next.b == last->b + last->length &&
        next.a == last->a + (last->length * a_step)) {
      last->length += next.length;
    } else {
      segments.push_back(next);
    }
  }
  return segments;
}

}  // namespace

int64_t ProductShape::row_count() const {
  int64_t count = 0;
  for (const RowClass& each : rows) count += each.count();
  return count;
}

double ProductShape::multiply_adds() const {
  double taps = 0;
  for (const RowClass& each : rows) taps += static_cast<double>(each.count()) * each.taps.size();
  return taps * b.channels * b.columns * batch.count();
}

Product::Product(const Tiles& tiles, ProductShape shape, int threads)
    : tiles_(tiles),
      shape_(std::move(shape)),
      blocking_(tiles, shape_.b, shape_.b.taps == 1 ? kMostMatrixRows : Block::kMostRows,
                Block::kMostElements),
      threads_(UsefulThreads(shape_.multiply_adds(), threads)),
      pieces_(ShareOut(shape_.row_count(), shape_.batch, threads_, blocking_)) {
  const Weight& b = shape_.b;
  packs_b_ =
      b.taps > 1 || b.column_stride != 1 || b.columns % tiles.lanes != 0 ||
      (shape_.row_count() > kRowsAtOnce / 2 && b.channel_stride * b.channels > kSmallOperand);
  packs_a_ = b.taps == 1 && shape_.rows.size() == 1 && shape_.rows[0].axes.size() == 1 &&
             shape_.rows[0].axes[0].a_stride == 1 &&
             shape_.a_channel_stride * b.channels > kSmallOperand;
}

void Product::Run(const float* a, const float* b, const float* bias, float* c) const {
  ForEachTask(shape_.batch, pieces_, blocking_, threads_,
              [&](const Task& task) { RunTask(task, a, b, bias, c); });
}

void Product::RunTask(const Task& task, const float* a, const float* b, const float* bias,
                      float* c) const {
  const auto& [offsets, piece, columns] = task;
  float* packed = ThreadScratch(0);
  for (int64_t part = 0; part < blocking_.channel_blocks; ++part) {
    const Interval channels = blocking_.Channels(part);
    const Block block(tiles_, shape_.b, channels, columns);
    if (packs_b_) block.Pack(packed, b + offsets.b);
    for (const RowClass& rows : shape_.rows) {
      const auto segments = SegmentsOf(rows, block, shape_.a_channel_stride);
      if (segments.empty() && part > 0) continue;
      MultiplyRows(
          rows, Interval{0, rows.count()}.Part(piece, pieces_), block,
          {.a = a + offsets.a,
           .a_step = shape_.a_channel_stride,
           .b = packs_b_ ? packed : b + offsets.b + (channels.begin * shape_.b.channel_stride),
           .segments = segments,
           .c = c + offsets.c,
           .bias = bias == nullptr ? nullptr : bias + offsets.bias,
           .accumulates = part > 0});
    }
  }
}

void Product::MultiplyRows(const RowClass& rows, Interval some, const Block& block,
                           const TileJob& job) const {
  std::array<int64_t, kRowsAtOnce> in_a;
  std::array<int64_t, kRowsAtOnce> in_c;
  const bool is_matrix = shape_.b.taps == 1 && !job.segments.empty();
  const int64_t depth = block.channels().size();
  const Segment in_strips = {.length = depth};
  for (int64_t first = some.begin; first < some.end;) {
    const int64_t count = NextGroup(some.end - first, kRowsAtOnce);
    rows.Locate({first, first + count}, in_a.data(), in_c.data());
    first += count;

    // The processor foresees the long runs of a convolution, but not the short ones of a matrix.
    Lookahead ahead;
    if (is_matrix && first < some.end) {
      const int64_t row_stride = rows.axes.back().a_stride;
      const float* next = job.a + job.segments[0].a + in_a[count - 1] + row_stride;
      if (job.a_step == 1) ahead = {next, count, row_stride, depth};
      if (packs_a_) ahead = {next, depth, job.a_step, count};
    }

    TileJob group = job;
    group.a_rows = in_a.data();
    group.c_rows = in_c.data();
    if (packs_a_ && is_matrix) {
      float* packed = ThreadScratch(1);
      PackStrips(packed, job.a + job.segments[0].a + in_a[0], job.a_step, depth, count);
      for (int64_t i = 0; i < count; ++i)
        in_a[i] = ((i - (i % kStripWidth)) * depth) + (i % kStripWidth);
      group.a = packed;
      group.a_step = kStripWidth;
      group.segments = {&in_strips, 1};
    }
    for (int64_t i = 0, panels = std::ssize(block.panels()); i < panels; ++i) {
      const Panel& panel = block.panels()[i];
      if (ahead.runs > 0) ahead.Fetch(i, panels);
      group.b = job.b + (packs_b_ ? panel.offset : panel.first_column);
      group.b_step = packs_b_ ? panel.width : shape_.b.channel_stride;
      group.c = job.c + panel.first_column;
      group.bias = job.bias == nullptr ? nullptr : job.bias + panel.first_column;
      group.columns = panel.columns;
      tiles_.multiply[panel.vectors - 1](group, count);
    }
  }
}

}  // namespace lamina::runtime::cpu::products
