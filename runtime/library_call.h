// The work that goes to a vendor's library (oneDNN, cuBLASLt, cuDNN) instead of generated code.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "runtime/base/dtype.h"
#include "runtime/base/small_vector.h"

namespace lamina::runtime {

// How a tensor lies in memory, counted in elements from its first one.
struct TensorLayout {
  DType dtype = DType::kFloat32;
  Dims sizes;
  Dims strides;
  bool operator==(const TensorLayout&) const = default;
};

// Each lists its operands; the result comes last. Brackets mark an optional operand.
enum class LibraryOp : uint8_t {
  // a [..., m, k], b [..., k, n], [bias [n]] -> [..., m, n]. The ranks are equal, 2 or more, and so
  // are the batch sizes; a broadcast operand has stride 0.
  kMatmul,
  // input [n, c, ...], weight [o, c / groups, ...], [bias [o]] -> [n, o, ...]. A cross-correlation
  // over 1 to 3 spatial dimensions.
  kConvolution,
  // output gradient, weight -> input gradient
  kConvolutionInputGradient,
  // output gradient, input -> weight gradient. On the CPU the result may have one more dimension,
  // in front: it then has a gradient for each of that many equal runs of the images.
  kConvolutionWeightGradient,
};

// One entry for each spatial dimension, with PyTorch's meaning: a dilation of 1 is dense.
struct ConvolutionGeometry {
  Dims strides;
  Dims padding;
  Dims dilations;
  int64_t groups = 1;
  bool operator==(const ConvolutionGeometry&) const = default;
};

// All tensors have one dtype and no size is 0. Operands may have any strides that are not
// negative. The result is dense in some order of its dimensions and overlaps no operand. The stride
// of a dimension of size 1 means nothing.
struct LibraryCall {
  LibraryOp op = LibraryOp::kMatmul;
  std::vector<TensorLayout> tensors;
  ConvolutionGeometry geometry;
  bool operator==(const LibraryCall&) const = default;
};

class Stream;

// A library call that is ready to run, any number of times and on several threads at once.
class LibraryPlan {
 public:
  virtual ~LibraryPlan() = default;
  virtual int64_t workspace_bytes() const = 0;
  // `tensors` are addresses in the order of the call, aligned to their element size. `workspace` is
  // aligned to 256 bytes.
  virtual void Run(std::span<void* const> tensors, void* workspace, Stream& stream) const = 0;
};

}  // namespace lamina::runtime
