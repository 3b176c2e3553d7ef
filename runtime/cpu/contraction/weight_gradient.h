// The gradient of a convolution's weight. Its left operand is the gradient of the output, and its
// right one the input.
#pragma once

#include <optional>

#include "runtime/cpu/contraction/product.h"
#include "runtime/cpu/contraction/squares.h"
#include "runtime/cpu/contraction/strided_copy.h"

namespace lamina::runtime::cpu::contraction {

// The result is dense, with the output channels of all products of the batch outermost.
struct WeightGradientShape {
  Windows windows;
  Rows outputs;  // Evenly spaced.
  int64_t output_channels = 1;
  Format format = Format::kFloat32;
  bool taps_are_inner = true;  // In the result. Otherwise the input channels are.
  Batch batch;

  int64_t per_output() const { return windows.taps() * windows.channels; }
  double multiply_adds() const {
    return static_cast<double>(windows.count()) * per_output() * output_channels * batch.count();
  }
};

// As one product, which has the positions for its depth.
class WeightGradient final : public Contraction {
 public:
  WeightGradient(const Microkernels& kernels, const WeightGradientShape& shape, int threads);

  std::string_view name() const override { return "tiles"; }
  int64_t workspace_bytes() const override { return staged_bytes_ + product_.workspace_bytes(); }
  void Run(const Arguments& arguments) const override;

 private:
  Product product_;
  std::optional<StridedCopy> taps_inwards_;
  int64_t staged_bytes_ = 0;
};

// With a product for each of Winograd's points, which has the squares for its depth. A result that
// cannot be trusted is computed again directly.
class WinogradWeightGradient final : public Contraction {
 public:
  WinogradWeightGradient(const Microkernels& kernels, const WinogradTransforms& transforms,
                         WeightGradientShape shape, int threads);

  std::string_view name() const override {
    return transforms_.outputs == 2 ? "winograd 2x2" : "winograd 4x4";
  }
  int64_t workspace_bytes() const override;
  void Run(const Arguments& arguments) const override;

 private:
  // Adds up some input and output channels over some squares. Returns whether they can be trusted.
  bool SumBlock(const Arguments& arguments, const Batch::Offsets& offsets, Interval squares,
                Interval channels, Interval columns, Lines result) const;

  const WinogradTransforms& transforms_;
  Multiplier multiplier_;
  WeightGradientShape shape_;
  Squares squares_;
  WeightGradient direct_;
  int threads_;
  int64_t channel_blocks_;
  int64_t column_blocks_;
  int64_t pieces_;  // Of the squares. Each has a result of its own in the workspace.
};

}  // namespace lamina::runtime::cpu::contraction
