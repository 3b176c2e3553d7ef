// Depthwise convolutions, with a lane for each channel.
#pragma once

#include "runtime/cpu/contraction/simd/vectors.h"

namespace lamina::runtime::cpu::contraction {

template <typename Isa>
class DepthwiseLoops : Vectors<Isa> {
  using Base = Vectors<Isa>;
  using Base::kLanes;
  using typename Base::Floats;

 public:
  static void Convolve(const DepthwiseJob& job) {
    const int64_t tiles = (job.width + kMostPixels - 1) / kMostPixels;
    const int64_t narrow = job.width / tiles;
    const int64_t wider = job.width % tiles;
    Lookaheads ahead = job.ahead;
    ahead.SpreadOver(job.height * tiles * ((job.channels + kLanes - 1) / kLanes));
    // A constant step goes into the addresses. 0 stands for any other.
    Base::template WithOneOf<1, 2, 0>(job.across <= 2 ? job.across : 0, [&]<int kAcross>() {
      for (int64_t y = 0; y < job.height; ++y) {
        for (int64_t tile = 0, x = 0; tile < tiles; ++tile) {
          const int64_t width = narrow + (tile < wider ? 1 : 0);
          Base::template WithCount<kMostPixels>(width, [&]<int kPixels>() LAMINA_INLINE {
            Tile<kPixels, kAcross>(job, y, x, ahead);
          });
          x += width;
        }
      }
    });
  }

  static void AddWeightGradient(const DepthwiseJob& job) {
    const auto taps = static_cast<int64_t>(job.taps.size());
    const int64_t parts = (taps + kMostTaps - 1) / kMostTaps;
    Lookaheads ahead = job.ahead;
    ahead.SpreadOver(job.height * parts * ((job.channels + kLanes - 1) / kLanes));
    for (int64_t channel = 0; channel < job.channels; channel += kLanes) {
      for (int64_t part = 0; part < parts; ++part) {
        const int64_t first = taps * part / parts;
        Base::template WithCount<kMostTaps>((taps * (part + 1) / parts) - first, [&]<int kTaps>() {
          SumTaps<kTaps>(job, channel, first, ahead);
        });
      }
    }
  }

  static void SpreadMember(float* to, const float* from, int64_t count, int64_t channels, int size,
                           int member) {
    const auto sources = Base::template As<typename Base::Words>((Base::Iota() & -size) + member);
    for (int64_t pixel = 0; pixel < count * kPixel; pixel += kPixel) {
      for (int64_t i = pixel; i < pixel + channels; i += kLanes)
        Base::Store(to + i, Isa::LookUp(Base::template Load<Floats>(from + i), sources));
    }
  }

 private:
  static constexpr int kMostPixels = 14;
  static constexpr int kMostTaps = 10;
  static constexpr int64_t kPixel = DepthwiseJob::kChannels;

  template <int kPixels, int kAcross>
  [[gnu::noinline]] static void Tile(const DepthwiseJob& job, int64_t y, int64_t x,
                                     Lookaheads& ahead) {
    const int64_t across = (kAcross == 0 ? job.across : kAcross) * kPixel;
    const float* corner = job.input + (y * job.down * kPixel) + (x * across);
    const Lines result = job.result;
    for (int64_t channel = 0; channel < job.channels; channel += kLanes) {
      ahead.Step();
      Floats sums[kPixels];
#pragma unroll
      for (Floats& sum : sums) sum = Base::template Load<Floats>(job.bias + channel);
      const float* weights = job.weights + channel;
      for (const int64_t tap : job.taps) {
        const auto weight = Base::template Load<Floats>(std::exchange(weights, weights + kPixel));
        const float* input = corner + (tap * kPixel) + channel;
        asm("" : "+r"(input));
#pragma unroll
        for (int i = 0; i < kPixels; ++i)
          sums[i] = Isa::Fma(Base::template Load<Floats>(input + (i * across)), weight, sums[i]);
      }
      std::byte* to = result.At(x, channel) + (y * job.result_down);
      Base::WithWritable(result.format, [&]<Format kFormat>() LAMINA_INLINE {
        const auto write = [&](auto count) LAMINA_INLINE {
#pragma unroll
          for (int i = 0; i < kPixels; ++i, to += result.pitch)
            Base::template Write<kFormat>(to, sums[i], count);
        };
        channel + kLanes <= job.channels ? write(typename Base::Whole())
                                         : write(job.channels - channel);
      });
    }
  }

  template <int kTaps>
  [[gnu::noinline]] static void SumTaps(const DepthwiseJob& job, int64_t channel, int64_t first,
                                        Lookaheads& ahead) {
    Floats sums[kTaps] = {};
    int64_t offsets[kTaps];
    for (int i = 0; i < kTaps; ++i) offsets[i] = job.taps[first + i] * kPixel;
    const int64_t across = job.across * kPixel;
    for (int64_t y = 0; y < job.height; ++y) {
      ahead.Step();
      const float* input = job.input + (y * job.down * kPixel) + channel;
      const float* gradient =
          reinterpret_cast<const float*>(job.result.data + (y * job.result_down)) + channel;
#pragma nounroll
      for (int64_t x = job.width; x > 0; --x, input += across, gradient += kPixel) {
        asm("" : "+r"(input));
        const auto factor = Base::template Load<Floats>(gradient);
#pragma unroll
        for (int i = 0; i < kTaps; ++i)
          sums[i] = Isa::Fma(Base::template Load<Floats>(input + offsets[i]), factor, sums[i]);
      }
    }
#pragma unroll
    for (int i = 0; i < kTaps; ++i) {
      float* total = job.weights + ((first + i) * kPixel) + channel;
      Base::Store(total, Base::template Load<Floats>(total) + sums[i]);
    }
  }
};

}  // namespace lamina::runtime::cpu::contraction
