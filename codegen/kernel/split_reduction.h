// Turns a reduction of few long rows into two kernels, so that many workers can share a row.
//
// Buffers of these kernels beyond those of the original are all the launch's scratch memory.
#pragma once

#include "codegen/kernel/analysis.h"

namespace lamina::codegen {

inline constexpr int kPieceAxis = 0;
// Each reduction has a region of scratch memory, with room for the widest dtype.
inline constexpr int64_t kSlotBytes = 8;

struct SplitReduction {
  // The original with a new parallel axis, `kPieceAxis`. Its schedule gives each position on that
  // axis one piece of the row, and ends with `save_partials` in place of the epilogue. If there
  // turns out to be a single piece, it ends with the epilogue instead.
  Kernel partial;
  Phases phases;
  Work save_partials;
  // Reduces the pieces' results, in a fixed order, and does the epilogue.
  Kernel combine;
  // 1 if `combine` has to run, else 0.
  Size combines;
  Size scratch_bytes;
};

// Pieces cannot wait for each other, so the row must take a single pass.
bool CanSplit(const Phases& phases);

// `pieces` is at least 1.
SplitReduction Split(const Kernel& kernel, Size pieces);

}  // namespace lamina::codegen
