// The work that is planned only once its sizes are known: by the CPU's contractions
// (cpu/contraction), or by a vendor's library (oneDNN, cuBLASLt, cuDNN).
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "runtime/base/dtype.h"
#include "runtime/base/small_vector.h"
#include "runtime/kernel_image.h"

namespace lamina::runtime {

// How a tensor lies in memory, counted in elements from its first one.
struct TensorLayout {
  DType dtype = DType::kFloat32;
  Dims sizes;
  Dims strides;
  bool operator==(const TensorLayout&) const = default;
};

// Each lists its operands; the results come last. Brackets mark an optional operand.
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

  // The rest are for the CPU alone.

  // a [m, k], codes [n, k * bits / 8], scales [n, k / 32], [bias [n]] -> [m, n]. See
  // ir/ops/quantized.cc.
  kQuantizedMatmul,
  // query [b, h, l, e], key [b, g, s, e], value [b, g, s, v], scale [], [mask [b, h, l, s]],
  // [seeds [b, h, l, 1], probability []] -> output [b, h, l, v], statistics [b, h, l, 2]. See
  // ir/ops/attention.h.
  kAttention,
  // The same operands, then the output's gradient, statistics, deltas [b, h, l, 1] -> the gradients
  // of query, key, value and [mask]
  kAttentionGradient,
  // projections [t, b, gates * h], weight [gates * h, h], bias [gates * h], hidden [1, b, h],
  // memory [1, b, h] -> hiddens [t, b, h], last memory, slopes [t, b, k * h]. See
  // ir/ops/recurrence.cc.
  kRecurrence,
  // The same operands, then slopes and the gradients of the first two results -> the gradients of
  // the hidden state's projections, of each step's hidden state, of hidden and of memory
  kRecurrenceGradient,
};

enum class Cell : uint8_t { kTanh, kRelu, kGru, kLstm };

constexpr int64_t GatesOf(Cell cell) {
  return cell == Cell::kLstm ? 4 : (cell == Cell::kGru ? 3 : 1);
}
constexpr int64_t SlopesOf(Cell cell) { return GatesOf(cell) + (cell >= Cell::kGru ? 2 : 0); }

struct RecurrenceForm {
  Cell cell = Cell::kTanh;
  bool is_reversed = false;
  bool operator==(const RecurrenceForm&) const = default;
};

struct AttentionForm {
  bool is_causal = false;
  bool has_mask = false;
  bool has_dropout = false;
  bool operator==(const AttentionForm&) const = default;
};

// One entry for each spatial dimension, with PyTorch's meaning: a dilation of 1 is dense.
struct ConvolutionGeometry {
  Dims strides;
  Dims padding;
  Dims dilations;
  int64_t groups = 1;
  bool operator==(const ConvolutionGeometry&) const = default;
};

// No size is 0. Operands may have any strides that are not negative. A result is dense in some
// order of its dimensions and overlaps no operand. The stride of a dimension of size 1 means
// nothing.
//
// The tensors of a product or convolution have one dtype. But on the CPU, a float32 weight or bias
// counts as cast to the half type of the first operand, and int8s may give an int32 result.
struct LibraryCall {
  LibraryOp op = LibraryOp::kMatmul;
  std::vector<TensorLayout> tensors;
  ConvolutionGeometry geometry;
  AttentionForm attention;
  RecurrenceForm recurrence;
  bool operator==(const LibraryCall&) const = default;
};

class PreparedWeights;
class Stream;

// A generated kernel that a library call runs on each part of its result, while that is in the
// cache. Its rows and columns are those of the result's memory: a product's are its own, and a
// convolution has a column for each channel.
struct Epilogue {
  HostEntry entry = nullptr;
  const uint64_t* words = nullptr;
};

// A library call that is ready to run, any number of times and on several threads at once.
class LibraryPlan {
 public:
  virtual ~LibraryPlan() = default;
  virtual int64_t workspace_bytes() const = 0;
  // `tensors` are addresses in the order of the call, aligned to their element size. `workspace` is
  // aligned to 256 bytes.
  virtual void Run(std::span<void* const> tensors, void* workspace, Stream& stream) const = 0;

  // If not 0, the work is that many parts, each for one thread, which may run in any order.
  virtual int64_t part_count() const { return 0; }
  static constexpr int64_t kWhole = -1;

  // What some plans can take besides. The pointers may be null.
  struct Extras {
    const Epilogue* epilogue = nullptr;
    PreparedWeights* prepared = nullptr;  // For the memory of the second operand.
    int64_t part = kWhole;
  };
  virtual bool takes_epilogue() const { return false; }
  virtual bool prepares_weights() const { return false; }
  virtual void RunWith(std::span<void* const> tensors, void* workspace, Stream& stream,
                       const Extras& /*extras*/) const {
    Run(tensors, workspace, stream);
  }
};

}  // namespace lamina::runtime
