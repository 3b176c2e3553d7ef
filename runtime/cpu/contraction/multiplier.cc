#include "runtime/cpu/contraction/multiplier.h"

#include <cstring>

namespace lamina::runtime::cpu::contraction {
namespace {

const Arithmetic& ArithmeticFor(const Microkernels& kernels, Format format) {
  if (format == Format::kFloat64) return kernels.float64;
  if (format == Format::kInt8) return kernels.int8;
  const bool is_native = format == Format::kBFloat16 && kernels.bfloat16.multiply != nullptr;
  return is_native ? kernels.bfloat16 : kernels.float32;
}

template <typename T>
void AccumulateAs(Lines to, Lines from, int64_t count, int64_t length) {
  for (int64_t line = 0; line < count; ++line) {
    auto* sums = reinterpret_cast<T*>(to.At(line, 0));
    const auto* terms = reinterpret_cast<const T*>(from.At(line, 0));
    for (int64_t i = 0; i < length; ++i) sums[i] += terms[i];
  }
}

}  // namespace

Multiplier::Multiplier(const Microkernels& kernels, Format format)
    : kernels_(&kernels), arithmetic_(&ArithmeticFor(kernels, format)) {}

int64_t Multiplier::PanelCount(int64_t columns) const {
  const int64_t vectors = DivideUp(columns, arithmetic_->lanes);
  return std::max(DivideUp(vectors, arithmetic_->most_vectors),
                  vectors / arithmetic_->usual_vectors);
}

void Multiplier::Pack(Lines panel, const Block& block) const {
  const bool has_single_words = arithmetic_->per_word() == 1;
  if (!block.depth_is_inner) {
    if (block.lines.data == panel.data && block.width % arithmetic_->lanes == 0) return;
    return (has_single_words ? kernels_->copy : kernels_->interleave)(
        {panel, block.lines, block.depth, block.width, true});
  }
  if (has_single_words)
    return kernels_->transpose({panel, block.lines, block.width, block.depth, true});
  Scratch scratch;
  const TileJob::Left words = Arrange(block, scratch);
  kernels_->transpose({{panel.data, panel.pitch, Format::kInt32},
                       {const_cast<std::byte*>(words.data), words.row_stride, Format::kInt32},
                       block.width,
                       Words(block.depth),
                       true});
}

TileJob::Left Multiplier::Arrange(const Block& block, Scratch& scratch, bool copies) const {
  const int64_t per_word = arithmetic_->per_word();
  const Format format = arithmetic_->operands;
  Lines lines = block.lines;
  copies |= lines.format != format;
  if (block.depth_is_inner) {
    if (copies || block.depth % per_word != 0) {
      lines = scratch.Matrix(block.width, block.depth, format);
      kernels_->copy({lines, block.lines, block.width, block.depth, true});
    }
    return {lines.data, lines.pitch, arithmetic_->word_bytes()};
  }
  if (copies || per_word > 1) {
    lines = scratch.Matrix(Words(block.depth), block.width * per_word, format);
    Pack(lines, block);
  }
  return {lines.data, arithmetic_->word_bytes(), lines.pitch};
}

void FillWithZeros(Lines lines, int64_t count, int64_t length) {
  const int64_t bytes = length * BytesOf(lines.format);
  for (int64_t line = 0; line < count && bytes > 0; ++line)
    std::memset(lines.At(line, 0), 0, bytes);
}

void Accumulate(Lines to, Lines from, int64_t count, int64_t length) {
  if (to.format == Format::kFloat64) return AccumulateAs<double>(to, from, count, length);
  if (to.format == Format::kInt32) return AccumulateAs<uint32_t>(to, from, count, length);
  AccumulateAs<float>(to, from, count, length);
}

}  // namespace lamina::runtime::cpu::contraction
