#include "runtime/distributed/reduce.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <functional>
#include <type_traits>

#include "runtime/base/error.h"

namespace lamina::runtime::distributed {
namespace {

// Elements are widened, combined and narrowed a block at a time, in the first-level cache.
constexpr int64_t kBlock = 1024;

// The conversions of half types have no branches, so that their loops are vectorized.
struct BFloat16 {
  explicit BFloat16(float value) {
    const auto wide = std::bit_cast<uint32_t>(value);
    bits = std::isnan(value) ? 0x7fc0 : (wide + 0x7fff + ((wide >> 16) & 1)) >> 16;
  }
  explicit operator float() const { return std::bit_cast<float>(uint32_t{bits} << 16); }
  uint16_t bits;
};

struct Float16 {
  explicit Float16(float value) {
    const uint32_t magnitude = std::bit_cast<uint32_t>(value) & 0x7fffffff;
    // Added to 0.5, a number is rounded to a multiple of 2^-24, as a subnormal one has to be.
    const uint32_t subnormal = std::bit_cast<uint32_t>(std::abs(value) + 0.5F) & 0x7ff;
    const uint32_t normal = (magnitude - kRebias + 0xfff + ((magnitude >> 13) & 1)) >> 13;
    const uint32_t rounded = std::abs(value) < 0x1p-14F ? subnormal : normal;
    const uint32_t special = std::isnan(value) ? 0x7e00 : 0x7c00;
    bits = (std::abs(value) < 0x1p16F ? rounded : special) |
           ((std::bit_cast<uint32_t>(value) >> 16) & 0x8000);
  }
  explicit operator float() const {
    const int32_t magnitude = bits & 0x7fff;
    const auto subnormal = std::bit_cast<uint32_t>(static_cast<float>(magnitude) * 0x1p-24F);
    const uint32_t normal = (magnitude << 13) + (magnitude >= 0x7c00 ? 2 * kRebias : kRebias);
    return std::bit_cast<float>((magnitude < 0x400 ? subnormal : normal) | (bits & 0x8000U) << 16);
  }
  static constexpr uint32_t kRebias = (127 - 15) << 23;
  uint16_t bits;
};

template <typename Stored, typename Wide>
void Accumulate(ReduceOp op, Wide* totals, const Stored* source, int64_t count) {
  // Integers wrap around.
  using Ring = std::conditional_t<std::is_integral_v<Wide>, uint64_t, Wide>;
  const auto each = [&](auto combine) {
    for (int64_t i = 0; i < count; ++i)
      totals[i] = combine(totals[i], static_cast<Wide>(source[i]));
  };
  if (op == ReduceOp::kSum || op == ReduceOp::kAverage) each([](Ring a, Ring b) { return a + b; });
  if (op == ReduceOp::kProduct) each([](Ring a, Ring b) { return a * b; });
  if (op == ReduceOp::kMin) each([](Wide a, Wide b) { return b < a || std::isnan(b) ? b : a; });
  if (op == ReduceOp::kMax) each([](Wide a, Wide b) { return b > a || std::isnan(b) ? b : a; });
  if constexpr (std::is_integral_v<Wide>) {
    if (op == ReduceOp::kAnd) each(std::bit_and());
    if (op == ReduceOp::kOr) each(std::bit_or());
    if (op == ReduceOp::kXor) each(std::bit_xor());
  }
}

template <typename Stored, typename Wide>
void ReduceAs(ReduceOp op, std::span<const std::byte* const> sources, std::byte* result,
              int64_t count) {
  std::array<Wide, kBlock> totals;  // NOLINT(cppcoreguidelines-pro-type-member-init)
  for (int64_t first = 0; first < count; first += kBlock) {
    const int64_t length = std::min(kBlock, count - first);
    const auto block = [&](const std::byte* source) {
      return reinterpret_cast<const Stored*>(source) + first;
    };
    std::transform(block(sources[0]), block(sources[0]) + length, totals.begin(),
                   [](Stored element) { return static_cast<Wide>(element); });
    for (const std::byte* source : sources.subspan(1))
      Accumulate(op, totals.data(), block(source), length);
    if (op == ReduceOp::kAverage) {
      for (Wide& total : std::span(totals).first(length))
        total /= static_cast<Wide>(sources.size());
    }
    std::transform(totals.begin(), totals.begin() + length,
                   reinterpret_cast<Stored*>(result) + first,
                   [](Wide total) { return static_cast<Stored>(total); });
  }
}

}  // namespace

void Reduce(ReduceOp op, DType dtype, std::span<const std::byte* const> sources, std::byte* result,
            int64_t count) {
  switch (dtype) {
    case DType::kBool:
      if (op == ReduceOp::kSum || op == ReduceOp::kAverage) op = ReduceOp::kOr;
      [[fallthrough]];
    case DType::kUInt8:
      return ReduceAs<uint8_t, int64_t>(op, sources, result, count);
    case DType::kInt8:
      return ReduceAs<int8_t, int64_t>(op, sources, result, count);
    case DType::kInt16:
      return ReduceAs<int16_t, int64_t>(op, sources, result, count);
    case DType::kInt32:
      return ReduceAs<int32_t, int64_t>(op, sources, result, count);
    case DType::kInt64:
      return ReduceAs<int64_t, int64_t>(op, sources, result, count);
    case DType::kFloat16:
      return ReduceAs<Float16, float>(op, sources, result, count);
    case DType::kBFloat16:
      return ReduceAs<BFloat16, float>(op, sources, result, count);
    case DType::kFloat32:
      return ReduceAs<float, float>(op, sources, result, count);
    case DType::kFloat64:
      return ReduceAs<double, double>(op, sources, result, count);
    case DType::kUInt16:
      return ReduceAs<uint16_t, int64_t>(op, sources, result, count);
    case DType::kUInt32:
      return ReduceAs<uint32_t, int64_t>(op, sources, result, count);
    case DType::kUInt64:
      return ReduceAs<uint64_t, uint64_t>(op, sources, result, count);
    default:
      Fail(ErrorKind::kInternal, "cannot reduce ", dtype, " between ranks");
  }
}

}  // namespace lamina::runtime::distributed
