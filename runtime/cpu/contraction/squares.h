// Images cut into the squares of Winograd's method: m x m outputs, which read (m + 2) x (m + 2)
// inputs. They are numbered in the order of memory.
#pragma once

#include "runtime/cpu/contraction/simd/microkernels.h"
#include "runtime/cpu/contraction/windows.h"

namespace lamina::runtime::cpu::contraction {

class Squares {
 public:
  // Whether the windows have 3 x 3 taps, and no stride or dilation.
  static bool Fit(const Windows& windows) {
    const auto fits = [](const WindowAxis& axis) {
      return axis.taps == 3 && axis.step == 1 && axis.tap_step == 1;
    };
    const WindowAxis& deep = windows.axes[0];
    return deep.taps == 1 && deep.positions == 1 && deep.origin == 0 && fits(windows.axes[1]) &&
           fits(windows.axes[2]);
  }

  Squares(const Windows& windows, const Rows& outputs, int64_t side)
      : windows_(windows),
        outputs_(outputs),
        side_(side),
        down_(DivideUp(windows.axes[1].positions, side)),
        across_(DivideUp(windows.axes[2].positions, side)) {}

  int64_t across() const { return across_; }
  int64_t count() const { return windows_.images * down_ * across_; }

  // The positions in some whole rows of squares.
  Interval Positions(Interval rows) const {
    const auto start = [&](int64_t row) {
      return ((row / down_ * windows_.axes[1].positions) + (row % down_ * side_)) *
             windows_.axes[2].positions;
    };
    return {start(rows.begin), start(rows.end)};
  }

  // The pixels that some squares read, as far as those exist.
  Lookahead Ahead(std::byte* data, Interval squares) const {
    return windows_.Ahead(data, Positions(RowsOf(squares)));
  }
  // The same of evenly spaced outputs, which have that many channels.
  Lookahead AheadInOutputs(std::byte* data, Interval squares, int64_t channels) const {
    const Interval positions = Positions(RowsOf(squares));
    return {outputs_.LinesAt(data, positions.begin), positions.size(), channels};
  }

  // Calls `body(i, corner)` for the i-th of some squares.
  struct Corner {
    int64_t image = 0;
    int64_t y = 0;
    int64_t x = 0;
  };
  template <typename Body>
  void ForEach(Interval squares, const Body& body) const {
    const int64_t row = squares.begin / across_;
    Corner at = {row / down_, row % down_ * side_, squares.begin % across_ * side_};
    for (int64_t i = 0; i < squares.size(); ++i) {
      body(i, at);
      at.x += side_;
      if (at.x < across_ * side_) continue;
      at = at.y + side_ < down_ * side_ ? Corner{at.image, at.y + side_} : Corner{at.image + 1};
    }
  }

  Square Inputs(std::byte* data, Corner at) const {
    const auto& [deep, high, wide] = windows_.axes;
    const int64_t y = high.Pixel(at.y, 0);
    const int64_t x = wide.Pixel(at.x, 0);
    const int64_t offset =
        (at.image * windows_.image_stride) + (y * high.stride) + (x * wide.stride);
    return {{data + offset, wide.stride, windows_.format},
            high.stride,
            Inside(side_ + 2, {-y, high.size - y}, {-x, wide.size - x})};
  }

  Square Outputs(std::byte* data, Corner at) const {
    const auto& [images, deep, high, wide] = outputs_.axes;
    const int64_t offset = (at.image * images.stride) + (at.y * high.stride) + (at.x * wide.stride);
    return {{data + offset, wide.stride, outputs_.format},
            high.stride,
            Inside(side_, {0, high.count - at.y}, {0, wide.count - at.x})};
  }

 private:
  // Those that start among the squares.
  Interval RowsOf(Interval squares) const {
    return Interval{DivideUp(squares.begin, across_), DivideUp(squares.end, across_)}.Within(
        {0, count() / across_});
  }

  static uint64_t Inside(int64_t side, Interval rows, Interval columns) {
    rows = rows.Within({0, side});
    columns = columns.Within({0, side});
    const uint64_t row = (uint64_t{1} << columns.end) - (uint64_t{1} << columns.begin);
    uint64_t bits = 0;
    for (int64_t y = rows.begin; y < rows.end; ++y) bits |= row << (y * side);
    return bits;
  }

  Windows windows_;
  Rows outputs_;
  int64_t side_;
  int64_t down_;
  int64_t across_;
};

// The transforms that make a convolution fastest, or null if it is best computed directly.
const WinogradTransforms* ChooseTransforms(const Microkernels& kernels, const Windows& windows,
                                           int64_t columns);

}  // namespace lamina::runtime::cpu::contraction
