#include "ir/ops/gather.h"

#include "ir/ops/creation.h"
#include "ir/ops/elementwise.h"

namespace lamina::ir {
namespace {

void CheckAddressing(const Signature& op, const Shape& space, size_t first_index) {
  const TensorType& table = op.type(0);
  const Dims& axes = op.Ints("axes");
  op.Require(!table.is_number() && std::ssize(axes) == table.rank() &&
                 first_index + std::ranges::count(axes, kIndexed) == op.count(),
             "axes ", axes, " do not go with ", table, " and ", op.count() - first_index,
             " indices");
  for (int64_t dim = 0; dim < table.rank(); ++dim) {
    const int64_t axis = axes[dim];
    const bool fits = axis == kIndexed ? table.shape[dim] != 0 || space.contains(0)
                                       : axis >= 0 && axis < std::ssize(space) &&
                                             MayBeAtMost(space[axis], table.shape[dim]);
    op.Require(fits, "dimension ", dim, " of ", table, " is too small for a space of ", space);
  }
  for (size_t i = first_index; i < op.count(); ++i) {
    op.Require(op.type(i).dtype == DType::kInt64 && BroadcastsTo(op.type(i).shape, space),
               "an index must be i64 and broadcast to ", space, ", but got ", op.type(i));
  }
}

Values InputsFrom(const Call& call, size_t first) {
  return {call.inputs().begin() + first, call.inputs().end()};
}

Value ApplyScatter(Value table, Value value, const Dims& axes, Values indices, bool accumulate) {
  indices.insert(indices.begin(), value);
  indices.insert(indices.begin(), table);
  return Apply(kScatter, indices, {axes, accumulate});
}

}  // namespace

const OpDef& kGather = Define({
    .name = "gather",
    .kind = OpKind::kGather,
    .operands = {1, Arity::kMany},
    .attrs = {{"axes", AttrKind::kInts}, {"shape", AttrKind::kSizes}},
    .complex = kTakesComplex,
    .infer =
        [](const Signature& op) {
          CheckAddressing(op, op.Sizes("shape"), 1);
          return Types{op.type(0).With(op.Sizes("shape"))};
        },
    .gradient =
        [](const Backward& b) {
          // Many additions to one element must not each be rounded to a half type.
          const Value grad = Widen(b.grad());
          const Value zeros = Full(b.builder(), b.type(0).With(grad.dtype()), 0);
          return Values{ScatterAdd(zeros, grad, b.Ints("axes"), InputsFrom(b, 1))};
        },
});

const OpDef& kScatter = Define({
    .name = "scatter",
    .kind = OpKind::kScatter,
    .operands = {2, Arity::kMany},
    .attrs = {{"axes", AttrKind::kInts}, {"accumulate"}},
    .layout = ResultLayout::kLikeImages,
    .complex = kTakesComplex,
    .infer =
        [](const Signature& op) {
          op.Require(op.type(1).dtype == op.type(0).dtype && !op.type(1).is_number(),
                     "the value must be a tensor of ", op.type(0).dtype, ", but got ", op.type(1));
          op.Require(!op.Flag("accumulate") || !IsFloat8(op.type(0).dtype), "cannot accumulate in ",
                     op.type(0).dtype, "; cast to a wider type");
          CheckAddressing(op, op.type(1).shape, 2);
          return Types{op.type(0)};
        },
    .gradient =
        [](const Backward& b) {
          const Dims& axes = b.Ints("axes");
          const Values indices = InputsFrom(b, 2);
          return b.Each(
              [&] {
                if (b.Flag("accumulate")) return b.grad();
                return Scatter(b.grad(), ZerosLike(b.input(1)), axes, indices);
              },
              [&] { return Gather(b.grad(), axes, indices, b.type(1).shape); });
        },
    .linear_operands = 2,
});

Value Gather(Value table, const Dims& axes, const Values& indices, const Shape& shape) {
  Values operands = indices;
  operands.insert(operands.begin(), table);
  return Apply(kGather, operands, {axes, shape});
}

Value Scatter(Value table, Value value, const Dims& axes, const Values& indices) {
  return ApplyScatter(table, value, axes, indices, false);
}

Value ScatterAdd(Value table, Value value, const Dims& axes, const Values& indices) {
  return ApplyScatter(table, value, axes, indices, true);
}

Dims IndexedAlong(int64_t dim, int64_t rank) {
  Dims axes = DimRange(0, rank);
  axes[dim] = kIndexed;
  return axes;
}

Value CheckedIndex(Value index, Size size, NegativeIndex negative, ErrorKind kind,
                   std::string_view where) {
  Require(IsInteger(index.dtype()) && !index.type().is_number(), kind,
          "an index must be a tensor of integers, but got ", index.type());
  Require(size != 0 || index.type().is_empty(), kind, "any index is out of bounds ", where,
          " with size 0");
  const Value given = Cast(index, DType::kInt64);
  const Value limit = SizeValue(index, size);
  const Value position =
      negative == NegativeIndex::kCountsFromEnd ? Where(given < 0, given + limit, given) : given;
  const Value is_inside = (position >= 0) & (position < limit);
  Check(is_inside, given, limit, kind,
        Str("index {value} is out of bounds ", where, " with size {limit}"));
  return Where(is_inside, position, 0);
}

}  // namespace lamina::ir
