// The distance from each row of one batch of matrices to each row of another.
#include <limits>

#include "ir/ops/creation.h"
#include "ir/ops/elementwise.h"
#include "ir/ops/library.h"
#include "ir/ops/matrices.h"
#include "ir/ops/reductions.h"

namespace lamina::ir {
namespace {

// The attribute `norm` is "0", "1", "2" or "inf", or else "p" for the number that is an operand.
// "product" is the 2-norm by way of a matrix product.
const std::vector<AttrSpec> kNormAttr = {{"norm", AttrKind::kText}};

// [..., rows of a, rows of b, columns]
Value Differences(Value a, Value b) {
  return Unsqueeze(a, {a.rank() - 1}) - Unsqueeze(b, {b.rank() - 2});
}

Value SumOfLast(Value x) { return Sum(x, {x.rank() - 1}, Reduced::kDrop); }

// In the precision of `a` and `b`, which have one batch.
Value Distances(const Call& c, Value a, Value b, Value p) {
  const std::string& norm = c.Text("norm");
  if (norm == "product") {
    const Value squares = AsColumn(SumOfLast(a * a)) + AsRow(SumOfLast(b * b));
    return Sqrt(Maximum(squares - (2 * Apply(kGemm, {a, Transposed(b)})), 0));
  }
  const Value gaps = Abs(Differences(a, b));
  if (norm == "1" || gaps.type().is_empty()) return SumOfLast(gaps);
  if (norm == "0") return Cast(SumOfLast(Ne(gaps, 0)), a.dtype());
  if (norm == "2") return Sqrt(SumOfLast(gaps * gaps));
  if (norm == "inf") return Amax(gaps, {gaps.rank() - 1}, Reduced::kDrop);
  c.Require(norm == "p", "there is no norm '", norm, "'");
  return Pow(SumOfLast(Pow(gaps, p)), 1 / p);
}

// (a, b, p, distances, their gradient): the gradients of `a` and `b`, before they are summed over
// a batch that was broadcast. Where a distance is zero, its slope counts as zero.
const OpDef& kCdistGradient = Define({
    .name = "cdist_gradient",
    .operands = 5,
    .attrs = kNormAttr,
    .expand =
        [](const Call& c) {
          const std::string& norm = c.Text("norm");
          const auto [a, b] = InOneBatch(c, Widen(c.input(0)), Widen(c.input(1)));
          const Value p = c.input(2);
          // Those that were rounded to a half type equal none of the differences.
          const Value distances =
              IsNarrowFloat(c.type(3).dtype) ? Distances(c, a, b, p) : c.input(3);
          const Value divisors =
              Where(Eq(distances, 0), std::numeric_limits<double>::infinity(), distances);
          const Value grad = Widen(c.input(4));
          if (norm == "product") {
            const Value weights = grad / divisors;
            const auto pull = [](Value x, Value w, Value others) {
              return (x * AsColumn(SumOfLast(w))) - Apply(kGemm, {w, others});
            };
            return Values{pull(a, weights, b), pull(b, Transposed(weights), a)};
          }
          const Value gaps = Differences(a, b);
          Value slope = Sign(gaps);
          if (norm == "0") slope = ZerosLike(gaps);
          if (norm == "2") slope = gaps / AsColumn(divisors);
          if (norm == "inf") slope = Where(Eq(Abs(gaps), AsColumn(distances)), slope, 0);
          if (norm == "p")
            slope = slope * Pow(Where(Eq(gaps, 0), 1, Abs(gaps) / AsColumn(divisors)), p - 1);
          const Value terms = AsColumn(grad) * slope;
          return Values{Sum(terms, {terms.rank() - 2}, Reduced::kDrop),
                        -Sum(terms, {terms.rank() - 3}, Reduced::kDrop)};
        },
});

// (a [..., m, k], b [..., n, k], p): [..., m, n]
const OpDef& kCdist = Define({
    .name = "cdist",
    .operands = 3,
    .attrs = kNormAttr,
    .expand =
        [](const Call& c) {
          const DType dtype = Promote(c.type(0).dtype, c.type(1).dtype);
          c.Require(MayEqual(Matrices::Of(c, 0).columns, Matrices::Of(c, 1).columns) &&
                        ComputeType(c.type(0).dtype) == ComputeType(c.type(1).dtype),
                    "the rows must have one length and dtype, but got ", c.type(0), " and ",
                    c.type(1));
          const auto [a, b] = InOneBatch(c, Widen(c.input(0)), Widen(c.input(1)));
          return Values{Cast(Distances(c, a, b, c.input(2)), dtype)};
        },
    .gradient =
        [](const Backward& b) {
          return b.builder().Apply(kCdistGradient,
                                   {b.input(0), b.input(1), b.input(2), b.output(), b.grad()},
                                   b.attrs());
        },
});

}  // namespace
}  // namespace lamina::ir
