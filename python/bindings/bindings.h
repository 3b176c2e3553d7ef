// The parts of the module `lamina._C`, whose Python view is python/lamina/_C.
#pragma once

#include "python/bindings/casters.h"

namespace lamina::python {

// For a class that Python must not instantiate: `__new__` alone would leave it unconstructed.
inline py::custom_type_setup MadeOnlyByTheCore() {
  return py::custom_type_setup(
      [](PyHeapTypeObject* type) { type->ht_type.tp_flags |= Py_TPFLAGS_DISALLOW_INSTANTIATION; });
}

void BindTensor(py::module_& module);
void BindStorage(py::module_& module);
void BindOps(py::module_& module);
void BindArrays(py::module_& module);
void BindDlpack(py::module_& module);
void BindAutograd(py::module_& module);
void BindTransforms(py::module_& parent);
void BindCompiler(py::module_& module);
void BindStaging(py::module_& module);
void BindHost(py::module_& module);
void BindImages(py::module_& module);
void BindCuda(py::module_& module);
void BindLibrary(py::module_& module);
void BindMapTensor(py::module_& module);
void BindDistributed(py::module_& parent);

}  // namespace lamina::python
