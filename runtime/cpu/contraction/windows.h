// The index maps of a convolution, which always has three spatial dimensions here. Channels lie
// side by side, and strides count bytes.
#pragma once

#include <array>

#include "runtime/cpu/contraction/interval.h"
#include "runtime/cpu/contraction/simd/lines.h"

namespace lamina::runtime::cpu::contraction {

// Tap t of position p reads pixel `origin + p * step + t * tap_step`, or zeros if there is none.
struct WindowAxis {
  int64_t positions = 1;
  int64_t step = 1;
  int64_t taps = 1;
  int64_t tap_step = 1;
  int64_t origin = 0;
  int64_t size = 1;
  int64_t stride = 0;

  int64_t Pixel(int64_t position, int64_t tap) const {
    return origin + (position * step) + (tap * tap_step);
  }
  bool Has(int64_t pixel) const { return pixel >= 0 && pixel < size; }
  // From the first pixel that these positions read to the last.
  Interval Span(Interval some) const {
    return {Pixel(some.begin, 0), Pixel(some.end - 1, taps - 1) + 1};
  }
};

struct Windows {
  Format format = Format::kFloat32;
  int64_t images = 1;
  int64_t image_stride = 0;
  std::array<WindowAxis, 3> axes;
  int64_t channels = 1;

  int64_t count() const {
    return images * axes[0].positions * axes[1].positions * axes[2].positions;
  }
  int64_t taps() const { return axes[0].taps * axes[1].taps * axes[2].taps; }

  // The rows of pixels that some positions read, in the first plane that they do. It ends with the
  // images, and is empty if it would be far more than they read.
  Lookahead Ahead(std::byte* data, Interval positions) const {
    const auto& [deep, high, wide] = axes;
    positions = positions.Within({0, count()});
    if (positions.empty()) return {};
    const auto offset = [&](int64_t position, bool is_last) {
      const auto along = [&](const WindowAxis& axis, int64_t place) {
        return std::clamp<int64_t>(axis.Pixel(place % axis.positions,
                                              is_last && &axis != &deep ? axis.taps - 1 : 0),
                                   0, axis.size - 1) *
               axis.stride;
      };
      const int64_t row = position / wide.positions;
      const int64_t plane = row / high.positions;
      return (plane / deep.positions * image_stride) + along(deep, plane) + along(high, row) +
             along(wide, position);
    };
    const int64_t first = offset(positions.begin, false);
    const int64_t pixel = channels * BytesOf(format);
    const int64_t bytes = offset(positions.end - 1, true) + pixel - first;
    if (bytes <= 0 || bytes > 2 * positions.size() * taps() * pixel) return {};
    return {{data + first, 0, Format::kInt8}, 1, bytes};
  }
};

// Where the rows of a result lie: one for each position of some images, or evenly spaced.
struct Rows {
  struct Axis {
    int64_t count = 1;
    int64_t stride = 0;
  };
  Format format = Format::kFloat32;
  std::array<Axis, 4> axes;  // The outermost first.

  // With as many axes as possible joined into the last.
  Rows Merged() const {
    Rows rows = *this;
    Axis& last = rows.axes.back();
    for (size_t level = axes.size() - 1; level-- > 0;) {
      Axis& axis = rows.axes[level];
      if (last.count == 1 && axis.count > 1) last.stride = axis.stride;
      if (axis.count > 1 && axis.stride != last.stride * last.count) break;
      last.count *= axis.count;
      axis = {};
    }
    return rows;
  }
  bool is_even() const { return axes[0].count * axes[1].count * axes[2].count == 1; }

  // From this row to the end of the last axis.
  Lines LinesAt(std::byte* data, int64_t row) const {
    for (size_t level = axes.size(); row > 0 && level-- > 0; row /= axes[level].count)
      data += row % axes[level].count * axes[level].stride;
    return {data, axes.back().stride, format};
  }
};

}  // namespace lamina::runtime::cpu::contraction
