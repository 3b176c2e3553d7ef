#include "frontend/tensor/geometry.h"

namespace lamina::frontend {

Geometry Geometry::Dense(const Shape& sizes, const Dims& order) {
  return {sizes, ir::DenseStrides(sizes, order)};
}

Geometry Geometry::RowMajor(const Shape& sizes) {
  return Dense(sizes, ir::DimRange(0, std::ssize(sizes)));
}

bool Geometry::is_static() const {
  return offset.is_static() && std::ranges::all_of(sizes, &Size::is_static) &&
         std::ranges::all_of(strides, &Size::is_static);
}

Size Geometry::span() const {
  Size span = 1;
  for (size_t dim = 0; dim < sizes.size(); ++dim) {
    if (sizes[dim] == 0) return 0;
    span += (sizes[dim] - 1) * strides[dim];
  }
  return span;
}

bool Geometry::MayOverlapItself() const {
  if (sizes.contains(0)) return false;
  const Dims outermost_first = order();
  Size reach = 0;
  for (size_t i = sizes.size(); i-- > 0;) {
    const int64_t dim = outermost_first[i];
    if (sizes[dim] > 1 && strides[dim] <= reach) return true;
    reach += (sizes[dim] - 1) * strides[dim];
  }
  return false;
}

bool Geometry::SameElements(const Geometry& other) const {
  return offset == other.offset && sizes == other.sizes &&
         ir::SameStrides(sizes, strides, other.strides);
}

Geometry Geometry::Split(int64_t parts) const {
  Geometry split{sizes, strides, offset * parts};
  for (Size& stride : split.strides) stride *= parts;
  split.sizes.push_back(parts);
  split.strides.push_back(1);
  return split;
}

Geometry Geometry::View(const ir::ViewMap& map) const {
  Geometry view{map.sizes, map.Strides(strides), offset + map.Offset(strides)};
  // The stride of a size of 1 addresses nothing. This is the one that keeps a dense tensor dense.
  for (int64_t dim = view.rank() - 1; dim >= 0; --dim) {
    if (view.sizes[dim] != 1) continue;
    view.strides[dim] =
        dim + 1 < view.rank()
            ? (view.sizes[dim + 1] == 0 ? 1 : view.sizes[dim + 1]) * view.strides[dim + 1]
            : 1;
  }
  return view;
}

ir::BoundaryLayout Geometry::Layout() const {
  ir::BoundaryLayout layout{order()};
  if (ir::SameStrides(sizes, strides, ir::DenseStrides(sizes, layout.order))) return layout;
  Shape& explicit_strides = layout.strides.emplace();
  for (size_t dim = 0; dim < sizes.size(); ++dim)
    explicit_strides.push_back(sizes[dim] == 1 ? 0 : strides[dim]);
  return layout;
}

}  // namespace lamina::frontend
