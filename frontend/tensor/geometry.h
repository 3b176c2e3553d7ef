// Where a tensor's elements lie in its storage, counted in elements. All are constants, except
// while a program with dynamic sizes is traced; see runtime/base/size_oracle.h.
#pragma once

#include "ir/ops/boundary.h"
#include "ir/ops/view_map.h"

namespace lamina::frontend {

struct Geometry {
  Shape sizes;
  Shape strides;  // Never negative.
  Size offset = 0;

  static Geometry Dense(const Shape& sizes, const Dims& order);
  static Geometry RowMajor(const Shape& sizes);

  int64_t rank() const { return std::ssize(sizes); }
  Size count() const { return Product(sizes); }
  bool is_static() const;
  // From the first element to just past the last; 0 if there are none.
  Size span() const;
  Dims order() const { return ir::OrderOf(sizes, strides); }
  bool is_dense() const { return ir::IsDense(sizes, strides, order()); }
  // Whether two positions may be one element.
  bool MayOverlapItself() const;
  // Known to have the same shape, and the same element at each position.
  bool SameElements(const Geometry& other) const;

  // The same memory, with each element as `parts` smaller ones along a new last dimension.
  Geometry Split(int64_t parts) const;
  Geometry View(const ir::ViewMap& map) const;
  ir::BoundaryLayout Layout() const;
};

}  // namespace lamina::frontend
