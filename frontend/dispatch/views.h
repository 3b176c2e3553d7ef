// Views. Taking one computes nothing and records nothing: it is a new geometry on the same storage.
#pragma once

#include "frontend/tensor/tensor.h"

namespace lamina::frontend {

struct OpCall;

// `ir::kView`, or an op of the kind `kReshape`, which copies if the strides do not allow a view.
Tensor ApplyView(const ir::OpDef& op, const Tensors& operands, const ir::Attrs& attrs);
// The layer of dispatch in which those two end.
void ViewsLayer(OpCall& call);

Tensor View(const Tensor& tensor, const ir::ViewMap& map);
// The offset counts from the start of the storage.
Tensor AsStrided(const Tensor& tensor, Geometry geometry);

// The same bytes as another dtype, with no history. If the item sizes differ, so do the last sizes.
Tensor ViewAs(const Tensor& tensor, DType dtype);
// The same with any geometry, which counts in the new dtype and must lie within the storage. Call
// `MaterializeMemory` before deriving it from the tensor's.
Tensor Reinterpret(const Tensor& tensor, DType dtype, const Geometry& geometry);

// These take arguments as Python gives them: dimensions may be negative, and a size may be -1.
Tensor Reshape(const Tensor& tensor, const Shape& shape);
Tensor ReshapeWithoutCopy(const Tensor& tensor, const Shape& shape);
Tensor Permute(const Tensor& tensor, const Dims& order);
Tensor Expand(const Tensor& tensor, const Shape& shape);

}  // namespace lamina::frontend
