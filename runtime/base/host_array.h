// An operand or result of an op that runs on the host, and access to its elements. That serves
// every dtype and any strides.
#pragma once

#include <functional>
#include <span>

#include "runtime/base/number.h"
#include "runtime/base/small_vector.h"

namespace lamina {

struct HostArray {
  void* data = nullptr;
  DType dtype = DType::kFloat32;
  Dims sizes;
  Dims strides;
};

using HostArrays = std::span<const HostArray>;

// Calls `visit` for each position along `dims`, with the arrays cut down to that position. They
// must all have the same sizes there.
void ForEachSlice(HostArrays arrays, const Dims& dims,
                  const std::function<void(HostArrays)>& visit);
// The same, for each vector that runs along `dim`.
void ForEachLane(HostArrays arrays, int64_t dim, const std::function<void(HostArrays)>& visit);
// Both have one dtype and the same sizes.
void CopyElements(const HostArray& to, const HostArray& from);

// The address of an element; `position` has an entry for each dimension.
template <typename... Indices>
void* Element(const HostArray& array, Indices... position) {
  int64_t offset = 0;
  [[maybe_unused]] size_t dim = 0;
  ((offset += position * array.strides[dim++]), ...);
  return static_cast<char*>(array.data) + (offset * ItemSize(array.dtype));
}

template <typename... Indices>
Number Load(const HostArray& array, Indices... position) {
  return Number::Load(array.dtype, Element(array, position...));
}

template <typename... Indices>
void Store(Number value, const HostArray& array, Indices... position) {
  value.Store(array.dtype, Element(array, position...));
}

}  // namespace lamina
