// Applying an op to tensors. It passes through the layers of layers.h, the same way in both modes.
// Only the last differs: the op runs at once, or goes on the tape.
#pragma once

#include "frontend/tensor/tensor.h"

namespace lamina::frontend {

// Gives one tensor for each result. The first is written to `out`, if there is one, and those that
// `OpDef::updates` names to their operands.
Tensors Apply(const ir::OpDef& op, Tensors operands, const ir::Attrs& attrs = {},
              const Tensor& out = nullptr);

// Uninitialized. Inside a compiled call, it takes memory only if it outlives the graph.
Tensor NewTensor(DType dtype, const Geometry& geometry, Device device);
// The same, for a tensor that the user asks for. It raises at once if there is no room for it.
Tensor Empty(DType dtype, const Geometry& geometry, Device device);

// Broadcasts, casts and moves between devices. `source` may be a number.
void CopyInto(const Tensor& target, Tensor source);

Tensor MoveTo(Tensor tensor, Device device);

}  // namespace lamina::frontend
