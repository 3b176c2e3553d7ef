// Strides, and the order in which dimensions lie in memory.
#pragma once

#include <optional>

#include "ir/ops/op_def.h"

namespace lamina::ir {

// An *order* lists dimensions from the outermost in memory to the innermost.
Dims ChannelsLastOrder(int64_t rank);
// Dimensions of size 1 and broadcast ones have no place of their own. Each stays right after the
// dimension before it.
Dims OrderOf(const Shape& sizes, const Shape& strides);

// These serve concrete sizes (`Dims`) and symbolic ones (`Shape`) alike.
template <typename Sizes>
Sizes DenseStrides(const Sizes& sizes, const Dims& order) {
  Sizes strides(sizes.size());
  Size stride = 1;
  for (size_t i = order.size(); i-- > 0;) {
    if constexpr (std::same_as<Sizes, Dims>) {
      strides[order[i]] = stride.value();
    } else {
      strides[order[i]] = stride;
    }
    if (sizes[order[i]] != 0) stride *= sizes[order[i]];
  }
  return strides;
}

// Whether two lists of strides are known to address the same elements.
template <typename Sizes>
bool SameStrides(const Sizes& sizes, const Sizes& a, const Sizes& b) {
  for (size_t dim = 0; dim < sizes.size(); ++dim) {
    if (sizes[dim] != 1 && a[dim] != b[dim]) return sizes.contains(0);
  }
  return true;
}

template <typename Sizes>
bool IsDense(const Sizes& sizes, const Sizes& strides, const Dims& order) {
  const Sizes dense = DenseStrides(sizes, order);
  for (size_t dim = 0; dim < sizes.size(); ++dim) {
    if (sizes[dim] != 1 && !AreEqual(Size(strides[dim]), dense[dim])) return sizes.contains(0);
  }
  return true;
}

// The order in which the strides leave no gap and no overlap, if one is known.
std::optional<Dims> DenseOrder(const Shape& sizes, const Shape& strides);

// The strides with which the same memory has the shape `target`, if some are known to.
std::optional<Shape> ReshapeStrides(const Shape& sizes, const Shape& strides, const Shape& target);

// The order of an op's result as Python sees it, from the strides of its operands.
Dims ResultOrder(const Signature& op, std::span<const Shape* const> operand_strides,
                 const TensorType& result);

}  // namespace lamina::ir
