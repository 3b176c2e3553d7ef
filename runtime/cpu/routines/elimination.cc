#include "runtime/cpu/routines/elimination.h"

#include <Eigen/Cholesky>
#include <Eigen/LU>
#include <numeric>

#include "runtime/base/error.h"
#include "runtime/cpu/routines/svd.h"

namespace lamina::runtime {
namespace {

template <typename Scalar>
using Lu = Eigen::PartialPivLU<Matrix<Scalar>>;

template <typename Scalar>
bool IsRegular(const Lu<Scalar>& lu) {
  return (lu.matrixLU().diagonal().array() != Scalar(0)).all();
}

// With a = U S V^H they are det(U) det(V^H) (V C U^H)^T, where C holds the products of all singular
// values but one.
template <typename Scalar>
Matrix<Scalar> CofactorsOfSingular(const Matrix<Scalar>& a) {
  const Svd<Scalar> svd(a, /*is_complete=*/true);
  const Eigen::VectorXd others = Eigen::VectorXd::NullaryExpr(a.rows(), [&](int64_t k) {
    return svd.s.head(k).prod() * svd.s.tail(a.rows() - k - 1).prod();
  });
  const Scalar phase =
      Lu<Scalar>(svd.u).determinant() * Eigen::numext::conj(Lu<Scalar>(svd.v).determinant());
  const Matrix<Scalar> scaled = svd.v * others.asDiagonal() * phase;
  return (scaled * svd.u.adjoint()).transpose();
}

}  // namespace

void Solve(HostArrays arrays) {
  WithMatrix(arrays[0], [&]<typename Scalar>(const Matrix<Scalar>& a) {
    const Lu<Scalar> lu(a);
    WriteMatrix(lu.solve(ReadMatrix<Scalar>(arrays[1])), arrays[2]);
    Store(IsRegular(lu), arrays[3]);
  });
}

void SolveTriangular(HostArrays arrays, bool upper, bool unit) {
  WithMatrix(arrays[0], [&]<typename Scalar>(Matrix<Scalar> a) {
    if (unit) a.diagonal().setOnes();
    const Matrix<Scalar> b = ReadMatrix<Scalar>(arrays[1]);
    if (upper) return WriteMatrix(a.template triangularView<Eigen::Upper>().solve(b), arrays[2]);
    WriteMatrix(a.template triangularView<Eigen::Lower>().solve(b), arrays[2]);
  });
}

// Eigen's own takes only square matrices, always exchanges rows, and does not tell the steps.
void FactorLu(HostArrays arrays, bool exchanges_rows) {
  WithMatrix(arrays[0], [&]<typename Scalar>(Matrix<Scalar> a) {
    for (int64_t k = 0; k < std::min(a.rows(), a.cols()); ++k) {
      const int64_t below = a.rows() - k - 1;
      const int64_t beside = a.cols() - k - 1;
      const auto rest = a.col(k).tail(below + 1);
      int64_t pivot = 0;
      // LAPACK's measure, so that the factors are the ones that it gives.
      if (exchanges_rows) (rest.real().cwiseAbs() + rest.imag().cwiseAbs()).maxCoeff(&pivot);
      Store(k + pivot + 1, arrays[2], k);
      a.row(k).swap(a.row(k + pivot));
      const Scalar diagonal = a(k, k);
      if (diagonal == Scalar(0)) continue;
      a.col(k).tail(below) /= diagonal;
      a.bottomRightCorner(below, beside).noalias() -= a.col(k).tail(below) * a.row(k).tail(beside);
    }
    WriteMatrix(a, arrays[1]);
  });
}

void OrderRows(HostArrays arrays) {
  const int64_t rows = arrays[1].sizes[0];
  std::vector<int64_t> order(rows);
  std::iota(order.begin(), order.end(), 0);
  for (int64_t k = 0; k < std::min(arrays[0].sizes[0], rows); ++k) {
    const int64_t pivot = Load(arrays[0], k).ToInt();
    Require(pivot >= 1 && pivot <= rows, ErrorKind::kRuntime, "linalg: pivots must be from 1 to ",
            rows, ", but got ", pivot);
    std::swap(order[k], order[pivot - 1]);
  }
  for (int64_t i = 0; i < rows; ++i) Store(order[i], arrays[1], i);
}

void FactorCholesky(HostArrays arrays) {
  WithMatrix(arrays[0], [&]<typename Scalar>(const Matrix<Scalar>& a) {
    const Eigen::LLT<Matrix<Scalar>> llt(a);
    WriteMatrix(llt.matrixL(), arrays[1]);
    Store(llt.info() == Eigen::Success && !llt.matrixLLT().diagonal().hasNaN(), arrays[2]);
  });
}

void Determinant(HostArrays arrays) {
  WithMatrix(arrays[0], [&]<typename Scalar>(const Matrix<Scalar>& a) {
    const Lu<Scalar> lu(a);
    double log_magnitude = 0;
    auto sign = static_cast<Scalar>(static_cast<double>(lu.permutationP().determinant()));
    for (const Scalar factor : lu.matrixLU().diagonal()) {
      log_magnitude += std::log(std::abs(factor));
      sign *= factor == Scalar(0) ? factor : factor / std::abs(factor);
    }
    Store(AsNumber(lu.determinant()), arrays[1]);
    Store(log_magnitude, arrays[2]);
    Store(AsNumber(sign), arrays[3]);
  });
}

void Cofactors(HostArrays arrays) {
  WithMatrix(arrays[0], [&]<typename Scalar>(const Matrix<Scalar>& a) {
    const Lu<Scalar> lu(a);
    if (!IsRegular(lu)) return WriteMatrix(CofactorsOfSingular(a), arrays[1]);
    const Matrix<Scalar> inverse = lu.inverse();
    WriteMatrix(inverse.transpose() * lu.determinant(), arrays[1]);
  });
}

}  // namespace lamina::runtime
