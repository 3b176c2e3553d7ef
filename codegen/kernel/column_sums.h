// Turns a kernel with column sums into two, so that workers can share out its rows. Each piece of
// the rows has sums of its own, which stay in the cache.
//
// Buffers of these kernels beyond those of the original are all the launch's scratch memory.
#pragma once

#include "codegen/kernel/split_reduction.h"

namespace lamina::codegen {

struct SplitColumnSums {
  // The original with a new parallel axis, `kPieceAxis`, along which only the sums vary. Its
  // schedule gives each position on that axis one piece of the rows.
  Kernel partial;
  // Adds up the pieces' sums, in a fixed order.
  Kernel combine;
  Size scratch_bytes;
};

SplitColumnSums SplitRows(const Kernel& kernel, Size pieces);

}  // namespace lamina::codegen
