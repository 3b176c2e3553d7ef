#include "codegen/lowering/kernel_builder.h"

#include "codegen/kernel/analysis.h"
#include "ir/ops/scalar_math.h"

namespace lamina::codegen {
namespace {

template <typename Items, typename Item>
int Intern(Items& items, const Item& item) {
  const auto position = static_cast<int>(std::ranges::find(items, item) - items.begin());
  if (position == std::ssize(items)) items.push_back(item);
  return position;
}

}  // namespace

KernelBuilder::KernelBuilder(std::vector<Axis> axes, Dims order)
    : order_(std::move(order)), kernel_{.axes = std::move(axes)} {}

Coordinate KernelBuilder::Fixed(Size position) const {
  return {.affine = {position, Shape(kernel_.axes.size())}};
}

Coordinate KernelBuilder::Along(int64_t axis) const {
  Coordinate coordinate = Fixed(0);
  coordinate.affine.strides[axis] = 1;
  return coordinate;
}

void KernelBuilder::Accumulate(Coordinate& sum, const Coordinate& coordinate, Size factor) {
  if (factor == 0) return;
  sum.affine.offset += coordinate.affine.offset * factor;
  for (size_t axis = 0; axis < kernel_.axes.size(); ++axis) {
    sum.affine.strides[axis] += coordinate.affine.strides[axis] * factor;
  }
  if (!coordinate.computed) return;
  const ir::Scalar term =
      factor == 1 ? *coordinate.computed : *coordinate.computed * ValueOf(factor);
  sum.computed = sum.computed ? *sum.computed + term : term;
}

Index KernelBuilder::Spanning(const Shape& shape, const Dims& axes) const {
  Index index;
  const int64_t* axis = axes.begin();
  for (const Size size : shape) index.push_back(size == 1 ? Fixed(0) : Along(*axis++));
  return index;
}

ir::Scalar KernelBuilder::ValueOf(const Coordinate& coordinate) {
  const Affine& affine = coordinate.affine;
  const bool is_constant =
      affine.offset.is_static() && affine.strides == Shape(kernel_.axes.size());
  if (is_constant && affine.offset == 0 && coordinate.computed) return *coordinate.computed;
  const ir::Scalar value = is_constant
                               ? program_.Constant(affine.offset.value(), DType::kInt64)
                               : program_.Add({.op = ir::ScalarOp::kIndex,
                                               .dtype = DType::kInt64,
                                               .immediate = Intern(kernel_.indices, affine)});
  return coordinate.computed ? value + *coordinate.computed : value;
}

KernelBuilder::Element KernelBuilder::Locate(const runtime::TensorRef& tensor, const Index& index) {
  Coordinate element = Fixed(0);
  for (size_t dim = 0; dim < index.size(); ++dim) {
    if (tensor.sizes[dim] != 1) Accumulate(element, index[dim], tensor.strides[dim]);
  }
  // The first offset goes into the address, so that slices of one tensor share a kernel.
  auto buffer = std::ranges::find(buffers_, &tensor, [](const auto& entry) { return entry.first; });
  if (buffer == buffers_.end()) {
    buffer = buffers_.emplace(buffer, &tensor, element.affine.offset);
    kernel_.buffers.push_back(tensor.dtype);
    step_.buffers.push_back(tensor.address);
    step_.buffers.back().byte_offset += element.affine.offset * ItemSize(tensor.dtype);
  }
  element.affine.offset += -buffer->second;
  return {
      Intern(kernel_.accesses, Access{static_cast<int>(buffer - buffers_.begin()), element.affine}),
      element.computed ? element.computed->id() : ir::kNoNode};
}

ir::Scalar KernelBuilder::Load(const runtime::TensorRef& tensor, const Index& index) {
  const Element element = Locate(tensor, index);
  return program_.Add({ir::ScalarOp::kLoad,
                       tensor.dtype,
                       {element.computed_offset, ir::kNoNode, ir::kNoNode},
                       element.access});
}

ir::Scalar KernelBuilder::LoadNumber(int position, DType dtype) {
  return program_.Add(
      {.op = ir::ScalarOp::kNumber, .dtype = dtype, .immediate = Intern(step_.numbers, position)});
}

void KernelBuilder::Write(const runtime::TensorRef& tensor, const Index& index, ir::Scalar value,
                          Store::Mode mode, Size count) {
  const Element element = Locate(tensor, index);
  kernel_.stores.push_back({mode, element.access, value.id(), element.computed_offset, count});
}

void KernelBuilder::Check(ir::Scalar holds, ir::Scalar value, ir::Scalar limit,
                          runtime::CheckMessage message) {
  kernel_.checks.push_back({holds.id(), value.id(), limit.id()});
  step_.checks.push_back(std::move(message));
}

std::vector<Affine*> KernelBuilder::Affines() {
  std::vector<Affine*> affines;
  affines.reserve(kernel_.accesses.size() + kernel_.indices.size());
  for (Access& access : kernel_.accesses) affines.push_back(&access.element);
  for (Affine& index : kernel_.indices) affines.push_back(&index);
  return affines;
}

void KernelBuilder::NestAxes() {
  const auto permute = [&](auto& items) {
    const auto original = items;
    for (size_t level = 0; level < order_.size(); ++level) items[level] = original[order_[level]];
  };
  permute(kernel_.axes);
  for (Affine* affine : Affines()) permute(affine->strides);
}

void KernelBuilder::MergeAxes(std::optional<Size> last) {
  const std::vector<Affine*> affines = Affines();
  for (int64_t inner = std::ssize(kernel_.axes) - 1; inner > 0; --inner) {
    const int64_t outer = inner - 1;
    const Size extent = kernel_.axes[inner].extent;
    if (inner + 1 == std::ssize(kernel_.axes) && extent == last) continue;
    const auto steps_evenly = [&](const Affine* affine) {
      return affine->strides[outer] == affine->strides[inner] * extent;
    };
    if (kernel_.axes[outer].sequential != kernel_.axes[inner].sequential ||
        !std::ranges::all_of(affines, steps_evenly)) {
      continue;
    }
    kernel_.axes[inner].extent *= kernel_.axes[outer].extent;
    kernel_.axes.erase(kernel_.axes.begin() + outer);
    for (Affine* affine : affines) affine->strides.erase(affine->strides.begin() + outer);
  }
}

// Each point must use the contraction's element at that point and no other, and run along the rows
// of all other tensors too.
bool KernelBuilder::Follows(const ContractionResult& contraction) const {
  if (kernel_.axes.empty() || kernel_.axes.back() != Axis{contraction.columns} ||
      !kernel_.checks.empty())
    return false;
  // It is a plain loop, or it reduces all rows.
  const bool reduces = kernel_.axes.front().sequential;
  const auto is_usual = [](const Store& it) {
    return it.mode == Store::Mode::kPoint || it.mode == Store::Mode::kRow;
  };
  if (SequentialAxes(kernel_).size() != (reduces ? kernel_.axes.size() - 1 : 0) ||
      !std::ranges::all_of(kernel_.stores, is_usual))
    return false;
  Affine own = {0, Shape(kernel_.axes.size())};
  Size count = 1;
  for (size_t axis = kernel_.axes.size(); axis-- > 0;)
    own.strides[axis] = std::exchange(count, count * kernel_.axes[axis].extent);
  const auto is_product = [&](int64_t access) {
    return step_.buffers[kernel_.accesses[access].buffer].buffer == contraction.address.buffer;
  };
  bool reads_product = false;
  for (const ir::ScalarNode& node : kernel_.nodes) {
    if (node.op != ir::ScalarOp::kLoad || !is_product(node.immediate)) continue;
    if (node.operands[0] != ir::kNoNode) return false;
    reads_product = true;
  }
  for (int64_t access = 0; access < std::ssize(kernel_.accesses); ++access) {
    const auto& [buffer, element] = kernel_.accesses[access];
    if (element.strides.back() != 0 && element.strides.back() != 1) return false;
    if (is_product(access) &&
        (element != own || kernel_.buffers[buffer] != contraction.dtype ||
         step_.buffers[buffer].byte_offset != contraction.address.byte_offset)) {
      return false;
    }
  }
  return reads_product && count == contraction.rows * contraction.columns;
}

void KernelBuilder::KeepUsedNodes() {
  std::vector<ir::NodeId*> roots;
  for (Store& store : kernel_.stores) roots.insert(roots.end(), {&store.value, &store.offset});
  for (auto& check : kernel_.checks)
    roots.insert(roots.end(), {&check.holds, &check.value, &check.limit});
  std::erase_if(roots, [](const ir::NodeId* root) { return *root == ir::kNoNode; });

  const std::vector<ir::ScalarNode>& nodes = program_.nodes();
  std::vector<bool> is_used(nodes.size());
  for (const ir::NodeId* root : roots) is_used[*root] = true;
  for (size_t id = nodes.size(); id-- > 0;) {
    for (const ir::NodeId operand : nodes[id].operands) {
      if (is_used[id] && operand != ir::kNoNode) is_used[operand] = true;
    }
  }
  std::vector<ir::NodeId> new_ids(nodes.size(), ir::kNoNode);
  for (size_t id = 0; id < nodes.size(); ++id) {
    if (!is_used[id]) continue;
    new_ids[id] = static_cast<ir::NodeId>(kernel_.nodes.size());
    for (ir::NodeId& operand : kernel_.nodes.emplace_back(nodes[id]).operands) {
      if (operand != ir::kNoNode) operand = new_ids[operand];
    }
  }
  for (ir::NodeId* root : roots) *root = new_ids[*root];
}

// Each size that is not constant gets a symbol of its own, whatever it is equal to, so that the
// kernel serves other sizes too. So does the outermost extent of a plain loop: it only bounds the
// range that the cores share out.
void KernelBuilder::Parameterize() {
  const auto abstract = [&](Size& size) {
    step_.symbols.push_back(std::exchange(size, Size::Symbol(kernel_.symbol_count++)));
  };
  const bool is_plain_loop = std::ranges::none_of(kernel_.axes, &Axis::sequential);
  for (Axis& axis : kernel_.axes) {
    if (!axis.extent.is_static() || (is_plain_loop && &axis == kernel_.axes.data()))
      abstract(axis.extent);
  }
  for (Store& store : kernel_.stores) {
    if (!store.count.is_static()) abstract(store.count);
  }
  // Equal strides do share a symbol, which saves registers.
  const int first_stride = kernel_.symbol_count;
  const auto share = [&](Size& size) {
    if (size.is_static()) return;
    const Size* known = std::find(step_.symbols.begin() + first_stride, step_.symbols.end(), size);
    if (known == step_.symbols.end()) return abstract(size);
    size = Size::Symbol(static_cast<int>(known - step_.symbols.begin()));
  };
  for (Affine* affine : Affines()) {
    share(affine->offset);
    for (Size& stride : affine->strides) share(stride);
  }
}

KernelCall KernelBuilder::Finish(const std::optional<ContractionResult>& contraction) && {
  NestAxes();
  KeepUsedNodes();
  if (contraction) {
    MergeAxes(contraction->columns);
    if (Follows(*contraction)) {
      using enum runtime::KernelStep::Follows;
      kernel_.is_epilogue = !kernel_.axes.front().sequential;
      step_.follows = kernel_.is_epilogue ? kByBlocks : kByPieces;
    }
  }
  if (!kernel_.is_epilogue) MergeAxes();
  for (const Store& store : kernel_.stores)
    Intern(step_.written, kernel_.accesses[store.access].buffer);
  Parameterize();
  kernel_.number_count = static_cast<int>(step_.numbers.size());
  return {std::move(kernel_), std::move(step_)};
}

}  // namespace lamina::codegen
