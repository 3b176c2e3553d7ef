// A subscript of a tensor after its view has been taken.
#pragma once

#include "frontend/tensor/tensor.h"

namespace lamina::frontend {

// A view, and index tensors for some of its dimensions.
struct Indexed {
  Tensor view;
  Dims dims;
  Tensors indices;

  bool has_one_mask() const { return indices.size() == 1 && indices[0]->dtype() == DType::kBool; }
};

// These take a subscript whose size depends on data: under a pending mask, or under indices that
// one has selected. They give null or false where they would need that size. See
// bounded/bounded_size.h.
Tensor GetSelected(const Indexed& indexed);
bool SetSelected(const Indexed& indexed, const Tensor& value);

// The positions of the elements that are not zero, as a matrix with a row for each.
Tensor Nonzero(const Tensor& tensor);

}  // namespace lamina::frontend
