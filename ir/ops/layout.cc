#include "ir/ops/layout.h"

#include "runtime/base/size_oracle.h"

namespace lamina::ir {
namespace {

bool Repeats(const Shape& sizes, const Shape& strides) {
  for (size_t dim = 0; dim < sizes.size(); ++dim) {
    if (sizes[dim] > 1 && strides[dim] == 0) return true;
  }
  return false;
}

}  // namespace

Dims ChannelsLastOrder(int64_t rank) {
  Dims order = DimRange(0, rank);
  if (rank > 2) std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  return order;
}

Dims OrderOf(const Shape& sizes, const Shape& strides) {
  Shape keys = strides;
  Size previous = Size::kLimit;
  for (size_t dim = 0; dim < keys.size(); ++dim) {
    if (sizes[dim] == 1 || strides[dim] == 0) keys[dim] = previous;
    previous = keys[dim];
  }
  Dims order = DimRange(0, std::ssize(keys));
  std::ranges::sort(order, [&](int64_t a, int64_t b) {
    if (keys[a] == keys[b]) return a < b;
    if (keys[a] == Size::kLimit || keys[b] == Size::kLimit) return keys[a] == Size::kLimit;
    return a < b ? keys[a] >= keys[b] : keys[a] > keys[b];
  });
  return order;
}

std::optional<Dims> DenseOrder(const Shape& sizes, const Shape& strides) {
  Dims order;
  Size stride = 1;
  while (order.size() < sizes.size()) {
    int64_t next = std::ssize(sizes) - 1;
    while (next >= 0 && (order.contains(next) || (sizes[next] != 1 && strides[next] != stride)))
      --next;
    if (next < 0) return std::nullopt;
    order.insert(order.begin(), next);
    stride *= sizes[next];
  }
  return order;
}

std::optional<Shape> ReshapeStrides(const Shape& sizes, const Shape& strides, const Shape& target) {
  Shape row_major = DenseStrides(target, DimRange(0, std::ssize(target)));
  if (IsDense(sizes, strides, DimRange(0, std::ssize(sizes)))) return row_major;

  // From the innermost dimension out, each run that steps evenly must be shared out in full.
  Shape result(target.size());
  int64_t dim = std::ssize(sizes) - 1;
  Size remaining = 1;
  Size stride = 1;
  for (size_t out = target.size(); out-- > 0;) {
    std::optional<Size> rest = DivideEvenly(remaining, target[out]);
    for (; !rest; --dim) {
      if (dim < 0) return std::nullopt;
      if (sizes[dim] == 1) continue;
      if (remaining == 1) stride = strides[dim];
      if (!AreEqual(strides[dim], stride * remaining)) return std::nullopt;
      remaining *= sizes[dim];
      rest = DivideEvenly(remaining, target[out]);
    }
    result[out] = stride;
    stride *= target[out];
    remaining = *rest;
  }
  return result;
}

Dims ResultOrder(const Signature& op, std::span<const Shape* const> operand_strides,
                 const TensorType& result) {
  Dims row_major = DimRange(0, result.rank());
  const ResultLayout layout = op.op().layout;
  if (layout == ResultLayout::kRowMajor || result.rank() < 2) return row_major;
  for (size_t i = 0; i < op.count(); ++i) {
    if (op.type(i).rank() != result.rank()) continue;
    const Shape& sizes = op.type(i).shape;
    const Shape& strides = *operand_strides[i];
    if (layout == ResultLayout::kLikeOperands) {
      if (AreEqual(sizes, result.shape) && !Repeats(sizes, strides)) return OrderOf(sizes, strides);
    } else if (result.rank() >= 4 && !IsDense(sizes, strides, row_major) &&
               IsDense(sizes, strides, ChannelsLastOrder(result.rank()))) {
      return ChannelsLastOrder(result.rank());
    }
  }
  return row_major;
}

}  // namespace lamina::ir
