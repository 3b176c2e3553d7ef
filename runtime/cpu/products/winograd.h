// Convolutions of 3x3 taps with stride 1, by Winograd's F(2x2, 3x3). A *patch* of 4x4 inputs gives
// 2x2 outputs from 16 multiplications instead of 36: patch and weight are each transformed into 16
// values, which are multiplied as 16 matrix products and transformed back. The transforms only add
// and halve, so the result is about as precise as a direct sum.
#pragma once

#include <array>
#include <cstdint>

#include "runtime/cpu/products/product.h"

namespace lamina::runtime::cpu::products {

struct WinogradShape {
  // Both have their channels next to each other.
  TensorLayout a;
  TensorLayout c;
  std::array<int64_t, 2> padding = {};
  bool reverses_taps = false;  // As the gradient of the input does.
};

class Winograd {
 public:
  // `direct` is the same product. Its rows are not used.
  static bool IsFaster(const Tiles& tiles, const WinogradShape& shape, const ProductShape& direct);
  Winograd(const Tiles& tiles, WinogradShape shape, const ProductShape& direct, int threads);

  void Run(const float* a, const float* b, const float* bias, float* c) const;

 private:
  void MultiplyPatches(Interval patches, const Block& block, const TileJob& job) const;

  const Tiles& tiles_;
  WinogradShape shape_;
  Weight weight_;
  Batch batch_;
  Blocking blocking_;
  int threads_;
  int64_t pieces_;
};

}  // namespace lamina::runtime::cpu::products
