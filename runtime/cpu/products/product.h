// A matrix product, a convolution or the gradient of its input, in one form:
//
//   c[row, column] = bias[column] + the sum of a[row, tap, channel] * b[tap, channel, column]
//
// The order of that sum follows from the shape of b alone. So a row gets the same bits in any
// batch, on any number of threads.
#pragma once

#include <cstdint>

#include "runtime/cpu/products/panels.h"
#include "runtime/cpu/products/rows.h"
#include "runtime/cpu/products/tasks.h"

namespace lamina::runtime::cpu::products {

struct ProductShape {
  RowClasses rows;
  int64_t a_channel_stride = 1;  // That of the columns of c and of the bias is 1.
  Weight b;                      // Has at most `Block::kMostRows` taps.
  Batch batch;

  int64_t row_count() const;
  double multiply_adds() const;
};

class Product {
 public:
  Product(const Tiles& tiles, ProductShape shape, int threads);
  // `bias` may be null.
  void Run(const float* a, const float* b, const float* bias, float* c) const;

 private:
  void RunTask(const Task& task, const float* a, const float* b, const float* bias, float* c) const;
  void MultiplyRows(const RowClass& rows, Interval some, const Block& block,
                    const TileJob& job) const;

  const Tiles& tiles_;
  ProductShape shape_;
  Blocking blocking_;
  int threads_;
  int64_t pieces_;  // Each is a part of every class of rows.
  bool packs_a_ = false;
  bool packs_b_ = true;
};

}  // namespace lamina::runtime::cpu::products
