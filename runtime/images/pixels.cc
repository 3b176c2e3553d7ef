#include "runtime/images/pixels.h"

#include <immintrin.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <memory>
#include <span>
#include <vector>

namespace lamina::runtime {
namespace {

constexpr int64_t kChannels = 4;
constexpr int kMostBits = 22;

// For each position along a resized side, a run of positions in the source and their weights.
struct Taps {
  struct Run {
    int64_t first = 0;
    size_t start = 0;  // In `weights`.
    size_t count = 0;
  };
  std::vector<Run> runs;
  std::vector<int32_t> weights;
  int bits = kMostBits;  // After the point.

  std::span<const int32_t> WeightsOf(const Run& run) const {
    return std::span(weights).subspan(run.start, run.count);
  }
};

double Weight(Filter filter, double distance) {
  const double x = std::abs(distance);
  if (filter == Filter::kBilinear) return std::max(1 - x, 0.0);
  if (x < 1) return (((1.5 * x) - 2.5) * x * x) + 1;
  return x < 2 ? ((((x - 5) * x) + 8) * x - 4) * -0.5 : 0;
}

Taps MakeTaps(int64_t old_size, int64_t new_size, Filter filter, Rounding rounding) {
  const double step = static_cast<double>(old_size) / static_cast<double>(new_size);
  const double stretch = std::max(step, 1.0);
  const double reach = (filter == Filter::kBilinear ? 1 : 2) * stretch;
  Taps taps;
  std::vector<double> exact;
  for (int64_t place = 0; place < new_size; ++place) {
    const double centre = (static_cast<double>(place) + 0.5) * step;
    const auto first = static_cast<int64_t>(std::max(centre - reach + 0.5, 0.0));
    const int64_t end = std::min(static_cast<int64_t>(std::floor(centre + reach + 0.5)), old_size);
    const size_t start = exact.size();
    double sum = 0;
    for (int64_t source = first; source < end; ++source) {
      const double distance = (static_cast<double>(source) - centre + 0.5) * (1 / stretch);
      sum += exact.emplace_back(Weight(filter, distance));
    }
    for (double& weight : std::span(exact).subspan(start)) weight /= sum;
    taps.runs.push_back({first, start, exact.size() - start});
  }
  if (rounding == Rounding::kPyTorch) {
    const double largest = std::ranges::max(exact);
    while (std::ldexp(largest, taps.bits) + 0.5 >= 1 << 15) --taps.bits;
  }
  const double one = 1 << taps.bits;
  taps.weights.reserve(exact.size());
  for (const double weight : exact)
    taps.weights.push_back(static_cast<int32_t>((weight * one) + (weight < 0 ? -0.5 : 0.5)));
  return taps;
}

uint8_t* PixelAt(const Pixels& image, int64_t row, int64_t column) {
  return image.data + (row * image.row_stride) + (column * kChannels);
}

// Two pixels, each channel in 32 bits.
[[gnu::target("avx2")]] __m256i Widened(const uint8_t* first, const uint8_t* second) {
  return _mm256_cvtepu8_epi32(_mm_unpacklo_epi32(_mm_loadu_si32(first), _mm_loadu_si32(second)));
}

// The sums for the pixels 0 and 1, and for 2 and 3, as the bytes of the four.
[[gnu::target("avx2")]] __m128i Narrowed(__m256i low, __m256i high, int bits) {
  const __m256i words =
      _mm256_packs_epi32(_mm256_srai_epi32(low, bits), _mm256_srai_epi32(high, bits));
  const __m128i bytes =
      _mm_packus_epi16(_mm256_castsi256_si128(words), _mm256_extracti128_si256(words, 1));
  return _mm_shuffle_epi32(bytes, _MM_SHUFFLE(3, 1, 2, 0));
}

// Four weighted sums of pixels, which start at `sources` and advance by `stride` bytes.
[[gnu::always_inline, gnu::target("avx2")]] inline __m128i SumOfFour(
    const uint8_t* const (&sources)[4], int64_t stride, std::span<const int32_t> weights,
    int bits) {
  __m256i low = _mm256_set1_epi32(1 << (bits - 1));
  __m256i high = low;
  int64_t at = 0;
  for (const int32_t weight : weights) {
    const __m256i factor = _mm256_set1_epi32(weight);
    low = _mm256_add_epi32(low,
                           _mm256_mullo_epi32(Widened(sources[0] + at, sources[1] + at), factor));
    high = _mm256_add_epi32(high,
                            _mm256_mullo_epi32(Widened(sources[2] + at, sources[3] + at), factor));
    at += stride;
  }
  return Narrowed(low, high, bits);
}

// Takes four rows at a time. At the end, the last row stands in for those that are missing.
[[gnu::target("avx2")]] void ResizeWidth(const Pixels from, const Pixels to, const Taps& taps) {
  for (int64_t top = 0; top < to.height; top += 4) {
    const uint8_t* rows[4];
    uint8_t* targets[4];
    for (int i = 0; i < 4; ++i) {
      rows[i] = PixelAt(from, std::min(top + i, to.height - 1), 0);
      targets[i] = PixelAt(to, std::min(top + i, to.height - 1), 0);
    }
    int64_t place = 0;
    for (const Taps::Run& run : taps.runs) {
      const int64_t at = run.first * kChannels;
      const __m128i four = SumOfFour({rows[0] + at, rows[1] + at, rows[2] + at, rows[3] + at},
                                     kChannels, taps.WeightsOf(run), taps.bits);
      _mm_storeu_si32(targets[0] + place, four);
      _mm_storeu_si32(targets[1] + place, _mm_srli_si128(four, 4));
      _mm_storeu_si32(targets[2] + place, _mm_srli_si128(four, 8));
      _mm_storeu_si32(targets[3] + place, _mm_srli_si128(four, 12));
      place += kChannels;
    }
  }
}

// Takes four neighbouring columns at a time, and those that are left over one by one.
[[gnu::target("avx2")]] void ResizeHeight(const Pixels from, const Pixels to, const Taps& taps) {
  const int bits = taps.bits;
  for (int64_t row = 0; row < to.height; ++row) {
    const int64_t first = taps.runs[row].first;
    const std::span<const int32_t> weights = taps.WeightsOf(taps.runs[row]);
    int64_t column = 0;
    for (; column + 4 <= to.width; column += 4) {
      const uint8_t* at = PixelAt(from, first, column);
      _mm_storeu_si128(reinterpret_cast<__m128i*>(PixelAt(to, row, column)),
                       SumOfFour({at, at + 4, at + 8, at + 12}, from.row_stride, weights, bits));
    }
    for (; column < to.width; ++column) {
      const uint8_t* at = PixelAt(from, first, column);
      _mm_storeu_si32(PixelAt(to, row, column),
                      SumOfFour({at, at, at, at}, from.row_stride, weights, bits));
    }
  }
}

uint32_t LoadPixel(const uint8_t* at) {
  uint32_t pixel = 0;
  std::memcpy(&pixel, at, sizeof(pixel));
  return pixel;
}

[[gnu::target("avx2")]] void UnpackRow(const uint8_t* __restrict pixels, uint8_t* __restrict plane,
                                       int64_t width, int shift) {
  for (int64_t i = 0; i < width; ++i) plane[i] = LoadPixel(pixels + (i * kChannels)) >> shift;
}

[[gnu::target("avx2")]] void PackRow(const uint8_t* __restrict plane, uint8_t* __restrict pixels,
                                     int64_t width, int shift) {
  for (int64_t i = 0; i < width; ++i) {
    const uint32_t pixel = LoadPixel(pixels + (i * kChannels)) | uint32_t{plane[i]} << shift;
    std::memcpy(pixels + (i * kChannels), &pixel, sizeof(pixel));
  }
}

uint8_t* RowOf(const Planes& planes, int64_t plane, int64_t row) {
  return planes.data + (plane * planes.plane_stride) + (row * planes.row_stride);
}

}  // namespace

void Resize(const Pixels& from, const Pixels& to, Filter filter, Rounding rounding) {
  // A side that keeps its size has the one weight 1 for each position, so it needs no exception.
  const int64_t row_stride = to.width * kChannels;
  const auto memory = std::make_unique_for_overwrite<uint8_t[]>(from.height * row_stride);
  const Pixels between = {memory.get(), from.height, to.width, row_stride};
  ResizeWidth(from, between, MakeTaps(from.width, to.width, filter, rounding));
  ResizeHeight(between, to, MakeTaps(from.height, to.height, filter, rounding));
}

void Unpack(const Pixels& from, const Planes& to) {
  for (int64_t row = 0; row < from.height; ++row) {
    for (int plane = 0; plane < to.count; ++plane)
      UnpackRow(PixelAt(from, row, 0), RowOf(to, plane, row), from.width, 8 * plane);
  }
}

void Pack(const Planes& from, const Pixels& to) {
  for (int64_t row = 0; row < to.height; ++row) {
    std::memset(PixelAt(to, row, 0), 0, to.width * kChannels);
    for (int plane = 0; plane < from.count; ++plane)
      PackRow(RowOf(from, plane, row), PixelAt(to, row, 0), to.width, 8 * plane);
  }
}

}  // namespace lamina::runtime
