#include "runtime/cpu/contraction/overlap_add.h"

#include <algorithm>

namespace lamina::runtime::cpu::contraction {
namespace {

// Those that read a pixel.
Interval TapsAt(const WindowAxis& axis, int64_t position) {
  const int64_t first = axis.Pixel(position, 0);
  const auto before = [&](int64_t pixel) {
    return std::min(DivideUp(std::max<int64_t>(pixel - first, 0), axis.tap_step), axis.taps);
  };
  return {before(0), before(axis.size)};
}

}  // namespace

// Adding a term takes about as long as this many products.
OverlapAdd::OverlapAdd(const Windows& windows, bool is_channels_last, int threads)
    : windows_(windows),
      interleaved_(is_channels_last ? windows.channels : 1),
      threads_(UsefulThreads(32.0 * windows.count() * windows.channels * windows.taps(), threads)) {
}

void OverlapAdd::AddWindow(float* plane, const float* terms, int64_t position) const {
  const auto& [deep, high, wide] = windows_.axes;
  const int64_t x = position % wide.positions;
  const int64_t y = position / wide.positions % high.positions;
  const int64_t z = position / wide.positions / high.positions;
  const Interval slabs = TapsAt(deep, z);
  const Interval rows = TapsAt(high, y);
  const Interval columns = TapsAt(wide, x);
  for (int64_t slab = slabs.begin; slab < slabs.end; ++slab) {
    for (int64_t row = rows.begin; row < rows.end; ++row) {
      const int64_t line = ((deep.Pixel(z, slab) * high.size) + high.Pixel(y, row)) * wide.size;
      const float* from = terms + (((slab * high.taps) + row) * wide.taps);
      for (int64_t tap = columns.begin; tap < columns.end; ++tap)
        plane[(line + wide.Pixel(x, tap)) * interleaved_] += from[tap];
    }
  }
}

void OverlapAdd::Run(const Arguments& arguments) const {
  const auto& [deep, high, wide] = windows_.axes;
  const int64_t pixels = deep.size * high.size * wide.size;
  const int64_t positions = windows_.count() / windows_.images;
  const int64_t channels = windows_.channels;
  ForEachTask(windows_.images * channels / interleaved_, threads_, [&](int64_t task) {
    const int64_t first = task * interleaved_;
    float* planes = reinterpret_cast<float*>(arguments.result) + (first * pixels);
    std::fill_n(planes, interleaved_ * pixels, 0.0F);
    for (int64_t position = 0; position < positions; ++position) {
      const int64_t row = (first / channels * positions) + position;
      const float* terms = reinterpret_cast<const float*>(arguments.left) +
                           (((row * channels) + (first % channels)) * windows_.taps());
      for (int64_t channel = 0; channel < interleaved_; ++channel)
        AddWindow(planes + channel, terms + (channel * windows_.taps()), position);
    }
  });
}

}  // namespace lamina::runtime::cpu::contraction
