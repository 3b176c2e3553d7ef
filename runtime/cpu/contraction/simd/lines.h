// How the microkernels see memory.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

namespace lamina::runtime::cpu::contraction {

inline constexpr int64_t kCacheLine = 64;

enum class Format : uint8_t {
  kFloat32,
  kBFloat16,
  kFloat16,
  // These three are only read. The first two are float32s that count as if cast to the half type.
  kRoundedToBFloat16,
  kRoundedToFloat16,
  kMask,  // A bool that reads as 0 if it is true, and else as minus infinity.
  // These never convert to a float32.
  kFloat64,
  kInt8,
  kInt32,
};

constexpr int64_t BytesOf(Format format) {
  using enum Format;
  if (format == kMask || format == kInt8) return 1;
  if (format == kBFloat16 || format == kFloat16) return 2;
  return format == kFloat64 ? 8 : 4;
}

constexpr bool ReadsAsFloat32(Format format) { return format <= Format::kMask; }

// A matrix whose elements lie side by side along each of its *lines*.
struct Lines {
  std::byte* data = nullptr;
  int64_t pitch = 0;  // In bytes, from one line to the next.
  Format format = Format::kFloat32;

  std::byte* At(int64_t line, int64_t element) const {
    return data + (line * pitch) + (element * BytesOf(format));
  }
  Lines From(int64_t line, int64_t element) const { return {At(line, element), pitch, format}; }
  float* Floats(int64_t line) const { return reinterpret_cast<float*>(data + (line * pitch)); }
};

// Memory that is needed next. A microkernel asks for a little of it at a time, so that it arrives
// while the kernel computes.
class Lookahead {
 public:
  Lookahead() = default;
  Lookahead(const Lines& first, int64_t lines, int64_t length)
      : line_(first.data),
        pitch_(first.pitch),
        bytes_(length * BytesOf(first.format)),
        lines_(lines) {
    if (lines_ < 2 || pitch_ >= bytes_ + kCacheLine) return;
    bytes_ += (lines_ - 1) * pitch_;
    lines_ = 1;
  }

  int64_t bytes() const { return lines_ * bytes_; }

  // One of `count` nearly equal parts.
  Lookahead Part(int64_t index, int64_t count) const {
    Lookahead part = *this;
    int64_t& cut = lines_ == 1 ? part.bytes_ : part.lines_;
    const int64_t first = cut * index / count;
    cut = (cut * (index + 1) / count) - first;
    if (line_ != nullptr) part.line_ += first * (lines_ == 1 ? 1 : pitch_);
    return part;
  }

  void SpreadOver(int64_t steps) {
    if (lines_ > 0)
      per_step_ =
          (lines_ * ((bytes_ + kCacheLine - 1) / kCacheLine) / std::max<int64_t>(steps, 1)) + 1;
  }

  [[gnu::always_inline]] void Step() {
    if (lines_ <= 0) return;
    int64_t offset = offset_;
#pragma nounroll
    for (int64_t left = per_step_; left > 0; --left) {
      __builtin_prefetch(line_ + offset, 0, 2);
      offset += kCacheLine;
      if (offset < bytes_) continue;
      offset = 0;
      line_ += pitch_;
      if (--lines_ == 0) break;
    }
    offset_ = offset;
  }

 private:
  const std::byte* line_ = nullptr;
  int64_t pitch_ = 0;
  int64_t bytes_ = 0;
  int64_t lines_ = 0;
  int64_t offset_ = 0;
  int64_t per_step_ = 0;
};

// One for each of two tensors.
struct Lookaheads {
  Lookahead first;
  Lookahead second;

  Lookaheads Part(int64_t index, int64_t count) const {
    return {first.Part(index, count), second.Part(index, count)};
  }
  void SpreadOver(int64_t steps) {
    first.SpreadOver(steps);
    second.SpreadOver(steps);
  }
  [[gnu::always_inline]] void Step() {
    first.Step();
    second.Step();
  }
};

}  // namespace lamina::runtime::cpu::contraction
