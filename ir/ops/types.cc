#include "ir/ops/types.h"

#include <algorithm>
#include <atomic>
#include <utility>

#include "runtime/base/error.h"
#include "runtime/base/size_oracle.h"

namespace lamina::ir {
namespace {

constinit std::atomic<DType> default_float = DType::kFloat32;

bool IsWideUnsigned(DType dtype) { return IsUnsigned(dtype) && ItemSize(dtype) > 1; }

void Merge(std::optional<DType>& merged, DType dtype) {
  merged = merged ? Promote(*merged, dtype) : dtype;
}

std::optional<DType> Dominate(std::optional<DType> strong, std::optional<DType> weak) {
  if (!strong || !weak) return strong ? strong : weak;
  if (IsFloat(*strong) && IsComplex(*weak)) return ComplexType(*strong);
  return CategoryOf(*weak) > CategoryOf(*strong) ? weak : strong;
}

}  // namespace

std::string ToString(const TensorType& type) {
  if (!type.device) {
    constexpr std::string_view kNames[] = {"bool", "int", "float", "complex"};
    return std::string(kNames[static_cast<int>(CategoryOf(type.dtype))]);
  }
  return Str(type.dtype, type.shape, *type.device == Device{} ? "" : Str(" on ", *type.device));
}

DType DefaultFloat() { return default_float.load(std::memory_order_relaxed); }

void SetDefaultFloat(DType dtype) {
  Require(IsFloat(dtype) && !IsFloat8(dtype), ErrorKind::kType,
          "the default dtype must be floating point, of at least 16 bits, but got ", dtype);
  default_float = dtype;
}

DType DefaultFor(DType number) {
  if (IsComplex(number)) return ComplexType(DefaultFloat());
  return IsFloat(number) ? DefaultFloat() : number;
}

DType Promote(DType a, DType b) {
  if (a == b) return a;
  const auto [low, high] = std::minmax(a, b, [](DType x, DType y) {
    return std::pair(CategoryOf(x), ItemSize(x)) < std::pair(CategoryOf(y), ItemSize(y));
  });
  const bool has_wide_unsigned = IsWideUnsigned(low) || IsWideUnsigned(high);
  Require(!IsFloat8(a) && !IsFloat8(b) && (!has_wide_unsigned || IsFloat(high)),
          ErrorKind::kRuntime, "promotion is not supported between ", LongName(a), " and ",
          LongName(b), "; cast one of them");
  if (IsComplex(high) && low == DType::kFloat64) return DType::kComplex128;
  if (CategoryOf(low) != CategoryOf(high) || ItemSize(low) != ItemSize(high)) return high;
  // The two kinds of byte, or the two half types.
  return IsFloat(high) ? DType::kFloat32 : DType::kInt16;
}

DType Promote(std::span<const TensorType* const> operands) {
  std::optional<DType> tensors;
  std::optional<DType> zero_dim;
  std::optional<DType> numbers;
  for (const TensorType* type : operands) {
    if (type->is_number()) {
      Merge(numbers, type->dtype == DType::kUInt64 ? DType::kInt64 : type->dtype);
    } else {
      Merge(type->shape.empty() ? zero_dim : tensors, type->dtype);
    }
  }
  // Among themselves, numbers keep Python's precision.
  if (!tensors && !zero_dim) return numbers.value_or(DefaultFloat());
  if (numbers) numbers = DefaultFor(*numbers);
  return Dominate(tensors, Dominate(zero_dim, numbers)).value_or(DefaultFloat());
}

bool CanCast(DType from, DType to) { return CategoryOf(from) <= CategoryOf(to); }

bool MayEqual(Size a, Size b) {
  if (a.is_static() && b.is_static()) return a == b;
  return CurrentOracle() == nullptr || AreEqual(a, b);
}

bool MayBeAtMost(Size a, Size b) {
  const Size slack = b - a;
  return (!slack.is_static() && CurrentOracle() == nullptr) || slack >= 0;
}

bool MayEqual(const Shape& a, const Shape& b) {
  return std::ranges::equal(a, b, [](Size x, Size y) { return MayEqual(x, y); });
}

std::optional<Shape> Broadcast(const Shape& a, const Shape& b) {
  if (a.size() < b.size()) return Broadcast(b, a);
  Shape shape = a;
  const size_t lead = a.size() - b.size();
  for (size_t i = 0; i < b.size(); ++i) {
    Size& size = shape[lead + i];
    if (b[i] == 1) continue;
    if (size != 1 && !MayEqual(size, b[i])) return std::nullopt;
    if (size == 1 || b[i].is_static()) size = b[i];
  }
  return shape;
}

bool BroadcastsTo(const Shape& from, const Shape& to) {
  if (from.size() > to.size()) return false;
  const size_t lead = to.size() - from.size();
  for (size_t i = 0; i < from.size(); ++i) {
    if (from[i] != 1 && !MayEqual(from[i], to[lead + i])) return false;
  }
  return true;
}

int64_t WrapDim(int64_t dim, int64_t rank) {
  const int64_t count = std::max<int64_t>(rank, 1);
  Require(dim >= -count && dim < count, ErrorKind::kIndex,
          "Dimension out of range (expected to be in range of [", -count, ", ", count - 1,
          "], but got ", dim, ")");
  return dim < 0 ? dim + count : dim;
}

Dims DimRange(int64_t first, int64_t last) {
  Dims dims;
  for (int64_t dim = first; dim < last; ++dim) dims.push_back(dim);
  return dims;
}

}  // namespace lamina::ir
