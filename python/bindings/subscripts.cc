#include "python/bindings/subscripts.h"

#include <algorithm>

#include "frontend/capture/host_access.h"
#include "python/bindings/symbolic.h"

namespace lamina::python {
namespace {

bool IsSequence(py::handle object) {
  return PySequence_Check(object.ptr()) != 0 && !py::isinstance<py::str>(object);
}

py::object Function(std::string_view module, const char* name) {
  return py::module_::import(Str("lamina._core._functions.", module).c_str()).attr(name);
}

// PyTorch's rule, which NumPy once had: `x[[rows, columns]]` is `x[rows, columns]`.
bool IndexesAsTuple(py::handle index) {
  constexpr Py_ssize_t kMostItems = 31;
  if (PyTuple_Check(index.ptr())) return true;
  // An array, which has a buffer, is never taken apart.
  if (IsTensor(index) || !IsSequence(index) || PyObject_CheckBuffer(index.ptr()) != 0) return false;
  const Py_ssize_t length = PySequence_Size(index.ptr());
  if (length < 0) throw py::error_already_set();
  if (length > kMostItems) return false;
  return std::any_of(index.begin(), index.end(), [](py::handle item) {
    return item.is_none() || item.ptr() == Py_Ellipsis || PySlice_Check(item.ptr()) ||
           IsTensor(item) || IsSequence(item);
  });
}

std::optional<int64_t> ReadBound(PyObject* bound) {
  if (bound == Py_None) return std::nullopt;
  // Clamped, as for a list.
  const Py_ssize_t value = PyNumber_AsSsize_t(bound, nullptr);
  if (value == -1 && PyErr_Occurred() != nullptr) throw py::error_already_set();
  return value;
}

std::optional<ir::Bound> ReadEnd(PyObject* bound) {
  if (IsSymbolicInteger(bound)) return AsSize(bound);
  return ReadBound(bound);
}

frontend::IndexItem ReadItem(py::handle item) {
  if (item.is_none()) return ir::NewAxis{};
  if (item.ptr() == Py_Ellipsis) return ir::Ellipsis{};
  if (PySlice_Check(item.ptr())) {
    const auto* slice = reinterpret_cast<PySliceObject*>(item.ptr());
    return ir::Range{ReadEnd(slice->start), ReadEnd(slice->stop), ReadBound(slice->step)};
  }
  if (IsTensor(item)) return UnwrapBounded(item);
  if (IsSymbolicInteger(item)) return AsSize(item);
  if (PyBool_Check(item.ptr())) {
    const bool value = item.ptr() == Py_True;
    return frontend::CopyFromHost(&value, DType::kBool, {}, DType::kBool, Device{});
  }
  if (IsSequence(item)) return AsTensor(Function("conversion", "index_tensor")(item));
  Require(PyIndex_Check(item.ptr()) != 0, ErrorKind::kIndex,
          "only integers, slices, ellipsis, None, lists and integer or bool tensors are valid "
          "indices, but got ",
          Py_TYPE(item.ptr())->tp_name);
  return ReadBound(item.ptr()).value_or(0);
}

}  // namespace

std::vector<frontend::IndexItem> ReadIndex(py::handle index) {
  if (!IndexesAsTuple(index)) return {ReadItem(index)};
  std::vector<frontend::IndexItem> items;
  for (const py::handle item : py::tuple(py::reinterpret_borrow<py::object>(index)))
    items.push_back(ReadItem(item));
  return items;
}

Tensor ReadAssigned(py::handle value, const frontend::TensorImpl& target) {
  if (IsSequence(value) && !IsTensor(value))
    return AsTensor(
        Function("conversion", "assigned_tensor")(value, target.dtype(), target.device()));
  Tensor assigned = AsBoundedOperand(value, "__setitem__");
  if (assigned->is_number()) Function("support", "require_storable")(value, target.dtype());
  return assigned;
}

}  // namespace lamina::python
