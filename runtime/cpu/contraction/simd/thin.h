// Products that take as long as reading their weights does. Those are converted in registers.
#pragma once

#include "runtime/cpu/contraction/simd/vectors.h"

namespace lamina::runtime::cpu::contraction {

template <typename Isa>
class Thin : Vectors<Isa> {
  using Base = Vectors<Isa>;
  using Base::kLanes;
  using typename Base::Floats;
  using typename Base::Ints;
  using typename Base::Words;

 public:
  static void DotProducts(const ThinJob& job) {
    Base::template WithCount<ThinJob::kMostRows>(job.rows, [&]<int kRows>() {
      if (job.quantized.bits == 4) return QuantizedDots<kRows, 4>(job);
      if (job.quantized.bits == 8) return QuantizedDots<kRows, 8>(job);
      Base::WithReadable(job.weights.format, [&]<Format kFormat>() { Dots<kRows, kFormat>(job); });
    });
  }

  static void AddMultiples(const ThinJob& job) {
    Base::template WithCount<ThinJob::kMostRows>(job.rows, [&]<int kRows>() {
      Base::WithReadable(job.weights.format, [&]<Format kFormat>() {
        int64_t line = 0;
        for (; line + kLinesAtOnce <= job.depth; line += kLinesAtOnce)
          AddLines<kRows, kLinesAtOnce, kFormat>(job, line);
        for (; line < job.depth; ++line) AddLines<kRows, 1, kFormat>(job, line);
      });
    });
  }

  static void Dequantize(const CopyJob& job, const Quantized& quantized) {
    Base::template WithOneOf<4, 8>(quantized.bits, [&]<int kBits>() {
      Base::WithWritable(job.to.format, [&]<Format kTo>() {
        for (int64_t line = 0; line < job.lines; ++line) {
          const std::byte* codes = job.from.data + (line * job.from.pitch);
          std::byte* to = job.to.data + (line * job.to.pitch);
          ForGroups<1>(quantized, line, 0, job.length,
                       [&](int64_t group, auto scale) LAMINA_INLINE {
                         const Group weights = Decode<kBits>(codes, group);
#pragma unroll
                         for (int v = 0; v < kPerGroup; ++v) {
                           Base::template Write<kTo>(
                               to + (((group * kPerGroup) + v) * kLanes * BytesOf(kTo)),
                               weights.vectors[v] * scale(0));
                         }
                       });
        }
      });
    });
  }

 private:
  static constexpr int kLinesAtOnce = 4;
  static constexpr int kPerGroup = Quantized::kGroup / kLanes;
  // Memory answers in about the time that it takes to read this much.
  static constexpr int64_t kBytesAhead = 4096;

  struct Group {
    Floats vectors[kPerGroup];
  };

  template <int kBits>
  LAMINA_INLINE static Group Decode(const std::byte* codes, int64_t group) {
    Group weights;
    codes += group * Quantized::kGroup * kBits / 8;
#pragma unroll
    for (int v = 0; v < kPerGroup * kBits / 8; ++v) {
      if constexpr (kBits == 8) {
        const Words words = Base::template LoadWords<int8_t>(codes + (v * kLanes));
        weights.vectors[v] = __builtin_convertvector(Base::template As<Ints>(words), Floats);
      } else {
        const Words words = Base::template LoadWords<uint8_t>(codes + (v * kLanes));
        weights.vectors[v] = LowNibbles(words);
        weights.vectors[v + (kPerGroup / 2)] = LowNibbles(words >> 4);
      }
    }
    return weights;
  }

  LAMINA_INLINE static Floats LowNibbles(Words words) {
    if constexpr (kLanes == 16) {
      return Isa::LookUp(__builtin_convertvector(Base::Iota() - 8, Floats), words);
    } else {
      return __builtin_convertvector(Base::template As<Ints>(words & 15) - 8, Floats);
    }
  }

  // Calls `body(group, scale)`, where `scale(i)` is that of line `line + i * step`.
  template <int kLines, typename Body>
  LAMINA_INLINE static void ForGroups(const Quantized& quantized, int64_t line, int64_t step,
                                      int64_t length, const Body& body) {
    const int64_t groups = length / Quantized::kGroup;
    for (int64_t first = 0; first < groups; first += kLanes) {
      const int64_t count = std::min<int64_t>(groups - first, kLanes);
      float scales[kLines][kLanes];
      Base::WithWritable(quantized.scales.format, [&]<Format kFormat>() LAMINA_INLINE {
#pragma unroll
        for (int i = 0; i < kLines; ++i) {
          const std::byte* at = quantized.scales.data +
                                ((line + (i * step)) * quantized.scales.pitch) +
                                (first * BytesOf(kFormat));
          __builtin_prefetch(at + (kBytesAhead / 4));
          Base::Store(scales[i], count == kLanes ? Base::template Read<kFormat>(at)
                                                 : Base::template Read<kFormat>(at, count));
        }
      });
#pragma nounroll
      for (int64_t group = 0; group < count; ++group)
        body(first + group, [&](int i) LAMINA_INLINE { return Floats(scales[i][group]); });
    }
  }

  // Lane i of the result is the sum of all lanes of vector i.
  template <int kCount, int kRun = 1>
  LAMINA_INLINE static Floats SumEach(const Floats (&vectors)[kCount]) {
    if constexpr (kRun == kLanes) {
      return vectors[0];
    } else {
      Floats fewer[(kCount + 1) / 2];
#pragma unroll
      for (int i = 0; i < kCount; i += 2) {
        const Floats other = vectors[kCount == 1 ? 0 : i + 1];
        fewer[i / 2] = Base::template Alternate<kRun, 0>(vectors[i], other) +
                       Base::template Alternate<kRun, 1>(vectors[i], other);
      }
      return SumEach<(kCount + 1) / 2, 2 * kRun>(fewer);
    }
  }

  // Calls `add(sums, line, step)` for some lines that are `step` apart, and stores the totals.
  // Lines that are far apart make streams of their own, which memory serves faster than a single
  // one.
  template <int kRows, typename Add>
  LAMINA_INLINE static void ForLines(const ThinJob& job, const Add& add) {
    constexpr int kLines = kRows > 2 && Isa::kRegisters < 32 ? 2 : kLinesAtOnce;
    const auto finish = [&]<int kCount>(int64_t line, int64_t step) LAMINA_INLINE {
      Floats sums[kRows][kCount] = {};
      add(sums, line, step);
#pragma unroll
      for (int r = 0; r < kRows; ++r) {
        const Floats totals = SumEach(sums[r]);
#pragma unroll
        for (int i = 0; i < kCount; ++i) job.sums.Floats(r)[line + (i * step)] = totals[i];
      }
    };
    const int64_t step = job.columns / kLines;
    for (int64_t line = 0; line < step; ++line) finish.template operator()<kLines>(line, step);
    for (int64_t line = step * kLines; line < job.columns; ++line)
      finish.template operator()<1>(line, 0);
  }

  template <int kRows, Format kFormat>
  [[gnu::noinline]] static void Dots(const ThinJob& job) {
    const Lines inputs = job.inputs;
    const Lines weights = job.weights;
    ForLines<kRows>(job, [&]<int kLines>(Floats(&sums)[kRows][kLines], int64_t line,
                                         int64_t step) LAMINA_INLINE {
      Base::ForVectors(job.depth, [&](int64_t k, auto count) LAMINA_INLINE {
#pragma unroll
        for (int i = 0; i < kLines; ++i) {
          const std::byte* at =
              weights.data + ((line + (i * step)) * weights.pitch) + (k * BytesOf(kFormat));
          __builtin_prefetch(at + (kBytesAhead / kLines));
          const Floats weight = Base::template Read<kFormat>(at, count);
#pragma unroll
          for (int r = 0; r < kRows; ++r) {
            sums[r][i] =
                Isa::Fma(Base::template Load<Floats>(inputs.Floats(r) + k), weight, sums[r][i]);
          }
        }
      });
    });
  }

  template <int kRows, int kBits>
  [[gnu::noinline]] static void QuantizedDots(const ThinJob& job) {
    const Lines inputs = job.inputs;
    const Lines weights = job.weights;
    ForLines<kRows>(job, [&]<int kLines>(Floats(&sums)[kRows][kLines], int64_t line,
                                         int64_t step) LAMINA_INLINE {
      ForGroups<kLines>(
          job.quantized, line, step, job.depth, [&](int64_t group, auto scale) LAMINA_INLINE {
#pragma unroll
            for (int i = 0; i < kLines; ++i) {
              const std::byte* codes = weights.data + ((line + (i * step)) * weights.pitch);
              __builtin_prefetch(codes + (group * Quantized::kGroup * kBits / 8) +
                                 (kBytesAhead / kLines));
              const Group decoded = Decode<kBits>(codes, group);
#pragma unroll
              for (int r = 0; r < kRows; ++r) {
                const float* input = inputs.Floats(r) + (group * Quantized::kGroup);
                Floats sum = Base::template Load<Floats>(input) * decoded.vectors[0];
#pragma unroll
                for (int v = 1; v < kPerGroup; ++v)
                  sum = Isa::Fma(Base::template Load<Floats>(input + (v * kLanes)),
                                 decoded.vectors[v], sum);
                sums[r][i] = Isa::Fma(sum, scale(i), sums[r][i]);
              }
            }
          });
    });
  }

  template <int kRows, int kLines, Format kFormat>
  LAMINA_INLINE static void AddLines(const ThinJob& job, int64_t line) {
    const Lines weights = job.weights.From(line, 0);
    const Lines sums = job.sums;
    const int64_t ahead =
        weights.pitch * (job.columns * BytesOf(kFormat) < kBytesAhead / kLines ? 16 : kLines);
    float factors[kRows][kLines];
    for (int r = 0; r < kRows; ++r) std::copy_n(job.inputs.Floats(r) + line, kLines, factors[r]);
    Base::ForVectors(job.columns, [&](int64_t column, auto count) LAMINA_INLINE {
      Floats terms[kRows] = {};
#pragma unroll
      for (int i = 0; i < kLines; ++i) {
        const std::byte* at = weights.data + (i * weights.pitch) + (column * BytesOf(kFormat));
        __builtin_prefetch(at + ahead);
        const Floats weight = Base::template Read<kFormat>(at, count);
#pragma unroll
        for (int r = 0; r < kRows; ++r)
          terms[r] = Isa::Fma(Floats(factors[r][i]), weight, terms[r]);
      }
#pragma unroll
      for (int r = 0; r < kRows; ++r) {
        float* sum = sums.Floats(r) + column;
        Base::Store(sum, Base::template Load<Floats>(sum) + terms[r]);
      }
    });
  }
};

}  // namespace lamina::runtime::cpu::contraction
