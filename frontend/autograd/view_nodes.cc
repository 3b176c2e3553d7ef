#include "frontend/autograd/view_nodes.h"

#include "frontend/dispatch/dispatch.h"
#include "frontend/dispatch/tensor_builder.h"
#include "frontend/dispatch/views.h"
#include "ir/ops/complex.h"
#include "ir/ops/creation.h"
#include "ir/ops/elementwise.h"
#include "ir/ops/views.h"

namespace lamina::frontend {
namespace {

// The view as a map into a vector that starts at element `start` of the storage.
ir::ViewMap FlatMap(const Geometry& view, Size start) {
  ir::ViewMap map{.offsets = {view.offset - start}};
  for (int64_t dim = 0; dim < view.rank(); ++dim) map.Append(view.sizes[dim], 0, view.strides[dim]);
  return map;
}

Tensor ApplyIf(bool holds, const ir::OpDef& op, const Tensor& tensor) {
  return holds ? Apply(op, {tensor}).front() : tensor;
}

}  // namespace

StridedPart::StridedPart(const TensorImpl& tensor, DType view_dtype, const Geometry& view_geometry)
    : whole_as_pairs(IsComplex(tensor.dtype()) && !IsComplex(view_dtype)),
      view_as_pairs(IsComplex(view_dtype) && !IsComplex(tensor.dtype())),
      whole(whole_as_pairs ? tensor.geometry.Split(2) : tensor.geometry),
      view(view_as_pairs ? view_geometry.Split(2) : view_geometry) {}

Tensors StridedReadNode::Backward(Tensors grads, const NeedsGrad& /*needs*/) {
  const auto& [whole_as_pairs, view_as_pairs, whole, view] = part_;
  const Size start = Min(whole.offset, view.offset);
  const Size end = Max(whole.offset + whole.span(), view.offset + view.span());
  TensorBuilder builder;
  const ir::Value grad = builder.Wrap(ApplyIf(view_as_pairs, ir::kViewAsReal, grads.front()));
  // For each element of that vector, the sum over the positions of `geometry` that show it.
  const auto sum_by_element = [&](ir::Value values, const Geometry& geometry) {
    const ir::Attrs attrs = FlatMap(geometry, start).ToAttrs();
    const ir::Call call(builder, ir::kView,
                        {builder.Placeholder(values.type().With(Shape{end - start}))}, attrs);
    const ir::Value sums = ir::kView.gradient({call, {.grads = {values}, .needs = {true}}}).front();
    return ir::View(sums, FlatMap(whole, start));
  };
  ir::Value sums = sum_by_element(grad, view);
  if (whole.MayOverlapItself()) {
    // Positions that are one element share its gradient evenly.
    const ir::Value ones = ir::Full(builder, sums.type().With(ComputeType(sums.dtype())), 1);
    sums = sums / sum_by_element(ones, whole);
  }
  return {ApplyIf(whole_as_pairs, ir::kViewAsComplex, builder.Unwrap(sums))};
}

Tensors ViewWriteNode::Backward(Tensors grads, const NeedsGrad& needs) {
  const auto& [whole_as_pairs, view_as_pairs, whole, view] = part_;
  const Tensor grad = ApplyIf(whole_as_pairs, ir::kViewAsReal, grads.front());
  const Tensor rest = NewTensor(grad->dtype(), {whole.sizes, whole.strides}, grad->device());
  CopyInto(rest, grad);
  const Tensor part = AsStrided(rest, {view.sizes, view.strides, view.offset - whole.offset});
  Tensor written = ApplyIf(view_as_pairs, ir::kViewAsComplex, Apply(ir::kClone, {part}).front());
  if (!needs[0]) return {nullptr, std::move(written)};
  CopyInto(part, WrapNumber(0, /*is_literal=*/true));
  return {ApplyIf(whole_as_pairs, ir::kViewAsComplex, rest), std::move(written)};
}

}  // namespace lamina::frontend
