// Sorting, and searching what is sorted. NaN counts as the greatest value, and ties keep their
// order.
#include "ir/ops/sort.h"

#include "ir/ops/batching.h"
#include "ir/ops/creation.h"
#include "ir/ops/gather.h"
#include "ir/ops/host_array.h"
#include "ir/ops/scalar_math.h"
#include "runtime/cpu/routines/lanes.h"

namespace lamina::ir {
namespace {

Types InferArgsort(const Signature& op) {
  const Shape& count = op.Sizes("count");
  TensorType positions = op.type(0).With(DType::kInt64);
  Size& size = positions.shape[LaneDim(op)];
  op.Require(MayBeAtMost(size, INT32_MAX), "a dimension to sort can have at most ", INT32_MAX,
             " elements, but got ", size);
  op.Require(count.size() == 1 && MayBeAtMost(0, count[0]) && MayBeAtMost(count[0], size),
             "cannot select ", count, " of ", size, " elements");
  size = count[0];
  return {positions};
}

// The positions along `dim` of the first `count` elements in sorted order.
const OpDef& kArgsort = Define({
    .name = "argsort",
    .kind = OpKind::kSort,
    .attrs = {kLaneDimAttr, {"descending"}, {"count", AttrKind::kSizes}},
    .infer = InferArgsort,
});

// Those elements, and their positions.
const OpDef& kSort = Define({
    .name = "sort",
    .attrs = kArgsort.attrs,
    .infer =
        [](const Signature& op) {
          const TensorType positions = InferArgsort(op)[0];
          return Types{positions.With(op.type(0).dtype), positions};
        },
    .expand =
        [](const Call& op) {
          const Value positions = Apply(kArgsort, op.inputs(), op.attrs());
          const Dims axes = IndexedAlong(LaneDim(op), positions.rank());
          return Values{Gather(op.input(0), axes, {positions}, positions.shape()), positions};
        },
    .gradient =
        [](const Backward& b) {
          const Dims axes = IndexedAlong(LaneDim(b), b.type(0).rank());
          return Values{Scatter(ZerosLike(b.input(0)), b.grad(), axes, {b.output(1)})};
        },
});

void RunSearch(const Signature& op, HostArrays arrays) {
  ForEachLane(arrays, op.type(0).rank() - 1,
              [&](HostArrays lanes) { runtime::SearchSorted(lanes, op.Flag("right")); });
}

// (sorted [..., n], values [..., m]): how many entries lie before each value, with its equals if
// `right`.
const OpDef& kSearchSorted = Define({
    .name = "searchsorted",
    .operands = 2,
    .attrs = {{"right"}},
    .infer =
        [](const Signature& op) {
          const TensorType& sorted = op.type(0);
          const TensorType& values = op.type(1);
          op.Require(sorted.rank() > 0 && sorted.rank() == values.rank() &&
                         sorted.dtype == values.dtype &&
                         MayEqual(Shape(sorted.shape.begin(), sorted.shape.end() - 1),
                                  Shape(values.shape.begin(), values.shape.end() - 1)),
                     "the sequence and the values may differ only in their last size, but got ",
                     sorted, " and ", values);
          return Types{values.With(DType::kInt64)};
        },
    .host = RunSearch,
    .batch = BatchAsLeadingDim,
});

}  // namespace

Scalar SortKey(Scalar x, bool descending) {
  if (descending) return ~SortKey(x, false);
  const DType dtype = ItemSize(x.dtype()) == 8 ? DType::kInt64 : DType::kInt32;
  // Flipping the top bit turns the order of unsigned integers into that of signed ones.
  if (IsUnsigned(x.dtype()) && ItemSize(x.dtype()) >= 4) return Cast(x, dtype) ^ Lowest(dtype);
  if (!IsFloat(x.dtype())) return Cast(x, dtype);
  x = Cast(x, ComputeType(x.dtype()));
  const Scalar magnitude = Bitcast(Abs(x), dtype);
  return Select(IsNan(x), Highest(dtype), Select(x < 0, -magnitude, magnitude));
}

}  // namespace lamina::ir
