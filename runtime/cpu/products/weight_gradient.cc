#include "runtime/cpu/products/weight_gradient.h"

#include <algorithm>
#include <array>
#include <utility>

#include "runtime/thread_pool.h"

namespace lamina::runtime::cpu::products {
namespace {

// A panel of this many rows of c stays in the innermost cache.
constexpr int64_t kRowsAtOnce = 192;
// Partial sums have to be stored and added, which only many rows make up for.
constexpr int64_t kRowsWorthAPiece = 384;
// Fewer channels cannot fill a tile, so taps that are next to each other in a share one.
constexpr int64_t kFewChannels = 8;
constexpr int64_t kMostJoinedTaps = 8;

}  // namespace

// Adds up one block over some rows. Here those are the terms, and the channels are a tile's rows.
class WeightGradient::Sum {
 public:
  Sum(const WeightGradient& plan, const Block& block, const float* a, const float* c, float* sums)
      : tiles_(plan.tiles_),
        block_(block),
        a_(a + block.channels().begin),
        c_(c),
        sums_(sums),
        channels_(block.channels().size()),
        most_joined_(channels_ < kFewChannels ? kMostJoinedTaps : 1),
        has_sums_(most_joined_ > 1),
        segments_(plan.shape_.b.taps * most_joined_) {
    if (has_sums_) std::fill_n(sums, block.size(), 0.0F);
  }

  void Add(const RowClass& rows, Interval some) {
    while (some.size() > 0 && !rows.taps.empty()) {
      const int64_t count = std::min(some.size(), kRowsAtOnce - count_);
      rows.Locate({some.begin, some.begin + count}, &in_a_[count_], &in_c_[count_]);
      for (std::span taps = rows.taps; !taps.empty();) {
        const int64_t joined = CountJoined(taps);
        segments_[(taps[0].index * most_joined_) + joined - 1].push_back(
            {taps[0].a_offset, count_, count});
        taps = taps.subspan(joined);
      }
      some.begin += count;
      count_ += count;
      if (count_ == kRowsAtOnce) Flush();
    }
  }

  void Finish() {
    if (count_ > 0 || !has_sums_) Flush();
  }

 private:
  int64_t CountJoined(std::span<const RowClass::Tap> taps) const {
    int64_t count = 1;
    while (count < std::min(std::ssize(taps), most_joined_) &&
           taps[count].index == taps[0].index + count &&
           taps[count].a_offset == taps[0].a_offset + (count * channels_)) {
      ++count;
    }
    return count;
  }

  void Flush() {
    float* packed = ThreadScratch(1);
    std::array<int64_t, Block::kMostRows> sum_rows;
    for (const Panel& panel : block_.panels()) {
      PackRows(packed, c_, {in_c_.data(), static_cast<size_t>(count_)}, panel);
      for (int64_t i = 0; i < channels_ * most_joined_; ++i) sum_rows[i] = i * panel.width;
      for (int64_t i = 0; i < std::ssize(segments_); ++i) {
        if (has_sums_ && segments_[i].empty()) continue;
        const int64_t tap = i / most_joined_;
        tiles_.multiply_gathering[panel.vectors - 1](
            {.a = a_,
             .a_rows = in_a_.data(),
             .b = packed,
             .b_step = panel.width,
             .segments = segments_[i],
             .c = sums_ + panel.offset + (block_.FirstRow(tap) * panel.width),
             .c_rows = sum_rows.data(),
             .columns = panel.width,
             .accumulates = has_sums_},
            channels_ * ((i % most_joined_) + 1));
      }
    }
    for (auto& segments : segments_) segments.clear();
    count_ = 0;
    has_sums_ = true;
  }

  const Tiles& tiles_;
  const Block& block_;
  const float* a_;
  const float* c_;
  float* sums_;
  int64_t channels_;
  int64_t most_joined_;
  bool has_sums_;

  // The rows that wait for `Flush`.
  int64_t count_ = 0;
  std::array<int64_t, kRowsAtOnce> in_a_;
  std::array<int64_t, kRowsAtOnce> in_c_;
  std::vector<SmallVector<Segment, 4>> segments_;  // By first tap, then by number of taps.
};

WeightGradient::WeightGradient(const Tiles& tiles, ProductShape shape, int threads)
    : tiles_(tiles),
      shape_(std::move(shape)),
      blocking_(tiles, shape_.b, Block::kMostRows, Block::kMostElements * 3 / 4),
      threads_(UsefulThreads(shape_.multiply_adds(), threads)) {
  const auto is_balanced = [&] {
    return pieces_ * block_count() % threads_ == 0 ||
           pieces_ * block_count() >= int64_t{4} * threads_;
  };
  while (!is_balanced() && shape_.row_count() / (pieces_ + 1) >= kRowsWorthAPiece) ++pieces_;
  while (!is_balanced() && blocking_.channels / (blocking_.channel_blocks + 1) >= kFewChannels)
    ++blocking_.channel_blocks;
  for (int64_t i = 0; i < block_count() && pieces_ > 1; ++i)
    largest_block_ = std::max(largest_block_, BlockAt(i).size());
}

int64_t WeightGradient::block_count() const {
  return shape_.batch.count() * blocking_.column_blocks * blocking_.channel_blocks;
}

Block WeightGradient::BlockAt(int64_t index) const {
  return {tiles_, shape_.b, blocking_.Channels(index % blocking_.channel_blocks),
          blocking_.Columns(index / blocking_.channel_blocks % blocking_.column_blocks)};
}

Batch::Offsets WeightGradient::OffsetsAt(int64_t index) const {
  return shape_.batch.Locate(index / blocking_.channel_blocks / blocking_.column_blocks);
}

int64_t WeightGradient::workspace_elements() const {
  return pieces_ * block_count() * largest_block_;
}

void WeightGradient::Run(const float* a, const float* c, float* b, float* workspace) const {
  const int64_t blocks = block_count();
  const int64_t tasks = pieces_ * blocks;
  ParallelFor(tasks, threads_ == 1 ? tasks : 1, [&](int64_t begin, int64_t end) {
    for (int64_t task = begin; task < end; ++task) {
      const Block block = BlockAt(task % blocks);
      const Batch::Offsets offsets = OffsetsAt(task % blocks);
      float* sums = pieces_ == 1 ? ThreadScratch(0) : workspace + (task * largest_block_);
      Sum sum(*this, block, a + offsets.a, c + offsets.c, sums);
      for (const RowClass& rows : shape_.rows)
        sum.Add(rows, Interval{0, rows.count()}.Part(task / blocks, pieces_));
      sum.Finish();
      if (pieces_ == 1) block.Unpack(b + offsets.b, sums);
    }
  });
  if (pieces_ == 1) return;
  ParallelFor(blocks, 1, [&](int64_t begin, int64_t end) {
    for (int64_t index = begin; index < end; ++index) {
      const Block block = BlockAt(index);
      float* total = workspace + (index * largest_block_);
      for (int64_t piece = 1; piece < pieces_; ++piece) {
        const float* part = total + (piece * blocks * largest_block_);
        for (int64_t i = 0, size = block.size(); i < size; ++i) total[i] += part[i];
      }
      block.Unpack(b + OffsetsAt(index).b, total);
    }
  });
}

}  // namespace lamina::runtime::cpu::products
