// The transpose of reading through windows: each tap's term is added to the pixel that it reads.
#pragma once

#include "runtime/cpu/contraction/contraction.h"
#include "runtime/cpu/contraction/windows.h"

namespace lamina::runtime::cpu::contraction {

// From `left`, which is [images, positions, channels, taps], to images that are row-major or
// channels-last. Both are dense and float32.
class OverlapAdd final : public Contraction {
 public:
  OverlapAdd(const Windows& windows, bool is_channels_last, int threads);

  std::string_view name() const override { return "overlap-add"; }
  void Run(const Arguments& arguments) const override;

 private:
  void AddWindow(float* plane, const float* terms, int64_t position) const;

  Windows windows_;
  int64_t interleaved_;  // How many channels lie side by side.
  int threads_;
};

}  // namespace lamina::runtime::cpu::contraction
