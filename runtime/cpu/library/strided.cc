#include "runtime/cpu/library/strided.h"

#include <algorithm>
#include <functional>
#include <numeric>
#include <utility>

namespace lamina::runtime::cpu::library {
namespace {

Dims Iota(size_t count) {
  Dims numbers(count);
  std::iota(numbers.begin(), numbers.end(), 0);
  return numbers;
}

}  // namespace

int64_t Strided::element_count() const {
  return std::reduce(sizes.begin(), sizes.end(), int64_t{1}, std::multiplies());
}

bool Strided::IsNested() const {
  int64_t extent = 1;
  for (Dims order = Order(); !order.empty(); order.pop_back()) {
    const int64_t axis = order.back();
    if (sizes[axis] == 1) continue;
    if (strides[axis] < extent) return false;
    extent = strides[axis] * sizes[axis];
  }
  return true;
}

bool Strided::SameAs(const Strided& other) const {
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    if (sizes[axis] != 1 && strides[axis] != other.strides[axis]) return false;
  }
  return true;
}

Dims Strided::Order() const {
  Dims order = Iota(sizes.size());
  std::ranges::stable_sort(order, std::greater(), [&](int64_t axis) { return strides[axis]; });
  return order;
}

Strided Dense(const Dims& sizes, const Dims& order) {
  Dims strides(sizes.size());
  int64_t stride = 1;
  for (size_t i = order.size(); i-- > 0;) {
    strides[order[i]] = stride;
    stride *= sizes[order[i]];
  }
  return {sizes, strides};
}

Strided RowMajor(const Dims& sizes) { return Dense(sizes, Iota(sizes.size())); }

Strided ChannelsLast(const Dims& sizes) {
  Dims order = {0};
  for (int64_t axis = 2; axis < std::ssize(sizes); ++axis) order.push_back(axis);
  order.push_back(1);
  return Dense(sizes, order);
}

Strided Transposed(Strided layout) {
  const size_t rows = layout.sizes.size() - 2;
  std::swap(layout.sizes[rows], layout.sizes[rows + 1]);
  std::swap(layout.strides[rows], layout.strides[rows + 1]);
  return layout;
}

}  // namespace lamina::runtime::cpu::library
