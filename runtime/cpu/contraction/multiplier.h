// Products of blocks, which are small enough for a core's caches. The right one is first packed
// into *panels*: strips that are as wide as a tile, with their lines one after another.
#pragma once

#include "runtime/cpu/contraction/interval.h"
#include "runtime/cpu/contraction/scratch.h"
#include "runtime/cpu/contraction/simd/microkernels.h"

namespace lamina::runtime::cpu::contraction {

// A part of an operand. Its width is the number of rows or columns that it gives the product.
struct Block {
  Lines lines;
  bool depth_is_inner = true;  // It runs along each line.
  int64_t width = 0;
  int64_t depth = 0;
};

class Multiplier {
 public:
  // With the best arithmetic for operands of this format.
  Multiplier(const Microkernels& kernels, Format format);

  const Microkernels& kernels() const { return *kernels_; }
  const Arithmetic& arithmetic() const { return *arithmetic_; }
  int64_t Words(int64_t depth) const { return DivideUp(depth, arithmetic_->per_word()); }

  // Panels are of nearly equal widths.
  int64_t PanelCount(int64_t columns) const;
  Interval Panel(int64_t columns, int64_t index, int64_t count) const {
    return Interval{0, columns}.Part(index, count, arithmetic_->lanes);
  }
  int64_t PanelPitch(int64_t columns) const {
    return RoundUp(columns, arithmetic_->lanes) * arithmetic_->word_bytes();
  }
  Lines PanelAt(std::byte* memory, int64_t columns) const {
    return {memory, PanelPitch(columns), arithmetic_->operands};
  }
  Lines NewPanel(Scratch& scratch, int64_t columns, int64_t depth) const {
    return PanelAt(scratch.Bytes(PanelPitch(columns) * Words(depth)), columns);
  }

  // The block may already lie in the panel.
  void Pack(Lines panel, const Block& block) const;
  // Where it lies, if tiles can read it there and `copies` is not set.
  TileJob::Left Arrange(const Block& block, Scratch& scratch, bool copies = false) const;

  void Multiply(const TileJob& job) const { arithmetic_->multiply(job); }

 private:
  const Microkernels* kernels_;
  const Arithmetic* arithmetic_;
};

void FillWithZeros(Lines lines, int64_t count, int64_t length);
// to += from, for float32, float64 or int32.
void Accumulate(Lines to, Lines from, int64_t count, int64_t length);

}  // namespace lamina::runtime::cpu::contraction
