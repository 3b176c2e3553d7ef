#include "frontend/capture/window.h"

#include <variant>

#include "runtime/base/size_oracle.h"

namespace lamina::frontend {
namespace {

// The map from `view` into `whole`; or else the stride of a dimension of `whole` that the view
// crosses into from the next inner one.
std::variant<ir::ViewMap, Size> TryMap(const Geometry& whole, const Geometry& view) {
  ir::ViewMap map;
  Shape last;
  for (int64_t dim = 0; dim < whole.rank(); ++dim) {
    const Size steps =
        whole.sizes[dim] == 1 ? 0 : DivideWithRemainder(view.offset, whole.strides[dim]).quotient;
    last.push_back(steps == 0 ? 0 : DivideWithRemainder(steps, whole.sizes[dim]).remainder);
    map.offsets.push_back(last.back());
  }
  for (int64_t dim = 0; dim < view.rank(); ++dim) {
    const Size stride = view.sizes[dim] == 1 ? 0 : view.strides[dim];
    int64_t axis = ir::ViewMap::kNoAxis;
    for (int64_t candidate = 0; candidate < whole.rank(); ++candidate) {
      const Size unit = whole.strides[candidate];
      if (unit <= stride && stride < unit * whole.sizes[candidate]) axis = candidate;
    }
    if (axis == ir::ViewMap::kNoAxis) {
      map.Append(view.sizes[dim], axis, 0);
      continue;
    }
    const std::optional<Size> step = DivideEvenly(stride, whole.strides[axis]);
    if (!step) return whole.strides[axis];
    last[axis] += *step * (view.sizes[dim] - 1);
    if (last[axis] >= whole.sizes[axis]) return whole.strides[axis] * whole.sizes[axis];
    map.Append(view.sizes[dim], axis, *step);
  }
  return map;
}

// Lists the dimensions in memory order, and merges the one of this stride with the next inner one.
Geometry Merged(const Geometry& whole, Size stride) {
  Shape sizes;
  bool joins_previous = false;
  for (const int64_t dim : whole.order()) {
    if (whole.sizes[dim] == 1) continue;
    if (!joins_previous) sizes.push_back(1);
    sizes.back() *= whole.sizes[dim];
    joins_previous = whole.strides[dim] == stride;
  }
  return Geometry::RowMajor(sizes);
}

}  // namespace

Window FindWindow(const Geometry& whole, const Geometry& view) {
  Window window{whole};
  for (int64_t dim = 0; dim < whole.rank(); ++dim) {
    if (whole.sizes[dim] == 1) window.whole.strides[dim] = 1;
  }
  // Ends at the latest with one dimension, in which every view has a map.
  for (int64_t merges = 0; merges <= whole.rank(); ++merges) {
    auto outcome = TryMap(window.whole, view);
    if (auto* map = std::get_if<ir::ViewMap>(&outcome)) {
      window.map = std::move(*map);
      return window;
    }
    window.whole = Merged(window.whole, std::get<Size>(outcome));
    window.is_reshaped = true;
  }
  Fail(ErrorKind::kInternal, "a view of sizes ", view.sizes, " lies outside its storage");
}

}  // namespace lamina::frontend
