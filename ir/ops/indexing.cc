// Reading and writing through index tensors.
#include "ir/ops/creation.h"
#include "ir/ops/elementwise.h"
#include "ir/ops/gather.h"
#include "ir/ops/reductions.h"
#include "ir/ops/subscript.h"
#include "ir/ops/views.h"

namespace lamina::ir {
namespace {

// NumPy's advanced indexing, in the terms of `Gather` and `Scatter`.
struct Addressing {
  Shape space;
  Dims axes;
  Values indices;
};

Shape BroadcastIndices(const Call& c, size_t first_index) {
  Shape shape;
  for (size_t i = first_index; i < c.count(); ++i) {
    std::optional<Shape> both = Broadcast(shape, c.type(i).shape);
    Require(both.has_value(), ErrorKind::kIndex,
            "indexing tensors could not be broadcast together: got shapes ", shape, " and ",
            c.type(i).shape);
    shape = std::move(both).value_or(shape);
  }
  return shape;
}

Addressing Address(const Call& c, size_t first_index) {
  const Value x = c.input(0);
  const Dims& dims = c.Ints("dims");
  c.Require(first_index + dims.size() == c.count() && dims.front() >= 0 && dims.back() < x.rank() &&
                std::ranges::adjacent_find(dims, std::greater_equal()) == dims.end(),
            "dimensions ", dims, " do not go with ", x.type(), " and its indices");
  const Shape block = BroadcastIndices(c, first_index);
  // The indices' shape takes the place of adjacent dimensions, and else comes first.
  const int64_t block_start = dims.back() - dims.front() + 1 == std::ssize(dims) ? dims.front() : 0;

  Addressing addressing;
  for (int64_t dim = 0; dim < x.rank(); ++dim) {
    if (dim == block_start) addressing.space.append(block.begin(), block.end());
    addressing.axes.push_back(dims.contains(dim) ? kIndexed : std::ssize(addressing.space));
    if (!dims.contains(dim)) addressing.space.push_back(x.size(dim));
  }
  const int64_t trailing = std::ssize(addressing.space) - block_start - std::ssize(block);
  for (size_t i = 0; i < dims.size(); ++i) {
    const Value given = c.input(first_index + i);
    const Value index = CheckedIndex(block.contains(0) ? BroadcastTo(given, block) : given,
                                     x.size(dims[i]), NegativeIndex::kCountsFromEnd,
                                     ErrorKind::kIndex, Str("for dimension ", dims[i]));
    addressing.indices.push_back(Unsqueeze(index, DimRange(index.rank(), index.rank() + trailing)));
  }
  return addressing;
}

Value Assigned(const Call& c, const Shape& shape) {
  const Value value = TrimLeadingOnes(c.input(1), std::ssize(shape));
  c.Require(BroadcastsTo(value.shape(), shape), "a value of shape ", c.type(1).shape,
            " cannot be broadcast to the indexed shape ", shape);
  return ConvertTo(value, c.type(0).With(shape));
}

// The mask of a `setitem`, ready to broadcast against its target.
Value AlignedMask(const Call& c) {
  const Value mask = c.input(2);
  return Unsqueeze(mask, DimRange(mask.rank(), c.type(0).rank() - c.Ints("dims").front()));
}

// Elements that are overwritten pass their gradient to the value.
Values SetItemGradient(const Backward& b) {
  Values operands = b.inputs();
  operands[0] = b.grad();
  return b.Each(
      [&] {
        Values cleared = operands;
        cleared[1] = b.builder().Constant(0);
        return Apply(kSetItem, cleared, b.attrs());
      },
      [&] {
        operands.erase(operands.begin() + 1);
        const Value grad = b.type(2).dtype == DType::kBool ? Where(AlignedMask(b), b.grad(), 0)
                                                           : Apply(kGetItem, operands, b.attrs());
        return Unsqueeze(grad, DimRange(0, b.type(1).rank() - grad.rank()));
      });
}

Value MaskedUpdate(const Call& c) {
  const Value x = c.input(0);
  const Value mask = c.input(2);
  c.Require(c.count() == 3 && c.Ints("dims").size() == 1, "a mask must be the only index");
  const int64_t first_dim = c.Ints("dims").front();
  c.Require(IsUniformUnderMask(c.type(1).shape, x.shape(), first_dim, mask.rank()),
            "a value of shape ", c.type(1).shape, " varies along the mask");
  return Where(AlignedMask(c), ConvertTo(TrimLeadingOnes(c.input(1), x.rank()), x.type()), x);
}

// The index of `gather` and `scatter`, which has the input's rank.
Value IndexAlongDim(const Call& c, Value index, int64_t dim) {
  const Value x = c.input(0);
  c.Require(index.rank() == x.rank() && x.rank() > 0,
            "the index must have as many dimensions as the input, but got ", index.type(), " and ",
            x.type());
  for (int64_t other = 0; other < x.rank(); ++other) {
    c.Require(
        other == dim || MayBeAtMost(index.size(other), x.size(other)), "apart from dimension ", dim,
        ", the index must be no larger than the input, but got ", index.type(), " and ", x.type());
  }
  return CheckedIndex(index, x.size(dim), NegativeIndex::kIsError, ErrorKind::kRuntime,
                      Str("for dimension ", dim));
}

}  // namespace

bool IsUniformUnderMask(const Shape& value, const Shape& target, int64_t first_dim,
                        int64_t mask_rank) {
  const int64_t trailing = std::ssize(target) - first_dim - mask_rank;
  const int64_t lead = std::max<int64_t>(std::ssize(value) - trailing, 0);
  return std::all_of(value.begin(), value.begin() + lead, [](Size size) { return size == 1; }) &&
         BroadcastsTo(Shape(value.begin() + lead, value.end()), target);
}

Value TrimLeadingOnes(Value value, int64_t rank) {
  int64_t count = 0;
  while (value.rank() - count > rank && value.size(count) == 1) ++count;
  return count == 0 ? value : Squeeze(value, DimRange(0, count));
}

const OpDef& kGetItem = Define({
    .name = "getitem",
    .operands = {2, Arity::kMany},
    .attrs = {{"dims", AttrKind::kInts}},
    .complex = kTakesComplex,
    .expand =
        [](const Call& c) {
          const Addressing at = Address(c, 1);
          return Values{Gather(c.input(0), at.axes, at.indices, at.space)};
        },
    .gradient =
        [](const Backward& b) {
          const Value grad = Widen(b.grad());
          Values operands = b.inputs();
          operands[0] = grad;
          operands.insert(operands.begin(), Full(b.builder(), b.type(0).With(grad.dtype()), 0));
          return Values{Apply(kAddAt, operands, b.attrs())};
        },
});

const OpDef& kSetItem = Define({
    .name = "setitem",
    .operands = {3, Arity::kMany},
    .attrs = {{"dims", AttrKind::kInts}},
    .complex = kTakesComplex,
    .expand =
        [](const Call& c) {
          if (c.type(2).dtype == DType::kBool) return Values{MaskedUpdate(c)};
          const Addressing at = Address(c, 2);
          return Values{Scatter(c.input(0), Assigned(c, at.space), at.axes, at.indices)};
        },
    .gradient = SetItemGradient,
    .linear_operands = 2,
});

const OpDef& kAddAt = Define({
    .name = "add_at",
    .operands = {3, Arity::kMany},
    .attrs = {{"dims", AttrKind::kInts}},
    .complex = kTakesComplex,
    .expand =
        [](const Call& c) {
          const Addressing at = Address(c, 2);
          return Values{ScatterAdd(c.input(0), Assigned(c, at.space), at.axes, at.indices)};
        },
});

const OpDef& kPosition = Define({
    .name = "position",
    .attrs = {{"size", AttrKind::kSizes}, {"where", AttrKind::kText}},
    .expand =
        [](const Call& c) {
          c.Require(c.Sizes("size").size() == 1, "expected one size, but got ", c.Sizes("size"));
          const Value index = c.input(0);
          return Values{
              CheckedIndex(index.dtype() == DType::kBool ? Cast(index, DType::kInt64) : index,
                           c.Sizes("size").front(), NegativeIndex::kCountsFromEnd,
                           ErrorKind::kIndex, c.Text("where"))};
        },
});

const OpDef& kPick = Define({
    .name = "pick",
    .operands = {2, Arity::kMany},
    .layout = ResultLayout::kLikeOperands,
    .complex = kTakesComplex,
    .expand =
        [](const Call& c) {
          Value chosen = Apply(kClone, {c.input(1)});
          for (size_t i = 2; i < c.count(); ++i)
            chosen = Where(Eq(c.input(0), i - 1), c.input(i), chosen);
          return Values{chosen};
        },
});

// (0-d tensor): its element as a number, which kernels read where they use it. It stands for the
// number that a traced index picks from a list, so that it promotes as any other number does.
const OpDef& kAsNumber = Define({
    .name = "as_number",
    .infer =
        [](const Signature& op) {
          const TensorType& x = op.type(0);
          op.Require(x.rank() == 0 && (x.dtype == DType::kBool || x.dtype == DType::kInt64 ||
                                       x.dtype == DType::kFloat64),
                     "the operand must be a 0-d tensor of bool, i64 or f64, but got ", x);
          return Types{TensorType::OfNumber(x.dtype)};
        },
    .element = [](Scalars in) { return in[0]; },
});

// (index) {function}: the index of a function that does not count from the end.
const OpDef& kNonNegativeIndex = Define({
    .name = "non_negative_index",
    .attrs = {{"function", AttrKind::kText}},
    .expand =
        [](const Call& c) {
          const Value index = c.input(0);
          Check(index >= 0, index, index, ErrorKind::kIndex,
                Str(c.Text("function"), ": a position must not be negative, but got {value}"));
          return Values{Apply(kClone, {index})};
        },
});

// `torch.gather`: (input, index) {dim}
const OpDef& kTakeAlong = Define({
    .name = "take_along",
    .operands = 2,
    .attrs = {{"dim"}},
    .complex = kTakesComplex,
    .expand =
        [](const Call& c) {
          const Value x = c.input(0);
          const int64_t dim = WrapDim(c.Int("dim"), x.rank());
          const Value index = IndexAlongDim(c, c.input(1), dim);
          return Values{Gather(x, IndexedAlong(dim, x.rank()), {index}, index.shape())};
        },
});

// `torch.scatter` and `torch.scatter_add`: (input, index, source or number) {dim, accumulate}
const OpDef& kPutAlong = Define({
    .name = "put_along",
    .operands = 3,
    .attrs = {{"dim"}, {"accumulate"}},
    .complex = kTakesComplex,
    .expand =
        [](const Call& c) {
          const Value x = c.input(0);
          const int64_t dim = WrapDim(c.Int("dim"), x.rank());
          const Value index = IndexAlongDim(c, c.input(1), dim);
          Value source = c.input(2);
          if (source.type().is_number()) {
            source = ConvertTo(source, x.type().With(index.shape()));
          } else {
            const ViewMap corner = ViewMap::Identity(index.shape());
            c.Require(
                source.dtype() == x.dtype() && corner.Fits(source.shape()),
                "the source must have the input's dtype and be at least as large as the index, "
                "but got ",
                source.type(), " for ", x.type(), " and ", index.type());
            source = View(source, corner);
          }
          const auto scatter = c.Flag("accumulate") ? ScatterAdd : Scatter;
          return Values{scatter(x, source, IndexedAlong(dim, x.rank()), {index})};
        },
});

// A gather, since strides are never negative: (input) {dims}
const OpDef& kFlip = Define({
    .name = "flip",
    .attrs = {{"dims", AttrKind::kInts}},
    .layout = ResultLayout::kLikeOperands,
    .complex = kTakesComplex,
    .expand =
        [](const Call& c) {
          const Value x = c.input(0);
          Dims axes = DimRange(0, x.rank());
          Values indices;
          for (const int64_t dim : ReducedDims(c)) {
            axes[dim] = kIndexed;
            indices.push_back(SizeValue(x, x.size(dim) - 1) - Iota(x, x.size(dim), dim, x.rank()));
          }
          return Values{Gather(x, axes, indices, x.shape())};
        },
    .gradient = [](const Backward& b) { return Values{Apply(b.op(), {b.grad()}, b.attrs())}; },
});

}  // namespace lamina::ir
