// The tiles of tiles.h for any width of vectors. `Target::Run` compiles them for its instructions.
#pragma once

#include <algorithm>
#include <utility>

#include "runtime/cpu/products/tiles.h"

namespace lamina::runtime::cpu::products {

// For the vector at the end of each row that is only partly in the result.
void StoreLastColumns(const TileJob& job, Interval rows, int first_column, const float* sums,
                      int lanes);

template <int kLanes, int kRows, int kVectors, bool kGathers>
struct Tile {
  using Vector __attribute__((ext_vector_type(kLanes), aligned(4))) = float;
  using Sums = Vector[kRows][kVectors];
  using Rows = std::array<const float*, kRows>;

  [[gnu::always_inline, gnu::target("avx2,fma")]] static void Compute(const TileJob& job,
                                                                      int64_t first_row) {
    Sums sums = {};
    Rows rows;
#pragma unroll
    for (int r = 0; r < kRows; ++r) {
      rows[r] = job.a + (kGathers ? first_row + r : job.a_rows[first_row + r]);
      if constexpr (!kGathers) {
        const float* c = job.c + job.c_rows[first_row + r];
        for (int column = 0; column < kVectors * kLanes; column += 16)
          __builtin_prefetch(c + column);
      }
    }
    const int64_t a_step = job.a_step;
    const int64_t b_step = job.b_step;
    for (const Segment& segment : job.segments) {
      const float* b = job.b + (segment.b * b_step);
      const int64_t* offsets = job.a_rows + (kGathers ? segment.b : 0);
      const int64_t start = segment.a;
      int64_t offset = start;
#pragma unroll 2
      for (int64_t left = segment.length; left > 0; --left, b += b_step, offset += a_step) {
        if constexpr (kGathers) offset = start + *offsets++;
        // Or the compiler gives each row a pointer of its own to advance, and runs out of them.
        asm("" : "+r"(offset));
        AddTerm(sums, rows, offset, b);
      }
    }
    Store(sums, job, first_row);
  }

  [[gnu::always_inline, gnu::target("avx2,fma")]] static void AddTerm(Sums& sums, const Rows& rows,
                                                                      int64_t offset,
                                                                      const float* b) {
    Vector right[kVectors];
#pragma unroll
    for (int v = 0; v < kVectors; ++v) right[v] = reinterpret_cast<const Vector*>(b)[v];
#pragma unroll
    for (int r = 0; r < kRows; ++r) {
      const Vector left = rows[r][offset];
#pragma unroll
      for (int v = 0; v < kVectors; ++v) {
        if constexpr (kLanes == 8) {
          // In this order and in place, since no register is spare.
          asm volatile("vfmadd231ps %2, %1, %0" : "+x"(sums[r][v]) : "x"(left), "x"(right[v]));
        } else {
          sums[r][v] = __builtin_elementwise_fma(left, right[v], sums[r][v]);
        }
      }
    }
  }

  [[gnu::always_inline, gnu::target("avx2,fma")]] static void Store(Sums& sums, const TileJob& job,
                                                                    int64_t first_row) {
    const bool is_whole = job.columns == kVectors * kLanes;
    const bool accumulates = job.accumulates;
    const float* bias = job.bias;
    float* first = job.c;
    const int64_t* offsets = job.c_rows + first_row;
    Vector last[kRows];
#pragma unroll
    for (int r = 0; r < kRows; ++r) {
      auto* c = reinterpret_cast<Vector*>(first + offsets[r]);
      const Vector* addend = accumulates ? c : reinterpret_cast<const Vector*>(bias);
#pragma unroll
      for (int v = 0; v < kVectors; ++v) {
        if (v + 1 == kVectors && !is_whole) {
          last[r] = sums[r][v];
        } else {
          c[v] = addend == nullptr ? sums[r][v] : sums[r][v] + addend[v];
        }
      }
    }
    if (is_whole) return;
    StoreLastColumns(job, {first_row, first_row + kRows}, (kVectors - 1) * kLanes,
                     reinterpret_cast<const float*>(last), kLanes);
  }
};

// Cuts the rows into tiles of nearly equal height, since a very low one waits for its own sums.
template <typename Target, int kVectors, bool kGathers>
void MultiplyRows(const TileJob& job, int64_t rows) {
  constexpr int kMostRows = std::min(Target::kSums / kVectors, 8);
  static constexpr auto kByHeight = []<int... kRows>(std::integer_sequence<int, kRows...>) {
    return std::array{
        &Target::template Run<Tile<Target::kLanes, kRows + 1, kVectors, kGathers>>...};
  }(std::make_integer_sequence<int, kMostRows>());
  for (int64_t first = 0; first < rows;) {
    const int64_t left = rows - first;
    const int64_t height =
        left >= int64_t{2} * kMostRows ? kMostRows : (left > kMostRows ? (left + 1) / 2 : left);
    kByHeight[height - 1](job, first);
    first += height;
  }
}

template <typename Target>
constexpr Tiles TilesFor() {
  return []<int... kVectors>(std::integer_sequence<int, kVectors...>) {
    return Tiles{Target::kLanes,
                 Target::kUsualVectors,
                 Target::kMostVectors,
                 {&MultiplyRows<Target, kVectors + 1, false>...},
                 {&MultiplyRows<Target, kVectors + 1, true>...}};
  }(std::make_integer_sequence<int, Target::kMostVectors>());
}

// 16 registers: 12 sums, the vectors of b, and an element of a.
struct NarrowShapes {
  static constexpr int kLanes = 8;
  static constexpr int kSums = 12;
  static constexpr int kUsualVectors = 2;
  static constexpr int kMostVectors = 3;
};

// 32 registers.
struct WideShapes {
  static constexpr int kLanes = 16;
  static constexpr int kSums = 24;
  static constexpr int kUsualVectors = 4;
  static constexpr int kMostVectors = 4;
};

template <typename Shapes>
struct Avx2 : Shapes {
  template <typename Tile>
  [[gnu::target("avx2,fma")]] static void Run(const TileJob& job, int64_t first_row) {
    Tile::Compute(job, first_row);
  }
};

struct Avx512 : WideShapes {
  template <typename Tile>
  [[gnu::target("avx512f,avx512vl,fma"), clang::min_vector_width(512)]] static void Run(
      const TileJob& job, int64_t first_row) {
    Tile::Compute(job, first_row);
  }
};

}  // namespace lamina::runtime::cpu::products
