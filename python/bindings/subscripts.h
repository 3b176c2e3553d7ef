// Reads what Python puts between the brackets of a tensor, and to the right of its `=`.
#pragma once

#include "frontend/indexing/indexing.h"
#include "python/bindings/casters.h"

namespace lamina::python {

std::vector<frontend::IndexItem> ReadIndex(py::handle index);

// A number, a tensor, or what spells one: a nested sequence or a NumPy array.
Tensor ReadAssigned(py::handle value, const frontend::TensorImpl& target);

}  // namespace lamina::python
