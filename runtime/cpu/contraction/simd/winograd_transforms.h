// Winograd's transforms (Lavin and Gray, "Fast algorithms for convolutional neural networks").
// Along one dimension, m outputs of 3 taps are `ToOutput(FromTaps(g) * FromInput(d))`. `FromOutput`
// and `ToTaps` are the transposes, which give the gradient of the taps.
#pragma once

#include "runtime/cpu/contraction/simd/vectors.h"

namespace lamina::runtime::cpu::contraction {

// At 0, 1, -1 and infinity. It only adds and halves, and no output sees an input beyond its window.
template <typename Isa>
struct TwoOutputs {
  using F = Vectors<Isa>::Floats;
  static constexpr int kOutputs = 2;

  LAMINA_INLINE static std::array<F, 4> FromInput(const std::array<F, 4>& d) {
    return {d[0] - d[2], d[1] + d[2], d[2] - d[1], d[3] - d[1]};
  }
  LAMINA_INLINE static std::array<F, 4> FromTaps(const std::array<F, 3>& g) {
    return {g[0], (g[0] + g[2] + g[1]) * 0.5F, (g[0] + g[2] - g[1]) * 0.5F, g[2]};
  }
  LAMINA_INLINE static std::array<F, 2> ToOutput(const std::array<F, 4>& m) {
    return {m[0] + m[1] + m[2], m[1] - m[2] + m[3]};
  }
  LAMINA_INLINE static std::array<F, 4> FromOutput(const std::array<F, 2>& y) {
    return {y[0], y[0] + y[1], y[0] - y[1], y[1]};
  }
  LAMINA_INLINE static std::array<F, 3> ToTaps(const std::array<F, 4>& u) {
    const F even = (u[1] + u[2]) * 0.5F;
    return {u[0] + even, (u[1] - u[2]) * 0.5F, u[3] + even};
  }
};

// At 0, a, -a, b, -b and infinity. These points lose a fraction of the digits that 1 and 2 would.
template <typename Isa>
struct FourOutputs {
  using F = Vectors<Isa>::Floats;
  static constexpr int kOutputs = 4;
  static constexpr float kA = 0.625F;
  static constexpr float kB = 1.5F;
  static constexpr float kA2 = kA * kA;
  static constexpr float kB2 = kB * kB;
  // One over the product of a point's distances from the others.
  static constexpr float kAtZero = 1 / (kA2 * kB2);
  static constexpr float kAtA = 1 / (2 * kA2 * (kA2 - kB2));
  static constexpr float kAtB = 1 / (2 * kB2 * (kB2 - kA2));

  LAMINA_INLINE static F Fma(float factor, F x, F y) { return Isa::Fma(F(factor), x, y); }

  LAMINA_INLINE static std::array<F, 6> FromInput(const std::array<F, 6>& d) {
    const F even_a = Fma(-kB2, d[2], d[4]);
    const F odd_a = Fma(-kB2, d[1], d[3]);
    const F even_b = Fma(-kA2, d[2], d[4]);
    const F odd_b = Fma(-kA2, d[1], d[3]);
    return {Fma(-kA2, Fma(-kB2, d[0], d[2]), even_a),
            Fma(kA, odd_a, even_a),
            Fma(-kA, odd_a, even_a),
            Fma(kB, odd_b, even_b),
            Fma(-kB, odd_b, even_b),
            Fma(-kA2, odd_a, Fma(-kB2, d[3], d[5]))};
  }
  LAMINA_INLINE static std::array<F, 6> FromTaps(const std::array<F, 3>& g) {
    const F even_a = Fma(kA2, g[2], g[0]) * kAtA;
    const F even_b = Fma(kB2, g[2], g[0]) * kAtB;
    return {g[0] * kAtZero,
            Fma(kA * kAtA, g[1], even_a),
            Fma(-kA * kAtA, g[1], even_a),
            Fma(kB * kAtB, g[1], even_b),
            Fma(-kB * kAtB, g[1], even_b),
            g[2]};
  }
  LAMINA_INLINE static std::array<F, 4> ToOutput(const std::array<F, 6>& m) {
    const F even_a = m[1] + m[2];
    const F odd_a = m[1] - m[2];
    const F even_b = m[3] + m[4];
    const F odd_b = m[3] - m[4];
    return {m[0] + even_a + even_b, Fma(kA, odd_a, odd_b * kB), Fma(kA2, even_a, even_b * kB2),
            Fma(kA2 * kA, odd_a, Fma(kB2 * kB, odd_b, m[5]))};
  }
  LAMINA_INLINE static std::array<F, 6> FromOutput(const std::array<F, 4>& y) {
    const F even_a = Fma(kA2, y[2], y[0]);
    const F odd_a = Fma(kA2, y[3], y[1]);
    const F even_b = Fma(kB2, y[2], y[0]);
    const F odd_b = Fma(kB2, y[3], y[1]);
    return {y[0],
            Fma(kA, odd_a, even_a),
            Fma(-kA, odd_a, even_a),
            Fma(kB, odd_b, even_b),
            Fma(-kB, odd_b, even_b),
            y[3]};
  }
  LAMINA_INLINE static std::array<F, 3> ToTaps(const std::array<F, 6>& u) {
    const F even_a = (u[1] + u[2]) * kAtA;
    const F even_b = (u[3] + u[4]) * kAtB;
    return {Fma(kAtZero, u[0], even_a + even_b),
            Fma(kA * kAtA, u[1] - u[2], (u[3] - u[4]) * (kB * kAtB)),
            Fma(kA2, even_a, Fma(kB2, even_b, u[5]))};
  }
};

template <typename Isa, typename Rule>
class Transforms : Vectors<Isa> {
 public:
  static constexpr WinogradTransforms Describe() {
    return {kOutputs,
            &FromPixels<kSide, &Rule::FromInput>,
            &FromPixels<kOutputs, &Rule::FromOutput>,
            &FromTaps,
            &ToOutput,
            &ToTaps};
  }

 private:
  using Base = Vectors<Isa>;
  using typename Base::Floats;
  using typename Base::Words;
  static constexpr int kOutputs = Rule::kOutputs;
  static constexpr int kSide = kOutputs + 2;

  // Rounding errors go with the greatest value in a transform. A result that is far smaller than
  // that is chance in one lane, and in most lanes a sign that its digits were lost.
  class Trust {
   public:
    LAMINA_INLINE void Include(Floats least, Floats greatest, Floats any_sum) {
      lost_ += Isa::CountTrue(least * kLongestRatio < greatest);
      counted_ += Isa::CountTrue(greatest > 0);
      lost_ += Isa::CountTrue(any_sum * 0 != 0) * kOutweighsAll;
    }
    bool holds() const { return 2 * lost_ <= counted_; }

   private:
    static constexpr float kLongestRatio = 1024;
    static constexpr int64_t kOutweighsAll = int64_t{1} << 32;
    int64_t lost_ = 0;
    int64_t counted_ = 0;
  };

  // Applies `kRule` down the columns of a square, and then along its rows.
  template <int kFrom, auto kRule, typename Reader, typename Writer>
  LAMINA_INLINE static void Apply(const Reader& read, const Writer& write) {
    using Line = decltype(kRule({}));
    constexpr int kTo = std::tuple_size_v<Line>;
    std::array<Floats, kFrom> rows[kTo];
#pragma unroll
    for (int x = 0; x < kFrom; ++x) {
      std::array<Floats, kFrom> column;
#pragma unroll
      for (int y = 0; y < kFrom; ++y) column[y] = read(y, x);
      const Line line = kRule(column);
#pragma unroll
      for (int y = 0; y < kTo; ++y) rows[y][x] = line[y];
    }
#pragma unroll
    for (int y = 0; y < kTo; ++y) {
      const Line line = kRule(rows[y]);
#pragma unroll
      for (int x = 0; x < kTo; ++x) write(y, x, line[x]);
    }
  }

  // Addresses are hidden from the compiler, which would keep one for each element on the stack.
  LAMINA_INLINE static std::byte* Next(std::byte*& at, int64_t step) {
    std::byte* now = at;
    at += step;
    asm("" : "+r"(at));
    return now;
  }
  LAMINA_INLINE static auto Writer(const Lines& lines, int64_t first) {
    return [at = lines.data + (first * sizeof(float)), pitch = lines.pitch](int, int, Floats x)
               LAMINA_INLINE mutable { Base::Store(Next(at, pitch), x); };
  }
  // For a reader that goes down each column in turn.
  template <int kCount>
  LAMINA_INLINE static std::byte* Down(std::byte*& at, int y, int64_t across, int64_t down) {
    return Next(at, y + 1 < kCount ? down : across - ((kCount - 1) * down));
  }
  template <int kCount>
  LAMINA_INLINE static auto Reader(const Lines& lines, int64_t first) {
    return [at = lines.data + (first * sizeof(float)), pitch = lines.pitch](int y, int)
               LAMINA_INLINE mutable {
                 return Base::template Load<Floats>(Down<kCount>(at, y, pitch, kCount * pitch));
               };
  }

  template <int kCount, auto kRule>
  static void FromPixels(Lines points, const Square& pixels, int64_t channels) {
    const auto [line, down, inside] = pixels;
    Base::WithWritable(line.format, [&]<Format kFormat>() {
      Base::ForVectors(channels, [&](int64_t i, auto count) LAMINA_INLINE {
        std::byte* at = line.data + (i * BytesOf(kFormat));
        auto write = Writer(points, i);
        Apply<kCount, kRule>(
            [&](int y, int x) LAMINA_INLINE {
              const std::byte* pixel = Down<kCount>(at, y, line.pitch, down);
              uint64_t bits = inside;
              asm volatile("" : "+r"(bits));
              const bool is_inside = (bits >> ((y * kCount) + x) & 1) != 0;
              return Base::template Read<kFormat>(is_inside ? pixel : kZeros.data(), count);
            },
            [&](int y, int x, Floats value) LAMINA_INLINE { write(y, x, value); });
      });
    });
  }
  alignas(Isa::kBytes) static constexpr std::array<std::byte, Isa::kBytes> kZeros = {};

  static void FromTaps(Lines points, Lines taps, int64_t columns) {
    for (int64_t i = 0; i < columns; i += Base::kLanes) {
      auto read = Reader<3>(taps, i);
      auto write = Writer(points, i);
      Apply<3, &Rule::FromTaps>([&](int y, int x) LAMINA_INLINE { return read(y, x); },
                                [&](int y, int x, Floats value)
                                    LAMINA_INLINE { write(y, x, value); });
    }
  }

  static bool ToOutput(const Square& pixels, Lines points, const float* bias, int64_t columns) {
    const auto [line, down, inside] = pixels;
    Trust trust;
    Base::WithWritable(line.format, [&]<Format kFormat>() {
      Base::ForVectors(columns, [&](int64_t i, auto count) LAMINA_INLINE {
        const Floats addend = bias == nullptr ? 0 : Base::template Load<Floats>(bias + i, count);
        Floats least = INFINITY;
        Floats greatest = 0;
        Floats sum = 0;
        auto read = Reader<kSide>(points, i);
        std::byte* at = line.data + (i * BytesOf(kFormat));
        Apply<kSide, &Rule::ToOutput>([&](int y, int x) LAMINA_INLINE { return read(y, x); },
                                      [&](int y, int x, Floats value) LAMINA_INLINE {
                                        std::byte* pixel = Down<kOutputs>(at, x, down, line.pitch);
                                        if ((inside >> ((y * kOutputs) + x) & 1) == 0) return;
                                        Base::template Write<kFormat>(pixel, value + addend, count);
                                        least = Base::Min(Base::Abs(value), least);
                                        greatest = Base::Max(Base::Abs(value), greatest);
                                        sum += value;
                                      });
        trust.Include(kOutputs == 2 ? greatest : least, greatest, sum);
      });
    });
    return trust.holds();
  }

  static bool ToTaps(Lines taps, Lines points, int64_t columns) {
    Trust trust;
    for (int64_t i = 0; i < columns; i += Base::kLanes) {
      Floats least = INFINITY;
      Floats greatest = 0;
      Floats sum = 0;
      auto read = Reader<kSide>(points, i);
      auto write = Writer(taps, i);
      Apply<kSide, &Rule::ToTaps>(
          [&](int y, int x) LAMINA_INLINE {
            const Floats value = read(y, x);
            greatest = Base::Max(Base::Abs(value), greatest);
            return value;
          },
          [&](int y, int x, Floats value) LAMINA_INLINE {
            write(y, x, value);
            least = Base::Min(Base::Abs(value), least);
            sum += value;
          });
      // Points are some times greater than the taps that they give.
      trust.Include(least * kSide * kSide, greatest, sum);
    }
    return trust.holds();
  }
};

}  // namespace lamina::runtime::cpu::contraction
