#include "codegen/kernel/rewrite.h"

namespace lamina::codegen {

Kernel RewriteNodes(Kernel kernel, const NodeRewriter& rewrite) {
  ir::ScalarProgram program;
  std::vector<ir::NodeId> new_ids;
  const auto update = [&](ir::NodeId& id) {
    if (id != ir::kNoNode) id = new_ids[id];
  };
  for (ir::ScalarNode node : kernel.nodes) {
    for (ir::NodeId& operand : node.operands) update(operand);
    new_ids.push_back(rewrite(program, node).id());
  }
  kernel.nodes = program.nodes();
  for (Store& store : kernel.stores) {
    update(store.value);
    update(store.offset);
  }
  for (Check& check : kernel.checks) {
    update(check.holds);
    update(check.value);
    update(check.limit);
  }
  return kernel;
}

Kernel WithOuterAxis(Kernel kernel, Size extent) {
  kernel.axes.insert(kernel.axes.begin(), Axis{.extent = extent});
  const auto extend = [](Affine& affine) { affine.strides.insert(affine.strides.begin(), 0); };
  for (Access& access : kernel.accesses) extend(access.element);
  for (Affine& index : kernel.indices) extend(index);
  return kernel;
}

}  // namespace lamina::codegen
