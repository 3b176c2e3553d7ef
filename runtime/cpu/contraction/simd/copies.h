// The copies that bring operands into the form that tiles read, and take their sums back.
#pragma once

#include "runtime/cpu/contraction/simd/vectors.h"

namespace lamina::runtime::cpu::contraction {

template <typename Isa>
class Copies : Vectors<Isa> {
  using Base = Vectors<Isa>;
  using Base::kLanes;
  using typename Base::Floats;
  using typename Base::Whole;
  using typename Base::Words;

 public:
  static void Copy(const CopyJob& job) {
    if (job.to.format == job.from.format) return CopyBytes(job);
    if (job.to.format == Format::kInt8) return CopyElements<uint8_t, uint32_t>(job, false);
    if (job.from.format == Format::kInt8) return CopyElements<int32_t, int8_t>(job, false);
    WithFormats(job, [&]<Format kTo, Format kFrom>() {
      const auto [to, from, lines, length, pads] = job;
      for (int64_t line = 0; line < lines; ++line) {
        std::byte* target = to.data + (line * to.pitch);
        const std::byte* source = from.data + (line * from.pitch);
        Base::ForVectors(length, [&](int64_t i, auto count) LAMINA_INLINE {
          Put<kTo>(target + (i * BytesOf(kTo)),
                   Base::template Read<kFrom>(source + (i * BytesOf(kFrom)), count), count, pads);
        });
      }
    });
  }

  static void Transpose(const CopyJob& job) {
    if (job.to.format == Format::kInt32)
      return TransposeAs<Format::kFloat32, Format::kFloat32>(job);
    if (job.to.format == Format::kFloat64) return CopyElements<double, double>(job, true);
    if (job.from.format == Format::kInt32) return CopyElements<uint8_t, uint32_t>(job, true);
    if (job.from.format == Format::kInt8) return CopyElements<uint8_t, uint8_t>(job, true);
    WithFormats(job, [&]<Format kTo, Format kFrom>() { TransposeAs<kTo, kFrom>(job); });
  }

  static void Interleave(const CopyJob& job) {
    const auto bytes = [](const void* at, auto count)
                           LAMINA_INLINE { return Base::template LoadWords<uint8_t>(at, count); };
    if (job.from.format == Format::kInt8) return Join<4>(job, bytes);
    Base::WithReadable(job.from.format, [&]<Format kFrom>() {
      Join<2>(job, [](const void* at, auto count) LAMINA_INLINE {
        if constexpr (kFrom == Format::kBFloat16)
          return Base::template LoadWords<uint16_t>(at, count);
        constexpr Format kExact = kFrom == Format::kRoundedToBFloat16 ? Format::kFloat32 : kFrom;
        return Base::RoundToBFloat16(Base::template Read<kExact>(at, count)) >> 16;
      });
    });
  }

 private:
  template <typename Body>
  LAMINA_INLINE static void WithFormats(const CopyJob& job, const Body& body) {
    Base::WithWritable(job.to.format, [&]<Format kTo>() {
      Base::WithReadable(job.from.format, [&]<Format kFrom>() {
        constexpr bool kRoundsAnyway =
            (kTo == Format::kBFloat16 && kFrom == Format::kRoundedToBFloat16) ||
            (kTo == Format::kFloat16 && kFrom == Format::kRoundedToFloat16);
        body.template operator()<kTo, kRoundsAnyway ? Format::kFloat32 : kFrom>();
      });
    });
  }

  template <Format kTo, typename Count>
  LAMINA_INLINE static void Put(void* to, Floats x, Count count, bool pads) {
    pads ? Base::template Write<kTo>(to, x) : Base::template Write<kTo>(to, x, count);
  }

  static void CopyBytes(const CopyJob& job) {
    using Bytes = Vector<uint8_t, Isa::kBytes>;
    const auto [to, from, lines, length, pads] = job;
    const int64_t bytes = length * BytesOf(from.format);
    const int64_t whole = bytes & -Isa::kBytes;
    for (int64_t line = 0; line < lines; ++line) {
      std::byte* target = to.data + (line * to.pitch);
      const std::byte* source = from.data + (line * from.pitch);
#pragma nounroll
      for (int64_t i = 0; i < whole; i += Isa::kBytes) {
        auto piece = Base::template Load<Bytes>(source + i);
        asm("" : "+v"(piece));  // Or the loop becomes a call of `memcpy`.
        Base::Store(target + i, piece);
      }
      if (whole == bytes) continue;
      const auto rest = Base::template Load<Bytes>(source + whole, bytes - whole);
      pads ? Base::Store(target + whole, rest) : Base::Store(target + whole, rest, bytes - whole);
    }
  }

  template <typename To, typename From>
  static void CopyElements(const CopyJob& job, bool transposes) {
    constexpr int64_t kWidth = Isa::kBytes / sizeof(To);
    const auto [to, from, lines, length, pads] = job;
    const int64_t height = transposes ? length : lines;
    const int64_t width = transposes ? lines : length;
    const int64_t down = transposes ? sizeof(From) : from.pitch;
    const int64_t across = transposes ? from.pitch : sizeof(From);
    for (int64_t y = 0; y < height; ++y) {
      auto* target = reinterpret_cast<To*>(to.At(y, 0));
      for (int64_t x = 0; x < width; ++x)
        target[x] = *reinterpret_cast<const From*>(from.data + (y * down) + (x * across));
      for (int64_t x = width; pads && x % kWidth != 0; ++x) target[x] = 0;
    }
  }

  template <int kRun = kLanes / 2>
  LAMINA_INLINE static void TransposeSquare(Floats (&square)[kLanes]) {
#pragma unroll
    for (int i = 0; i < kLanes; ++i) {
      if ((i & kRun) != 0) continue;
      const Floats even = Base::template Alternate<kRun, 0>(square[i], square[i + kRun]);
      square[i + kRun] = Base::template Alternate<kRun, 1>(square[i], square[i + kRun]);
      square[i] = even;
    }
    if constexpr (kRun > 1) TransposeSquare<kRun / 2>(square);
  }

  template <Format kTo, Format kFrom>
  [[gnu::noinline]] static void TransposeAs(const CopyJob& job) {
    const auto [to, from, lines, length, pads] = job;
    Base::ForVectors(lines, [&](int64_t y, auto height) LAMINA_INLINE {
      Base::ForVectors(length, [&](int64_t x, auto width) LAMINA_INLINE {
        const std::byte* source = from.data + (y * from.pitch) + (x * BytesOf(kFrom));
        Floats square[kLanes];
#pragma unroll
        for (int i = 0; i < kLanes; ++i, source += from.pitch) {
          square[i] = i < height ? Base::template Read<kFrom>(source, width) : Floats(0);
          __builtin_prefetch(source + (3 * kCacheLine));
          asm("" : "+r"(source));
        }
        TransposeSquare(square);
        std::byte* target = to.data + (x * to.pitch) + (y * BytesOf(kTo));
#pragma unroll
        for (int i = 0; i < kLanes; ++i, target += to.pitch) {
          if (i < width) Put<kTo>(target, square[i], height, pads);
          asm("" : "+r"(target));
        }
      });
    });
  }

  template <int kPerWord, typename Reader>
  LAMINA_INLINE static void Join(const CopyJob& job, const Reader& read) {
    const auto [to, from, lines, length, pads] = job;
    const int64_t item = BytesOf(from.format);
    for (int64_t line = 0; line < lines; line += kPerWord) {
      std::byte* target = to.data + (line / kPerWord * to.pitch);
      const std::byte* source = from.data + (line * from.pitch);
      Base::ForVectors(length, [&](int64_t x, auto count) LAMINA_INLINE {
        Words words = read(source + (x * item), count);
#pragma unroll
        for (int i = 1; i < kPerWord; ++i) {
          if (line + i < lines)
            words |= read(source + (i * from.pitch) + (x * item), count) << (i * 32 / kPerWord);
        }
        Base::Store(target + (x * sizeof(uint32_t)), words);
      });
    }
  }
};

}  // namespace lamina::runtime::cpu::contraction
