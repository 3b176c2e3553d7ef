// A dense matrix in f64, which is what the factorizations work on, whatever an op's dtype.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "runtime/base/host_array.h"

namespace lamina::runtime {

// Column-major, and zero at first.
class Matrix {
 public:
  using Vector = std::span<double>;

  Matrix(int64_t rows, int64_t columns) : rows_(rows), columns_(columns), data_(rows * columns) {}
  static Matrix Identity(int64_t rows, int64_t columns);
  static Matrix Read(const HostArray& array);
  // The array may be smaller, and then gets the top left corner.
  void Write(const HostArray& array) const;

  int64_t rows() const { return rows_; }
  int64_t columns() const { return columns_; }
  double& operator()(int64_t row, int64_t column) { return data_[(column * rows_) + row]; }
  double operator()(int64_t row, int64_t column) const { return data_[(column * rows_) + row]; }
  // A column, from `first_row` down.
  Vector column(int64_t index, int64_t first_row = 0) {
    return std::span(data_).subspan((index * rows_) + first_row, rows_ - first_row);
  }

  void SwapRows(int64_t first, int64_t second);
  // Brings the largest magnitude near 1, so that squares stay in range. Returns the factor that
  // undoes it, a power of two.
  double Normalize();

 private:
  int64_t rows_;
  int64_t columns_;
  std::vector<double> data_;
};

// The same elements, with rows and columns exchanged.
HostArray Transposed(const HostArray& matrix);

double Dot(Matrix::Vector a, Matrix::Vector b);
void Scale(Matrix::Vector x, double factor);
void SubtractMultiple(Matrix::Vector target, Matrix::Vector x, double factor);

}  // namespace lamina::runtime
