// `tensor[...]`. Integers, slices, None and `...` make a view; index tensors then read or write it.
#pragma once

#include <variant>

#include "frontend/tensor/tensor.h"
#include "ir/ops/subscript.h"

namespace lamina::frontend {

using IndexItem = std::variant<int64_t, Size, ir::Range, ir::NewAxis, ir::Ellipsis, Tensor>;

// Tensors may be bounded.
Tensor GetItem(Tensor tensor, std::vector<IndexItem> items);
// `value` may be a number.
void SetItem(Tensor tensor, std::vector<IndexItem> items, Tensor value);

}  // namespace lamina::frontend
