#include "python/bindings/fresh_objects.h"

#include "python/bindings/casters.h"

namespace lamina::python {
namespace {

py::int_ AddressOf(PyObject* object) { return {reinterpret_cast<uintptr_t>(object)}; }

}  // namespace

bool FreshObjects::MayChange(PyObject* object) {
  if (PyObject_IS_GC(object) == 0) {
    return PyIter_Check(object) != 0 ||
           (PyObject_CheckBuffer(object) != 0 && !PyBytes_Check(object));
  }
  return !IsTensor(object) && !PyTuple_Check(object) && !PyMethod_Check(object) &&
         !PyFunction_Check(object) && !PyCFunction_Check(object) && !PySlice_Check(object) &&
         !PyType_Check(object);
}

bool FreshObjects::IsLocal(PyObject* object, Frame frame, const Instruction& instruction) {
  Py_ssize_t references = 0;
  for (PyObject* slot : std::span(frame.slots(), instruction.end)) {
    const bool is_own_cell = slot != nullptr && PyCell_Check(slot) && Py_REFCNT(slot) == 1;
    if (slot == object || (is_own_cell && PyCell_GET(slot) == object)) ++references;
  }
  return references == Py_REFCNT(object);
}

bool FreshObjects::Contains(PyObject* object) const {
  return PyDict_Contains(table_.ptr(), AddressOf(object).ptr()) == 1;
}

void FreshObjects::Add(PyObject* object) const {
  // Holding it would put its finalizer off.
  if (Py_TYPE(object)->tp_finalize != nullptr && !PyGen_Check(object)) return;
  if (PyDict_SetItem(table_.ptr(), AddressOf(object).ptr(), object) != 0)
    throw py::error_already_set();
  if (Py_TYPE(object)->tp_dictoffset != 0) {
    const auto attributes =
        py::reinterpret_steal<py::object>(PyObject_GenericGetDict(object, nullptr));
    if (!attributes) throw py::error_already_set();
    if (attributes.ref_count() == 2) Add(attributes.ptr());
  } else if (PyIter_Check(object) != 0 && !PyGen_Check(object)) {
    AddSources(object);
  }
}

void FreshObjects::AddSources(PyObject* holder) const {
  if (PyObject_IS_GC(holder) == 0) return;
  std::vector<PyObject*> parts;
  const visitproc collect = [](PyObject* part, void* list) {
    if (Py_REFCNT(part) == 1) static_cast<std::vector<PyObject*>*>(list)->push_back(part);
    return 0;
  };
  Py_TYPE(holder)->tp_traverse(holder, collect, &parts);
  for (PyObject* part : parts) {
    if (PyTuple_CheckExact(part)) AddSources(part);
    if (PyIter_Check(part) != 0) Add(part);
  }
}

}  // namespace lamina::python
