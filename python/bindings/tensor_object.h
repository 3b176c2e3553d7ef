// The life of a tensor's Python object.
//
// The object owns the tensor. If Python lets go of the object while C++ still holds the tensor, as
// a `.grad` or the base of a view, the two change roles: the tensor *keeps* the object, with its
// class, attributes and weak references, until Python asks for it again or the tensor dies.
#pragma once

#include <pybind11/pybind11.h>

#include "frontend/tensor/tensor.h"

namespace lamina::python {

// A plain CPython type: pybind11's instances cost more to make than a small op does to run.
struct TensorObject {
  PyObject ob_base;
  PyObject* attributes;
  PyObject* weak_references;
  frontend::Tensor tensor;                    // Null while the object is kept.
  std::weak_ptr<frontend::TensorImpl> owner;  // Set only then.
};

// The classes `TensorBase`, and the one that results are made in. They are never freed.
struct TensorClasses {
  PyTypeObject* base = nullptr;
  PyTypeObject* plain = nullptr;
};
inline constinit TensorClasses tensor_classes;

// Makes `TensorBase`. The list of properties ends with an empty one.
pybind11::object NewTensorBase(newfunc construct, PyGetSetDef* properties);

// For a tensor that has no object.
pybind11::object NewTensorObject(PyTypeObject* type, frontend::Tensor tensor);
// Null if the tensor has none.
pybind11::object ObjectOf(const frontend::Tensor& tensor);

// Makes a kept object the owner again. The caller must hold a reference to it.
void TakeOwnership(TensorObject& object);

inline frontend::Tensor& TensorIn(pybind11::handle handle) {
  auto& object = *reinterpret_cast<TensorObject*>(handle.ptr());
  // A weak reference can lead to an object that is kept.
  if (!object.tensor) [[unlikely]]
    TakeOwnership(object);
  return object.tensor;
}

// Whether the tensor has an object that a new one could not replace: of a subclass, or with
// attributes.
bool HasOwnState(const frontend::TensorImpl& tensor);

}  // namespace lamina::python
