// The QR, singular value and Hermitian eigenvalue decompositions of batches of matrices, and what
// follows from singular values.
#include <limits>

#include "ir/ops/creation.h"
#include "ir/ops/elementwise.h"
#include "ir/ops/library.h"
#include "ir/ops/matrices.h"
#include "ir/ops/reductions.h"
#include "runtime/cpu/routines/orthogonal.h"

namespace lamina::ir {
namespace {

Value QrGradientOfTall(Value q, Value r, Value q_grad, Value r_grad) {
  const Value inner = Matmul(r, Adjoint(r_grad)) - Matmul(Adjoint(q_grad), q);
  return DivideRight(q_grad + Matmul(q, MirroredLower(inner)), Adjoint(r), Triangle::kLower);
}

Values QrGradient(const Backward& b) {
  const Matrices a = Matrices::Of(b);
  const Value q = b.output(0);
  const Value r = b.output(1);
  if (b.Flag("complete") && a.rows > a.columns) {
    const Value unused = b.builder().Constant(0);
    Check(Full(b.builder(), {DType::kBool, {}, Device{}}, false), unused, unused,
          ErrorKind::kRuntime,
          "linalg.qr: the complete factors of a tall matrix are not differentiable");
    return {ZerosLike(b.input(0))};
  }
  const Value r_grad = b.grad(1);
  if (a.rows >= a.columns) return {QrGradientOfTall(q, r, b.grad(0), r_grad)};
  // The leading square determines Q. The other columns of R are Q^H times those of the operand.
  const auto square = [&](Value x) { return Columns(x, 0, a.rows); };
  const auto rest = [&](Value x) { return Columns(x, a.rows, a.columns - a.rows); };
  const Value q_grad = b.grad(0) + Matmul(Matmul(q, rest(r)), Adjoint(rest(r_grad)));
  return {Apply(kCat,
                {QrGradientOfTall(q, square(r), q_grad, square(r_grad)), Matmul(q, rest(r_grad))},
                {q.rank() - 1})};
}

// Q and R. With `complete`, Q is square.
const OpDef& kQr = Define({
    .name = "linalg_qr",
    .attrs = {{"complete"}},
    .complex = kTakesComplex,
    .infer =
        [](const Signature& op) {
          const Matrices a = Matrices::Of(op);
          const Size inner = op.Flag("complete") ? a.rows : a.diagonal();
          return Types{a.With({a.rows, inner}), a.With({inner, a.columns})};
        },
    .host = OnEachMatrix(runtime::FactorQr),
    .differentiable_results = 2,
    .gradient = QrGradient,
});

// With 0 / 0 = 0, so that repeated values do no harm unless their vectors are used.
Value Ratio(Value a, Value b) { return a / Where(Eq(a, 0) & Eq(b, 0), 1, b); }
Value Skew(Value x) { return x - Adjoint(x); }

// The columns that only complete U or V are arbitrary, and get no gradient.
Values SvdGradient(const Backward& b) {
  const Matrices a = Matrices::Of(b);
  const auto reduced = [&](Value x) { return Columns(x, 0, a.diagonal()); };
  const Value u = reduced(b.output(0));
  const Value v = reduced(Adjoint(b.output(2)));
  if (!b.has_grad(0) && !b.has_grad(2)) return {Matmul(u * AsRow(b.grad(1)), Adjoint(v))};

  const Value s = AsRow(b.output(1));
  const Value u_grad = reduced(b.grad(0));
  const Value v_grad = reduced(Adjoint(b.grad(2)));
  const Value along_u = Matmul(Adjoint(u), u_grad);
  const Value along_v = Matmul(Adjoint(v), v_grad);
  const Value turn = (Skew(along_u) * s) + (Adjoint(s) * Skew(along_v));
  const Value is_diagonal = Eq(AboveDiagonal(turn), 0);
  const Value gaps = Where(is_diagonal, 1, (s * s) - Adjoint(s * s));
  Value diagonal = AsRow(b.grad(1));
  // A complex pair of vectors has a phase between them.
  if (IsComplex(u.dtype())) diagonal = diagonal + Ratio(Skew(along_u), 2 * s);
  Value left = Matmul(u, Where(is_diagonal, diagonal, Ratio(turn, gaps)));
  // The vectors of the longer side can also turn out of the space that they span.
  if (a.rows > a.columns) left = left + Ratio(u_grad - Matmul(u, along_u), s);
  const Value grad = Matmul(left, Adjoint(v));
  if (a.rows >= a.columns) return {grad};
  return {grad + Matmul(u, Adjoint(Ratio(v_grad - Matmul(v, along_v), s)))};
}

// U, the singular values and the adjoint of V. With `complete`, both matrices are square.
const OpDef& kSvd = Define({
    .name = "linalg_svd",
    .attrs = {{"complete"}},
    .complex = kTakesComplex,
    .infer =
        [](const Signature& op) {
          const Matrices a = Matrices::Of(op);
          const bool is_complete = op.Flag("complete");
          return Types{a.With({a.rows, is_complete ? a.rows : a.diagonal()}),
                       a.RealWith({a.diagonal()}),
                       a.With({is_complete ? a.columns : a.diagonal(), a.columns})};
        },
    .host = OnEachMatrix(runtime::FactorSvd),
    .differentiable_results = 3,
    .gradient = SvdGradient,
});

// Eigenvalues and eigenvectors. They come from the lower triangle, but the gradient is that of a
// Hermitian matrix.
const OpDef& kEigh = Define({
    .name = "linalg_eigh",
    .complex = kTakesComplex,
    .infer =
        [](const Signature& op) {
          const Matrices a = Matrices::Square(op);
          return Types{a.RealWith({a.rows}), op.type(0)};
        },
    .host = OnEachMatrix(runtime::FactorHermitian),
    .differentiable_results = 2,
    .gradient =
        [](const Backward& b) {
          const Value v = b.output(1);
          if (!b.has_grad(1)) return Values{Matmul(v * AsRow(b.grad(0)), Adjoint(v))};
          const Value is_diagonal = Eq(AboveDiagonal(v), 0);
          const Value gaps = Where(is_diagonal, 1, AsRow(b.output(0)) - AsColumn(b.output(0)));
          const Value turn = Skew(Matmul(Adjoint(v), b.grad(1))) / 2;
          const Value inner = Where(is_diagonal, AsRow(b.grad(0)), Ratio(turn, gaps));
          return Values{Matmul(Matmul(v, inner), Adjoint(v))};
        },
});

// For the ops that take (a, atol, rtol). A tolerance is a number, or has one for each matrix.
Values ReducedSvd(const Call& c) {
  Matrices::Of(c);
  return c.builder().Apply(kSvd, {Widen(c.input(0))}, {false});
}

Value IsSignificant(const Call& c, Value s) {
  const auto for_each_value = [](Value x) { return x.rank() == 0 ? x : AsColumn(x); };
  // Only a size that is known to be 1 is broadcast.
  const Value largest = s.size(-1) == 0 ? s : Slice(s, s.rank() - 1, 0, 1);
  return (s > for_each_value(c.input(1))) & (s > largest * for_each_value(c.input(2)));
}

// How many singular values exceed both `atol` and `rtol` times the largest.
const OpDef& kMatrixRank = Define({
    .name = "matrix_rank",
    .operands = 3,
    .complex = kTakesComplex,
    .expand =
        [](const Call& c) {
          const Value counts = IsSignificant(c, ReducedSvd(c)[1]);
          return Values{Sum(counts, {counts.rank() - 1}, Reduced::kDrop)};
        },
});

// The pseudo-inverse from those. Its gradient is stated, since that of the factors is infinite at
// repeated singular values.
const OpDef& kPinv = Define({
    .name = "pinv",
    .operands = 3,
    .complex = kTakesComplex,
    .expand =
        [](const Call& c) {
          const Values factors = ReducedSvd(c);
          const Value divisors = Where(IsSignificant(c, factors[1]), factors[1],
                                       std::numeric_limits<double>::infinity());
          return Values{Cast(Matmul(Adjoint(factors[2]) / AsRow(divisors), Adjoint(factors[0])),
                             c.type(0).dtype)};
        },
    .gradient =
        [](const Backward& b) {
          const Value a = Widen(b.input(0));
          const Value p = Widen(b.output());
          const Value grad = Adjoint(Widen(b.grad()));
          const Value outside_range = Matmul(Matmul(grad, p), Adjoint(p));
          const Value outside_rows = Matmul(Adjoint(p), Matmul(p, grad));
          return Values{outside_range - Matmul(a, Matmul(p, outside_range)) + outside_rows -
                        Matmul(Matmul(outside_rows, p), a) - Adjoint(Matmul(Matmul(p, grad), p))};
        },
});

}  // namespace
}  // namespace lamina::ir
