// The decisions behind a CPU kernel's loops. They depend on the kernel and the processor alone, so
// results never depend on the number of threads.
#pragma once

#include <vector>

#include "codegen/cpu/processor.h"
#include "codegen/kernel/analysis.h"

namespace lamina::codegen {

// A value that one pass over a row leaves on the stack for later ones.
struct SavedValue {
  ir::NodeId node = ir::kNoNode;
  size_t pass = 0;
};

struct CpuSchedule {
  // A *strip* is as much of the vector axis as one trip through the loop body covers.
  enum class Order : uint8_t {
    // The parallel axes nest in memory order, the vector axis among them in strips.
    kMemory,
    // Strips are outermost within a tile of rows. What varies with the vector axis alone is then
    // computed once for a tile, and a transposed access uses up its cache lines.
    kTiled,
    // The vector axis is short enough to be a single strip, which stays in registers throughout.
    kOneStrip,
  };

  // If it is sequential, each row is reduced across the lanes. If it is parallel, each lane has a
  // row of its own. With none, the code is scalar.
  int vector_axis = kNoAxis;
  int register_lanes = 1;
  int strip_lanes = 1;  // A power of two.
  // One masked loop serves in place of a plain loop and a masked tail, which halves the code. It
  // is several times slower on data that is not in the cache.
  bool always_masked = false;
  // How many terms a float accumulator takes before it is added to the total.
  int64_t terms_per_block = 64;

  Order order = Order::kMemory;
  // Outermost first. The vector axis is among the parallel ones only in memory order.
  AxisList parallel;
  AxisList sequential;
  // The fewest points that are worth waking another thread for.
  int64_t points_per_thread = 4096;

  // If not 0, the strips take turns at this many points of their rows. Long rows that lie side by
  // side are then read almost in the order of memory.
  int64_t band_length = 0;

  // Rows of up to `saved_length` points save these values, and make these passes instead.
  std::vector<SavedValue> saved;
  int64_t saved_length = 0;
  std::vector<Work> saving_passes;
};

int ChooseVectorAxis(const Kernel& kernel, const Phases& phases, const Processor& processor);

CpuSchedule ChooseSchedule(const Kernel& kernel, const Phases& phases, int vector_axis,
                           const Processor& processor);

// For the second kernel of a split reduction, which has little to do: the least code that is still
// vectorized.
CpuSchedule ChooseCombiningSchedule(const Kernel& kernel, const Processor& processor);

// Into how many pieces each row is split; see codegen/kernel/split_reduction.h.
Size ChoosePieces(const Kernel& kernel, const Phases& phases, int vector_axis);

// Into how many pieces the rows are split; see codegen/kernel/column_sums.h.
Size ChoosePiecesOfRows(const Kernel& kernel);

}  // namespace lamina::codegen
