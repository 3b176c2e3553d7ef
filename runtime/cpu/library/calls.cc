#include "runtime/cpu/library/calls.h"

#include <utility>

namespace lamina::runtime::cpu::library {
namespace {

Tensor ResultOf(const LibraryCall& call) { return TensorOf(call, call.tensors.size() - 1); }

// A weight or a bias.
Tensor ParameterOf(const LibraryCall& call, size_t index) {
  Tensor tensor = TensorOf(call, index);
  const DType dtype = call.tensors[0].dtype;
  if (tensor.format == Format::kFloat32 && IsHalf(dtype))
    tensor.format =
        dtype == DType::kBFloat16 ? Format::kRoundedToBFloat16 : Format::kRoundedToFloat16;
  return tensor;
}

std::optional<Tensor> BiasOf(const LibraryCall& call) {
  return call.tensors.size() == 4 ? std::optional(ParameterOf(call, 2)) : std::nullopt;
}

}  // namespace

std::optional<Format> FormatOf(DType dtype) {
  switch (dtype) {
    case DType::kFloat32:
      return Format::kFloat32;
    case DType::kBFloat16:
      return Format::kBFloat16;
    case DType::kFloat16:
      return Format::kFloat16;
    case DType::kBool:
      return Format::kMask;
    case DType::kFloat64:
    case DType::kInt64:  // Only moved.
      return Format::kFloat64;
    case DType::kInt8:
    case DType::kUInt8:  // Its sums wrap to the same bits.
      return Format::kInt8;
    case DType::kInt32:
      return Format::kInt32;
    default:
      return std::nullopt;
  }
}

Tensor TensorOf(const LibraryCall& call, size_t index) {
  const TensorLayout& layout = call.tensors[index];
  return {{.tensor = static_cast<int>(index)},
          {layout.sizes, layout.strides},
          FormatOf(layout.dtype).value()};
}

Matmul::Matmul(const LibraryCall& call)
    : a(TensorOf(call, 0)), b(ParameterOf(call, 1)), bias(BiasOf(call)), result(ResultOf(call)) {
  if (bias || a.format != b.format || result.layout.HasContiguousRows() ||
      !Transposed(result.layout).HasContiguousRows())
    return;
  is_transposed = true;
  std::swap(a, b);
  for (Tensor* tensor : {&a, &b, &result}) tensor->layout = Transposed(tensor->layout);
}

Convolution::Convolution(const LibraryCall& call)
    : op(call.op),
      input(TensorOf(call, 0)),
      weight(ParameterOf(call, 1)),
      output(ResultOf(call)),
      bias(BiasOf(call)),
      geometry(call.geometry) {
  if (op != LibraryOp::kConvolution) std::swap(input, output);
  if (op == LibraryOp::kConvolutionWeightGradient) std::swap(input, weight);
  auto& [sizes, strides] = weight.layout;
  if (sizes.size() == input.layout.sizes.size()) return;
  runs = sizes.front();
  run_stride = strides.front();
  sizes.erase(sizes.begin());
  strides.erase(strides.begin());
}

Convolution Convolution::OfRun(int64_t index) const {
  Convolution run = *this;
  run.runs = 1;
  const auto advance = [&](Tensor& tensor, int64_t stride) {
    tensor.place.byte_offset += index * stride * BytesOf(tensor.format);
  };
  for (Tensor* images : {&run.input, &run.output}) {
    images->layout.sizes[0] /= runs;
    advance(*images, images->layout.sizes[0] * images->layout.strides[0]);
  }
  advance(run.weight, run_stride);
  return run;
}

}  // namespace lamina::runtime::cpu::library
