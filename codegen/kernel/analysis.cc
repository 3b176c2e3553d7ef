#include "codegen/kernel/analysis.h"

#include <algorithm>

namespace lamina::codegen {
namespace {

using ir::NodeId;
using ir::ScalarOp;

AxisList AxesOfKind(const Kernel& kernel, bool sequential) {
  AxisList axes;
  for (size_t axis = 0; axis < kernel.axes.size(); ++axis) {
    if (kernel.axes[axis].sequential == sequential) axes.push_back(axis);
  }
  return axes;
}

bool HasStore(const Kernel& kernel, Store::Mode mode) {
  return std::ranges::find(kernel.stores, mode, &Store::mode) != kernel.stores.end();
}

std::vector<bool> MarkRoots(const Kernel& kernel, const Work& work) {
  std::vector<bool> marks(kernel.nodes.size());
  for (const NodeId id : work.reductions) marks[kernel.nodes[id].operands[0]] = true;
  for (const int index : work.stores) {
    const Store& store = kernel.stores[index];
    marks[store.value] = true;
    if (store.offset != ir::kNoNode) marks[store.offset] = true;
  }
  for (const int index : work.checks) {
    const Check& check = kernel.checks[index];
    marks[check.holds] = marks[check.value] = marks[check.limit] = true;
  }
  return marks;
}

// For each node, how many passes must be over before it can be computed.
std::vector<int> PassesBefore(const Kernel& kernel) {
  std::vector<int> passes;
  for (const ir::ScalarNode& node : kernel.nodes) {
    int count = 0;
    for (const NodeId operand : node.operands) {
      if (operand != ir::kNoNode) count = std::max(count, passes[operand]);
    }
    passes.push_back(count + (node.op == ScalarOp::kReduce ? 1 : 0));
  }
  return passes;
}

Work Hoistable(const Kernel& kernel, const Phases& phases) {
  Work all = phases.epilogue;
  all.stores.clear();
  if (RowsMayBeEmpty(kernel)) return all;
  for (const Work& pass : phases.passes) {
    all.nodes.insert(all.nodes.end(), pass.nodes.begin(), pass.nodes.end());
  }
  std::ranges::sort(all.nodes);
  all.nodes.erase(std::unique(all.nodes.begin(), all.nodes.end()), all.nodes.end());
  return all;
}

}  // namespace

AxisSet ToSet(const AxisList& axes) {
  AxisSet set = 0;
  for (const int axis : axes) set |= Only(axis);
  return set;
}

AxisList Without(AxisList axes, int axis) {
  if (axes.contains(axis)) axes.erase(std::ranges::find(axes, axis));
  return axes;
}

AxisList ParallelAxes(const Kernel& kernel) { return AxesOfKind(kernel, false); }
AxisList SequentialAxes(const Kernel& kernel) { return AxesOfKind(kernel, true); }

Size Volume(const Kernel& kernel, const AxisList& axes) {
  Size volume = 1;
  for (const int axis : axes) volume *= kernel.axes[axis].extent;
  return volume;
}

int64_t Estimate(Size size) { return size.is_static() ? size.value() : 1024; }

AxisSet UsedAxes(const Affine& affine) {
  AxisSet set = 0;
  for (size_t axis = 0; axis < affine.strides.size(); ++axis) {
    if (affine.strides[axis] != 0) set |= Only(axis);
  }
  return set;
}

std::vector<AxisSet> Variation(const Kernel& kernel) {
  const AxisSet parallel = ToSet(ParallelAxes(kernel));
  std::vector<AxisSet> sets;
  for (const ir::ScalarNode& node : kernel.nodes) {
    AxisSet set = 0;
    for (const NodeId operand : node.operands) {
      if (operand != ir::kNoNode) set |= sets[operand];
    }
    if (node.op == ScalarOp::kLoad) set |= UsedAxes(kernel.accesses[node.immediate].element);
    if (node.op == ScalarOp::kIndex) set |= UsedAxes(kernel.indices[node.immediate]);
    if (node.op == ScalarOp::kReduce) set &= parallel;
    sets.push_back(set);
  }
  return sets;
}

bool RowsMayBeEmpty(const Kernel& kernel) {
  return std::ranges::any_of(kernel.axes, [](const Axis& axis) {
    return axis.sequential && (!axis.extent.is_static() || axis.extent == 0);
  });
}

bool IsScatter(const Kernel& kernel) {
  return HasStore(kernel, Store::Mode::kScatter) || HasStore(kernel, Store::Mode::kScatterAdd);
}

bool IsScan(const Kernel& kernel) {
  return HasStore(kernel, Store::Mode::kScanSum) || HasStore(kernel, Store::Mode::kScanProduct);
}

bool IsSort(const Kernel& kernel) { return HasStore(kernel, Store::Mode::kSort); }

bool HasColumnSums(const Kernel& kernel) { return HasStore(kernel, Store::Mode::kColumnSum); }

void CollectNodes(const Kernel& kernel, Work& work) {
  std::vector<bool> needed = MarkRoots(kernel, work);
  work.nodes.clear();
  for (NodeId id = static_cast<NodeId>(kernel.nodes.size()) - 1; id >= 0; --id) {
    const ir::ScalarNode& node = kernel.nodes[id];
    if (!needed[id] || node.op == ScalarOp::kReduce) continue;
    if (std::ranges::find(work.given, id) != work.given.end()) continue;
    work.nodes.push_back(id);
    for (const NodeId operand : node.operands) {
      if (operand != ir::kNoNode) needed[operand] = true;
    }
  }
  std::ranges::reverse(work.nodes);
}

Phases PlanPhases(const Kernel& kernel) {
  const AxisSet sequential = ToSet(SequentialAxes(kernel));
  const std::vector<AxisSet> variation = Variation(kernel);
  const std::vector<int> before = PassesBefore(kernel);
  Phases phases;
  const auto pass = [&](size_t index) -> Work& {
    if (phases.passes.size() <= index) phases.passes.resize(index + 1);
    return phases.passes[index];
  };

  for (size_t id = 0; id < kernel.nodes.size(); ++id) {
    if (kernel.nodes[id].op == ScalarOp::kReduce) pass(before[id] - 1).reductions.push_back(id);
  }
  for (size_t i = 0; i < kernel.stores.size(); ++i) {
    const Store& store = kernel.stores[i];
    const bool per_point = sequential != 0 && store.mode != Store::Mode::kRow;
    (per_point ? pass(before[store.value]) : phases.epilogue).stores.push_back(i);
  }
  for (size_t i = 0; i < kernel.checks.size(); ++i) {
    const auto [holds, value, limit] = kernel.checks[i];
    const bool per_point =
        ((variation[holds] | variation[value] | variation[limit]) & sequential) != 0;
    const int earliest = std::max({before[holds], before[value], before[limit]});
    (per_point ? pass(earliest) : phases.epilogue).checks.push_back(i);
  }

  for (Work& work : phases.passes) CollectNodes(kernel, work);
  CollectNodes(kernel, phases.epilogue);
  phases.hoistable = Hoistable(kernel, phases);
  return phases;
}

bool SumsFloats(const Kernel& kernel, const Work& pass) {
  return std::ranges::any_of(pass.reductions, [&](NodeId id) {
    const ir::ScalarNode& node = kernel.nodes[id];
    return IsFloat(node.dtype) && static_cast<ir::Reduction>(node.immediate) == ir::Reduction::kSum;
  });
}

bool IsLibraryCall(const ir::ScalarNode& node) {
  return (node.op >= ScalarOp::kExp && node.op <= ScalarOp::kErf) ||
         (node.op == ScalarOp::kRem && IsFloat(node.dtype));
}

int Cost(const ir::ScalarNode& node) {
  if (IsLibraryCall(node)) return 400;  // Here and in integer division, one lane at a time.
  switch (node.op) {
    case ScalarOp::kConstant:
    case ScalarOp::kNumber:
    case ScalarOp::kBitcast:
      return 0;
    case ScalarOp::kLoad:
      return node.operands[0] == ir::kNoNode ? 2 : 8;
    case ScalarOp::kDiv:
    case ScalarOp::kRem:
    case ScalarOp::kSqrt:
      return IsFloat(node.dtype) ? 10 : 100;
    default:
      return 1;
  }
}

int Cost(const Kernel& kernel, const Work& work) {
  int cost = static_cast<int>(work.reductions.size() + (4 * work.stores.size()));
  const std::vector<AxisSet> variation = Variation(kernel);
  for (const NodeId id : work.nodes) cost += variation[id] == 0 ? 0 : Cost(kernel.nodes[id]);
  return cost;
}

int SetUpCost(const Kernel& kernel) {
  const std::vector<AxisSet> variation = Variation(kernel);
  int cost = 0;
  for (size_t id = 0; id < variation.size(); ++id)
    cost += variation[id] == 0 ? Cost(kernel.nodes[id]) : 0;
  return cost;
}

std::vector<MemoryUse> MemoryUses(const Kernel& kernel, const Work& work) {
  std::vector<MemoryUse> uses;
  for (const NodeId id : work.nodes) {
    const ir::ScalarNode& node = kernel.nodes[id];
    if (node.op == ScalarOp::kLoad) {
      uses.push_back({static_cast<int>(node.immediate), node.operands[0], false});
    }
  }
  for (const int index : work.stores) {
    uses.push_back({kernel.stores[index].access, kernel.stores[index].offset, true});
  }
  return uses;
}

}  // namespace lamina::codegen
