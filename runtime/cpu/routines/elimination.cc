#include "runtime/cpu/routines/elimination.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "runtime/base/error.h"
#include "runtime/cpu/routines/matrix.h"
#include "runtime/cpu/routines/orthogonal.h"

namespace lamina::runtime {
namespace {

void Substitute(Matrix& a, Matrix& b, bool upper, bool unit) {
  const int64_t n = a.rows();
  for (int64_t j = 0; j < b.columns(); ++j) {
    for (int64_t step = 0; step < n; ++step) {
      const int64_t k = upper ? n - 1 - step : step;
      if (!unit) b(k, j) /= a(k, k);
      if (upper) {
        SubtractMultiple(b.column(j).first(k), a.column(k), b(k, j));
      } else {
        SubtractMultiple(b.column(j, k + 1), a.column(k, k + 1), b(k, j));
      }
    }
  }
}

class Lu {
 public:
  explicit Lu(Matrix a, bool exchanges_rows = true) : factors_(std::move(a)) {
    for (int64_t k = 0; k < std::min(factors_.rows(), factors_.columns()); ++k) {
      pivots_.push_back(exchanges_rows ? LargestBelow(k) : k);
      factors_.SwapRows(k, pivots_[k]);
      if (factors_(k, k) == 0) continue;
      const Matrix::Vector multipliers = factors_.column(k, k + 1);
      for (double& multiplier : multipliers) multiplier /= factors_(k, k);
      for (int64_t j = k + 1; j < factors_.columns(); ++j)
        SubtractMultiple(factors_.column(j, k + 1), multipliers, factors_(k, j));
    }
  }

  const Matrix& factors() const { return factors_; }
  const std::vector<int64_t>& pivots() const { return pivots_; }

  // Numbers whose product is the determinant.
  std::vector<double> SignedDiagonal() const {
    std::vector<double> diagonal(pivots_.size());
    for (int64_t k = 0; k < std::ssize(pivots_); ++k)
      diagonal[k] = pivots_[k] == k ? factors_(k, k) : -factors_(k, k);
    return diagonal;
  }
  bool IsRegular() const { return std::ranges::count(SignedDiagonal(), 0.0) == 0; }
  double Determinant() const {
    const std::vector<double> diagonal = SignedDiagonal();
    return std::accumulate(diagonal.begin(), diagonal.end(), 1.0, std::multiplies());
  }

  Matrix Solve(Matrix b) {
    for (int64_t k = 0; k < std::ssize(pivots_); ++k) b.SwapRows(k, pivots_[k]);
    Substitute(factors_, b, /*upper=*/false, /*unit=*/true);
    Substitute(factors_, b, /*upper=*/true, /*unit=*/false);
    return b;
  }

 private:
  int64_t LargestBelow(int64_t k) {
    const Matrix::Vector rest = factors_.column(k, k);
    return k + (std::ranges::max_element(rest, {}, [](double x) { return std::abs(x); }) -
                rest.begin());
  }

  Matrix factors_;
  std::vector<int64_t> pivots_;
};

// With a = U S V^T they are det(U) det(V) U C V^T, where C holds the products of all singular
// values but one.
Matrix CofactorsOfSingular(const Matrix& a) {
  const int64_t n = a.rows();
  Svd svd = JacobiSvd(a, n);
  const double sign = Lu(svd.u).Determinant() * Lu(svd.v).Determinant();
  Matrix cofactors(n, n);
  for (int64_t k = 0; k < n; ++k) {
    double weight = std::copysign(1.0, sign);
    for (int64_t i = 0; i < n; ++i) weight *= i == k ? 1 : svd.s[i];
    for (int64_t j = 0; j < n; ++j)
      SubtractMultiple(cofactors.column(j), svd.u.column(k), -weight * svd.v(j, k));
  }
  return cofactors;
}

}  // namespace

void Solve(HostArrays arrays) {
  Lu lu(Matrix::Read(arrays[0]));
  lu.Solve(Matrix::Read(arrays[1])).Write(arrays[2]);
  Store(lu.IsRegular(), arrays[3]);
}

void SolveTriangular(HostArrays arrays, bool upper, bool unit) {
  Matrix a = Matrix::Read(arrays[0]);
  Matrix x = Matrix::Read(arrays[1]);
  Substitute(a, x, upper, unit);
  x.Write(arrays[2]);
}

void FactorLu(HostArrays arrays, bool exchanges_rows) {
  const Lu lu(Matrix::Read(arrays[0]), exchanges_rows);
  lu.factors().Write(arrays[1]);
  for (int64_t k = 0; k < std::ssize(lu.pivots()); ++k) Store(lu.pivots()[k] + 1, arrays[2], k);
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
  Matrix a = Matrix::Read(arrays[0]);
  bool is_positive = true;
  for (int64_t j = 0; j < a.columns() && is_positive; ++j) {
    for (int64_t k = 0; k < j; ++k) SubtractMultiple(a.column(j, j), a.column(k, j), a(j, k));
    is_positive = a(j, j) > 0;
    Scale(a.column(j, j), 1 / std::sqrt(a(j, j)));
    std::ranges::fill(a.column(j).first(j), 0);
  }
  a.Write(arrays[1]);
  Store(is_positive, arrays[2]);
}

void Determinant(HostArrays arrays) {
  const Lu lu(Matrix::Read(arrays[0]));
  double log_magnitude = 0;
  double sign = 1;
  for (const double factor : lu.SignedDiagonal()) {
    log_magnitude += std::log(std::abs(factor));
    sign *= factor == 0 ? 0 : factor / std::abs(factor);
  }
  Store(lu.Determinant(), arrays[1]);
  Store(log_magnitude, arrays[2]);
  Store(sign, arrays[3]);
}

void Cofactors(HostArrays arrays) {
  const Matrix a = Matrix::Read(arrays[0]);
  Lu lu(a);
  if (!lu.IsRegular()) return CofactorsOfSingular(a).Write(arrays[1]);
  Matrix inverse = lu.Solve(Matrix::Identity(a.rows(), a.rows()));
  const double determinant = lu.Determinant();
  for (int64_t j = 0; j < a.rows(); ++j) Scale(inverse.column(j), determinant);
  inverse.Write(Transposed(arrays[1]));
}

}  // namespace lamina::runtime
