#include "runtime/cpu/library/calls.h"

#include <utility>

namespace lamina::runtime::cpu::library {
namespace {

Tensor TensorOf(const LibraryCall& call, size_t index) {
  const TensorLayout& layout = call.tensors[index];
  return {{.tensor = static_cast<int>(index)}, {layout.sizes, layout.strides}};
}

Tensor ResultOf(const LibraryCall& call) { return TensorOf(call, call.tensors.size() - 1); }

std::optional<Tensor> BiasOf(const LibraryCall& call) {
  return call.tensors.size() == 4 ? std::optional(TensorOf(call, 2)) : std::nullopt;
}

}  // namespace

Matmul::Matmul(const LibraryCall& call)
    : a(TensorOf(call, 0)), b(TensorOf(call, 1)), bias(BiasOf(call)), result(ResultOf(call)) {
  if (bias || result.layout.HasContiguousRows() || !Transposed(result.layout).HasContiguousRows())
    return;
  std::swap(a, b);
  for (Tensor* tensor : {&a, &b, &result}) tensor->layout = Transposed(tensor->layout);
}

Convolution::Convolution(const LibraryCall& call)
    : op(call.op),
      input(TensorOf(call, 0)),
      weight(TensorOf(call, 1)),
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
    tensor.place.byte_offset += index * stride * int64_t{sizeof(float)};
  };
  for (Tensor* images : {&run.input, &run.output}) {
    images->layout.sizes[0] /= runs;
    advance(*images, images->layout.sizes[0] * images->layout.strides[0]);
  }
  advance(run.weight, run_stride);
  return run;
}

double MultiplyAdds(const LibraryCall& call) {
  if (call.op == LibraryOp::kMatmul) {
    return static_cast<double>(ResultOf(call).layout.element_count()) *
           call.tensors[0].sizes.back();
  }
  const Convolution convolution(call);
  const Strided& weight = convolution.weight.layout;
  const int64_t terms = weight.element_count() / weight.sizes[0];
  return static_cast<double>(convolution.output.layout.element_count()) * terms;
}

}  // namespace lamina::runtime::cpu::library
