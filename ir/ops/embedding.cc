// Looking up rows of a table.
#include "ir/ops/complex.h"
#include "ir/ops/creation.h"
#include "ir/ops/elementwise.h"
#include "ir/ops/gather.h"
#include "ir/ops/views.h"

namespace lamina::ir {
namespace {

// (gradient, indices, padding row) {scales_by_frequency, shape}
const OpDef& kEmbeddingGradient = Define({
    .name = "embedding_gradient",
    .operands = 3,
    .attrs = {{"scales_by_frequency"}, {"shape", AttrKind::kSizes}},
    .complex = kTakesComplex,
    .expand =
        [](const Call& c) {
          const int64_t last = c.type(1).rank();
          const Shape& shape = c.Sizes("shape");
          const Value given = Unsqueeze(Cast(c.input(1), DType::kInt64), {last});
          // The lookup reports a bad index, but on a GPU this kernel may run before it does.
          const Value row = Where((given >= 0) & (given < SizeValue(given, shape[0])), given, 0);
          Value grad = Where(Eq(given, c.input(2)), 0, Widen(c.input(0)));
          const auto zeros = [&](const Shape& sizes) {
            return Full(c.builder(), grad.type().With(sizes), 0);
          };
          if (c.Flag("scales_by_frequency")) {
            const Value ones = Full(c.builder(), grad.type().With(row.shape()), 1);
            const Value counts = ScatterAdd(zeros({shape[0]}), ones, {kIndexed}, {row});
            grad = grad / Gather(counts, {kIndexed}, {row}, row.shape());
          }
          return Values{
              Cast(ScatterAdd(zeros(shape), grad, {kIndexed, last}, {row}), c.type(0).dtype)};
        },
});

}  // namespace

// (table, indices, the row that gets no gradient or -1) {scales_by_frequency}
const OpDef& kEmbedding = Define({
    .name = "embedding",
    .operands = 3,
    .attrs = {{"scales_by_frequency"}},
    .complex = kTakesComplex,
    .expand =
        [](const Call& c) {
          const Value table = c.input(0);
          const Value given = c.input(1);
          c.Require(table.rank() == 2, "the weight must be a matrix, but got ", table.type());
          c.Require(given.dtype() == DType::kInt64 || given.dtype() == DType::kInt32,
                    "indices must be i64 or i32, but got ", given.type());
          const Value row = CheckedIndex(given, table.size(0), NegativeIndex::kIsError,
                                         ErrorKind::kIndex, "for an embedding");
          Shape shape = row.shape();
          shape.push_back(table.size(1));
          return Values{
              Gather(table, {kIndexed, row.rank()}, {Unsqueeze(row, {row.rank()})}, shape)};
        },
    .gradient =
        [](const Backward& b) {
          return Values{Apply(kEmbeddingGradient, {b.grad(), b.input(1), b.input(2)},
                              {b.Int("scales_by_frequency"), b.type(0).shape})};
        },
    .linear_operands = 1,  // The gradient is not the derivative: it drops and scales rows.
});

// (indices) {classes}: the rows of an identity matrix.
const OpDef& kOneHot = Define({
    .name = "one_hot",
    .attrs = {{"classes", AttrKind::kSizes}},
    .expand =
        [](const Call& c) {
          const Shape& classes = c.Sizes("classes");
          c.Require(classes.size() == 1, "takes one number of classes, but got ", classes);
          const Value index = CheckedIndex(c.input(0), classes[0], NegativeIndex::kIsError,
                                           ErrorKind::kRuntime, "for a one-hot dimension");
          const Value is_hot = Eq(Unsqueeze(index, {index.rank()}), Iota(index, classes[0]));
          return Values{Cast(is_hot, DType::kInt64)};
        },
});

}  // namespace lamina::ir
