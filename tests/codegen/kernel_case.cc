#include "tests/codegen/kernel_case.h"

#include "codegen/kernel/analysis.h"
#include "codegen/kernel/rewrite.h"

namespace lamina::codegen::testing {

using ir::kNoNode;
using ir::Scalar;
using ir::ScalarOp;

Number ElementAt(const Bytes& buffer, DType dtype, int64_t index) {
  return Number::Load(dtype, &buffer.at(index * ItemSize(dtype)));
}

Case WithSymbolicSizes(Case test) {
  Kernel& kernel = test.kernel;
  const auto replace = [&](Size& size) {
    test.symbols.push_back(size.value());
    size = Size::Symbol(kernel.symbol_count++);
  };
  const auto replace_in = [&](Affine& affine) {
    if (affine.offset != 0) replace(affine.offset);
    for (Size& stride : affine.strides) {
      if (stride != 0 && stride != 1) replace(stride);
    }
  };
  for (Axis& axis : kernel.axes) replace(axis.extent);
  for (Access& access : kernel.accesses) replace_in(access.element);
  for (Affine& index : kernel.indices) replace_in(index);
  if (IsSort(kernel)) replace(kernel.stores[0].count);
  return test;
}

CaseBuilder::CaseBuilder(std::vector<Axis> axes, uint64_t seed) : random_(seed) {
  case_.kernel.axes = std::move(axes);
  case_.kernel.small_buffers = true;
}

Dims CaseBuilder::Over(const SmallVector<int>& axes) const {
  Dims strides(case_.kernel.axes.size(), 0);
  int64_t volume = 1;
  for (size_t i = axes.size(); i-- > 0;) {
    strides[axes[i]] = volume;
    volume *= std::max<int64_t>(case_.kernel.axes[axes[i]].extent.value(), 1);
  }
  return strides;
}

Dims CaseBuilder::Dense() const {
  AxisList all;
  for (size_t axis = 0; axis < case_.kernel.axes.size(); ++axis) all.push_back(axis);
  return Over(all);
}

Dims CaseBuilder::PerRow() const { return Over(ParallelAxes(case_.kernel)); }

Scalar CaseBuilder::Load(DType dtype, const Dims& strides, const Fill& fill) {
  return program_.Add(
      {.op = ScalarOp::kLoad, .dtype = dtype, .immediate = AddAccess(dtype, strides, 0, fill)});
}

Scalar CaseBuilder::Gather(DType dtype, const Dims& strides, Scalar offset, int64_t reach) {
  return program_.Add({ScalarOp::kLoad,
                       dtype,
                       {offset.id(), kNoNode, kNoNode},
                       AddAccess(dtype, strides, reach, nullptr)});
}

void CaseBuilder::Store(Scalar value, const Dims& strides) {
  case_.kernel.stores.push_back(
      {.access = AddAccess(value.dtype(), strides, 0, nullptr), .value = value.id()});
}

void CaseBuilder::StoreRow(Scalar value) {
  Store(value, PerRow());
  case_.kernel.stores.back().mode = Store::Mode::kRow;
}

void CaseBuilder::SumColumns(Scalar value, DType dtype, int64_t stride) {
  Dims strides(case_.kernel.axes.size(), 0);
  strides.back() = stride;
  case_.kernel.stores.push_back(
      {codegen::Store::Mode::kColumnSum, AddAccess(dtype, strides, 0, nullptr), value.id()});
}

void CaseBuilder::Scatter(codegen::Store::Mode mode, Scalar value, const Dims& strides,
                          Scalar offset, int64_t reach) {
  case_.kernel.stores.push_back(
      {mode, AddAccess(value.dtype(), strides, reach, nullptr), value.id(), offset.id()});
}

void CaseBuilder::Scan(codegen::Store::Mode mode, Scalar value, const Dims& strides) {
  Store(value, strides);
  case_.kernel.stores.back().mode = mode;
}

void CaseBuilder::Sort(Scalar key, const Dims& strides, int64_t count) {
  case_.kernel.stores.push_back({.mode = Store::Mode::kSort,
                                 .access = AddAccess(DType::kInt64, strides, 0, nullptr),
                                 .value = key.id(),
                                 .count = count});
}

Scalar CaseBuilder::Argument(Number value) {
  case_.numbers.push_back(value);
  return program_.Add(
      {.op = ScalarOp::kNumber, .dtype = value.dtype(), .immediate = case_.kernel.number_count++});
}

Scalar CaseBuilder::Index(const Dims& strides, int64_t offset) {
  case_.kernel.indices.push_back({offset, ToShape(strides)});
  return program_.Add({.op = ScalarOp::kIndex,
                       .dtype = DType::kInt64,
                       .immediate = std::ssize(case_.kernel.indices) - 1});
}

Scalar CaseBuilder::Reduce(ir::Reduction reduction, Scalar x) {
  return program_.Add(
      {ScalarOp::kReduce, x.dtype(), {x.id(), kNoNode, kNoNode}, static_cast<int64_t>(reduction)});
}

Scalar CaseBuilder::Checked(Scalar index, int64_t limit) {
  const Scalar holds = (index >= 0) & (index < limit);
  case_.kernel.checks.push_back({holds.id(), index.id(), index.Like(limit).id()});
  return Select(holds, index, 0);
}

Case CaseBuilder::Finish() {
  Kernel& kernel = case_.kernel;
  kernel.nodes = program_.nodes();
  std::vector<bool> used(kernel.nodes.size());
  const auto use = [&](ir::NodeId id) {
    if (id != kNoNode) used[id] = true;
  };
  for (const codegen::Store& store : kernel.stores) {
    for (const ir::NodeId id : {store.value, store.offset}) use(id);
  }
  for (const Check& check : kernel.checks) {
    for (const ir::NodeId id : {check.holds, check.value, check.limit}) use(id);
  }
  for (size_t id = used.size(); id-- > 0;) {
    if (used[id]) std::ranges::for_each(kernel.nodes[id].operands, use);
  }
  size_t next = 0;
  kernel = RewriteNodes(kernel, [&](ir::ScalarProgram& program, const ir::ScalarNode& node) {
    return used[next++] ? program.Add(node) : Scalar();
  });
  return std::move(case_);
}

int CaseBuilder::AddAccess(DType dtype, const Dims& strides, int64_t reach, const Fill& fill) {
  Kernel& kernel = case_.kernel;
  int64_t offset = 0;
  int64_t count = reach + 1;
  for (size_t axis = 0; axis < strides.size(); ++axis) {
    const int64_t steps = std::max<int64_t>(kernel.axes[axis].extent.value() - 1, 0);
    count += steps * std::abs(strides[axis]);
    if (strides[axis] < 0) offset -= steps * strides[axis];
  }
  Bytes& buffer = case_.buffers.emplace_back(count * ItemSize(dtype));
  for (int64_t i = 0; i < count; ++i) {
    (fill ? fill(i) : SmallNumber(dtype)).Store(dtype, &buffer[i * ItemSize(dtype)]);
  }
  kernel.accesses.push_back({static_cast<int>(kernel.buffers.size()), {offset, ToShape(strides)}});
  kernel.buffers.push_back(dtype);
  return static_cast<int>(kernel.accesses.size()) - 1;
}

Number CaseBuilder::SmallNumber(DType dtype) {
  const int64_t value = static_cast<int64_t>(random_() % 33) - 16;
  if (dtype == DType::kBool) return value > 0;
  return IsFloat(dtype) ? Number(static_cast<double>(value) / 4) : Number(value);
}

}  // namespace lamina::codegen::testing
