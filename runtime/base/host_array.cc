#include "runtime/base/host_array.h"

#include <cstring>
#include <vector>

namespace lamina {

void ForEachSlice(HostArrays arrays, const Dims& dims,
                  const std::function<void(HostArrays)>& visit) {
  std::vector<HostArray> slices;
  for (const HostArray& array : arrays) {
    HostArray& slice = slices.emplace_back(HostArray{.dtype = array.dtype});
    for (int64_t dim = 0; dim < std::ssize(array.sizes); ++dim) {
      if (dims.contains(dim)) continue;
      slice.sizes.push_back(array.sizes[dim]);
      slice.strides.push_back(array.strides[dim]);
    }
  }
  int64_t count = 1;
  for (const int64_t dim : dims) count *= arrays[0].sizes[dim];
  for (int64_t flat = 0; flat < count; ++flat) {
    for (size_t i = 0; i < arrays.size(); ++i) {
      int64_t offset = 0;
      int64_t rest = flat;
      for (size_t d = dims.size(); d-- > 0;) {
        offset += rest % arrays[0].sizes[dims[d]] * arrays[i].strides[dims[d]];
        rest /= arrays[0].sizes[dims[d]];
      }
      slices[i].data = static_cast<char*>(arrays[i].data) + (offset * ItemSize(arrays[i].dtype));
    }
    visit(slices);
  }
}

void ForEachLane(HostArrays arrays, int64_t dim, const std::function<void(HostArrays)>& visit) {
  Dims others;
  for (int64_t other = 0; other < std::ssize(arrays[0].sizes); ++other) {
    if (other != dim) others.push_back(other);
  }
  ForEachSlice(arrays, others, visit);
}

void CopyElements(const HostArray& to, const HostArray& from) {
  const int64_t size = ItemSize(to.dtype);
  if (to.sizes.contains(0)) return;
  if (to.sizes.empty()) return static_cast<void>(std::memcpy(to.data, from.data, size));
  ForEachLane({{to, from}}, std::ssize(to.sizes) - 1, [&](HostArrays lanes) {
    const int64_t count = lanes[0].sizes[0];
    const int64_t run = lanes[0].strides[0] == 1 && lanes[1].strides[0] == 1 ? count : 1;
    for (int64_t i = 0; i < count; i += run)
      std::memcpy(Element(lanes[0], i), Element(lanes[1], i), run * size);
  });
}

}  // namespace lamina
