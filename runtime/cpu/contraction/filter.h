// The weight of a convolution as a matrix, with a line for each channel of one tap after another.
#pragma once

#include <vector>

#include "runtime/cpu/contraction/operand.h"

namespace lamina::runtime::cpu::contraction {

// Strides count bytes. That of the columns, the channels or the taps is one element.
struct FilterLayout {
  Format format = Format::kFloat32;
  std::vector<int64_t> taps;  // Those to use, in order.
  int64_t all_taps = 1;
  int64_t tap_stride = 0;
  int64_t channels = 1;
  int64_t channel_stride = 0;
  int64_t column_stride = 0;
};

class Filter final : public Operand {
 public:
  explicit Filter(FilterLayout layout)
      : Operand(layout.format, false), layout_(std::move(layout)) {}

  bool is_read_whole() const override { return true; }
  Lines Read(const Microkernels& kernels, Memory memory, Interval lines, Interval elements,
             Lines room) const override;

  // All lines of some columns.
  Lookahead ColumnsAhead(std::byte* data, Interval columns) const {
    const Lines first = {data + (columns.begin * layout_.column_stride), layout_.channel_stride,
                         Format::kInt8};
    const bool are_outermost = layout_.column_stride > layout_.channel_stride;
    return {first, are_outermost ? 1 : layout_.channels, columns.size() * layout_.column_stride};
  }

  // All taps of some channels, to a line for each channel of one tap after another. Pads them.
  void ReadChannels(const Microkernels& kernels, std::byte* data, Interval channels,
                    Interval columns, Lines to) const;

 private:
  // `wanted(tap)` gives some of `channels`, and where they go.
  template <typename Wanted>
  void Copy(const Microkernels& kernels, std::byte* data, Interval channels, Interval columns,
            const Wanted& wanted) const;

  FilterLayout layout_;
};

}  // namespace lamina::runtime::cpu::contraction
