#include "frontend/dispatch/views.h"

#include "frontend/capture/choices.h"
#include "frontend/dispatch/dispatch.h"
#include "frontend/dispatch/resolution.h"
#include "frontend/dispatch/results.h"
#include "frontend/modes.h"
#include "ir/ops/views.h"
#include "runtime/base/size_oracle.h"

namespace lamina::frontend {
namespace {

bool IsTracked(const Tensor& tensor) { return CurrentModes().grad_enabled && RequiresGrad(tensor); }

Tensor MakeView(const Tensor& source, DType dtype, const Geometry& geometry) {
  Tensor view = dtype == source->dtype() ? MakeTensor(source->storage, dtype, geometry)
                                         : Reinterpret(source, dtype, geometry);
  const bool source_is_view = source->base && source->base->storage == source->storage;
  view->base = source_is_view ? source->base : source;
  view->epoch = view->base->epoch;
  view->hides_writes = source->hides_writes;
  view->tangent_key = source->tangent_key;
  view->is_frozen_view = (source_is_view && source->is_frozen_view) ||
                         (!CurrentModes().grad_enabled && RequiresGrad(source));
  return view;
}

std::optional<Geometry> Reshaped(const Geometry& geometry, const Shape& shape) {
  const std::optional<Shape> strides = ir::ReshapeStrides(geometry.sizes, geometry.strides, shape);
  if (!strides) return std::nullopt;
  return Geometry{shape, *strides, geometry.offset};
}

// The geometry of `view_as_real`, or of `view_as_complex` if the pairs lie side by side.
std::optional<Geometry> Regrouped(const TensorImpl& tensor) {
  MaterializeMemory(tensor);
  if (IsComplex(tensor.dtype())) return tensor.geometry.Split(2);
  Geometry geometry = tensor.geometry;
  if (!AreEqual(geometry.strides.back(), 1)) return std::nullopt;
  geometry.sizes.pop_back();
  geometry.strides.pop_back();
  const auto halve = [](Size& length) {
    const std::optional<Size> half = DivideEvenly(length, 2);
    length = half.value_or(1);
    return half.has_value();
  };
  for (int64_t dim = 0; dim < geometry.rank(); ++dim) {
    if (!halve(geometry.strides[dim]) && geometry.sizes[dim] != 1) return std::nullopt;
  }
  return halve(geometry.offset) ? std::optional(geometry) : std::nullopt;
}

// The last dimension grows or shrinks by the ratio of the item sizes.
Geometry InOtherItems(Geometry geometry, DType from, DType to) {
  if (ItemSize(from) == ItemSize(to)) return geometry;
  const Geometry given = geometry;
  const auto require = [&](bool holds, const auto&... rule) {
    Require(holds, ErrorKind::kRuntime, "view: to see ", from, " as ", to, ", ", rule...,
            ", but got sizes ", given.sizes, ", strides ", given.strides, " and offset ",
            given.offset);
  };
  require(given.rank() > 0 && AreEqual(given.strides.back(), 1),
          "there must be a last dimension, with stride 1");
  const auto scale = [&](Size& length) {
    const std::optional<Size> scaled = DivideEvenly(length * ItemSize(from), ItemSize(to));
    require(scaled.has_value(), "the last size, the other strides and the offset must be ",
            "divisible by ", ItemSize(to) / ItemSize(from));
    length = scaled.value_or(0);
  };
  scale(geometry.sizes.back());
  scale(geometry.offset);
  for (int64_t dim = 0; dim + 1 < geometry.rank(); ++dim) scale(geometry.strides[dim]);
  return geometry;
}

Shape WithInferredSize(const Tensor& tensor, const Shape& given) {
  Shape shape = Extents(given);
  Size* unknown = std::ranges::find(shape, -1);
  if (unknown == shape.end()) return shape;
  *unknown = 1;
  const std::optional<Size> size = DivideEvenly(tensor->geometry.count(), Product(shape));
  Require(size && !shape.contains(-1), ErrorKind::kRuntime, "shape ", given,
          " is invalid for a tensor of ", tensor->geometry.count(), " elements");
  *unknown = size.value_or(0);
  return Extents(shape);
}

}  // namespace

Tensor ApplyView(const ir::OpDef& op, const Tensors& operands, const ir::Attrs& attrs) {
  std::optional<ir::Attrs> extents;
  if (CurrentOracle() != nullptr) extents = WithExtents(op, attrs);
  const ir::Attrs& resolved = extents ? *extents : attrs;
  ir::Types types;
  for (const Tensor& operand : operands) types.push_back(operand->type());
  const ir::Signature signature(op, ir::RefsTo(types), resolved);
  ir::Types results = ir::Infer(signature);
  Product(results.front().shape);  // Raises if the number of elements overflows.

  Tensor source = operands.front();
  const DType dtype = results.front().dtype;
  std::optional<Geometry> geometry;
  if (op.kind == ir::OpKind::kView) {
    geometry = source->geometry.View(ir::ViewMap::FromAttrs(signature));
  } else {
    geometry = dtype == source->dtype() ? Reshaped(source->geometry, results.front().shape)
                                        : Regrouped(*source);
  }
  if (!geometry) {
    const Tensor copy =
        NewTensor(source->dtype(), Geometry::RowMajor(source->sizes()), source->device());
    CopyInto(copy, std::exchange(source, copy));
    geometry = Geometry::RowMajor(results.front().shape);
  }
  Tensor view = MakeView(source, dtype, *geometry);
  if (IsTracked(source))
    track_view(view, source,
               std::make_shared<OpForm>(&op, resolved, std::move(types), std::move(results)));
  return view;
}

void ViewsLayer(OpCall& call) {
  if (call.out) return ApplyThenCopy(call);
  call.results = {ApplyView(call.op, call.operands, call.attrs)};
}

Tensor View(const Tensor& tensor, const ir::ViewMap& map) {
  return ApplyView(ir::kView, {tensor}, map.ToAttrs());
}

Tensor AsStrided(const Tensor& tensor, Geometry geometry) {
  MaterializeMemory(*tensor);
  geometry.sizes = Extents(geometry.sizes);
  // A stride of 0 repeats elements, which changes what a write means.
  for (Size& stride : geometry.strides) stride = AreEqual(stride, 0) ? 0 : stride;
  const auto is_negative = [](Size value) { return value < 0; };
  Require(geometry.sizes.size() == geometry.strides.size() &&
              std::ranges::none_of(geometry.sizes, is_negative) &&
              std::ranges::none_of(geometry.strides, is_negative) && geometry.offset >= 0,
          ErrorKind::kRuntime, "as_strided: sizes ", geometry.sizes, ", strides ", geometry.strides,
          " and offset ", geometry.offset,
          " must not be negative, and there must be a stride for each size");
  Size last = geometry.offset;
  for (int64_t dim = 0; dim < geometry.rank(); ++dim)
    last += (geometry.sizes[dim] - 1) * geometry.strides[dim];
  const Size count = tensor->storage->CountOf(tensor->dtype());
  Require(geometry.count() == 0 || last < count, ErrorKind::kRuntime, "as_strided: sizes ",
          geometry.sizes, ", strides ", geometry.strides, " and offset ", geometry.offset,
          " are out of bounds for a storage of ", count, " elements");
  Tensor view = MakeView(tensor, tensor->dtype(), geometry);
  if (IsTracked(tensor)) track_view(view, tensor, nullptr);
  return view;
}

Tensor Reinterpret(const Tensor& tensor, DType dtype, const Geometry& geometry) {
  Storage& storage = *tensor->storage;
  if (storage.owner() != nullptr) {
    Require(reinterpret_cast<uintptr_t>(storage.data()) % ItemSize(PartType(dtype)) == 0,
            ErrorKind::kRuntime, "the memory is not aligned to the ", ItemSize(PartType(dtype)),
            " bytes of ", dtype, "; clone the tensor first");
  }
  storage.is_reinterpreted |= dtype != tensor->dtype();
  Tensor view = MakeTensor(tensor->storage, dtype, geometry);
  view->hides_writes = tensor->hides_writes;
  return view;
}

Tensor ViewAs(const Tensor& tensor, DType dtype) {
  MaterializeMemory(*tensor);
  return Reinterpret(tensor, dtype, InOtherItems(tensor->geometry, tensor->dtype(), dtype));
}

Tensor Reshape(const Tensor& tensor, const Shape& shape) {
  MaterializeStrides(*tensor);
  return ApplyView(ir::kReshape, {tensor}, {WithInferredSize(tensor, shape)});
}

Tensor ReshapeWithoutCopy(const Tensor& tensor, const Shape& shape) {
  MaterializeStrides(*tensor);
  const Shape full = WithInferredSize(tensor, shape);
  Require(!AreEqual(Product(full), tensor->geometry.count()) ||
              Reshaped(tensor->geometry, full).has_value(),
          ErrorKind::kRuntime,
          "view size is not compatible with the tensor's size and stride: sizes ", tensor->sizes(),
          " with strides ", tensor->geometry.strides, " cannot be seen as ", full,
          ". Use .reshape(...) instead.");
  return ApplyView(ir::kReshape, {tensor}, {full});
}

Tensor Permute(const Tensor& tensor, const Dims& order) {
  Dims dims;
  for (const int64_t dim : order) dims.push_back(ir::WrapDim(dim, tensor->rank()));
  Require(std::ranges::is_permutation(dims, ir::DimRange(0, tensor->rank())), ErrorKind::kRuntime,
          "permute: ", order, " must name each of the ", tensor->rank(), " dimensions once");
  return View(tensor, ir::ViewMap::Permutation(tensor->sizes(), dims));
}

Tensor Expand(const Tensor& tensor, const Shape& shape) {
  const Shape& from = tensor->sizes();
  Shape to = Extents(shape);
  const int64_t lead = std::ssize(to) - std::ssize(from);
  for (int64_t dim = 0; lead >= 0 && dim < std::ssize(from); ++dim) {
    if (to[lead + dim] == -1) to[lead + dim] = from[dim];
  }
  Require(
      ir::BroadcastsTo(from, to) && std::ranges::all_of(to, [](Size size) { return size >= 0; }),
      ErrorKind::kRuntime,
      "expand: only sizes of 1 can be expanded, and dimensions added in front, but got ", shape,
      " for ", from);
  return View(tensor, ir::ViewMap::Broadcast(from, to));
}

}  // namespace lamina::frontend
