// The rows of a product. In a convolution a row is a position in an image, and takes its terms from
// the taps that do not fall in the padding. Rows with the same taps form a *class*, such as the
// inside, an edge or a corner, so that no tile multiplies zeros or tests a bound.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "runtime/cpu/products/panels.h"
#include "runtime/library_call.h"

namespace lamina::runtime::cpu::products {

struct RowClass {
  struct Axis {
    int64_t count = 1;
    int64_t a_stride = 0;
    int64_t c_stride = 0;
  };
  struct Tap {
    int64_t index = 0;
    int64_t a_offset = 0;
  };

  SmallVector<Axis, 4> axes;  // The outermost first.
  int64_t c_offset = 0;
  std::vector<Tap> taps;  // In order.

  int64_t count() const;
  // Writes the offsets of some rows in the left operand, before a tap's is added, and the result.
  void Locate(Interval rows, int64_t* in_a, int64_t* in_c) const;
};

using RowClasses = std::vector<RowClass>;

// The positions of a convolution's output, which read its input.
RowClasses OutputRows(const TensorLayout& input, const Dims& weight, const TensorLayout& output,
                      const ConvolutionGeometry& geometry);
// The positions of its input, which read the gradient of its output.
RowClasses InputRows(const TensorLayout& input, const Dims& weight, const TensorLayout& output,
                     const ConvolutionGeometry& geometry);

}  // namespace lamina::runtime::cpu::products
