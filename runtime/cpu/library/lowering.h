// Library calls as lamina's own contractions, with the copies that their layouts call for.
#pragma once

#include "runtime/cpu/library/calls.h"

namespace lamina::runtime::cpu::library {

void AddContraction(StagedPlan& plan, const Matmul& matmul);
void AddQuantizedMatmul(StagedPlan& plan, const LibraryCall& call);

// Whether it is computed with a lane for each channel.
bool IsDepthwise(const Convolution& convolution, const contraction::Microkernels& kernels);
void AddContraction(StagedPlan& plan, const Convolution& convolution);

void AddAttention(StagedPlan& plan, const LibraryCall& call);
void AddRecurrence(StagedPlan& plan, const LibraryCall& call);

// Either is a copy, unless the elements of each row lie side by side already.
inline Tensor WithDenseRows(StagedPlan& plan, const Tensor& tensor) {
  return tensor.layout.HasContiguousRows() ? tensor
                                           : plan.Arrange(tensor, RowMajor(tensor.layout.sizes));
}
inline Staged WithDenseResultRows(StagedPlan& plan, const Tensor& result) {
  return {plan, result, result.layout.HasContiguousRows(), RowMajor(result.layout.sizes)};
}

struct Bias {
  Bias(StagedPlan& plan, const std::optional<Tensor>& bias)
      : place(bias ? WithDenseRows(plan, *bias).place : Place{Place::kNowhere}),
        format(bias ? std::optional(bias->format) : std::nullopt) {}
  Place place;
  std::optional<Format> format;
};

}  // namespace lamina::runtime::cpu::library
