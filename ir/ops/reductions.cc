#include "ir/ops/reductions.h"

#include "ir/ops/complex.h"
#include "ir/ops/creation.h"
#include "ir/ops/elementwise.h"
#include "ir/ops/views.h"

namespace lamina::ir {
namespace {

std::vector<AttrSpec> ReductionAttrs() { return {kReducedDimsAttr, {"keepdim"}}; }

Reduced ReducedOf(const Signature& op) {
  return op.Flag("keepdim") ? Reduced::kKeep : Reduced::kDrop;
}

TensorType ReducedType(const Signature& op) {
  const TensorType& input = op.type(0);
  op.Require(!input.is_number(), "the operand must be a tensor");
  const Dims dims = ReducedDims(op);
  Shape shape;
  for (int64_t dim = 0; dim < input.rank(); ++dim) {
    if (!dims.contains(dim)) {
      shape.push_back(input.shape[dim]);
    } else if (op.Flag("keepdim")) {
      shape.push_back(1);
    }
  }
  return input.With(shape);
}

Types Accumulated(const Signature& op) {
  const TensorType type = ReducedType(op);
  return {IsFloatOrComplex(type.dtype) ? type : type.With(DType::kInt64)};
}

Types Averaged(const Signature& op) {
  op.Require(IsFloatOrComplex(op.type(0).dtype),
             "the input must be floating point or complex, but got ", op.type(0));
  return {ReducedType(op)};
}

Types Extreme(const Signature& op) {
  for (const int64_t dim : ReducedDims(op)) {
    Require(op.type(0).shape[dim] != 0, ErrorKind::kIndex, op.name(),
            ": a reduced dimension must not be empty, but dimension ", dim, " of ", op.type(0),
            " is");
  }
  return {ReducedType(op)};
}

// A result, or its gradient, with the reduced dimensions back as size 1.
Value Kept(const Signature& op, Value result) {
  return op.Flag("keepdim") ? result : Unsqueeze(result, ReducedDims(op));
}

// Ties share the gradient evenly.
Values ExtremeGradient(const Backward& b) {
  const Value x = b.input(0);
  const Value is_extreme = Eq(x, Kept(b, b.output())) | IsNan(x);
  return {Where(is_extreme, Kept(b, b.grad()) / Sum(is_extreme, ReducedDims(b)), 0)};
}

// The product of the other elements, without dividing by a zero.
Values ProdGradient(const Backward& b) {
  const Value x = Widen(b.input(0));
  const Dims dims = ReducedDims(b);
  const Value is_zero = Eq(x, 0);
  const Value factor = Where(is_zero, 1, x);
  const Value other_zeros = Sum(is_zero, dims) - Cast(is_zero, DType::kInt64);
  // A lone other zero enters as a factor, which keeps the second derivative right.
  const Value zero_factor = Sum(Where(is_zero, x, 0), dims) - Where(is_zero, x, 0);
  const Value others = Reduce(b.op(), factor, dims, Reduced::kKeep) / factor *
                       Where(Eq(other_zeros, 0), 1, Where(Eq(other_zeros, 1), zero_factor, 0));
  return {Kept(b, b.grad()) * others};
}

// The last of the running products, along one dimension after another.
Values SplitProd(const Call& c) {
  Value x = c.input(0);
  if (x.type().is_empty()) return {Full(c.builder(), ReducedType(c), 1)};
  const Dims dims = ReducedDims(c);
  for (const int64_t dim : dims) x = Slice(Apply(kCumprod, {x}, {dim}), dim, x.size(dim) - 1, 1);
  return {c.Flag("keepdim") ? x : Squeeze(x, dims)};
}

// Each element's position, counted in row-major order over `dims`.
Value FlatPosition(Value x, const Dims& dims) {
  Value position = Full(x.builder(), x.type().With(DType::kInt64).With(Shape{}), 0);
  for (const int64_t dim : dims) {
    position = (position * SizeValue(x, x.size(dim))) + Iota(x, x.size(dim), dim, x.rank());
  }
  return position;
}

// The extreme value and its first position. NaN counts as the most extreme.
Values ExtremeWithIndex(const OpDef& extreme, const Call& c) {
  const Value x = c.input(0);
  const Dims dims = ReducedDims(c);
  const Value best = Reduce(extreme, x, dims, Reduced::kKeep);
  // Narrow positions fill a vector as f32 does, and AVX2 has no minimum of wide ones.
  Size count = 1;
  for (const int64_t dim : dims) count *= x.size(dim);
  const DType dtype =
      count.is_static() && count.value() <= INT32_MAX ? DType::kInt32 : DType::kInt64;
  // Some element matches, so the others can have any later position. The last one is in range.
  const Value candidates =
      Where(Eq(x, best) | IsNan(x), Cast(FlatPosition(x, dims), dtype), SizeValue(x, count - 1));
  return {c.Flag("keepdim") ? best : Squeeze(best, dims),
          Cast(Amin(candidates, dims, ReducedOf(c)), DType::kInt64)};
}

const OpDef& DefineWithIndex(std::string_view name, Values (*expand)(const Call&)) {
  return Define({
      .name = name,
      .attrs = ReductionAttrs(),
      .infer =
          [](const Signature& op) {
            const TensorType values = Extreme(op)[0];
            return Types{values, values.With(DType::kInt64)};
          },
      .expand = expand,
      .gradient =
          [](const Backward& b) {
            const Value is_chosen =
                Eq(FlatPosition(b.input(0), ReducedDims(b)), Kept(b, b.output(1)));
            return Values{Where(is_chosen, Kept(b, b.grad()), 0)};
          },
  });
}

Value DegreesOfFreedom(const Call& c) {
  return Maximum(ReducedCount(c.input(0), ReducedDims(c)) - c.input(1), 0);
}

}  // namespace

Dims ReducedDims(const Signature& op) {
  const int64_t rank = op.type(0).rank();
  Dims dims;
  for (const int64_t given : op.Ints("dims")) {
    const int64_t dim = WrapDim(given, rank);
    op.Require(!dims.contains(dim), "dimension ", dim, " appears more than once in ",
               op.Ints("dims"));
    if (rank > 0) dims.push_back(dim);
  }
  std::ranges::sort(dims);
  return dims;
}

Value ReducedCount(Value x, const Dims& dims) {
  Size count = 1;
  for (const int64_t dim : dims) count *= x.size(dim);
  return SizeValue(x, count);
}

const OpDef& kSum = Define({
    .name = "sum",
    .kind = OpKind::kReduce,
    .attrs = ReductionAttrs(),
    .complex = kByPart,
    .infer = Accumulated,
    .reduction = Reduction::kSum,
    .gradient =
        [](const Backward& b) { return Values{BroadcastTo(Kept(b, b.grad()), b.type(0).shape)}; },
});

const OpDef& kProd = Define({
    .name = "prod",
    .kind = OpKind::kReduce,
    .attrs = ReductionAttrs(),
    .complex = {true, true, SplitProd},
    .infer = Accumulated,
    .reduction = Reduction::kProduct,
    .gradient = ProdGradient,
});

const OpDef& kAmax = Define({
    .name = "amax",
    .kind = OpKind::kReduce,
    .attrs = ReductionAttrs(),
    .infer = Extreme,
    .reduction = Reduction::kMax,
    .gradient = ExtremeGradient,
});

const OpDef& kAmin = Define({
    .name = "amin",
    .kind = OpKind::kReduce,
    .attrs = ReductionAttrs(),
    .infer = Extreme,
    .reduction = Reduction::kMin,
    .gradient = ExtremeGradient,
});

const OpDef& kMaxWithIndex =
    DefineWithIndex("max_with_index", [](const Call& c) { return ExtremeWithIndex(kAmax, c); });
const OpDef& kMinWithIndex =
    DefineWithIndex("min_with_index", [](const Call& c) { return ExtremeWithIndex(kAmin, c); });

const OpDef& kMean = Define({
    .name = "mean",
    .attrs = ReductionAttrs(),
    .complex = kTakesComplex,
    .infer = Averaged,
    .expand =
        [](const Call& c) {
          const Value x = c.input(0);
          const Dims dims = ReducedDims(c);
          return Values{Cast(Sum(Widen(x), dims, ReducedOf(c)) / ReducedCount(x, dims), x.dtype())};
        },
    .gradient =
        [](const Backward& b) {
          const Value share = b.grad() / ReducedCount(b.input(0), ReducedDims(b));
          return Values{BroadcastTo(Kept(b, share), b.type(0).shape)};
        },
});

// (input, correction). Two passes, since the mean of squares less the squared mean cancels badly.
const OpDef& kVar = Define({
    .name = "var",
    .operands = 2,
    .attrs = ReductionAttrs(),
    .complex = kTakesComplex,
    .infer =
        [](const Signature& op) { return Types{Averaged(op)[0].With(PartType(op.type(0).dtype))}; },
    .expand =
        [](const Call& c) {
          const Value x = Widen(c.input(0));
          const Dims dims = ReducedDims(c);
          const Value centered = x - Mean(x, dims);
          const Value squares = Sum(Real(centered * Conj(centered)), dims, ReducedOf(c));
          return Values{Cast(squares / DegreesOfFreedom(c), PartType(c.type(0).dtype))};
        },
    .gradient =
        [](const Backward& b) {
          const Value x = Widen(b.input(0));
          const Value scale = Kept(b, Widen(b.grad())) * 2 / DegreesOfFreedom(b);
          return Values{scale * (x - Mean(x, ReducedDims(b)))};
        },
});

Value SumTo(Value x, const Shape& shape) {
  const int64_t lead = x.rank() - std::ssize(shape);
  Dims dims = DimRange(0, lead);
  for (int64_t dim = lead; dim < x.rank(); ++dim) {
    if (shape[dim - lead] == 1 && x.size(dim) != 1) dims.push_back(dim);
  }
  if (dims.empty()) return x;
  if (std::ssize(dims) == lead) return Sum(x, dims, Reduced::kDrop);
  return Squeeze(Sum(x, dims), DimRange(0, lead));
}

}  // namespace lamina::ir
