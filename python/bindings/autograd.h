// What the garbage collector needs to know about autograd.
#pragma once

#include <pybind11/pybind11.h>

#include "frontend/tensor/tensor.h"

namespace lamina::python {

// As `tp_traverse`, over the Python functions that only this tensor holds: its hooks, and the
// `backward` of the node that made it.
int TraverseHooks(const frontend::TensorImpl& tensor, visitproc visit, void* arg);

}  // namespace lamina::python
