#include "runtime/cpu/contraction/squares.h"

#include "runtime/cpu/contraction/multiplier.h"

namespace lamina::runtime::cpu::contraction {

// Costs count float32 multiply-adds for one channel and column.
const WinogradTransforms* ChooseTransforms(const Microkernels& kernels, const Windows& windows,
                                           int64_t columns) {
  constexpr int64_t kFewestChannels = 12;
  // Sums of this many large terms would lose more digits than a direct sum does by far.
  constexpr int64_t kMostChannels = 4096;
  if (!ReadsAsFloat32(windows.format) || !Squares::Fit(windows) ||
      std::min(windows.channels, columns) < kFewestChannels || windows.channels > kMostChannels) {
    return nullptr;
  }
  // Packing a weight or fetching it from memory, as so many rows of a product.
  const double per_weight = 0.9 * kernels.lanes();
  const double per_word = Multiplier(kernels, windows.format).arithmetic().per_word();
  double least = 9 * ((windows.count() * (1 + (8.0 / columns))) + per_weight) / per_word;
  const WinogradTransforms* best = nullptr;
  for (const WinogradTransforms& transforms : kernels.winograd) {
    const double per_square = 1 + (12.0 / columns) + (16.0 / windows.channels);
    const int64_t squares = Squares(windows, {}, transforms.outputs).count();
    const double cost = transforms.points() * ((squares * per_square) + per_weight);
    if (cost >= least) continue;
    least = cost;
    best = &transforms;
  }
  return best;
}

}  // namespace lamina::runtime::cpu::contraction
