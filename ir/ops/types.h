// The type of an op's operand or result, and PyTorch's rules for combining types.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "runtime/base/device.h"
#include "runtime/base/dtype.h"
#include "runtime/base/size.h"

namespace lamina::ir {

struct TensorType {
  DType dtype = DType::kFloat32;
  Shape shape;
  // Absent for a Python number, which goes with a tensor on any device.
  std::optional<Device> device = Device{};

  static TensorType OfNumber(DType dtype) { return {dtype, {}, std::nullopt}; }

  bool is_number() const { return !device.has_value(); }
  int64_t rank() const { return static_cast<int64_t>(shape.size()); }
  bool is_empty() const { return shape.contains(0); }
  TensorType With(DType other) const { return {other, shape, device}; }
  TensorType With(Shape other) const { return {dtype, std::move(other), device}; }
  bool operator==(const TensorType&) const = default;
};

using Types = std::vector<TensorType>;
using TypeRefs = SmallVector<const TensorType*, 8>;

inline TypeRefs RefsTo(const Types& types) {
  TypeRefs refs;
  for (const TensorType& type : types) refs.push_back(&type);
  return refs;
}

// Such as "f32[32, 512]", with the device unless it is "cpu"; or "float" for a number.
std::string ToString(const TensorType& type);

// What Python floats, and float results of integer operands, become.
DType DefaultFloat();
void SetDefaultFloat(DType dtype);
// The dtype of a tensor that is made of a Python number of this dtype.
DType DefaultFor(DType number);

// The smallest dtype that holds both. As in PyTorch, it raises for a float8 type with any other,
// and for an unsigned type wider than a byte with anything but a float.
DType Promote(DType a, DType b);
// The dtype that operands are converted to. A 0-d tensor counts only if its category (bool,
// integer, float or complex) is above that of the other tensors, and a number only if it is above
// every tensor's.
DType Promote(std::span<const TensorType* const> operands);
// Whether an in-place op may store a result of dtype `from` in a tensor of dtype `to`.
bool CanCast(DType from, DType to);

// A symbolic size is never 0 or 1, and the tape has checked each op: on concrete sizes, or by
// asking an oracle, as these then do. So without one, type rules reject only sizes that are known
// to differ.
bool MayEqual(Size a, Size b);
bool MayEqual(const Shape& a, const Shape& b);
bool MayBeAtMost(Size a, Size b);

// NumPy's broadcasting; absent if the shapes do not go together.
std::optional<Shape> Broadcast(const Shape& a, const Shape& b);
bool BroadcastsTo(const Shape& from, const Shape& to);

// Counts a negative dimension from the end, or raises IndexError. As in PyTorch, a 0-d tensor takes
// dimensions 0 and -1.
int64_t WrapDim(int64_t dim, int64_t rank);
// first, first + 1, ... up to but not including last.
Dims DimRange(int64_t first, int64_t last);

}  // namespace lamina::ir
