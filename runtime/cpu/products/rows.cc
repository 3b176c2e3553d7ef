#include "runtime/cpu/products/rows.h"

#include <algorithm>
#include <functional>
#include <optional>
#include <utility>

namespace lamina::runtime::cpu::products {
namespace {

// One spatial dimension. Positions that are `period` apart read `advance` apart.
struct Dimension {
  int64_t positions;
  int64_t taps;
  int64_t period;
  int64_t advance;
  int64_t a_stride;
  int64_t c_stride;
  // Where a position reads through a tap, unless that is outside the operand.
  std::function<std::optional<int64_t>(int64_t position, int64_t tap)> source;
};

RowClasses ClassesAlong(const Dimension& dimension) {
  RowClasses classes;
  std::vector<RowClass::Tap> taps;
  for (int64_t phase = 0; phase < dimension.period; ++phase) {
    for (int64_t position = phase; position < dimension.positions; position += dimension.period) {
      taps.clear();
      for (int64_t tap = 0; tap < dimension.taps; ++tap) {
        if (const std::optional<int64_t> source = dimension.source(position, tap))
          taps.push_back({tap, *source * dimension.a_stride});
      }
      if (position != phase && std::ranges::equal(taps, classes.back().taps, {},
                                                  &RowClass::Tap::index, &RowClass::Tap::index)) {
        ++classes.back().axes[0].count;
        continue;
      }
      const RowClass::Axis axis = {1, dimension.advance * dimension.a_stride,
                                   dimension.period * dimension.c_stride};
      classes.push_back({{axis}, position * dimension.c_stride, taps});
    }
  }
  return classes;
}

RowClasses Extended(const RowClasses& outer, const Dimension& dimension) {
  const RowClasses inner = ClassesAlong(dimension);
  RowClasses classes;
  for (const RowClass& first : outer) {
    for (const RowClass& second : inner) {
      RowClass& both = classes.emplace_back(first.axes, first.c_offset + second.c_offset);
      if (second.axes[0].count > 1) both.axes.push_back(second.axes[0]);
      for (const RowClass::Tap& i : first.taps) {
        for (const RowClass::Tap& j : second.taps)
          both.taps.push_back({(i.index * dimension.taps) + j.index, i.a_offset + j.a_offset});
      }
    }
  }
  return classes;
}

RowClasses Images(const TensorLayout& a, const TensorLayout& c) {
  return {{.axes = {{c.sizes[0], a.strides[0], c.strides[0]}}, .taps = {{}}}};
}

std::optional<int64_t> Within(int64_t position, int64_t size) {
  return position >= 0 && position < size ? std::optional(position) : std::nullopt;
}

}  // namespace

int64_t RowClass::count() const {
  int64_t count = 1;
  for (const Axis& axis : axes) count *= axis.count;
  return count;
}

void RowClass::Locate(Interval rows, int64_t* in_a, int64_t* in_c) const {
  const Axis inner = axes.back();
  for (int64_t row = rows.begin; row < rows.end;) {
    int64_t a = 0;
    int64_t c = c_offset;
    int64_t rest = row;
    for (size_t level = axes.size(); level-- > 0;) {
      const int64_t position = level == 0 ? rest : rest % axes[level].count;
      if (level > 0) rest /= axes[level].count;
      a += position * axes[level].a_stride;
      c += position * axes[level].c_stride;
    }
    const int64_t run = std::min(inner.count - (row % inner.count), rows.end - row);
#pragma clang loop vectorize(disable) unroll(disable)
    for (int64_t i = 0; i < run; ++i) {
      *in_a++ = a + (i * inner.a_stride);
      *in_c++ = c + (i * inner.c_stride);
    }
    row += run;
  }
}

RowClasses OutputRows(const TensorLayout& input, const Dims& weight, const TensorLayout& output,
                      const ConvolutionGeometry& geometry) {
  RowClasses classes = Images(input, output);
  for (size_t i = 0, dim = 2; dim < weight.size(); ++i, ++dim) {
    const int64_t stride = geometry.strides[i];
    const auto source = [&](int64_t position, int64_t tap) {
      return Within((position * stride) + (tap * geometry.dilations[i]) - geometry.padding[i],
                    input.sizes[dim]);
    };
    classes = Extended(classes, {output.sizes[dim], weight[dim], 1, stride, input.strides[dim],
                                 output.strides[dim], source});
  }
  return classes;
}

RowClasses InputRows(const TensorLayout& input, const Dims& weight, const TensorLayout& output,
                     const ConvolutionGeometry& geometry) {
  RowClasses classes = Images(output, input);
  for (size_t i = 0, dim = 2; dim < weight.size(); ++i, ++dim) {
    const int64_t stride = geometry.strides[i];
    const auto source = [&](int64_t position, int64_t tap) {
      const int64_t start = position + geometry.padding[i] - (tap * geometry.dilations[i]);
      return start % stride == 0 ? Within(start / stride, output.sizes[dim]) : std::nullopt;
    };
    classes = Extended(classes, {input.sizes[dim], weight[dim], std::min(stride, input.sizes[dim]),
                                 1, output.strides[dim], input.strides[dim], source});
  }
  return classes;
}

}  // namespace lamina::runtime::cpu::products
