// Subscripts that make or take bounded tensors.
#include "frontend/autograd/history.h"
#include "frontend/bounded/bounded_size.h"
#include "frontend/capture/host_access.h"
#include "frontend/capture/tape.h"
#include "frontend/dispatch/tensor_builder.h"
#include "frontend/indexing/indexed.h"
#include "ir/ops/creation.h"
#include "ir/ops/elementwise.h"
#include "ir/ops/gather.h"
#include "ir/ops/subscript.h"
#include "ir/ops/views.h"

namespace lamina::frontend {
namespace {

// A mask that can be used without its count. One that is bounded is false in its padding.
Tensor UsableMask(const Tensor& mask) {
  if (!IsPending(*mask) || mask->geometry.count() == 0) return nullptr;
  if (!mask->bounded) return mask;
  return Filled(mask, *mask->bounded->bounded_size, mask->bounded->dim, mask->rank(), 0);
}

// The mask of a subscript, if its padding is just where that of the tensor is.
Tensor UsableMask(const Indexed& indexed) {
  if (!indexed.has_one_mask()) return nullptr;
  const auto& own = indexed.indices.front()->bounded;
  const auto& theirs = indexed.view->bounded;
  if (own || theirs) {
    if (!own || !theirs || theirs->dim != indexed.dims.front() + own->dim ||
        !AreSame(*own->bounded_size, *theirs->bounded_size)) {
      return nullptr;
    }
  }
  return UsableMask(indexed.indices.front());
}

// The bounded size that every index is a vector of.
std::shared_ptr<const BoundedSize> SharedSize(const Indexed& indexed) {
  const auto& first = indexed.indices.front()->bounded;
  if (!first || indexed.view->bounded || indexed.view->geometry.count() == 0) return nullptr;
  const bool is_shared = std::ranges::all_of(indexed.indices, [&](const Tensor& index) {
    return index->bounded && index->rank() == 1 && IsInteger(index->dtype()) &&
           AreSame(*index->bounded->bounded_size, *first->bounded_size);
  });
  return is_shared ? first->bounded_size : nullptr;
}

// Where the indices' dimension goes in the result.
int64_t BlockDim(const Dims& dims) {
  return dims.back() - dims.front() + 1 == std::ssize(dims) ? dims.front() : 0;
}

// The shape with the dimensions that a mask covers as one.
Shape Merged(const Shape& sizes, int64_t first, int64_t count, Size size) {
  Shape shape(sizes.begin(), sizes.begin() + first);
  shape.push_back(size);
  shape.append(sizes.begin() + first + count, sizes.end());
  return shape;
}

ir::Value AlongDims(ir::Value value, int64_t first, int64_t rank) {
  return ir::Unsqueeze(value, ir::DimRange(value.rank(), rank - first));
}

// Stops the gradient of the padding, which is not zero if something there is infinite.
Tensor PaddedCopy(Tensor tensor, const std::shared_ptr<const BoundedSize>& bounded_size,
                  int64_t dim) {
  if (RequiresGrad(tensor)) tensor = Filled(tensor, *bounded_size, dim, tensor->rank(), 1);
  return WithBoundedSize(std::move(tensor), bounded_size, dim);
}

// Whether `value` broadcasts to `shape`, in which the size at `dim` is left open.
bool FitsAround(const TensorImpl& value, Shape shape, int64_t dim) {
  const int64_t own = dim - (std::ssize(shape) - value.rank());
  if (own >= 0 && own < value.rank()) shape[dim] = value.sizes()[own];
  return (!value.bounded || value.bounded->dim == own) &&
         ir::BroadcastsTo(ToShape(value.sizes()), shape);
}

bool SetUnderMask(const Indexed& indexed, const Tensor& mask, const Tensor& value) {
  const Tensor& target = indexed.view;
  const int64_t dim = indexed.dims.front();
  Shape shape = Merged(target->sizes(), dim, mask->rank(), 1);
  if (!FitsAround(*value, shape, dim) || value->geometry.count() == 0) return false;
  const int64_t own = dim - (std::ssize(shape) - value->rank());
  const Size rows = own >= 0 ? value->sizes()[own] : 1;
  shape[dim] = rows;

  const std::shared_ptr<const BoundedSize> bounded_size = SizeOfMask(mask);
  TensorBuilder builder;
  ir::Value row =
      ir::Minimum(builder.Wrap(bounded_size->ranks), ir::SizeValue(builder.Wrap(mask), rows - 1));
  if (value->bounded ? !AreSame(*value->bounded->bounded_size, *bounded_size) : rows != 1) {
    const ir::Value count = builder.Wrap(bounded_size->count);
    const ir::Value given = value->bounded
                                ? builder.Wrap(value->bounded->bounded_size->count)
                                : ir::ConvertTo(ir::SizeValue(count, rows), count.type());
    ir::Check(ir::Eq(given, count) | ir::Eq(given, 1), given, count, ErrorKind::kRuntime,
              "shape mismatch: a value of length {value} cannot be assigned to the {limit} "
              "elements that a mask selects");
    row = ir::Where(ir::Eq(given, 1), 0, row);
  }
  Dims axes = ir::DimRange(0, dim);
  axes.push_back(ir::kIndexed);
  for (int64_t axis = dim + mask->rank(); axis < target->rank(); ++axis) axes.push_back(axis);
  const ir::Value table = ir::BroadcastTo(
      ir::Cast(builder.Wrap(MoveTo(value, target->device())), target->dtype()), shape);
  row = AlongDims(ir::Reshape(row, ToShape(mask->sizes())), dim, target->rank());
  const ir::Value spread = ir::Gather(table, axes, {row}, ToShape(target->sizes()));
  Apply(ir::kWhere,
        {builder.Unwrap(AlongDims(builder.Wrap(mask), dim, target->rank())), builder.Unwrap(spread),
         target},
        {}, target);
  return true;
}

// The padding is written to a row that is added for it.
bool SetAtSelected(const Indexed& indexed, const BoundedSize& bounded_size, const Tensor& value) {
  const Tensor& target = indexed.view;
  const int64_t first = indexed.dims.front();
  Shape shape;
  for (int64_t dim = 0; dim < target->rank(); ++dim) {
    if (dim == BlockDim(indexed.dims)) shape.push_back(1);
    if (!indexed.dims.contains(dim)) shape.push_back(target->sizes()[dim]);
  }
  const bool fits = value->bounded ? FitsAround(*value, shape, BlockDim(indexed.dims)) &&
                                         AreSame(*value->bounded->bounded_size, bounded_size)
                                   : ir::BroadcastsTo(ToShape(value->sizes()), shape);
  if (!fits) return false;

  TensorBuilder builder;
  const ir::Value whole = builder.Wrap(target);
  ir::Values operands = {ir::Apply(ir::kCat, {whole, ir::Slice(whole, first, 0, 1)}, {first}),
                         builder.Wrap(value)};
  for (const Tensor& index : indexed.indices)
    operands.push_back(builder.Wrap(Filled(index, bounded_size, 0, 1, 0)));
  const Size length = target->sizes()[first];
  operands[2] = ir::Where(builder.Wrap(bounded_size.is_used),
                          ir::CheckedIndex(operands[2], length, ir::NegativeIndex::kCountsFromEnd,
                                           ErrorKind::kIndex, Str("for dimension ", first)),
                          ir::SizeValue(whole, length));
  const ir::Value written = ir::Apply(ir::kSetItem, operands, {indexed.dims});
  CopyInto(target, builder.Unwrap(ir::Slice(written, first, 0, length)));
  return true;
}

}  // namespace

Tensor GetSelected(const Indexed& indexed) {
  const Override as_they_are(CurrentModes().ignores_bounded_sizes, true);
  if (const std::shared_ptr<const BoundedSize> bounded_size = SharedSize(indexed)) {
    Tensors operands = {indexed.view};
    for (const Tensor& index : indexed.indices)
      operands.push_back(Filled(index, *bounded_size, 0, 1, 0));
    return PaddedCopy(Apply(ir::kGetItem, std::move(operands), {indexed.dims}).front(),
                      bounded_size, BlockDim(indexed.dims));
  }
  const Tensor mask = UsableMask(indexed);
  if (!mask) return nullptr;
  const std::shared_ptr<const BoundedSize> bounded_size = SizeOfMask(mask);
  const int64_t dim = indexed.dims.front();
  const Shape shape = Merged(indexed.view->sizes(), dim, mask->rank(), mask->geometry.count());
  const int64_t rank = std::ssize(shape);
  TensorBuilder builder;
  const ir::Value rows =
      ir::Gather(ir::Reshape(builder.Wrap(indexed.view), shape), ir::IndexedAlong(dim, rank),
                 {AlongDims(builder.Wrap(bounded_size->positions), dim, rank)}, shape);
  return PaddedCopy(builder.Unwrap(rows), bounded_size, dim);
}

bool SetSelected(const Indexed& indexed, const Tensor& value) {
  const Override as_they_are(CurrentModes().ignores_bounded_sizes, true);
  if (const std::shared_ptr<const BoundedSize> bounded_size = SharedSize(indexed))
    return SetAtSelected(indexed, *bounded_size, value);
  const Tensor mask = UsableMask(indexed);
  if (!mask) return false;
  if (value->bounded ||
      !ir::IsUniformUnderMask(ToShape(value->sizes()), ToShape(indexed.view->sizes()),
                              indexed.dims.front(), mask->rank())) {
    return SetUnderMask(indexed, mask, value);
  }
  Apply(ir::kSetItem, {indexed.view, value, mask}, {indexed.dims}, indexed.view);
  return true;
}

Tensor Nonzero(const Tensor& tensor) {
  const Tensor given = HasPendingSize(*tensor) ? tensor : Resolved(tensor);
  const Tensor mask = given->rank() > 0 ? UsableMask(given) : nullptr;
  if (!mask) return FindNonzero(given);
  const std::shared_ptr<const BoundedSize> bounded_size = SizeOfMask(mask);
  const Geometry row_major = Geometry::RowMajor(mask->sizes());
  TensorBuilder builder;
  const ir::Value flat = ir::Unsqueeze(builder.Wrap(bounded_size->positions), {1});
  ir::Values columns;
  for (int64_t dim = 0; dim < mask->rank(); ++dim) {
    columns.push_back(ir::Quotient(flat, ir::SizeValue(flat, row_major.strides[dim])) %
                      ir::SizeValue(flat, row_major.sizes[dim]));
  }
  return WithBoundedSize(builder.Unwrap(ir::Apply(ir::kCat, columns, {1})), bounded_size, 0);
}

}  // namespace lamina::frontend
