#include "runtime/cpu/contraction/patches.h"

namespace lamina::runtime::cpu::contraction {

Patches::Patches(const Windows& windows, bool depth_is_inner)
    : Operand(windows.format, depth_is_inner), windows_(windows) {
  const WindowAxis& axis = windows.axes[2];
  taps_touch_ = axis.tap_step * axis.stride == windows.channels * BytesOf(windows.format);
  const auto first_tap_at = [&](int64_t position, int64_t pixel) {
    const int64_t distance = std::max<int64_t>(pixel - axis.Pixel(position, 0), 0);
    return std::min(DivideUp(distance, axis.tap_step), axis.taps);
  };
  for (int64_t position = 0; position < axis.positions; ++position) {
    const Interval taps = {first_tap_at(position, 0), first_tap_at(position, axis.size)};
    if (position == 0 || taps.begin != stretches_.back().taps.begin ||
        taps.end != stretches_.back().taps.end) {
      stretches_.push_back({{position, position}, taps});
    }
    ++stretches_.back().positions.end;
  }
}

Lines Patches::Read(const Microkernels& kernels, Memory memory, Interval lines, Interval elements,
                    Lines room) const {
  const auto& [deep, high, wide] = windows_.axes;
  const int64_t per_row = wide.taps * windows_.channels;
  if (elements.empty()) return room;
  const Interval tap_rows = {elements.begin / per_row, DivideUp(elements.end, per_row)};
  for (int64_t row = lines.begin / wide.positions; row * wide.positions < lines.end; ++row) {
    const Interval positions = (lines + (-row * wide.positions)).Within({0, wide.positions});
    const int64_t plane = row / high.positions;
    std::byte* image = memory.data + (plane / deep.positions * windows_.image_stride);
    for (int64_t tap = tap_rows.begin; tap < tap_rows.end; ++tap) {
      const Interval some = (elements + (-tap * per_row)).Within({0, per_row});
      const Lines to = room.From((row * wide.positions) + positions.begin - lines.begin,
                                 (tap * per_row) + some.begin - elements.begin);
      const int64_t z = deep.Pixel(plane % deep.positions, tap / high.taps);
      const int64_t y = high.Pixel(row % high.positions, tap % high.taps);
      if (deep.Has(z) && high.Has(y)) {
        ReadRow(kernels, image + (z * deep.stride) + (y * high.stride), positions, some, to);
      } else {
        FillWithZeros(to, positions.size(), some.size());
      }
    }
  }
  return room;
}

void Patches::ReadRow(const Microkernels& kernels, std::byte* row, Interval positions,
                      Interval elements, Lines to) const {
  const WindowAxis& axis = windows_.axes[2];
  const int64_t channels = windows_.channels;
  for (const Stretch& stretch : stretches_) {
    const Interval run = stretch.positions.Within(positions);
    if (run.empty()) continue;
    const auto place = [&](int64_t element) {
      return to.From(run.begin - positions.begin, element - elements.begin);
    };
    const Interval inside = (stretch.taps * channels).Within(elements);
    if (inside.size() < elements.size()) {
      FillWithZeros(place(elements.begin), run.size(), inside.begin - elements.begin);
      FillWithZeros(place(inside.end), run.size(), elements.end - inside.end);
    }
    for (int64_t first = inside.begin; first < inside.end;) {
      const int64_t tap = taps_touch_ ? 0 : first / channels;
      const int64_t end = taps_touch_ ? inside.end : std::min((tap + 1) * channels, inside.end);
      const int64_t offset = (axis.Pixel(run.begin, tap) * axis.stride) +
                             ((first - (tap * channels)) * BytesOf(format()));
      kernels.copy({place(first),
                    {row + offset, axis.step * axis.stride, format()},
                    run.size(),
                    end - first});
      first = end;
    }
  }
}

std::shared_ptr<const Operand> PatchesOf(const Windows& windows, bool depth_is_inner) {
  Rows rows = {windows.format, {{{windows.images, windows.image_stride}}}};
  bool is_plain = windows.taps() == 1;
  for (size_t i = 0; i < windows.axes.size(); ++i) {
    const WindowAxis& axis = windows.axes[i];
    is_plain &= axis.origin == 0 && axis.Has(axis.Pixel(axis.positions - 1, 0));
    rows.axes[i + 1] = {axis.positions, axis.step * axis.stride};
  }
  rows = rows.Merged();
  if (!is_plain || !rows.is_even()) return std::make_shared<Patches>(windows, depth_is_inner);
  return std::make_shared<Matrix>(windows.format, depth_is_inner, rows.axes.back().stride);
}

}  // namespace lamina::runtime::cpu::contraction
