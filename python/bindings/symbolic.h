// Numbers that follow from a program's dynamic sizes. Python sees them as the `SymInt` and
// `SymFloat` of python/lamina/_core/_symbolic.py, and only while a program is traced.
#pragma once

#include "python/bindings/casters.h"

namespace lamina::python {

bool IsSymbolicInteger(py::handle object);

// The number that a `SymInt` or `SymFloat` is as an op's operand. Null for anything else.
Tensor AsSymbolicOperand(py::handle object);

// The serial of the oracle of the trace that is running on any thread, or 0.
int64_t& RunningTrace();

void BindSymbolic(py::module_& parent);

}  // namespace lamina::python
