// How a graph's inputs and outputs lie in its caller's memory.
#pragma once

#include <optional>

#include "ir/ops/layout.h"

namespace lamina::ir {

struct BoundaryLayout {
  Dims order;
  std::optional<Shape> strides;  // Absent for a tensor that is dense in `order`.
  bool any_order = false;        // An output whose order is left to `assign-layouts`.

  Shape Strides(const Shape& sizes) const {
    return strides ? *strides : DenseStrides(sizes, order);
  }
};

// An output that goes to memory which existed before the run.
struct Overwrite {
  Dims overlapping;             // The inputs that may share that memory.
  std::optional<int64_t> same;  // One of them that starts at the output's address.
};

}  // namespace lamina::ir
