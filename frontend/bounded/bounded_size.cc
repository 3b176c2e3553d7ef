#include "frontend/bounded/bounded_size.h"

#include "frontend/capture/host_access.h"
#include "frontend/capture/tape.h"
#include "frontend/dispatch/tensor_builder.h"
#include "frontend/dispatch/views.h"
#include "ir/ops/creation.h"
#include "ir/ops/elementwise.h"
#include "ir/ops/views.h"

namespace lamina::frontend {
namespace {

Tensor WithoutPadding(const Tensor& tensor) {
  const auto& [bounded_size, dim] = *tensor->bounded;
  Materialize(*bounded_size->count, Access::kRead,
              "it needs the size of a tensor that a mask has selected; "
              "keep all the elements, and use `where` or `masked_fill`");
  const int64_t count = Item(bounded_size->count).ToInt();
  // The tensor has its history from when it was made, whatever the mode is now.
  const Override grad_mode(CurrentModes().grad_enabled, true);
  Tensor view =
      View(tensor, ir::ViewMap::Slice(ToShape(tensor->sizes()), dim, 0,
                                      std::clamp<int64_t>(count, 0, tensor->sizes()[dim].value())));
  if (tensor->base || view->geometry.is_dense()) return view;
  if (Tape* tape = CurrentModes().tape; tape != nullptr && tape->InSpeculativeTrace())
    tape->Break("it is the first to use a tensor that a mask has selected");
  return tensor->stands_for = Apply(ir::kClone, {view}).front();
}

}  // namespace

std::shared_ptr<const BoundedSize> SizeOfMask(const Tensor& mask) {
  static const ir::OpDef& compact_mask = *ir::FindOp("compact_mask");
  TensorBuilder builder;
  const Size length = mask->geometry.count();
  // A copy, since the mask may be overwritten.
  const ir::Value flat =
      ir::Reshape(ir::Apply(ir::kCast, {builder.Wrap(Detach(mask))}, {DType::kBool}), {length});
  const ir::Attrs none;
  const ir::Values found = compact_mask.expand(ir::Call(builder, compact_mask, {flat}, none));
  const ir::Value is_used = ir::Iota(flat, length) < found[0];
  const Tensors parts = builder.Unwrap(ir::Values{flat, found[0], is_used, found[1], found[2]});
  return std::make_shared<BoundedSize>(parts[0], parts[1], parts[2], parts[3], parts[4]);
}

bool AreSame(const BoundedSize& a, const BoundedSize& b) {
  return &a == &b || CurrentModes().tape->AreSame(*a.mask, *b.mask);
}

bool HasPendingSize(const TensorImpl& tensor) {
  return tensor.bounded && IsPending(*tensor.bounded->bounded_size->count);
}

Tensor Resolved(Tensor tensor) {
  if (tensor->bounded && !tensor->stands_for) return WithoutPadding(tensor);
  while (tensor->stands_for) tensor = Tensor(tensor->stands_for);
  return tensor;
}

Tensor WithBoundedSize(Tensor tensor, std::shared_ptr<const BoundedSize> bounded_size,
                       int64_t dim) {
  InstallLayer(Layer::kBoundedSizes, BoundedSizesLayer);
  tensor->bounded = std::make_unique<TensorImpl::BoundedDim>(std::move(bounded_size), dim);
  return tensor;
}

Tensor Filled(const Tensor& tensor, const BoundedSize& bounded_size, int64_t dim, int64_t rank,
              Number filler) {
  const Override as_they_are(CurrentModes().ignores_bounded_sizes, true);
  TensorBuilder builder;
  const ir::Value is_used =
      ir::AlongDim(builder.Wrap(MoveTo(bounded_size.is_used, tensor->device())), dim, rank);
  return builder.Unwrap(
      ir::Where(is_used, builder.Wrap(tensor), filler.RoundedTo(tensor->dtype())));
}

bool KeepsBoundedRows(const TensorImpl& tensor, const Shape& shape) {
  if (!tensor.bounded || tensor.bounded->dim != 0 || shape.empty() || shape.front() != -1)
    return false;
  const Shape row(shape.begin() + 1, shape.end());
  return tensor.geometry.count() > 0 && !row.contains(-1) &&
         Product(row) * tensor.sizes().front() == tensor.geometry.count() &&
         ir::IsDense(tensor.sizes(), tensor.geometry.strides, ir::DimRange(0, tensor.rank()));
}

bool HaveSameShape(const Tensor& a, const Tensor& b) {
  if (a->rank() != b->rank()) return false;
  if (HasPendingSize(*a) && HasPendingSize(*b) && a->sizes() == b->sizes() &&
      a->bounded->dim == b->bounded->dim &&
      AreSame(*a->bounded->bounded_size, *b->bounded->bounded_size)) {
    return true;
  }
  return AreEqual(Resolved(a)->sizes(), Resolved(b)->sizes());
}

}  // namespace lamina::frontend
