// The Cholesky and LU factorizations of batches of matrices.
#include "ir/ops/creation.h"
#include "ir/ops/elementwise.h"
#include "ir/ops/gather.h"
#include "ir/ops/library.h"
#include "ir/ops/matrices.h"
#include "runtime/cpu/routines/elimination.h"

namespace lamina::ir {
namespace {

void CheckAll(Value holds, std::string message) {
  const Value unused = holds.builder().Constant(0);
  Check(holds, unused, unused, ErrorKind::kRuntime, std::move(message));
}

// The lower factor, and whether there is one.
const OpDef& kTryCholesky = Define({
    .name = "try_cholesky",
    .complex = kTakesComplex,
    .infer =
        [](const Signature& op) {
          return Types{op.type(0), Matrices::Square(op).batch.With(DType::kBool)};
        },
    .host = OnEachMatrix(runtime::FactorCholesky),
    .gradient =
        [](const Backward& b) {
          const Value lower = b.output();
          const Value inner = MirroredLower(Matmul(Adjoint(lower), b.grad())) / 2;
          return Values{DivideRight(DivideLeft(Adjoint(lower), Triangle::kUpper, inner), lower,
                                    Triangle::kLower)};
        },
});

const OpDef& kCholesky = Define({
    .name = "cholesky",
    .complex = kTakesComplex,
    .expand =
        [](const Call& c) {
          const Values results = c.builder().Apply(kTryCholesky, c.inputs());
          CheckAll(results[1], "linalg: the matrix is not positive-definite");
          return Values{results[0]};
        },
});

// (pivots [..., k]) {rows}: the order of the rows after the exchanges that the pivots stand for.
const OpDef& kRowOrder = Define({
    .name = "row_order",
    .attrs = {{"rows", AttrKind::kSizes}},
    .infer =
        [](const Signature& op) {
          TensorType order = op.type(0).With(DType::kInt64);
          op.Require(op.type(0).dtype == DType::kInt32 && order.rank() > 0,
                     "pivots must be vectors of i32, but got ", op.type(0));
          op.Require(op.Sizes("rows").size() == 1, "takes one size, but got ", op.Sizes("rows"));
          order.shape.back() = op.Sizes("rows").front();
          return Types{order};
        },
    .host =
        [](const Signature& op, HostArrays arrays) {
          ForEachLane(arrays, op.type(0).rank() - 1, runtime::OrderRows);
        },
});

// As a column, which indexes the rows of `matrices`.
Value RowOrder(Value pivots, Value matrices) {
  return AsColumn(Apply(kRowOrder, {pivots}, {Shape{matrices.size(-2)}}));
}
Dims AlongRows(Value matrices) { return IndexedAlong(matrices.rank() - 2, matrices.rank()); }

Value LowerFactor(Value both) {
  const Value part = Columns(both, 0, Min(both.size(-2), both.size(-1)));
  return Where(AboveDiagonal(part) < 0, part, IdentityLike(part));
}

Value UpperFactor(Value both) {
  const Value part = Rows(both, 0, Min(both.size(-2), both.size(-1)));
  return Where(AboveDiagonal(part) < 0, 0, part);
}

// The leading square is factored alone. The rows below it, or the columns beside it, are then the
// solution of a triangular system, whose gradient adds to that of the square's factors.
Values LuGradient(const Backward& b) {
  const Matrices a = Matrices::Of(b);
  const Size k = a.diagonal();
  const auto corner = [&](Value x) { return Rows(Columns(x, 0, k), 0, k); };
  const Value square = corner(b.output());
  const Value lower = LowerFactor(square);
  const Value upper = UpperFactor(square);
  const auto by_lower = [&](Value x) {
    return DivideLeft(Transposed(lower), Triangle::kUnitUpper, x);
  };
  const auto by_upper = [&](Value x) {
    return DivideRight(x, Transposed(upper), Triangle::kLower);
  };
  Value lower_grad = corner(b.grad());
  Value upper_grad = lower_grad;
  Value rest;
  const bool is_tall = a.rows > a.columns;
  if (is_tall) {
    rest = by_upper(Rows(b.grad(), k, a.rows - k));
    upper_grad = upper_grad - Matmul(Transposed(Rows(b.output(), k, a.rows - k)), rest);
  } else if (a.columns > a.rows) {
    rest = by_lower(Columns(b.grad(), k, a.columns - k));
    lower_grad = lower_grad - Matmul(rest, Transposed(Columns(b.output(), k, a.columns - k)));
  }
  Value grad =
      by_lower(by_upper(Where(AboveDiagonal(square) < 0, Matmul(Transposed(lower), lower_grad),
                              Matmul(upper_grad, Transposed(upper)))));
  if (rest) grad = Apply(kCat, {grad, rest}, {grad.rank() - (is_tall ? 2 : 1)});
  return {Scatter(ZerosLike(grad), grad, AlongRows(grad), {RowOrder(b.output(1), grad)})};
}

// Both factors in one matrix, without the lower one's diagonal of ones, and LAPACK's pivots.
const OpDef& kTryLu = Define({
    .name = "try_lu",
    .attrs = {{"pivot"}},
    .complex = kHolomorphic,
    .infer =
        [](const Signature& op) {
          const Matrices a = Matrices::Of(op);
          return Types{op.type(0), a.With({a.diagonal()}).With(DType::kInt32)};
        },
    .host =
        [](const Signature& op, HostArrays arrays) {
          ForEachMatrix(arrays,
                        [&](HostArrays each) { runtime::FactorLu(each, op.Flag("pivot")); });
        },
    .gradient = LuGradient,
});

// The same, but a zero on the diagonal raises.
const OpDef& kLuFactor = Define({
    .name = "lu_factor",
    .attrs = {{"pivot"}},
    .complex = kTakesComplex,
    .expand =
        [](const Call& c) {
          const Values results = c.builder().Apply(kTryLu, c.inputs(), c.attrs());
          CheckAll(Ne(results[0], 0) | Ne(AboveDiagonal(results[0]), 0),
                   "linalg.lu_factor: the matrix is singular, or needs pivoting");
          return results;
        },
});

// A permutation, a lower and an upper factor.
const OpDef& kLu = Define({
    .name = "lu",
    .attrs = {{"pivot"}},
    .complex = kTakesComplex,
    .expand =
        [](const Call& c) {
          const Values packed = c.builder().Apply(kTryLu, c.inputs(), c.attrs());
          const Value both = packed[0];
          const Value moves =
              Eq(Iota(both, both.size(-2), 0, 2), Transposed(RowOrder(packed[1], both)));
          return Values{Cast(moves, both.dtype()), LowerFactor(both), UpperFactor(both)};
        },
});

// (factors, pivots, b): x with a x = b, or with a^T x = b.
const OpDef& kLuSolve = Define({
    .name = "lu_solve",
    .operands = 3,
    .attrs = {{"transposed"}},
    .complex = kTakesComplex,
    .expand =
        [](const Call& c) {
          const Matrices a = Matrices::Square(c);
          c.Require(MayEqual(c.type(1).shape, a.With({a.rows}).shape),
                    "each row needs a pivot, but got ", c.type(1), " for ", c.type(0));
          const auto [factors, b] = InOneBatch(c, c.input(0), c.input(2));
          c.Require(MayEqual(b.size(-2), a.rows), "the right side must have ", a.rows,
                    " rows, but got ", c.type(2));
          const Value order = RowOrder(c.input(1), factors);
          if (c.Flag("transposed")) {
            const Value turned = Transposed(factors);
            const Value x =
                DivideLeft(turned, Triangle::kUnitUpper, DivideLeft(turned, Triangle::kLower, b));
            return Values{Scatter(ZerosLike(x), x, AlongRows(x), {order})};
          }
          const Value moved = Gather(b, AlongRows(b), {order}, b.shape());
          return Values{DivideLeft(factors, Triangle::kUpper,
                                   DivideLeft(factors, Triangle::kUnitLower, moved))};
        },
});

}  // namespace
}  // namespace lamina::ir
