// Writes to memory that other processes map. A graph would store a copy of the whole storage, and
// so undo what they have written to other elements meanwhile. These ops therefore run eagerly.
#pragma once

#include "frontend/tensor/tensor.h"

namespace lamina::frontend {

bool WritesSharedMemory(const ir::OpDef& op, const Tensors& operands, const Tensor& out);

// Inside a compiled call: breaks the graph, and applies the op as eager mode does.
Tensors ApplyAtOnce(const ir::OpDef& op, Tensors operands, const ir::Attrs& attrs,
                    const Tensor& out);

}  // namespace lamina::frontend
