#include "runtime/cpu/routines/orthogonal.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace lamina::runtime {
namespace {

using Vector = Matrix::Vector;

constexpr double kEpsilon = std::numeric_limits<double>::epsilon();
constexpr int kMostSweeps = 60;  // Jacobi's methods converge quadratically, and take about ten.

struct Qr {
  Matrix q;
  Matrix r;  // Of the shape of the operand.
};

Qr HouseholderQr(Matrix a, int64_t q_columns) {
  const int64_t steps = std::min(a.rows(), a.columns());
  const double scale = a.Normalize();
  Qr result{Matrix::Identity(a.rows(), q_columns), Matrix(a.rows(), a.columns())};
  // Reflection k is 1 - weights[k] v v^T, and v takes the place of column k from the diagonal down.
  std::vector<double> weights(steps);
  const auto reflect = [&](int64_t k, Matrix& target, int64_t first_column) {
    const Vector v = a.column(k, k);
    for (int64_t j = first_column; j < target.columns(); ++j) {
      SubtractMultiple(target.column(j, k), v, weights[k] * Dot(v, target.column(j, k)));
    }
  };
  for (int64_t k = 0; k < steps; ++k) {
    const Vector below = a.column(k, k + 1);
    const double below_norm = std::sqrt(Dot(below, below));
    double diagonal = a(k, k);
    if (below_norm != 0) {
      diagonal = -std::copysign(std::hypot(a(k, k), below_norm), a(k, k));
      weights[k] = (diagonal - a(k, k)) / diagonal;
      Scale(below, 1 / (a(k, k) - diagonal));
      a(k, k) = 1;
      reflect(k, a, k + 1);
    }
    result.r(k, k) = diagonal * scale;
    for (int64_t j = k + 1; j < a.columns(); ++j) result.r(k, j) = a(k, j) * scale;
  }
  for (int64_t k = steps; k-- > 0;) reflect(k, result.q, k);
  return result;
}

// The least rotation that makes the symmetric matrix [[first, overlap], [overlap, second]]
// diagonal.
class Rotation {
 public:
  Rotation(double first, double second, double overlap) {
    const double ratio = (second - first) / (2 * overlap);
    tangent_ = std::copysign(1.0, ratio) / (std::abs(ratio) + std::hypot(1.0, ratio));
    cosine_ = 1 / std::hypot(1.0, tangent_);
  }

  double tangent() const { return tangent_; }

  void TurnColumns(Matrix& a, int64_t p, int64_t q) const {
    const double sine = cosine_ * tangent_;
    const Vector x = a.column(p);
    const Vector y = a.column(q);
    for (size_t i = 0; i < x.size(); ++i) {
      const double first = x[i];
      x[i] = (cosine_ * first) - (sine * y[i]);
      y[i] = (sine * first) + (cosine_ * y[i]);
    }
  }

 private:
  double tangent_;
  double cosine_;
};

// Visits each pair of columns again and again, until `rotate` has found nothing to do for any.
template <typename Rotate>
void Sweep(int64_t columns, const Rotate& rotate) {
  bool has_rotated = true;
  for (int sweep = 0; sweep < kMostSweeps && has_rotated; ++sweep) {
    has_rotated = false;
    for (int64_t p = 0; p < columns; ++p) {
      for (int64_t q = p + 1; q < columns; ++q) has_rotated |= rotate(p, q);
    }
  }
}

// By selection, which NaN cannot lead out of range.
template <typename Before>
void SortWithColumns(std::vector<double>& values, std::initializer_list<Matrix*> matrices,
                     const Before& before) {
  for (int64_t j = 0; j < std::ssize(values); ++j) {
    const int64_t next =
        std::min_element(values.begin() + j, values.end(), before) - values.begin();
    if (next == j) continue;
    std::swap(values[j], values[next]);
    for (Matrix* matrix : matrices)
      std::ranges::swap_ranges(matrix->column(j), matrix->column(next));
  }
}

void WriteVector(const std::vector<double>& values, const HostArray& array) {
  for (int64_t i = 0; i < std::ssize(values); ++i) Store(values[i], array, i);
}

}  // namespace

Svd JacobiSvd(Matrix a, int64_t u_columns) {
  const int64_t n = a.columns();
  const double scale = a.Normalize();
  const double tolerance = kEpsilon * std::sqrt(static_cast<double>(a.rows()));
  Matrix v = Matrix::Identity(n, n);
  Sweep(n, [&](int64_t p, int64_t q) {
    const double first = Dot(a.column(p), a.column(p));
    const double second = Dot(a.column(q), a.column(q));
    const double overlap = Dot(a.column(p), a.column(q));
    if (!(std::abs(overlap) > tolerance * std::sqrt(first * second))) return false;
    const Rotation rotation(first, second, overlap);
    rotation.TurnColumns(a, p, q);
    rotation.TurnColumns(v, p, q);
    return true;
  });

  std::vector<double> s(n);
  for (int64_t j = 0; j < n; ++j) s[j] = std::sqrt(Dot(a.column(j), a.column(j))) * scale;
  SortWithColumns(s, {&a, &v}, std::greater());
  // Unlike dividing by the norms, this also gives orthogonal directions to columns of zeros.
  Qr basis = HouseholderQr(std::move(a), u_columns);
  for (int64_t j = 0; j < n; ++j) Scale(basis.q.column(j), std::copysign(1.0, basis.r(j, j)));
  return {std::move(basis.q), std::move(s), std::move(v)};
}

void FactorQr(HostArrays arrays) {
  const Qr factors = HouseholderQr(Matrix::Read(arrays[0]), arrays[1].sizes[1]);
  factors.q.Write(arrays[1]);
  factors.r.Write(arrays[2]);
}

void FactorSvd(HostArrays arrays) {
  if (arrays[0].sizes[0] < arrays[0].sizes[1]) {
    const HostArray tall[] = {Transposed(arrays[0]), Transposed(arrays[3]), arrays[2],
                              Transposed(arrays[1])};
    return FactorSvd(tall);
  }
  const Svd factors = JacobiSvd(Matrix::Read(arrays[0]), arrays[1].sizes[1]);
  factors.u.Write(arrays[1]);
  WriteVector(factors.s, arrays[2]);
  factors.v.Write(Transposed(arrays[3]));
}

void FactorSymmetric(HostArrays arrays) {
  Matrix a = Matrix::Read(arrays[0]);
  const int64_t n = a.rows();
  const auto copy_column_to_row = [&](int64_t j, int64_t first) {
    for (int64_t i = first; i < n; ++i) a(j, i) = a(i, j);
  };
  for (int64_t j = 0; j < n; ++j) copy_column_to_row(j, j);
  const double scale = a.Normalize();
  Matrix vectors = Matrix::Identity(n, n);
  Sweep(n, [&](int64_t p, int64_t q) {
    const double first = a(p, p);
    const double second = a(q, q);
    const double overlap = a(p, q);
    // NaN passes, and so spreads to the results.
    if (std::abs(overlap) <= kEpsilon * std::sqrt(std::abs(first * second))) return false;
    const Rotation rotation(first, second, overlap);
    rotation.TurnColumns(a, p, q);
    rotation.TurnColumns(vectors, p, q);
    a(p, p) = first - (rotation.tangent() * overlap);
    a(q, q) = second + (rotation.tangent() * overlap);
    a(p, q) = a(q, p) = 0;
    copy_column_to_row(p, 0);
    copy_column_to_row(q, 0);
    return true;
  });

  std::vector<double> values(n);
  for (int64_t j = 0; j < n; ++j) values[j] = a(j, j) * scale;
  SortWithColumns(values, {&vectors}, std::less());
  WriteVector(values, arrays[1]);
  vectors.Write(arrays[2]);
}

}  // namespace lamina::runtime
