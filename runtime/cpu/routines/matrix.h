// Dense matrices of Eigen's, which the factorizations work on. They are in double precision, real
// or complex, whatever an op's dtype.
#pragma once

#include <Eigen/Core>
#include <complex>

#include "runtime/base/host_array.h"

namespace lamina::runtime {

using Complex = std::complex<double>;
template <typename Scalar>
using Matrix = Eigen::MatrixX<Scalar>;

inline Number AsNumber(double value) { return value; }
inline Number AsNumber(Complex value) { return Number::Complex(value.real(), value.imag()); }

template <typename Scalar>
Matrix<Scalar> ReadMatrix(const HostArray& array) {
  return Matrix<Scalar>::NullaryExpr(array.sizes[0], array.sizes[1], [&](int64_t i, int64_t j) {
    const Number element = Load(array, i, j);
    if constexpr (std::is_same_v<Scalar, Complex>) {
      return Complex(element.ToDouble(), element.imag());
    } else {
      return element.ToDouble();
    }
  });
}

// Calls `routine` with a `Matrix` of the array's elements.
template <typename Routine>
void WithMatrix(const HostArray& array, const Routine& routine) {
  if (IsComplex(array.dtype)) return routine(ReadMatrix<Complex>(array));
  routine(ReadMatrix<double>(array));
}

// The array may be smaller, and then gets the top left corner.
template <typename Derived>
void WriteMatrix(const Eigen::EigenBase<Derived>& expression, const HostArray& array) {
  const Matrix<typename Derived::Scalar> matrix = expression;
  for (int64_t i = 0; i < array.sizes[0]; ++i) {
    for (int64_t j = 0; j < array.sizes[1]; ++j) Store(AsNumber(matrix(i, j)), array, i, j);
  }
}

inline void WriteVector(const Eigen::VectorXd& vector, const HostArray& array) {
  for (int64_t i = 0; i < vector.size(); ++i) Store(vector[i], array, i);
}

}  // namespace lamina::runtime
