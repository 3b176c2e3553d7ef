// Python's `x[...]` on tensors: the one parser of subscripts, and their lowering to primitives.
#pragma once

#include <optional>
#include <variant>

#include "ir/ops/view_map.h"

namespace lamina::ir {

struct NewAxis {};
struct Ellipsis {};
// One end of a slice.
struct Bound {
  // Python allows integers of any size, and they mean the same once they are past every length.
  Bound(int64_t position) : value(std::clamp(position, -Size::kLimit / 4, Size::kLimit / 4)) {}
  Bound(Size position) : value(position) {}
  Size value;
};
struct Range {
  std::optional<Bound> start;
  std::optional<Bound> stop;
  std::optional<int64_t> step;
};
// An index tensor. One of integers takes one dimension, and a mask as many as it has.
struct IndexTensor {
  TensorType type;
};
using SubscriptItem = std::variant<int64_t, Size, Range, NewAxis, Ellipsis, IndexTensor>;

// A subscript is a view, followed by index tensors on some dimensions of that view.
struct Subscript {
  ViewMap view;
  Dims indexed_dims;  // The first dimension that each index tensor takes.
};

// Raises what PyTorch raises for a subscript that does not suit `shape`.
Subscript ParseSubscript(const Shape& shape, std::span<const SubscriptItem> items);

// The positions that Python's slice takes from a sequence of `length`; the step may be negative.
struct SliceBounds {
  Size start;
  Size count;
  int64_t step = 1;
};
SliceBounds ResolveRange(const Range& range, Size length);

// What is left of a subscript after its view. The tape records these, and they enter the IR as
// `lamina.getitem` and `lamina.setitem`. `dims` is `Subscript::indexed_dims`.
extern const OpDef& kGetItem;  // (x, indices...) {dims}
// A mask is taken only as the one index, with a value that is the same for all that it selects.
extern const OpDef& kSetItem;  // (x, value, indices...) {dims}
// As `kSetItem` with integer indices, but adds; repeated indices add up.
extern const OpDef& kAddAt;

// (index) {size, where}: a 0-d index from the user, checked and counted from the front, as an i64.
extern const OpDef& kPosition;
// (position, elements...): the element at such a position. It enters the IR as a list's `getitem`.
extern const OpDef& kPick;

// Whether `kSetItem` can assign a value of this shape under this mask.
bool IsUniformUnderMask(const Shape& value, const Shape& target, int64_t first_dim,
                        int64_t mask_rank);

// Drops the leading dimensions of size 1 that keep `value` from broadcasting to `rank` dimensions.
Value TrimLeadingOnes(Value value, int64_t rank);

}  // namespace lamina::ir
