// `lamina._C.replay`: what python/lamina/_capture/_replay needs of the core.
#pragma once

#include <pybind11/pybind11.h>

namespace lamina::python {

void BindReplay(pybind11::module_& module);

}  // namespace lamina::python
