// Quantiles and distinct elements, both of which start by sorting.
#include <algorithm>

#include "ir/ops/creation.h"
#include "ir/ops/elementwise.h"
#include "ir/ops/gather.h"
#include "ir/ops/reductions.h"
#include "ir/ops/views.h"

namespace lamina::ir {
namespace {

// The attribute `dim` holds one dimension, or none for all elements.
std::optional<int64_t> OptionalDim(const Signature& op) {
  const Dims& dim = op.Ints("dim");
  op.Require(dim.size() <= 1, "takes at most one dimension, but got ", dim);
  op.Require(!op.type(0).is_number(), "the input must be a tensor");
  return dim.empty() ? std::nullopt : std::optional(WrapDim(dim[0], op.type(0).rank()));
}

// The input with that dimension first, or else flattened.
Value Items(const Call& c) {
  const Value x = c.input(0);
  const std::optional<int64_t> dim = OptionalDim(c);
  if (!dim || x.rank() == 0) return Reshape(x, {Product(x.shape())});
  Dims order = DimRange(0, x.rank());
  std::rotate(order.begin(), order.begin() + *dim, order.begin() + *dim + 1);
  return Permute(x, order);
}

// The items at a vector of positions.
Value Take(Value items, Value positions) {
  Shape shape = items.shape();
  shape[0] = positions.size(0);
  return Gather(items, IndexedAlong(0, items.rank()), {AlongDim(positions, 0, items.rank())},
                shape);
}

Value Named(std::string_view name, const Values& operands, const Attrs& attrs = {}) {
  return Apply(*FindOp(name), operands, attrs);
}

// That of the fractions, and then that of a reduction of the input.
Shape QuantileShape(const Call& c) {
  const std::optional<int64_t> dim = OptionalDim(c);
  Shape shape = c.type(1).shape;
  for (int64_t i = 0; i < c.type(0).rank(); ++i) {
    if (dim.value_or(i) != i) {
      shape.push_back(c.type(0).shape[i]);
    } else if (c.Flag("keepdim")) {
      shape.push_back(1);
    }
  }
  return shape;
}

// `rank` is a vector of positions in `sorted`, which may lie between two.
Value Interpolated(const Call& c, Value sorted, Value rank) {
  const std::string& method = c.Text("interpolation");
  const auto at = [&](std::string_view rounding) {
    // Rounding may have taken a rank past the end, and a GPU goes on after a failed check.
    const Value position = Cast(Named(rounding, {rank}), DType::kInt64);
    return Take(sorted, Maximum(Minimum(position, SizeValue(rank, sorted.size(0) - 1)), 0));
  };
  if (method == "lower") return at("floor");
  if (method == "higher") return at("ceil");
  if (method == "nearest") return at("round");
  c.Require(method == "linear" || method == "midpoint", "there is no interpolation '", method, "'");
  const Value weight = method == "linear" ? AlongDim(rank - Floor(rank), 0, sorted.rank())
                                          : c.builder().Constant(0.5);
  return Named("lerp", {at("floor"), at("ceil"), weight});
}

// (input, fractions). A NaN among the elements gives NaN.
const OpDef& kQuantile = Define({
    .name = "quantile",
    .operands = 2,
    .attrs = {{"dim", AttrKind::kInts}, {"keepdim"}, {"interpolation", AttrKind::kText}},
    .expand =
        [](const Call& c) {
          c.Require(IsFloat(c.type(0).dtype) && !c.type(0).is_empty(),
                    "the input must be floating point and not empty, but got ", c.type(0));
          c.Require(c.type(1).rank() <= 1, "q must be a number or a vector, but got ", c.type(1));
          const Value items = Widen(Items(c));
          const Size count = items.size(0);
          const Shape flat = {Product(c.type(1).shape)};
          const Value fractions =
              Reshape(ConvertTo(c.input(1), items.type().With(c.type(1).shape)), flat);
          const Value unused = c.builder().Constant(0);
          Check((fractions >= 0) & (fractions <= 1), unused, unused, ErrorKind::kRuntime,
                "quantile: q must be from 0 to 1");
          const Value sorted = Named("sort", {items}, {0, false, Shape{count}});
          const Value last = Slice(sorted, 0, count - 1, 1);
          const Value found = Interpolated(c, sorted, fractions * SizeValue(items, count - 1));
          return Values{
              Reshape(Cast(Where(IsNan(last), last, found), c.type(0).dtype), QuantileShape(c))};
        },
});

// Sorts by the last column first. Each sort is stable, so earlier columns count for more.
Value LexicographicOrder(Value rows, int64_t columns) {
  Value order = Iota(rows, rows.size(0));
  for (int64_t column = columns; column-- > 0;) {
    const Value keys = Take(Squeeze(Slice(rows, 1, column, 1), {1}), order);
    order = Take(order, Named("argsort", {keys}, {0, false, Shape{rows.size(0)}}));
  }
  return order;
}

// Finds the runs of equal items, after sorting by their first `sorted_columns` elements. Gives:
//   whether each item starts a run;
//   the items in that order, along the first dimension;
//   if `inverse`, the run of each item of the input;
//   if `counts`, the length of each item's run.
// How many runs there are depends on data, so the caller selects their starts.
const OpDef& kRuns = Define({
    .name = "runs",
    .attrs = {{"dim", AttrKind::kInts}, {"sorted_columns"}, {"inverse"}, {"counts"}},
    .expand =
        [](const Call& c) {
          const Value items = Items(c);
          const Shape& shape = items.shape();
          const Shape table = {shape[0], Product(Shape(shape.begin() + 1, shape.end()))};
          const Value order = LexicographicOrder(Reshape(items, table), c.Int("sorted_columns"));
          const Value sorted = Take(items, order);
          const Value rows = Reshape(sorted, table);
          const Value positions = Iota(rows, shape[0]);
          const Value changes = Ne(rows, Take(rows, Maximum(positions - 1, 0)));
          const Value starts = Eq(positions, 0) | (Sum(changes, {1}, Reduced::kDrop) > 0);
          Values results = {starts, sorted};
          const Value run = Named("cumsum", {Cast(starts, DType::kInt64)}, {0, false}) - 1;
          if (c.Flag("inverse")) {
            const Value inverse = Scatter(ZerosLike(run), run, {kIndexed}, {order});
            results.push_back(OptionalDim(c) ? inverse : Reshape(inverse, c.type(0).shape));
          }
          if (c.Flag("counts")) {
            const Value ones = Full(c.builder(), run.type(), 1);
            results.push_back(Take(ScatterAdd(ZerosLike(run), ones, {kIndexed}, {run}), run));
          }
          return results;
        },
});

}  // namespace
}  // namespace lamina::ir
