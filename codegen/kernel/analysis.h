// Facts about a kernel that every schedule needs.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "codegen/kernel/kernel.h"

namespace lamina::codegen {

// Bit i stands for axis i.
using AxisSet = uint64_t;
using AxisList = SmallVector<int>;

inline constexpr int kNoAxis = -1;

constexpr AxisSet Only(int axis) { return AxisSet{1} << axis; }
AxisSet ToSet(const AxisList& axes);
AxisList Without(AxisList axes, int axis);

AxisList ParallelAxes(const Kernel& kernel);
AxisList SequentialAxes(const Kernel& kernel);
// The product of their extents.
Size Volume(const Kernel& kernel, const AxisList& axes);
// What a heuristic may assume: the constant itself, or something large for a symbol.
int64_t Estimate(Size size);

AxisSet UsedAxes(const Affine& affine);
// The axes that each node varies with.
std::vector<AxisSet> Variation(const Kernel& kernel);

// Whether a row may have no points, in which case nothing may be loaded on their behalf.
bool RowsMayBeEmpty(const Kernel& kernel);
bool IsScatter(const Kernel& kernel);
bool IsScan(const Kernel& kernel);
bool IsSort(const Kernel& kernel);
bool HasColumnSums(const Kernel& kernel);

// What a kernel does at one place in its loops.
struct Work {
  std::vector<ir::NodeId> reductions;  // The kReduce nodes to accumulate.
  std::vector<int> stores;
  std::vector<int> checks;
  // Results of earlier work, besides reductions, that the schedule supplies.
  std::vector<ir::NodeId> given;
  // What all of the above needs, in dependency order.
  std::vector<ir::NodeId> nodes;
};

// Fills in `work.nodes`.
void CollectNodes(const Kernel& kernel, Work& work);

// The life of one row. With no sequential axis a row is a point, and there is only an epilogue.
struct Phases {
  std::vector<Work> passes;  // Each visits every point of the row.
  Work epilogue;             // Done once, after them.
  Work hoistable;            // What may be computed ahead, as soon as its axes are known.
};

Phases PlanPhases(const Kernel& kernel);

// Whether a pass has a sum whose rounding errors grow with its length.
bool SumsFloats(const Kernel& kernel, const Work& pass);

// Whether the op is a call into the device's math library.
bool IsLibraryCall(const ir::ScalarNode& node);
// Roughly the time that a node takes, with an addition as 1.
int Cost(const ir::ScalarNode& node);
// Leaves out the nodes that vary with no axis, which make up the cost of setting up.
int Cost(const Kernel& kernel, const Work& work);
int SetUpCost(const Kernel& kernel);

// One load or store of some work.
struct MemoryUse {
  int access = 0;
  ir::NodeId offset = ir::kNoNode;
  bool is_store = false;
};

std::vector<MemoryUse> MemoryUses(const Kernel& kernel, const Work& work);

}  // namespace lamina::codegen
