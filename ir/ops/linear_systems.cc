// Linear systems, inverses and determinants of batches of matrices.
#include "ir/ops/creation.h"
#include "ir/ops/elementwise.h"
#include "ir/ops/library.h"
#include "ir/ops/matrices.h"
#include "ir/ops/reductions.h"
#include "runtime/cpu/routines/elimination.h"

namespace lamina::ir {
namespace {

// The type of x in a x = b.
TensorType SolutionType(const Signature& op) {
  const Matrices a = Matrices::Square(op);
  const TensorType x = a.With({a.rows, Matrices::Of(op, 1).columns});
  op.Require(x.dtype == op.type(1).dtype && MayEqual(x.shape, op.type(1).shape),
             "the right side must be ", x, ", but got ", op.type(1));
  return x;
}

// (a, b): x with a x = b, and whether a is regular.
const OpDef& kTrySolve = Define({
    .name = "try_solve",
    .operands = 2,
    .complex = kHolomorphic,
    .infer =
        [](const Signature& op) {
          return Types{SolutionType(op), Matrices::Of(op).batch.With(DType::kBool)};
        },
    .host = OnEachMatrix(runtime::Solve),
    .gradient =
        [](const Backward& b) {
          const Value right = Apply(b.op(), {Transposed(b.input(0)), b.grad()});
          return b.Each([&] { return -Matmul(right, Transposed(b.output())); },
                        [&] { return right; });
        },
});

Value CheckedSolution(Value a, Value b) {
  const Values results = a.builder().Apply(kTrySolve, {a, b});
  const Value unused = a.builder().Constant(0);
  Check(results[1], unused, unused, ErrorKind::kRuntime, "linalg: the matrix is singular");
  return results[0];
}

// (a, b), whose batches are broadcast.
const OpDef& kSolve = Define({
    .name = "solve",
    .operands = 2,
    .complex = kTakesComplex,
    .expand =
        [](const Call& c) {
          Matrices::Square(c);
          const auto [a, b] = InOneBatch(c, c.input(0), c.input(1));
          return Values{CheckedSolution(a, b)};
        },
});

// (a, b), of one batch. With `unit`, the diagonal of `a` counts as ones.
const OpDef& kSubstitute = Define({
    .name = "substitute",
    .operands = 2,
    .attrs = {{"upper"}, {"unit"}},
    .complex = kHolomorphic,
    .infer = [](const Signature& op) { return Types{SolutionType(op)}; },
    .host =
        [](const Signature& op, HostArrays arrays) {
          ForEachMatrix(arrays, [&](HostArrays each) {
            runtime::SolveTriangular(each, op.Flag("upper"), op.Flag("unit"));
          });
        },
    .gradient =
        [](const Backward& b) {
          const Value a = b.input(0);
          const Value right =
              Apply(b.op(), {Transposed(a), b.grad()}, {!b.Flag("upper"), b.Flag("unit")});
          return b.Each(
              [&] {
                const Value depth = b.Flag("upper") ? AboveDiagonal(a) : -AboveDiagonal(a);
                return Where(depth >= (b.Flag("unit") ? 1 : 0),
                             -Matmul(right, Transposed(b.output())), 0);
              },
              [&] { return right; });
        },
});

// The same, with batches that are broadcast. Unless `left`, it solves x a = b.
const OpDef& kSolveTriangular = Define({
    .name = "solve_triangular",
    .operands = 2,
    .attrs = {{"upper"}, {"unit"}, {"left"}},
    .complex = kTakesComplex,
    .expand =
        [](const Call& c) {
          Matrices::Square(c);
          const auto [a, b] = InOneBatch(c, c.input(0), c.input(1));
          const auto triangle =
              static_cast<Triangle>((c.Flag("upper") ? 2 : 0) + (c.Flag("unit") ? 1 : 0));
          return Values{c.Flag("left") ? DivideLeft(a, triangle, b) : DivideRight(b, a, triangle)};
        },
});

Value AdjointInverse(Value a) { return Apply(kTrySolve, {Adjoint(a), IdentityLike(a)}); }
Value AsMatrices(Value scalars) { return AsColumn(AsColumn(scalars)); }

// The derivative of the determinant. Its own needs a regular matrix.
const OpDef& kCofactors = Define({
    .name = "cofactors",
    .complex = kHolomorphic,
    .infer =
        [](const Signature& op) {
          Matrices::Square(op);
          return Types{op.type(0)};
        },
    .host = OnEachMatrix(runtime::Cofactors),
    .gradient =
        [](const Backward& b) {
          const Value inverse = Transposed(Apply(kInverse, {b.input(0)}));
          const Value overlap =
              Sum(b.grad() * b.output(), {inverse.rank() - 2, inverse.rank() - 1});
          return Values{(overlap * inverse) -
                        Matmul(Matmul(inverse, Transposed(b.grad())), b.output())};
        },
});

// The determinant, the logarithm of its magnitude, and its sign.
const OpDef& kDet = Define({
    .name = "det",
    .complex = kTakesComplex,
    .infer =
        [](const Signature& op) {
          const Matrices a = Matrices::Square(op);
          return Types{a.batch, a.RealWith({}), a.batch};
        },
    .host = OnEachMatrix(runtime::Determinant),
    .differentiable_results = 3,
    .gradient =
        [](const Backward& b) {
          // Each term is finite where the other may not be, so one that is unused is left out.
          const auto direct = [&] {
            return AsMatrices(b.grad(0)) * Conj(Apply(kCofactors, {b.input(0)}));
          };
          // A complex sign turns with the imaginary part of the determinant's logarithm.
          const bool sign_turns = IsComplex(b.type(0).dtype) && b.has_grad(2);
          if (!b.has_grad(1) && !sign_turns) return Values{direct()};
          const Value logarithm_grad =
              sign_turns ? Complex(b.grad(1), Imag(Conj(b.output(2)) * b.grad(2))) : b.grad(1);
          const Value by_logarithm = AsMatrices(logarithm_grad) * AdjointInverse(b.input(0));
          return Values{b.has_grad(0) ? direct() + by_logarithm : by_logarithm};
        },
});

// By repeated squaring. It takes integers too, unless the exponent is negative.
const OpDef& kMatrixPower = Define({
    .name = "matrix_power",
    .attrs = {{"exponent"}},
    .autocast = Autocast::kToHalf,
    .complex = kTakesComplex,
    .expand =
        [](const Call& c) {
          Value square = c.input(0);
          c.Require(square.rank() >= 2 && MayEqual(square.size(-1), square.size(-2)),
                    "expected square matrices, but got ", square.type());
          const int64_t exponent = c.Int("exponent");
          if (exponent == 0 || exponent == 1)
            return Values{Apply(kClone, {exponent == 0 ? IdentityLike(square) : square})};
          if (exponent < 0) square = Apply(kInverse, {square});
          Value power;
          for (int64_t rest = exponent; rest != 0; rest /= 2) {
            if (rest % 2 != 0) power = power ? Matmul(power, square) : square;
            if (rest / 2 != 0) square = Matmul(square, square);
          }
          return Values{power};
        },
});

bool IsUpper(Triangle triangle) { return triangle >= Triangle::kUpper; }
bool IsUnit(Triangle triangle) {
  return triangle == Triangle::kUnitLower || triangle == Triangle::kUnitUpper;
}

}  // namespace

const OpDef& kInverse = Define({
    .name = "inv",
    .complex = kHolomorphic,
    .expand =
        [](const Call& c) {
          Matrices::Square(c);
          return Values{CheckedSolution(c.input(0), IdentityLike(c.input(0)))};
        },
    .gradient =
        [](const Backward& b) {
          const Value inverse = Transposed(b.output());
          return Values{-Matmul(Matmul(inverse, b.grad()), inverse)};
        },
});

Value DivideLeft(Value a, Triangle triangle, Value b) {
  return Apply(kSubstitute, {a, b}, {IsUpper(triangle), IsUnit(triangle)});
}

Value DivideRight(Value b, Value a, Triangle triangle) {
  return Transposed(
      Apply(kSubstitute, {Transposed(a), Transposed(b)}, {!IsUpper(triangle), IsUnit(triangle)}));
}

}  // namespace lamina::ir
