#include "runtime/cpu/contraction/filter.h"

#include <utility>

namespace lamina::runtime::cpu::contraction {

template <typename Wanted>
void Filter::Copy(const Microkernels& kernels, std::byte* data, Interval channels, Interval columns,
                  const Wanted& wanted) const {
  const auto& [format, taps, all_taps, tap_stride, all_channels, channel_stride, column_stride] =
      layout_;
  if (taps.empty()) return;
  const int64_t item = BytesOf(format);
  const int64_t width = columns.size();
  data += columns.begin * column_stride;
  if (column_stride == item || (channel_stride == item && all_channels > 1)) {
    for (int64_t tap = 0; tap < std::ssize(taps); ++tap) {
      const auto [some, to] = wanted(tap);
      std::byte* from = data + (taps[tap] * tap_stride) + (some.begin * channel_stride);
      column_stride == item
          ? kernels.copy({to, {from, channel_stride, format}, some.size(), width, true})
          : kernels.transpose({to, {from, column_stride, format}, width, some.size(), true});
    }
    return;
  }

  // The taps are side by side, so all of them are transposed, for a few channels at a time.
  constexpr int64_t kLinesAtOnce = 144;
  const int64_t at_once = std::max<int64_t>(kLinesAtOnce / all_taps, 1);
  const int64_t per_run = channel_stride == all_taps * item ? at_once : 1;
  Scratch scratch;
  const Lines turned =
      scratch.Matrix(at_once * all_taps, width, ReadsAsFloat32(format) ? Format::kFloat32 : format);
  for (int64_t first = channels.begin; first < channels.end; first += at_once) {
    const Interval part = Interval{first, first + at_once}.Within(channels);
    for (int64_t channel = part.begin; channel < part.end; channel += per_run) {
      kernels.transpose({turned.From((channel - first) * all_taps, 0),
                         {data + (channel * channel_stride), column_stride, format},
                         width,
                         std::min(per_run, part.size()) * all_taps,
                         true});
    }
    for (int64_t tap = 0; tap < std::ssize(taps); ++tap) {
      const auto [all, to] = wanted(tap);
      const Interval some = all.Within(part);
      if (some.empty()) continue;
      const Lines from = {turned.At(((some.begin - first) * all_taps) + taps[tap], 0),
                          all_taps * turned.pitch, turned.format};
      kernels.copy({to.From(some.begin - all.begin, 0), from, some.size(), width, true});
    }
  }
}

Lines Filter::Read(const Microkernels& kernels, Memory memory, Interval lines, Interval elements,
                   Lines room) const {
  const Interval channels = {0, layout_.channels};
  Copy(kernels, memory.data, channels, elements, [&](int64_t tap) {
    const Interval some = (channels + (tap * channels.end)).Within(lines);
    return std::pair(some + (-tap * channels.end), room.From(some.begin - lines.begin, 0));
  });
  return room;
}

void Filter::ReadChannels(const Microkernels& kernels, std::byte* data, Interval channels,
                          Interval columns, Lines to) const {
  Copy(kernels, data, channels, columns,
       [&](int64_t tap) { return std::pair(channels, to.From(tap * channels.size(), 0)); });
}

}  // namespace lamina::runtime::cpu::contraction
