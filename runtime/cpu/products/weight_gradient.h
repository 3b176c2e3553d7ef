// The gradient of the weight in a `ProductShape`, from a and the gradient of c:
//
//   b[tap, channel, column] = the sum over rows of a[row, tap, channel] * c[row, column]
//
// A block of b is summed in the layout of its panels, and then unpacked.
#pragma once

#include <cstdint>
#include <vector>

#include "runtime/cpu/products/product.h"

namespace lamina::runtime::cpu::products {

class WeightGradient {
 public:
  // The channels of a are next to each other. A small weight is summed in a piece for each of
  // `threads`, so its bits depend on that number.
  WeightGradient(const Tiles& tiles, ProductShape shape, int threads);

  int64_t workspace_elements() const;
  void Run(const float* a, const float* c, float* b, float* workspace) const;

 private:
  class Sum;

  int64_t block_count() const;
  Block BlockAt(int64_t index) const;
  Batch::Offsets OffsetsAt(int64_t index) const;

  const Tiles& tiles_;
  ProductShape shape_;
  Blocking blocking_;
  int threads_;
  int64_t pieces_ = 1;
  int64_t largest_block_ = 0;
};

}  // namespace lamina::runtime::cpu::products
