// A convolution by Winograd's method, in float32. Each square and the weight are transformed into
// 16 or 36 *points*, which are multiplied as that many matrix products and transformed back. That
// takes 4/9 or 1/4 of the multiplications. Rows of squares whose results cannot be trusted are
// computed again directly.
#pragma once

#include "runtime/cpu/contraction/filter.h"
#include "runtime/cpu/contraction/product.h"
#include "runtime/cpu/contraction/squares.h"

namespace lamina::runtime::cpu::contraction {

class Winograd final : public Contraction {
 public:
  // `direct` is the same convolution.
  Winograd(const Microkernels& kernels, const WinogradTransforms& transforms,
           const Windows& windows, std::shared_ptr<const Filter> filter, const ProductShape& direct,
           int threads);

  std::string_view name() const override {
    return transforms_.outputs == 2 ? "winograd 2x2" : "winograd 4x4";
  }
  int64_t workspace_bytes() const override {
    return transforms_late_ ? 0 : shape_.batch.count() * PackedBytes();
  }
  bool prepares_weights() const override { return true; }
  void Run(const Arguments& arguments) const override;

 private:
  int64_t PackedBytes() const;
  Interval Panel(int64_t index) const { return multiplier_.Panel(shape_.columns, index, panels_); }
  // The panels of all points lie one after another, with a line for each channel.
  Lines PointsOfPanel(std::byte* packed, int64_t panel) const;
  void TransformWeights(const Arguments& arguments, std::byte* packed) const;
  void TransformPanel(std::byte* weights, Interval channels, Interval columns, Lines points) const;
  void RunTask(const Arguments& arguments, int64_t index, std::byte* packed, Interval rows,
               Interval panels) const;

  const WinogradTransforms& transforms_;
  Multiplier multiplier_;
  Squares squares_;
  int64_t channels_;
  std::shared_ptr<const Filter> filter_;
  ProductShape shape_;
  Product direct_;
  int threads_;
  int64_t panels_;
  int64_t squares_at_once_;
  int64_t row_blocks_;  // Of whole rows of squares.
  int64_t panel_blocks_ = 1;
  // Each panel is used once, so its task transforms it just before, unless it is prepared.
  bool transforms_late_ = false;
};

}  // namespace lamina::runtime::cpu::contraction
