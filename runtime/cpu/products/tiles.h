// The innermost loops of all matrix products and convolutions. A *tile* is a few rows and a few
// vectors of the result, which stay in registers while their terms are added up in order.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <span>

namespace lamina::runtime::cpu::products {

struct Interval {
  int64_t begin = 0;
  int64_t end = 0;

  int64_t size() const { return end - begin; }
  // One of `count` nearly equal parts. All but the last are multiples of `unit`.
  Interval Part(int64_t index, int64_t count, int64_t unit = 1) const {
    if (count == 1) return *this;
    const int64_t units = (size() + unit - 1) / unit;
    const auto boundary = [&](int64_t i) {
      return std::min(begin + (units * i / count * unit), end);
    };
    return {boundary(index), boundary(index + 1)};
  }
};

// Terms that lie at even steps in both operands.
struct Segment {
  int64_t a = 0;  // Added to each offset in the left operand.
  int64_t b = 0;  // The first row of the right operand.
  int64_t length = 0;
};

// c = a b + addend, for one panel of b. All offsets and steps count elements.
struct TileJob {
  const float* a = nullptr;
  // Term k of row r is at `a_rows[r] + k * a_step`. In a gathering job it is at `a_rows[k] + r`,
  // where k is the row of b.
  const int64_t* a_rows = nullptr;
  int64_t a_step = 1;
  const float* b = nullptr;  // Each row is read in whole vectors.
  int64_t b_step = 0;
  std::span<const Segment> segments;
  float* c = nullptr;
  const int64_t* c_rows = nullptr;
  int columns = 0;
  const float* bias = nullptr;
  bool accumulates = false;  // The addend is c, and not the bias.
};

// The tiles that suit one width of vectors.
struct Tiles {
  static constexpr int kMostVectors = 4;
  using Multiply = void (*)(const TileJob& job, int64_t rows);

  int lanes = 0;
  int usual_vectors = 0;  // Of a panel.
  int most_vectors = 0;
  // By the number of vectors, less one.
  std::array<Multiply, kMostVectors> multiply = {};
  std::array<Multiply, kMostVectors> multiply_gathering = {};
};

// Stores fewer than `2 * kPiece` sums: in pieces of fixed lengths, because a masked store is slow
// on some processors.
template <int kPiece>
[[gnu::always_inline]] inline void StorePieces(float* to, const float* sums, const float* addend,
                                               int count) {
  if ((count & kPiece) != 0) {
    using Piece __attribute__((ext_vector_type(kPiece), aligned(4))) = float;
    const int first = count & -(2 * kPiece);
    Piece piece = *reinterpret_cast<const Piece*>(sums + first);
    if (addend != nullptr) piece += *reinterpret_cast<const Piece*>(addend + first);
    *reinterpret_cast<Piece*>(to + first) = piece;
  }
  if constexpr (kPiece > 1) StorePieces<kPiece / 2>(to, sums, addend, count);
}

// Null unless the processor has AVX2 and FMA.
const Tiles* HostTiles();

}  // namespace lamina::runtime::cpu::products
