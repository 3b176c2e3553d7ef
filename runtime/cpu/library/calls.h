// A `LibraryCall`, with its tensors by name.
#pragma once

#include <optional>

#include "runtime/cpu/library/staged_plan.h"

namespace lamina::runtime::cpu::library {

std::optional<Format> FormatOf(DType dtype);
Tensor TensorOf(const LibraryCall& call, size_t index);

// The result has its rows in memory if it can: one that lies in columns is the transpose of another
// product.
struct Matmul {
  explicit Matmul(const LibraryCall& call);

  Tensor a;
  Tensor b;
  std::optional<Tensor> bias;
  Tensor result;
  bool is_transposed = false;
};

// The tensors of the forward pass, or the gradients that take their places.
struct Convolution {
  explicit Convolution(const LibraryCall& call);
  Convolution OfRun(int64_t index) const;

  LibraryOp op;
  Tensor input;
  Tensor weight;
  Tensor output;
  std::optional<Tensor> bias;
  ConvolutionGeometry geometry;
  // Of stacked weight gradients, the images are those of all runs and the weight is the first's.
  int64_t runs = 1;
  int64_t run_stride = 0;  // Of the weight.
};

}  // namespace lamina::runtime::cpu::library
