#include "ir/ops/subscript.h"

#include <utility>

namespace lamina::ir {
namespace {

int64_t DimsTaken(const SubscriptItem& item) {
  if (const auto* index = std::get_if<IndexTensor>(&item)) {
    return index->type.dtype == DType::kBool ? index->type.rank() : 1;
  }
  return std::holds_alternative<NewAxis>(item) || std::holds_alternative<Ellipsis>(item) ? 0 : 1;
}

class SubscriptParser {
 public:
  SubscriptParser(const Shape& shape, int64_t spare_dims)
      : shape_(shape), spare_dims_(spare_dims), subscript_{{.offsets = Shape(shape.size())}, {}} {}

  template <std::convertible_to<Bound> Position>
  void operator()(Position position) {
    const Size size = shape_[dim_];
    const Size given = Bound(position).value;
    const Size wrapped = given < 0 ? size + given : given;
    Require(MayBeAtMost(0, wrapped) && MayBeAtMost(wrapped, size - 1), ErrorKind::kIndex, "index ",
            position, " is out of bounds for dimension ", dim_, " with size ", size);
    subscript_.view.offsets[dim_++] = wrapped;
  }

  void operator()(const Range& range) {
    Require(range.step.value_or(1) >= 0, ErrorKind::kValue,
            "step must be greater than zero; use flip() to reverse a tensor");
    const SliceBounds bounds = ResolveRange(range, shape_[dim_]);
    subscript_.view.offsets[dim_] = bounds.start;
    subscript_.view.Append(bounds.count, dim_++, bounds.step);
  }

  void operator()(NewAxis /*unused*/) { subscript_.view.Append(1, ViewMap::kNoAxis, 0); }

  void operator()(Ellipsis /*unused*/) { Keep(std::exchange(spare_dims_, 0)); }

  void operator()(const IndexTensor& index) {
    Require(!IsFloatOrComplex(index.type.dtype), ErrorKind::kIndex,
            "tensors used as indices must be integers or bools, but got ", index.type);
    subscript_.indexed_dims.push_back(std::ssize(subscript_.view.sizes));
    const int64_t count = DimsTaken(index);
    if (index.type.dtype == DType::kBool) {
      const Shape covered(shape_.begin() + dim_, shape_.begin() + dim_ + count);
      Require(MayEqual(covered, index.type.shape), ErrorKind::kIndex, "a mask of shape ",
              index.type.shape, " does not match ", shape_, " from dimension ", dim_);
    }
    // A 0-d mask indexes a new dimension of size 1.
    if (count == 0) subscript_.view.Append(1, ViewMap::kNoAxis, 0);
    Keep(count);
  }

  Subscript Finish() {
    Keep(spare_dims_);
    return std::move(subscript_);
  }

 private:
  void Keep(int64_t count) {
    for (; count > 0; --count, ++dim_) subscript_.view.Append(shape_[dim_], dim_, 1);
  }

  const Shape& shape_;
  int64_t spare_dims_;  // Those that no item names.
  int64_t dim_ = 0;
  Subscript subscript_;
};

}  // namespace

SliceBounds ResolveRange(const Range& range, Size length) {
  const int64_t step = Bound(range.step.value_or(1)).value.value();
  Require(step != 0, ErrorKind::kValue, "slice step cannot be zero");
  const Size lowest = step > 0 ? 0 : -1;
  const Size highest = length + lowest;
  const auto resolve = [&](std::optional<Bound> bound, Size absent) {
    if (!bound) return absent;
    const Size given = bound->value;
    if (given == 0 && step > 0) return given;
    return given < 0 ? Max(length + given, lowest) : Min(given, highest);
  };
  const Size start = resolve(range.start, step > 0 ? lowest : highest);
  const Size stop = resolve(range.stop, step > 0 ? highest : lowest);
  const Size span = step > 0 ? stop - start : start - stop;
  return {start, CeilDiv(span == length ? span : Max(span, 0), std::abs(step)), step};
}

Subscript ParseSubscript(const Shape& shape, std::span<const SubscriptItem> items) {
  int64_t taken = 0;
  for (const SubscriptItem& item : items) taken += DimsTaken(item);
  Require(taken <= std::ssize(shape), ErrorKind::kIndex, "too many indices for a tensor of shape ",
          shape, ": got ", taken);
  SubscriptParser parser(shape, std::ssize(shape) - taken);
  for (const SubscriptItem& item : items) std::visit(parser, item);
  return parser.Finish();
}

}  // namespace lamina::ir
