// A *tile* is a few rows and a few vectors of a product, which stay in registers while their terms
// are added up in order.
#pragma once

#include "runtime/cpu/contraction/simd/vectors.h"

namespace lamina::runtime::cpu::contraction {

// A kind of arithmetic has a `Word`, and adds the product of two vectors of them to a third. If it
// is `kUnsigned`, it takes each byte of the left operand to be 128 more than it is.
template <typename Isa, typename T>
struct FloatKind {
  using Word = T;
  static constexpr Format kSums = sizeof(T) == 4 ? Format::kFloat32 : Format::kFloat64;
  static constexpr Format kOperands = kSums;
  static constexpr bool kUnsigned = false;

  template <typename V>
  LAMINA_INLINE static void Add(V& sum, V left, V right) {
    Isa::AddInPlace(sum, left, right);
  }
};

struct Int8Formats {
  using Word = uint32_t;
  static constexpr Format kSums = Format::kInt32;
  static constexpr Format kOperands = Format::kInt8;
};

// For processors without VNNI.
template <typename Isa>
struct Int8Kind : Int8Formats {
  static constexpr bool kUnsigned = false;

  template <typename V>
  LAMINA_INLINE static void Add(V& sum, V left, V right) {
    using Shorts = Vector<int16_t, Isa::kBytes / 2>;
    const auto a = __builtin_bit_cast(Shorts, left);
    const auto b = __builtin_bit_cast(Shorts, right);
    sum += __builtin_bit_cast(V, Isa::AddPairs((a << 8) >> 8, (b << 8) >> 8)) +
           __builtin_bit_cast(V, Isa::AddPairs(a >> 8, b >> 8));
  }
};

template <typename Isa, typename Kind>
class Tiles : Vectors<Isa> {
 public:
  static constexpr Arithmetic Describe() {
    return {Kind::kOperands, Kind::kSums, kWidth, kIsWide ? 4 : 2, kMostVectors, &Multiply};
  }

 private:
  using Base = Vectors<Isa>;
  using Word = Kind::Word;
  static constexpr int kWidth = Isa::kBytes / sizeof(Word);
  using V = Vector<Word, kWidth>;
  static constexpr bool kIsWide = Isa::kRegisters == 32;
  static constexpr int kMostVectors = kIsWide ? 4 : 3;
  // Rows share a pointer in threes, since an address can add a stride once or twice.
  static constexpr int kRowsPerPointer = 3;
  static constexpr int64_t kWordsPerStep = 16;  // Of the lookahead.

  static void Multiply(const TileJob& job) {
    Base::template WithCount<kMostVectors>((job.columns + kWidth - 1) / kWidth,
                                           [&]<int kVectors>() { MultiplyRows<kVectors>(job); });
  }

  // Cuts the rows into tiles of nearly equal height, since a very low one waits for its own sums.
  template <int kVectors>
  static void MultiplyRows(const TileJob& job) {
    constexpr int kMostRows = std::min(Isa::kRegisters * 3 / 4 / kVectors, 12);
    V start[kVectors] = {};
    if constexpr (Kind::kUnsigned) {
      for (int64_t word = 0; word < job.words; ++word) {
        for (int v = 0; v < kVectors; ++v) {
          Kind::Add(start[v], V(kSignBits),
                    Base::template Load<V>(job.panel.At(word, 0) + (v * sizeof(V))));
        }
      }
    }
    int64_t tiles = (job.rows + kMostRows - 1) / kMostRows;
    const int64_t taller = job.rows % tiles;
    const int64_t height = job.rows / tiles;
    Lookaheads ahead = job.ahead;
    ahead.SpreadOver(tiles * ((job.words + kWordsPerStep - 1) / kWordsPerStep));
    for (int64_t tile = 0, first = 0; tile < tiles; ++tile) {
      const int64_t rows = height + (tile < taller ? 1 : 0);
      Base::template WithCount<kMostRows>(rows, [&]<int kRows>() LAMINA_INLINE {
        Tile<kRows, kVectors>(job, first, start, ahead);
      });
      first += rows;
    }
  }

  static constexpr uint32_t kSignBits = 0x80808080;

  template <int kRows, int kVectors>
  [[gnu::noinline]] static void Tile(const TileJob& job, int64_t first_row, const V* start,
                                     Lookaheads& ahead) {
    constexpr int kPointers = (kRows + kRowsPerPointer - 1) / kRowsPerPointer;
    const auto [data, row_stride, word_stride] = job.left;
    const std::byte* left[kPointers];
    V sums[kRows][kVectors];
#pragma unroll
    for (int r = 0; r < kRows; ++r) {
      if (r % kRowsPerPointer == 0)
        left[r / kRowsPerPointer] = data + ((first_row + r) * row_stride);
#pragma unroll
      for (int v = 0; v < kVectors; ++v) {
        sums[r][v] = Kind::kUnsigned ? -start[v] : V(0);
        if (v * sizeof(V) % kCacheLine == 0)
          __builtin_prefetch(job.sums.At(first_row + r, 0) + (v * sizeof(V)));
      }
    }
    const std::byte* right = job.panel.data;
    const int64_t pitch = job.panel.pitch;
    for (int64_t words = job.words; words > 0; words -= kWordsPerStep) {
      ahead.Step();
#pragma nounroll
      for (int64_t count = std::min(words, kWordsPerStep); count > 0; --count, right += pitch) {
        V line[kVectors];
#pragma unroll
        for (int v = 0; v < kVectors; ++v)
          line[v] = Base::template Load<V>(right + (v * sizeof(V)));
#pragma unroll
        for (int r = 0; r < kRows; ++r) {
          Word word;
          __builtin_memcpy(&word, left[r / kRowsPerPointer] + (r % kRowsPerPointer * row_stride),
                           sizeof(word));
          V factor = word;
          if constexpr (Kind::kUnsigned) factor ^= kSignBits;
#pragma unroll
          for (int v = 0; v < kVectors; ++v) Kind::Add(sums[r][v], factor, line[v]);
        }
#pragma unroll
        for (const std::byte*& pointer : left) {
          pointer += word_stride;
          // Or the compiler gives each row a pointer of its own, and runs out of registers.
          asm("" : "+r"(pointer));
        }
      }
    }
    const int last = static_cast<int>(job.columns) - ((kVectors - 1) * kWidth);
    last == kWidth ? Finish(sums, job, first_row, typename Base::Whole())
                   : Finish(sums, job, first_row, last);
  }

  template <int kRows, int kVectors, typename Count>
  LAMINA_INLINE static void Finish(V (&sums)[kRows][kVectors], const TileJob& job,
                                   int64_t first_row, Count last) {
    const auto for_each = [&](const Lines lines, const auto& body) LAMINA_INLINE {
#pragma unroll
      for (int r = 0; r < kRows; ++r) {
        std::byte* line = lines.data + ((first_row + r) * lines.pitch);
#pragma unroll
        for (int v = 0; v + 1 < kVectors; ++v)
          body(line + (v * sizeof(V)), sums[r][v], typename Base::Whole());
        body(line + ((kVectors - 1) * sizeof(V)), sums[r][kVectors - 1], last);
      }
    };
    if (job.addend.data != nullptr) {
      for_each(job.addend, [](std::byte* at, V& sum, auto count)
                               LAMINA_INLINE { sum += Base::template Load<V>(at, count); });
    }
    for_each(job.sums,
             [](std::byte* at, V& sum, auto count) LAMINA_INLINE { Base::Store(at, sum, count); });
  }
};

}  // namespace lamina::runtime::cpu::contraction
