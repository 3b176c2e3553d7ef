#include "frontend/autograd/view_nodes.h"

#include "frontend/dispatch/dispatch.h"
#include "frontend/dispatch/tensor_builder.h"
#include "frontend/dispatch/views.h"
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

}  // namespace

Tensors StridedReadNode::Backward(Tensors grads, const NeedsGrad& /*needs*/) {
  const Size start = Min(whole_.offset, view_.offset);
  const Size end = Max(whole_.offset + whole_.span(), view_.offset + view_.span());
  TensorBuilder builder;
  const ir::Value grad = builder.Wrap(grads.front());
  // For each element of that vector, the sum over the positions of `geometry` that show it.
  const auto sum_by_element = [&](ir::Value values, const Geometry& geometry) {
    const ir::Attrs attrs = FlatMap(geometry, start).ToAttrs();
    const ir::Call view(builder, ir::kView,
                        {builder.Placeholder(values.type().With(Shape{end - start}))}, attrs);
    const ir::Value sums = ir::kView.gradient({view, {.grads = {values}, .needs = {true}}}).front();
    return ir::View(sums, FlatMap(whole_, start));
  };
  const ir::Value sums = sum_by_element(grad, view_);
  if (!whole_.MayOverlapItself()) return {builder.Unwrap(sums)};
  // Positions that are one element share its gradient evenly.
  const ir::Value ones = ir::Full(builder, sums.type().With(ComputeType(sums.dtype())), 1);
  return {builder.Unwrap(sums / sum_by_element(ones, whole_))};
}

Tensors ViewWriteNode::Backward(Tensors grads, const NeedsGrad& needs) {
  const Tensor& grad = grads.front();
  const Tensor rest = NewTensor(grad->dtype(), {whole_.sizes, whole_.strides}, grad->device());
  CopyInto(rest, grad);
  const Tensor part = AsStrided(rest, {view_.sizes, view_.strides, view_.offset - whole_.offset});
  Tensor written = Apply(ir::kClone, {part}).front();
  if (!needs[0]) return {nullptr, std::move(written)};
  CopyInto(part, WrapNumber(0, /*is_literal=*/true));
  return {rest, std::move(written)};
}

}  // namespace lamina::frontend
