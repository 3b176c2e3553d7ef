#include "codegen/kernel/kernel.h"

#include <cmath>

namespace lamina::codegen {
namespace {

using ir::ScalarOp;

std::string NodeName(ir::NodeId id) { return Str("%", id); }

// Such as "4 + 18*i0 + 1*i1".
std::string AffineText(const Affine& affine) {
  std::string text = ToString(affine.offset);
  for (size_t axis = 0; axis < affine.strides.size(); ++axis) {
    if (affine.strides[axis] != 0) text += Str(" + ", affine.strides[axis], "*i", axis);
  }
  return text;
}

std::string ElementText(const Access& access, ir::NodeId offset) {
  return Str("b", access.buffer, "[", AffineText(access.element),
             offset == ir::kNoNode ? "" : " + " + NodeName(offset), "]");
}

std::string NodeText(const Kernel& kernel, const ir::ScalarNode& node) {
  switch (node.op) {
    case ScalarOp::kConstant:
      // Digits tell any two numbers apart, but not two NaNs.
      if (std::isnan(node.constant().ToDouble())) return Str("nan(", node.immediate, ")");
      return ToString(node.constant());
    case ScalarOp::kLoad:
      return ElementText(kernel.accesses[node.immediate], node.operands[0]);
    case ScalarOp::kIndex:
      return Str("index ", AffineText(kernel.indices[node.immediate]));
    case ScalarOp::kNumber:
      return Str("number ", node.immediate);
    case ScalarOp::kReduce:
      return Str("reduce ", Combiner(static_cast<ir::Reduction>(node.immediate)), " ",
                 NodeName(node.operands[0]));
    default:
      std::string text(ToString(node.op));
      for (const ir::NodeId operand : node.operands) {
        if (operand != ir::kNoNode) text += " " + NodeName(operand);
      }
      return text;
  }
}

}  // namespace

std::string ToString(const Kernel& kernel) {
  std::string text =
      Str("kernel buffers(", Join(kernel.buffers), ") numbers(", kernel.number_count, ") symbols(",
          kernel.symbol_count, ")", kernel.is_epilogue ? " epilogue" : "",
          kernel.small_buffers ? " small\n" : "\n");
  for (size_t i = 0; i < kernel.axes.size(); ++i) {
    const Axis& axis = kernel.axes[i];
    text += Str(axis.sequential ? "sequential i" : "parallel i", i, " < ", axis.extent, "\n");
  }
  for (size_t id = 0; id < kernel.nodes.size(); ++id) {
    const ir::ScalarNode& node = kernel.nodes[id];
    text += Str("  %", id, ": ", node.dtype, " = ", NodeText(kernel, node), "\n");
  }
  for (const Check& check : kernel.checks) {
    text += Str("  check %", check.holds, " value %", check.value, " limit %", check.limit, "\n");
  }
  for (const Store& store : kernel.stores) {
    constexpr std::string_view kModes[] = {"store",       "store_row", "column_sum",   "scatter",
                                           "scatter_add", "scan_sum",  "scan_product", "sort"};
    text += Str("  ", kModes[static_cast<size_t>(store.mode)], " ",
                ElementText(kernel.accesses[store.access], store.offset), " %", store.value,
                store.mode == Store::Mode::kSort ? Str(" first ", store.count, "\n") : "\n");
  }
  return text;
}

}  // namespace lamina::codegen
