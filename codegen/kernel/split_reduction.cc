#include "codegen/kernel/split_reduction.h"

#include <algorithm>

#include "codegen/kernel/rewrite.h"

namespace lamina::codegen {
namespace {

using ir::ScalarOp;

// Adds an access to region `region`, which is dense over the parallel axes. Returns its index.
int AddPartials(Kernel& kernel, DType dtype, int64_t region) {
  Affine element{.strides = Shape(kernel.axes.size(), 0)};
  Size volume = 1;
  for (size_t axis = kernel.axes.size(); axis-- > 0;) {
    if (kernel.axes[axis].sequential) continue;
    element.strides[axis] = volume;
    volume *= kernel.axes[axis].extent;
  }
  element.offset = volume * (region * kSlotBytes / ItemSize(dtype));
  kernel.accesses.push_back({static_cast<int>(kernel.buffers.size()), element});
  kernel.buffers.push_back(dtype);
  return static_cast<int>(kernel.accesses.size()) - 1;
}

Kernel Combining(Kernel kernel, const Phases& phases, const Work& save_partials) {
  std::vector<int> partials;
  partials.reserve(save_partials.stores.size());
  for (const int store : save_partials.stores) partials.push_back(kernel.stores[store].access);

  std::vector<Store> row_stores;
  row_stores.reserve(phases.epilogue.stores.size());
  for (const int store : phases.epilogue.stores) row_stores.push_back(kernel.stores[store]);
  kernel.stores = row_stores;

  // A check's position is its code, so those of the pass are kept, as checks that always hold.
  const auto always = static_cast<ir::NodeId>(kernel.nodes.size());
  kernel.nodes.push_back({.dtype = DType::kBool, .immediate = 1});
  kernel.nodes.push_back({.dtype = DType::kInt64});
  for (const int check : phases.passes[0].checks) {
    kernel.checks[check] = {always, always + 1, always + 1};
  }

  const AxisList sequential = SequentialAxes(kernel);
  for (size_t i = sequential.size(); i-- > 0;) {
    kernel.axes.erase(kernel.axes.begin() + sequential[i]);
    const auto drop = [&](Affine& affine) { affine.strides.erase(&affine.strides[sequential[i]]); };
    for (Access& access : kernel.accesses) drop(access.element);
    for (Affine& index : kernel.indices) drop(index);
  }
  kernel.axes[kPieceAxis].sequential = true;

  size_t next = 0;
  return RewriteNodes(std::move(kernel), [&](ir::ScalarProgram& program, ir::ScalarNode node) {
    if (node.op == ScalarOp::kReduce) {
      node.operands[0] =
          program.Add({.op = ScalarOp::kLoad, .dtype = node.dtype, .immediate = partials[next++]})
              .id();
    }
    return program.Add(node);
  });
}

}  // namespace

bool CanSplit(const Phases& phases) {
  return phases.passes.size() == 1 && !phases.passes[0].reductions.empty();
}

SplitReduction Split(const Kernel& kernel, Size pieces) {
  SplitReduction split{.partial = WithOuterAxis(kernel, pieces), .combines = Min(pieces - 1, 1)};
  Kernel& partial = split.partial;
  split.phases = PlanPhases(partial);

  int64_t regions = 0;
  for (const ir::NodeId id : split.phases.passes[0].reductions) {
    split.save_partials.stores.push_back(static_cast<int>(partial.stores.size()));
    const int access = AddPartials(partial, partial.nodes[id].dtype, regions++);
    partial.stores.push_back({.mode = Store::Mode::kRow, .access = access, .value = id});
  }
  split.combine = Combining(partial, split.phases, split.save_partials);
  split.scratch_bytes =
      split.combines * Volume(partial, ParallelAxes(partial)) * (regions * kSlotBytes);
  return split;
}

}  // namespace lamina::codegen
