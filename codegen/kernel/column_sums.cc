#include "codegen/kernel/column_sums.h"

#include "codegen/kernel/rewrite.h"
#include "ir/ops/scalar_math.h"

namespace lamina::codegen {

using ir::ScalarOp;

SplitColumnSums SplitRows(const Kernel& kernel, Size pieces) {
  const int along = SequentialAxes(kernel).front();
  const Size columns = kernel.axes[along].extent;
  Kernel partial = WithOuterAxis(kernel, pieces);
  Kernel combine = {.axes = {{pieces, true}, {columns, false}}, .buffers = kernel.buffers};
  ir::ScalarProgram program;

  Size slots = 0;
  const auto add_region = [&](Kernel& to, DType dtype, Shape strides) {
    to.accesses.push_back({static_cast<int>(to.buffers.size()),
                           {slots * (kSlotBytes / ItemSize(dtype)), std::move(strides)}});
    to.buffers.push_back(dtype);
    return static_cast<int>(to.accesses.size()) - 1;
  };
  for (Store& store : partial.stores) {
    if (store.mode != Store::Mode::kColumnSum) continue;
    const auto& [buffer, element] = kernel.accesses[store.access];
    const DType dtype = kernel.nodes[store.value].dtype;

    Shape strides(partial.axes.size(), 0);
    strides[kPieceAxis] = columns;
    strides[along + 1] = 1;
    store.access = add_region(partial, dtype, strides);

    const ir::Scalar term = program.Add({.op = ScalarOp::kLoad,
                                         .dtype = dtype,
                                         .immediate = add_region(combine, dtype, {columns, 1})});
    const ir::Scalar total = program.Add({ScalarOp::kReduce,
                                          dtype,
                                          {term.id(), ir::kNoNode, ir::kNoNode},
                                          static_cast<int64_t>(ir::Reduction::kSum)});
    combine.stores.push_back({.mode = Store::Mode::kRow,
                              .access = static_cast<int>(combine.accesses.size()),
                              .value = ir::Cast(total, kernel.buffers[buffer]).id()});
    combine.accesses.push_back({buffer, {element.offset, {0, element.strides[along]}}});
    slots += pieces * columns;
  }
  combine.nodes = program.nodes();
  return {std::move(partial), std::move(combine), slots * kSlotBytes};
}

}  // namespace lamina::codegen
