// Scattering with a product, a minimum or a maximum. Sums are plain scatters.
#include "ir/ops/complex.h"
#include "ir/ops/creation.h"
#include "ir/ops/elementwise.h"
#include "ir/ops/gather.h"
#include "ir/ops/host_array.h"
#include "ir/ops/views.h"
#include "runtime/cpu/routines/lanes.h"

namespace lamina::ir {
namespace {

using runtime::Fold;

Fold FoldOf(const Signature& op) {
  const std::string& name = op.Text("reduce");
  if (name == "prod") return Fold::kProduct;
  op.Require(name == "amax" || name == "amin", "the reduction is prod, amax or amin, but got ",
             name);
  op.Require(!IsComplex(op.type(0).dtype), "complex numbers have no order, which ", name, " needs");
  return name == "amax" ? Fold::kMax : Fold::kMin;
}

Types InferFold(const Signature& op) {
  FoldOf(op);
  const TensorType& table = op.type(0);
  const TensorType& index = op.type(1);
  const TensorType& source = op.type(2);
  const int64_t dim = LaneDim(op);
  Shape expected = table.shape;
  if (source.rank() == table.rank()) expected[dim] = source.shape[dim];
  op.Require(source.dtype == table.dtype && index.dtype == DType::kInt64 &&
                 MayEqual(source.shape, expected) && MayEqual(index.shape, expected),
             "index and source must match the input but for dimension ", dim, ", but got ", index,
             " and ", source, " for ", table);
  return {table};
}

void RunFold(const Signature& op, HostArrays arrays) {
  const Fold fold = FoldOf(op);
  ForEachLane(arrays, LaneDim(op), [&](HostArrays lanes) { runtime::ScatterFold(lanes, fold); });
}

Values FoldGradient(const Backward& b) {
  const Value table = b.input(0);
  const Value index = b.input(1);
  const Value source = b.input(2);
  const Dims axes = IndexedAlong(LaneDim(b), table.rank());
  const auto at_source = [&](Value x) { return Gather(x, axes, {index}, index.shape()); };
  const auto count = [&](Value in_table, Value in_source) {
    return ScatterAdd(Cast(in_table, DType::kInt64), Cast(in_source, DType::kInt64), axes, {index});
  };
  if (FoldOf(b) != Fold::kProduct) {
    // Ties share the gradient evenly.
    const Value table_wins = Eq(table, b.output());
    const Value source_wins = Eq(source, at_source(b.output()));
    const Value share = b.grad() / Maximum(count(table_wins, source_wins), 1);
    return {Where(table_wins, share, 0), {}, Where(source_wins, at_source(share), 0)};
  }
  // The product of the other factors, without dividing by a zero.
  const auto nonzero = [](Value x) { return Where(Eq(x, 0), 1, x); };
  const auto share = [&](Value x, Value product, Value zeros) {
    return Where(Eq(zeros, Eq(x, 0)), product / nonzero(x), 0);
  };
  const Value zeros = count(Eq(table, 0), Eq(source, 0));
  const Value product =
      b.grad() * Apply(b.op(), {nonzero(table), index, nonzero(source)}, b.attrs());
  return {share(table, product, zeros), {}, share(source, at_source(product), at_source(zeros))};
}

std::vector<AttrSpec> FoldAttrs() { return {kLaneDimAttr, {"reduce", AttrKind::kText}}; }

// (input, index, source). An index out of range is skipped.
const OpDef& kScatterFold = Define({
    .name = "scatter_fold",
    .operands = 3,
    .attrs = FoldAttrs(),
    .complex = kHolomorphic,
    .infer = InferFold,
    .host = RunFold,
    .gradient = FoldGradient,
});

// The same with the rules of `torch.scatter`: the index is checked, and may cover only a corner.
const OpDef& kScatterReduce = Define({
    .name = "scatter_reduce",
    .operands = 3,
    .attrs = FoldAttrs(),
    .complex = kTakesComplex,
    .expand =
        [](const Call& c) {
          const Value x = c.input(0);
          const int64_t dim = LaneDim(c);
          const Value index = CheckedIndex(c.input(1), x.size(dim), NegativeIndex::kIsError,
                                           ErrorKind::kRuntime, Str("for dimension ", dim));
          const Value source = View(c.input(2), ViewMap::Identity(index.shape()));
          c.Require(index.rank() == x.rank(), "the index must have the rank of ", x.type(),
                    ", but got ", index.type());
          Shape covered = index.shape();
          covered[dim] = x.size(dim);
          const ViewMap corner = ViewMap::Identity(covered);
          return Values{ViewUpdate(
              x, Apply(kScatterFold, {View(x, corner), index, source}, c.attrs()), corner)};
        },
});

}  // namespace
}  // namespace lamina::ir
