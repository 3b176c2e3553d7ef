#include "runtime/cpu/products/panels.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <memory>

namespace lamina::runtime::cpu::products {
namespace {

constexpr int kSide = 8;  // Of the squares that are transposed in registers.
using Eight __attribute__((ext_vector_type(kSide), aligned(4))) = float;
using Four __attribute__((ext_vector_type(4), aligned(4))) = float;

// Row i of the result is element i of each of `from(0)` to `from(7)`. It goes to `to(i)`.
template <typename To, typename From>
[[gnu::always_inline, gnu::target("avx2")]] inline void TransposeSquare(const To& to,
                                                                        const From& from) {
#pragma unroll
  for (int half = 0; half < kSide; half += 4) {
    Eight x[4];
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      x[i] = __builtin_shufflevector(*reinterpret_cast<const Four*>(from(i) + half),
                                     *reinterpret_cast<const Four*>(from(i + 4) + half), 0, 1, 2, 3,
                                     4, 5, 6, 7);
    }
    const Eight a = __builtin_shufflevector(x[0], x[1], 0, 8, 1, 9, 4, 12, 5, 13);
    const Eight b = __builtin_shufflevector(x[0], x[1], 2, 10, 3, 11, 6, 14, 7, 15);
    const Eight c = __builtin_shufflevector(x[2], x[3], 0, 8, 1, 9, 4, 12, 5, 13);
    const Eight d = __builtin_shufflevector(x[2], x[3], 2, 10, 3, 11, 6, 14, 7, 15);
    const auto row = [&](int i) { return reinterpret_cast<Eight*>(to(half + i)); };
    *row(0) = __builtin_shufflevector(a, c, 0, 1, 8, 9, 4, 5, 12, 13);
    *row(1) = __builtin_shufflevector(a, c, 2, 3, 10, 11, 6, 7, 14, 15);
    *row(2) = __builtin_shufflevector(b, d, 0, 1, 8, 9, 4, 5, 12, 13);
    *row(3) = __builtin_shufflevector(b, d, 2, 3, 10, 11, 6, 7, 14, 15);
  }
}

// Up to eight columns of a weight, along a run of its rows, and where those are in a panel.
struct Strip {
  int64_t in_weight = 0;
  int64_t column_stride = 0;
  int64_t row_stride = 0;
  int64_t in_panel = 0;
  int64_t width = 0;
  const int32_t* rows = nullptr;
  int64_t length = 0;
  int columns = 0;

  int64_t InWeight(int64_t row, int64_t column) const {
    return in_weight + (row * row_stride) + (column * column_stride);
  }
  int64_t InPanel(int64_t row) const { return in_panel + (rows[row] * width); }
  // How many of the rows lie in whole squares.
  int64_t Squared() const { return row_stride == 1 ? length / kSide * kSide : 0; }
};

struct Packer {
  float* packed;
  const float* weight;

  [[gnu::target("avx2")]] void Row(int64_t in_panel, int64_t in_weight, const Panel& panel) const {
    float* to = packed + in_panel;
    const float* from = weight + in_weight;
    int column = 0;
#pragma nounroll
    for (; column + kSide <= panel.columns; column += kSide) {
      *reinterpret_cast<Eight*>(to + column) = *reinterpret_cast<const Eight*>(from + column);
    }
    for (; column < panel.width; column += kSide) {
      Eight rest = 0;
#pragma unroll
      for (int i = 0; i < kSide - 1; ++i)
        rest[i] = column + i < panel.columns ? from[column + i] : 0;
      *reinterpret_cast<Eight*>(to + column) = rest;
    }
  }

  [[gnu::target("avx2")]] void Columns(const Strip& strip) const {
    static constexpr std::array<float, Block::kMostRows> kZeros = {};
    std::array<const float*, kSide> columns;
    for (int i = 0; i < kSide; ++i) {
      columns[i] = i < strip.columns ? weight + strip.InWeight(0, i) : kZeros.data();
    }
    int64_t row = 0;
    for (const int64_t squared = strip.Squared(); row < squared; row += kSide) {
      TransposeSquare([&](int i) { return packed + strip.InPanel(row + i); },
                      [&](int i) { return columns[i] + row; });
    }
    for (; row < strip.length; ++row) {
      Eight values;
#pragma unroll
      for (int i = 0; i < kSide; ++i) {
        values[i] = columns[i][i < strip.columns ? row * strip.row_stride : 0];
      }
      *reinterpret_cast<Eight*>(packed + strip.InPanel(row)) = values;
    }
  }
};

struct Unpacker {
  float* weight;
  const float* packed;

  void Row(int64_t in_panel, int64_t in_weight, const Panel& panel) const {
    std::copy_n(packed + in_panel, panel.columns, weight + in_weight);
  }

  [[gnu::target("avx2")]] void Columns(const Strip& strip) const {
    std::array<float, kSide> unused;
    int64_t row = 0;
    for (const int64_t squared = strip.Squared(); row < squared; row += kSide) {
      TransposeSquare(
          [&](int i) {
            return i < strip.columns ? weight + strip.InWeight(row, i) : unused.data();
          },
          [&](int i) { return packed + strip.InPanel(row + i); });
    }
    for (; row < strip.length; ++row) {
      for (int i = 0; i < strip.columns; ++i)
        weight[strip.InWeight(row, i)] = packed[strip.InPanel(row) + i];
    }
  }
};

}  // namespace

Block::Block(const Tiles& tiles, const Weight& weight, Interval channels, Interval columns)
    : weight_(weight), channels_(channels) {
  const auto vectors = static_cast<int>((columns.size() + tiles.lanes - 1) / tiles.lanes);
  const int count = std::max((vectors + tiles.most_vectors - 1) / tiles.most_vectors,
                             vectors / tiles.usual_vectors);
  for (int64_t i = 0, first = columns.begin; i < count; ++i) {
    const int own = (vectors / count) + (i < vectors % count ? 1 : 0);
    const int width = own * tiles.lanes;
    panels_.push_back({first, static_cast<int>(std::min<int64_t>(width, columns.end - first)), own,
                       width, size_});
    size_ += width * FirstRow(weight.taps);
    first += width;
  }
}

// Goes through the weight in the order of its memory, as far as that is one of the usual ones.
template <typename Mover>
[[gnu::target("avx2")]] void Block::Move(const Mover& mover) const {
  const auto& [taps, all_channels, all_columns, tap_stride, channel_stride, column_stride] =
      weight_;
  const int64_t channels = channels_.size();
  const int64_t start = channels_.begin * channel_stride;
  if (column_stride == 1) {
    for (int64_t channel = 0; channel < channels; ++channel) {
      for (int64_t tap = 0; tap < taps; ++tap) {
        const int64_t row = start + (channel * channel_stride) + (tap * tap_stride);
        for (const Panel& panel : panels_) {
          mover.Row(panel.offset + ((FirstRow(tap) + channel) * panel.width),
                    row + panel.first_column, panel);
        }
      }
    }
    return;
  }

  // The rows of a panel, in the order of the weight.
  std::array<int32_t, Block::kMostRows> rows;
  const bool taps_are_inner = taps > 1 && tap_stride < channel_stride;
  for (int64_t channel = 0; channel < channels; ++channel) {
    for (int64_t tap = 0; tap < taps; ++tap) {
      const int64_t row = FirstRow(tap) + channel;
      rows[taps_are_inner ? (channel * taps) + tap : row] = static_cast<int32_t>(row);
    }
  }
  const int64_t inner_stride = taps_are_inner ? tap_stride : channel_stride;
  const int64_t outer_stride = taps_are_inner ? channel_stride : tap_stride;
  int64_t length = taps_are_inner ? taps : channels;
  if (outer_stride == inner_stride * length) length = taps * channels;

  for (int64_t row = 0, offset = start; row < taps * channels; row += length) {
    for (const Panel& panel : panels_) {
      for (int column = 0; column < panel.width; column += kSide) {
        mover.Columns({offset + ((panel.first_column + column) * column_stride), column_stride,
                       inner_stride, panel.offset + column, panel.width, &rows[row], length,
                       std::min(panel.columns - column, kSide)});
      }
    }
    offset += outer_stride;
  }
}

void Block::Pack(float* packed, const float* weight) const { Move(Packer{packed, weight}); }

void Block::Unpack(float* weight, const float* packed) const { Move(Unpacker{weight, packed}); }

[[gnu::target("avx2")]] void PackRows(float* packed, const float* from,
                                      std::span<const int64_t> rows, Panel panel) {
  const Packer packer = {packed, from};
  for (int64_t i = 0; i < std::ssize(rows); ++i)
    packer.Row(i * panel.width, rows[i] + panel.first_column, panel);
}

[[gnu::target("avx2")]] void PackStrips(float* packed, const float* from, int64_t row_stride,
                                        int64_t depth, int64_t count) {
  for (int64_t row = 0; row < depth; ++row, from += row_stride, packed += kStripWidth) {
    int64_t first = 0;
#pragma nounroll
    for (; first + kStripWidth <= count; first += kStripWidth)
      std::memcpy(packed + (first * depth), from + first, kStripWidth * sizeof(float));
    if (first < count) std::copy(from + first, from + count, packed + (first * depth));
  }
}

float* ThreadScratch(int which) {
  struct alignas(64) Scratch {
    std::array<float, Block::kMostElements / 4 * 5> arrays[2];
  };
  thread_local const auto scratch = std::make_unique_for_overwrite<Scratch>();
  return scratch->arrays[which].data();
}

}  // namespace lamina::runtime::cpu::products
