#include "runtime/cpu/library/strided.h"

#include <algorithm>
#include <functional>
#include <numeric>
#include <utility>

#include "runtime/thread_pool.h"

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

// Walks the destination in order, merging the dimensions that are contiguous on both sides.
StridedCopy::StridedCopy(const Strided& to, const Strided& from) : row_{1, 1, 1} {
  for (Dims order = to.Order(); !order.empty(); order.pop_back()) {
    const Axis axis = {to.sizes[order.back()], to.strides[order.back()],
                       from.strides[order.back()]};
    Axis& inner = outer_.empty() ? row_ : outer_.back();
    if (axis.size == 1) continue;
    if (inner.size == 1) {
      inner = axis;
    } else if (axis.to_stride == inner.to_stride * inner.size &&
               axis.from_stride == inner.from_stride * inner.size) {
      inner.size *= axis.size;
    } else {
      outer_.push_back(axis);
    }
  }
  row_count_ = to.element_count() / row_.size;
}

void StridedCopy::Run(float* to, const float* from) const {
  constexpr int64_t kElementsWorthSharing = 8192;
  ParallelFor(row_count_, kElementsWorthSharing / row_.size,
              [&](int64_t begin, int64_t end) { CopyRows(to, from, begin, end); });
}

void StridedCopy::CopyRows(float* to, const float* from, int64_t begin, int64_t end) const {
  Dims position;
  int64_t rest = begin;
  for (const Axis& axis : outer_) {
    position.push_back(rest % axis.size);
    rest /= axis.size;
    to += position.back() * axis.to_stride;
    from += position.back() * axis.from_stride;
  }
  for (int64_t row = begin; row < end; ++row) {
    if (row_.to_stride == 1 && row_.from_stride == 1) {
      std::copy_n(from, row_.size, to);
    } else {
      for (int64_t i = 0; i < row_.size; ++i) to[i * row_.to_stride] = from[i * row_.from_stride];
    }
    for (size_t i = 0; i < outer_.size(); ++i) {
      const Axis& axis = outer_[i];
      const int64_t step = position[i] + 1 < axis.size ? 1 : -position[i];
      position[i] += step;
      to += step * axis.to_stride;
      from += step * axis.from_stride;
      if (step == 1) break;
    }
  }
}

}  // namespace lamina::runtime::cpu::library
