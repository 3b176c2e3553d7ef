#include "runtime/cpu/contraction/product.h"

namespace lamina::runtime::cpu::contraction {
namespace {

// A multiple of the height of every tile.
constexpr int64_t kFewRows = 24;

}  // namespace

Blocking::Blocking(const ProductShape& shape, const Multiplier& multiplier, int threads) {
  const Arithmetic& arithmetic = multiplier.arithmetic();
  const int64_t cache = CoreCacheBytes();
  const int64_t word = arithmetic.word_bytes();
  const int64_t words = multiplier.Words(shape.depth);
  const int64_t batch = shape.batch.count();
  const Operand& right = *shape.right;
  panels = multiplier.PanelCount(shape.columns);

  // A small result of a long sum, as a weight's gradient is. Threads then share no operand.
  const bool is_deep = shape.depth > 2 * std::max(shape.rows, shape.columns) &&
                       shape.rows * shape.columns * word <= 2 * cache && words >= 512 * threads;
  if (is_deep) pieces = SplitToBalance(batch, threads);

  // Longer blocks load and store the sums less often, but leave room for fewer rows. If both
  // operands come from memory, the next block of each must fit too.
  const int64_t usual_words =
      is_deep
          ? std::clamp<int64_t>(cache / 5 / word / std::max(shape.rows, shape.columns), 128, 512)
          : std::clamp<int64_t>(cache / 512 / word, 192, 512);
  depth_blocks = RoundUp(words <= usual_words * 3 / 2 ? 1 : DivideUp(words, usual_words), pieces);
  const int64_t row_bytes = std::max<int64_t>(DivideUp(words, depth_blocks), 16) * word;
  const int64_t right_bytes = multiplier.PanelPitch(shape.columns) * words;

  // If all panels stay in the cache, a few rows at a time go through memory in order.
  const bool keeps_panels = right_bytes <= cache * 3 / 8 && !is_deep;
  const int64_t most_rows =
      keeps_panels ? cache / 16 / (row_bytes + (shape.columns * word)) : cache / 2 / row_bytes;
  row_blocks =
      DivideUp(shape.rows, std::clamp(RoundUp(most_rows, kFewRows), kFewRows, 40 * kFewRows));

  // Each thread reads all of one operand, which should be the smaller.
  const int64_t split = SplitToBalance(batch * pieces * row_blocks, threads);
  if (shape.columns >= shape.rows && !keeps_panels && panels >= split) {
    panel_blocks = split;
  } else if (shape.rows >= split * kFewRows / 2 || panels < split) {
    while (row_blocks < shape.rows && SplitToBalance(batch * pieces * row_blocks, threads) > 1)
      ++row_blocks;
  } else {
    panel_blocks = split;
  }
  // Sums that are not in the result wait in scratch memory for the next block of the depth.
  const bool is_direct =
      pieces > 1 || (shape.result.format == arithmetic.sums && shape.result.is_even());
  if (!is_direct && depth_blocks > 1) {
    const int64_t sums_bytes = DivideUp(shape.rows, row_blocks) * shape.columns * word;
    panel_blocks = std::min(RoundUp(DivideUp(sums_bytes, cache), panel_blocks), panels);
  }
  if (panels < 8 * panel_blocks)
    panels = std::min(RoundUp(panels, panel_blocks), DivideUp(shape.columns, arithmetic.lanes));

  constexpr int64_t kInnermostCache = 32 << 10;
  const bool is_usable = right.is_plain() && !right.depth_is_inner() &&
                         arithmetic.per_word() == 1 && right.format() == arithmetic.operands &&
                         shape.columns % arithmetic.lanes == 0;
  if (is_usable &&
      (right_bytes <= kInnermostCache || (shape.rows <= kFewRows && right_bytes <= cache))) {
    packing = Packing::kNone;
  } else if ((right.is_read_whole() && depth_blocks * row_blocks > 1) ||
             (keeps_panels && row_blocks > threads && batch * right_bytes <= 8 * cache)) {
    packing = Packing::kEarly;
  }
  // Rows that are far apart may all fall in a few sets of the cache.
  const bool is_spread =
      shape.left->depth_is_inner()
          ? depth_blocks > 1 && panels >= 4 * panel_blocks
          : shape.rows * word >= 1024 && words * shape.rows * word > kInnermostCache;
  copies_left = shape.left->is_plain() && is_spread;
}

}  // namespace lamina::runtime::cpu::contraction
