// The right operand of a product as tiles read it. A *block* of it fits in a core's own cache, and
// is cut into *panels*: strips that are as wide as a tile, with their rows next to each other.
//
// A block is packed just before it is used. That costs little more than reading it, so no packed
// copy of a weight is kept, and none can go stale.
#pragma once

#include <cstdint>
#include <span>

#include "runtime/base/small_vector.h"
#include "runtime/cpu/products/tiles.h"

namespace lamina::runtime::cpu::products {

// A weight. Its rows are the channels of each tap of a convolution; a matrix has one tap.
struct Weight {
  int64_t taps = 1;
  int64_t channels = 1;
  int64_t columns = 1;
  int64_t tap_stride = 0;
  int64_t channel_stride = 0;
  int64_t column_stride = 0;
};

struct Panel {
  int64_t first_column = 0;  // In the weight.
  int columns = 0;
  int vectors = 0;
  int width = 0;       // The columns, padded with zeros to whole vectors.
  int64_t offset = 0;  // In the packed block.
};

// All taps of some channels and columns.
class Block {
 public:
  static constexpr int64_t kMostRows = 1024;
  static constexpr int64_t kMostElements = 64 << 10;

  Block(const Tiles& tiles, const Weight& weight, Interval channels, Interval columns);

  const SmallVector<Panel, 32>& panels() const { return panels_; }
  Interval channels() const { return channels_; }
  int64_t size() const { return size_; }
  int64_t FirstRow(int64_t tap) const { return tap * channels_.size(); }

  void Pack(float* packed, const float* weight) const;
  void Unpack(float* weight, const float* packed) const;

 private:
  template <typename Mover>
  [[gnu::target("avx2")]] void Move(const Mover& mover) const;

  const Weight& weight_;
  Interval channels_;
  SmallVector<Panel, 32> panels_;
  int64_t size_ = 0;
};

// Packs one panel from rows that start at the given offsets, and have their columns side by side.
[[gnu::target("avx2")]] void PackRows(float* packed, const float* from,
                                      std::span<const int64_t> rows, Panel panel);

// Packs `count` elements from each of `depth` rows, in strips of `kStripWidth`.
inline constexpr int64_t kStripWidth = 24;
[[gnu::target("avx2")]] void PackStrips(float* packed, const float* from, int64_t row_stride,
                                        int64_t depth, int64_t count);

// Either of two arrays for this thread alone. Each is aligned, and a quarter larger than a block.
float* ThreadScratch(int which);

}  // namespace lamina::runtime::cpu::products
