// The images of a convolution as a matrix, with a line for each position. A line has all channels
// of one tap after another.
#pragma once

#include <memory>
#include <vector>

#include "runtime/cpu/contraction/operand.h"
#include "runtime/cpu/contraction/windows.h"

namespace lamina::runtime::cpu::contraction {

class Patches final : public Operand {
 public:
  Patches(const Windows& windows, bool depth_is_inner);

  Lines Read(const Microkernels& kernels, Memory memory, Interval lines, Interval elements,
             Lines room) const override;

  Lookahead Ahead(Memory memory, Interval lines, Interval /*elements*/) const override {
    return windows_.Ahead(memory.data, lines);
  }

 private:
  // Positions along a row of an image at which the same taps are inside it.
  struct Stretch {
    Interval positions;
    Interval taps;
  };

  // One row of taps for some positions of a row. `to` is where the first of `elements` goes.
  void ReadRow(const Microkernels& kernels, std::byte* row, Interval positions, Interval elements,
               Lines to) const;

  Windows windows_;
  std::vector<Stretch> stretches_;
  bool taps_touch_;  // The channels of one end where those of the next begin.
};

// A plain matrix if each window is one pixel and those are evenly spaced, and else `Patches`.
std::shared_ptr<const Operand> PatchesOf(const Windows& windows, bool depth_is_inner);

}  // namespace lamina::runtime::cpu::contraction
