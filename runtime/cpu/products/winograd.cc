#include "runtime/cpu/products/winograd.h"

#include <algorithm>
#include <utility>

namespace lamina::runtime::cpu::products {
namespace {

constexpr int64_t kTaps = 9;
constexpr int64_t kPoints = 16;  // Of a patch.
constexpr int64_t kLanes = 8;
constexpr int64_t kFewestChannels = 16;
constexpr int64_t kMostChannels = 64;
constexpr int64_t kPatchesAtOnce = 12;
// Keeps the 16 matrices out of each other's sets in the cache.
constexpr int64_t kSkew = 16;

using Vector __attribute__((ext_vector_type(kLanes), aligned(4))) = float;

Blocking BlockingFor(const Tiles& tiles, const Weight& weight) {
  return {tiles, weight, kTaps * kMostChannels, Block::kMostElements / kPoints * kTaps};
}

int64_t PatchesAlong(const TensorLayout& c, int dim) { return (c.sizes[dim] + 1) / 2; }

int64_t PatchCount(const TensorLayout& c) {
  return c.sizes[0] * PatchesAlong(c, 2) * PatchesAlong(c, 3);
}

// The pixels of a square in an image, with `outside` for those that are not in it.
template <int kSide, typename Pointer>
std::array<Pointer, size_t{kSide} * kSide> Pixels(Pointer images, const TensorLayout& layout,
                                                  int64_t image, int64_t top, int64_t left,
                                                  Pointer outside) {
  std::array<Pointer, size_t{kSide} * kSide> pixels;
  const uint64_t height = layout.sizes[2];
  const uint64_t width = layout.sizes[3];
  const int64_t down = layout.strides[2];
  const int64_t across = layout.strides[3];
  const int64_t corner = (image * layout.strides[0]) + (top * down) + (left * across);
#pragma unroll
  for (int i = 0; i < kSide * kSide; ++i) {
    const int y = i / kSide;
    const int x = i % kSide;
    const bool is_inside =
        static_cast<uint64_t>(top + y) < height && static_cast<uint64_t>(left + x) < width;
    pixels[i] = is_inside ? images + (corner + (y * down) + (x * across)) : outside;
  }
  return pixels;
}

// From 9 arrays of `count` elements to 16.
[[gnu::target("avx2")]] void TransformWeights(float* to, const float* from, int64_t count,
                                              bool reverses_taps) {
  for (int64_t i = 0; i < count; i += kLanes) {
    const auto tap = [&](int64_t index) {
      return reinterpret_cast<const Vector*>(from + ((reverses_taps ? 8 - index : index) * count) +
                                             i);
    };
    Vector rows[4][3];
#pragma unroll
    for (int x = 0; x < 3; ++x) {
      rows[0][x] = *tap(x);
      rows[3][x] = *tap(6 + x);
      rows[1][x] = (rows[0][x] + rows[3][x] + *tap(3 + x)) * 0.5F;
      rows[2][x] = (rows[0][x] + rows[3][x] - *tap(3 + x)) * 0.5F;
    }
#pragma unroll
    for (int y = 0; y < 4; ++y) {
      const auto point = [&](int x) {
        return reinterpret_cast<Vector*>(to + (((4 * y) + x) * (count + kSkew)) + i);
      };
      *point(0) = rows[y][0];
      *point(1) = (rows[y][0] + rows[y][2] + rows[y][1]) * 0.5F;
      *point(2) = (rows[y][0] + rows[y][2] - rows[y][1]) * 0.5F;
      *point(3) = rows[y][2];
    }
  }
}

[[gnu::target("avx2")]] void TransformPatch(float* to, int64_t pitch,
                                            const std::array<const float*, kPoints>& pixels,
                                            int64_t channels) {
  for (int64_t next = 0; next < channels; next += kLanes) {
    const int64_t i = std::min(next, channels - kLanes);  // The last vector overlaps.
    const auto pixel = [&](int index) {
      return reinterpret_cast<const Vector*>(pixels[index] + i);
    };
    Vector rows[4][4];
#pragma unroll
    for (int x = 0; x < 4; ++x) {
      rows[0][x] = *pixel(x) - *pixel(8 + x);
      rows[1][x] = *pixel(4 + x) + *pixel(8 + x);
      rows[2][x] = *pixel(8 + x) - *pixel(4 + x);
      rows[3][x] = *pixel(4 + x) - *pixel(12 + x);
    }
#pragma unroll
    for (int y = 0; y < 4; ++y) {
      const auto point = [&](int x) {
        return reinterpret_cast<Vector*>(to + (((4 * y) + x) * pitch) + i);
      };
      *point(0) = rows[y][0] - rows[y][2];
      *point(1) = rows[y][1] + rows[y][2];
      *point(2) = rows[y][2] - rows[y][1];
      *point(3) = rows[y][1] - rows[y][3];
    }
  }
}

// `job` gives the number of columns and what is added to them.
[[gnu::target("avx2")]] void TransformBack(const std::array<float*, 4>& pixels, const float* from,
                                           int64_t pitch, const TileJob& job) {
  for (int64_t i = 0; i < job.columns; i += kLanes) {
    const auto point = [&](int index) {
      return reinterpret_cast<const Vector*>(from + (index * pitch) + i);
    };
    Vector rows[2][4];
#pragma unroll
    for (int x = 0; x < 4; ++x) {
      rows[0][x] = *point(x) + *point(4 + x) + *point(8 + x);
      rows[1][x] = *point(4 + x) - *point(8 + x) - *point(12 + x);
    }
#pragma unroll
    for (int pixel = 0; pixel < 4; ++pixel) {
      const Vector* row = rows[pixel / 2];
      Vector sum = pixel % 2 == 0 ? row[0] + row[1] + row[2] : row[1] - row[2] - row[3];
      float* to = pixels[pixel] + i;
      const float* addend = job.accumulates ? to : (job.bias == nullptr ? nullptr : job.bias + i);
      if (i + kLanes <= job.columns) {
        if (addend != nullptr) sum += *reinterpret_cast<const Vector*>(addend);
        *reinterpret_cast<Vector*>(to) = sum;
      } else {
        const Vector last = sum;
        StorePieces<kLanes / 2>(to, reinterpret_cast<const float*>(&last), addend,
                                job.columns % kLanes);
      }
    }
  }
}

// Where the 16 transforms of a panel start.
int64_t TransformedOffset(const Block& block, size_t panel) {
  return ((block.panels()[panel].offset / kTaps) + (static_cast<int64_t>(panel) * kSkew)) * kPoints;
}

}  // namespace

// Counts in multiply-adds for one element of a weight's tap.
bool Winograd::IsFaster(const Tiles& tiles, const WinogradShape& shape,
                        const ProductShape& direct) {
  const Weight& b = direct.b;
  if (std::min(b.channels, b.columns) < kFewestChannels) return false;
  const double width = static_cast<double>(tiles.lanes) / kLanes;
  const auto channels = static_cast<double>(BlockingFor(tiles, b).Channels(0).size());
  const auto columns = static_cast<double>(std::min(b.columns, kMostChannels));
  const double overhead = ((7 + (3 * width)) / channels) + (3 * width / columns);
  const double cost = (PatchCount(shape.c) * kPoints * (1 + overhead)) + (100 * width);
  return cost < 0.9 * direct.multiply_adds() / b.channels / b.columns / direct.batch.count();
}

Winograd::Winograd(const Tiles& tiles, WinogradShape shape, const ProductShape& direct, int threads)
    : tiles_(tiles),
      shape_(std::move(shape)),
      weight_(direct.b),
      batch_(direct.batch),
      blocking_(BlockingFor(tiles, weight_)),
      threads_(UsefulThreads(direct.multiply_adds(), threads)),
      pieces_(ShareOut(PatchCount(shape_.c), batch_, threads_, blocking_)) {}

void Winograd::Run(const float* a, const float* b, const float* bias, float* c) const {
  ForEachTask(batch_, pieces_, blocking_, threads_, [&](const Task& task) {
    float* transformed = ThreadScratch(0);
    float* packed = ThreadScratch(1);
    for (int64_t part = 0; part < blocking_.channel_blocks; ++part) {
      const Block block(tiles_, weight_, blocking_.Channels(part), task.columns);
      block.Pack(packed, b + task.offsets.b);
      for (size_t i = 0; i < block.panels().size(); ++i) {
        const Panel& panel = block.panels()[i];
        TransformWeights(transformed + TransformedOffset(block, i), packed + panel.offset,
                         block.channels().size() * panel.width, shape_.reverses_taps);
      }
      MultiplyPatches(
          Interval{0, PatchCount(shape_.c)}.Part(task.piece, pieces_), block,
          {.a = a + task.offsets.a + block.channels().begin,
           .b = transformed,
           .c = c + task.offsets.c + task.columns.begin,
           .columns = static_cast<int>(task.columns.size()),
           .bias = bias == nullptr ? nullptr : bias + task.offsets.bias + task.columns.begin,
           .accumulates = part > 0});
    }
  });
}

void Winograd::MultiplyPatches(Interval patches, const Block& block, const TileJob& job) const {
  static constexpr std::array<float, kMostChannels> kZeros = {};
  const int64_t channels = block.channels().size();
  const int64_t width = block.size() / kTaps / channels;
  const int64_t in_pitch = (kPatchesAtOnce * kMostChannels) + kSkew;
  const int64_t out_pitch = (kPatchesAtOnce * width) + kSkew;
  float* inputs = ThreadScratch(1);
  float* outputs = inputs + (kPoints * in_pitch);
  float* discarded = outputs + (kPoints * out_pitch);
  std::fill_n(discarded, width, 0.0F);
  std::array<int64_t, kPatchesAtOnce> in_rows;
  std::array<int64_t, kPatchesAtOnce> out_rows;
  for (int64_t i = 0; i < kPatchesAtOnce; ++i) {
    in_rows[i] = i * kMostChannels;
    out_rows[i] = i * width;
  }

  const int64_t across = PatchesAlong(shape_.c, 3);
  const int64_t down = PatchesAlong(shape_.c, 2);
  const Segment all_channels = {.length = channels};
  std::array<std::array<float*, 4>, kPatchesAtOnce> results;
  for (int64_t first = patches.begin; first < patches.end;) {
    const int64_t count = NextGroup(patches.end - first, kPatchesAtOnce);
    for (int64_t i = 0; i < count; ++i, ++first) {
      const int64_t image = first / across / down;
      const int64_t top = 2 * (first / across % down);
      const int64_t left = 2 * (first % across);
      TransformPatch(inputs + in_rows[i], in_pitch,
                     Pixels<4>(job.a, shape_.a, image, top - shape_.padding[0],
                               left - shape_.padding[1], kZeros.data()),
                     channels);
      results[i] = Pixels<2>(job.c, shape_.c, image, top, left, discarded);
    }
    for (int64_t point = 0; point < kPoints; ++point) {
      for (size_t i = 0; i < block.panels().size(); ++i) {
        const Panel& panel = block.panels()[i];
        tiles_.multiply[panel.vectors - 1](
            {.a = inputs + (point * in_pitch),
             .a_rows = in_rows.data(),
             .b =
                 job.b + TransformedOffset(block, i) + (point * ((channels * panel.width) + kSkew)),
             .b_step = panel.width,
             .segments = {&all_channels, 1},
             .c = outputs + (point * out_pitch) +
                  (panel.first_column - block.panels()[0].first_column),
             .c_rows = out_rows.data(),
             .columns = panel.width},
            count);
      }
    }
    for (int64_t i = 0; i < count; ++i)
      TransformBack(results[i], outputs + out_rows[i], out_pitch, job);
  }
}

}  // namespace lamina::runtime::cpu::products
