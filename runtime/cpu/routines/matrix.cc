#include "runtime/cpu/routines/matrix.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace lamina::runtime {

Matrix Matrix::Identity(int64_t rows, int64_t columns) {
  Matrix identity(rows, columns);
  for (int64_t i = 0; i < std::min(rows, columns); ++i) identity(i, i) = 1;
  return identity;
}

Matrix Matrix::Read(const HostArray& array) {
  Matrix matrix(array.sizes[0], array.sizes[1]);
  for (int64_t i = 0; i < matrix.rows(); ++i) {
    for (int64_t j = 0; j < matrix.columns(); ++j) matrix(i, j) = Load(array, i, j).ToDouble();
  }
  return matrix;
}

void Matrix::Write(const HostArray& array) const {
  for (int64_t i = 0; i < array.sizes[0]; ++i) {
    for (int64_t j = 0; j < array.sizes[1]; ++j) Store((*this)(i, j), array, i, j);
  }
}

void Matrix::SwapRows(int64_t first, int64_t second) {
  for (int64_t j = 0; j < columns_; ++j) std::swap((*this)(first, j), (*this)(second, j));
}

double Matrix::Normalize() {
  double largest = 0;
  for (const double element : data_) largest = std::max(largest, std::abs(element));
  const double scale = std::isnormal(largest) ? std::ldexp(1.0, std::ilogb(largest)) : 1;
  Scale(data_, 1 / scale);
  return scale;
}

HostArray Transposed(const HostArray& matrix) {
  return {matrix.data,
          matrix.dtype,
          {matrix.sizes[1], matrix.sizes[0]},
          {matrix.strides[1], matrix.strides[0]}};
}

double Dot(Matrix::Vector a, Matrix::Vector b) {
  return std::transform_reduce(a.begin(), a.end(), b.begin(), 0.0);
}

void Scale(Matrix::Vector x, double factor) {
  for (double& element : x) element *= factor;
}

void SubtractMultiple(Matrix::Vector target, Matrix::Vector x, double factor) {
  for (size_t i = 0; i < target.size(); ++i) target[i] -= factor * x[i];
}

}  // namespace lamina::runtime
