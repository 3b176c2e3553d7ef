// The submodule `program`: tracing a function into a program, and loading and running one.
#pragma once

#include "python/bindings/casters.h"

namespace lamina::python {

void BindProgram(py::module_& parent);
void BindRegions(py::module_& module);

}  // namespace lamina::python
