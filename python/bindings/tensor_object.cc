#include "python/bindings/tensor_object.h"

#include <cstddef>

#include "python/bindings/autograd.h"

namespace lamina::python {
namespace {

namespace py = pybind11;
using frontend::Tensor;
using frontend::TensorImpl;

TensorObject& Fields(void* object) { return *static_cast<TensorObject*>(object); }

// Whether the object would be kept if Python let go of it now.
bool WouldBeKept(const TensorObject& object) {
  return object.tensor.use_count() > 1 && object.tensor->host_object == &object;
}

// Calls `visit` with each entry of the `__slots__` of the object's classes, until it gives nonzero.
template <typename Visit>
int ForEachSlot(PyObject* object, const Visit& visit) {
  if (Py_TYPE(object)->tp_basicsize == sizeof(TensorObject)) return 0;
  for (PyTypeObject* type = Py_TYPE(object); type != tensor_classes.base; type = type->tp_base) {
    for (const PyMemberDef* slot = type->tp_members; slot && slot->name; ++slot) {
      if (slot->type != Py_T_OBJECT_EX) continue;
      auto* place = reinterpret_cast<PyObject**>(reinterpret_cast<char*>(object) + slot->offset);
      if (const int result = visit(*place)) return result;
    }
  }
  return 0;
}

void ClearAttributes(PyObject* object) {
  ForEachSlot(object, [](PyObject*& value) {
    Py_CLEAR(value);
    return 0;
  });
  Py_CLEAR(Fields(object).attributes);
}

// Called by the destructor of a tensor that keeps its object.
void Release(TensorImpl& dying) {
  auto* object = static_cast<PyObject*>(dying.host_object);
  dying.release_host_object = nullptr;
  if (Py_IsInitialized() == 0) return;
  // A finalizer, or whoever has followed a weak reference, can still use the object.
  if (Py_REFCNT(object) > 1 || Py_TYPE(object)->tp_finalize != nullptr)
    Fields(object).tensor = std::make_shared<TensorImpl>(std::move(dying));
  Py_DECREF(object);
}

bool HandOverToTensor(PyObject* object) {
  TensorObject& fields = Fields(object);
  if (!WouldBeKept(fields)) return false;
  _Py_NewReference(object);
  if (PyObject_GC_IsTracked(object) == 0) PyObject_GC_Track(object);
  fields.tensor->release_host_object = Release;
  fields.owner = std::exchange(fields.tensor, nullptr);
  return true;
}

void Destroy(PyObject* object) {
  if (Py_TYPE(object)->tp_finalize != nullptr) {
    PyObject_GC_Track(object);
    if (PyObject_CallFinalizerFromDealloc(object) < 0) return;  // It has stored the object.
    PyObject_GC_UnTrack(object);
  }
  TensorObject& fields = Fields(object);
  if (fields.tensor && fields.tensor->host_object == object) fields.tensor->host_object = nullptr;
  if (fields.weak_references != nullptr) PyObject_ClearWeakRefs(object);
  ClearAttributes(object);
  std::destroy_at(&fields.tensor);
  std::destroy_at(&fields.owner);
  PyTypeObject* type = Py_TYPE(object);
  type->tp_free(object);
  Py_DECREF(type);
}

void Deallocate(PyObject* object) {
  if (HandOverToTensor(object)) return;
  PyObject_GC_UnTrack(object);
  // Python's "trashcan" keeps a long chain of attributes from overflowing the stack.
  const bool may_nest =
      Fields(object).attributes != nullptr || Py_TYPE(object)->tp_basicsize != sizeof(TensorObject);
  Py_TRASHCAN_BEGIN_CONDITION(object, may_nest && Py_TYPE(object)->tp_dealloc == Deallocate);
  Destroy(object);
  Py_TRASHCAN_END;
}

// The Python objects that would be released if this one reference to a tensor were dropped.
int TraverseTensor(const Tensor& tensor, visitproc visit, void* arg) {
  if (tensor.use_count() != 1) return 0;
  if (tensor->release_host_object != nullptr) Py_VISIT(static_cast<PyObject*>(tensor->host_object));
  if (const int result = TraverseHooks(*tensor, visit, arg)) return result;
  if (const int result = TraverseTensor(tensor->base, visit, arg)) return result;
  return TraverseTensor(tensor->grad, visit, arg);
}

int Traverse(PyObject* object, visitproc visit, void* arg) {
  const TensorObject& fields = Fields(object);
  // What it refers to then looks reachable from outside, as it is.
  if (WouldBeKept(fields)) return 0;
  Py_VISIT(Py_TYPE(object));
  Py_VISIT(fields.attributes);
  const int result =
      ForEachSlot(object, [&](PyObject* value) { return value ? visit(value, arg) : 0; });
  return result != 0 ? result : TraverseTensor(fields.tensor, visit, arg);
}

int Clear(PyObject* object) {
  const TensorObject& fields = Fields(object);
  if (WouldBeKept(fields)) return 0;
  ClearAttributes(object);
  if (fields.tensor.use_count() != 1) return 0;
  TensorImpl& tensor = *fields.tensor;
  // They are freed once the tensor is whole again, since that may run any code.
  const std::tuple doomed(std::move(tensor.leaf_hooks), std::move(tensor.accumulation_hooks),
                          std::move(tensor.history), std::move(tensor.base),
                          std::move(tensor.grad));
  return 0;
}

// Python's own functions for a subclass would empty the slots, and run the finalizer, of an object
// that is about to be kept.
void TakeOverLifetime(PyTypeObject* type) {
  for (; type->tp_dealloc != Deallocate; type = type->tp_base) {
    type->tp_dealloc = Deallocate;
    type->tp_traverse = Traverse;
    type->tp_clear = Clear;
  }
}

PyMemberDef members[] = {
    {"__dictoffset__", Py_T_PYSSIZET, offsetof(TensorObject, attributes), Py_READONLY},
    {"__weaklistoffset__", Py_T_PYSSIZET, offsetof(TensorObject, weak_references), Py_READONLY},
    {}};

}  // namespace

py::object NewTensorBase(newfunc construct, PyGetSetDef* properties) {
  PyType_Slot slots[] = {{Py_tp_new, reinterpret_cast<void*>(construct)},
                         {Py_tp_dealloc, reinterpret_cast<void*>(Deallocate)},
                         {Py_tp_traverse, reinterpret_cast<void*>(Traverse)},
                         {Py_tp_clear, reinterpret_cast<void*>(Clear)},
                         {Py_tp_getset, properties},
                         {Py_tp_members, members},
                         {}};
  PyType_Spec spec = {"lamina._C.TensorBase", sizeof(TensorObject), 0,
                      Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_GC, slots};
  PyObject* type = PyType_FromSpec(&spec);
  if (type == nullptr) throw py::error_already_set();
  tensor_classes.base = tensor_classes.plain = reinterpret_cast<PyTypeObject*>(type);
  return py::reinterpret_borrow<py::object>(type);
}

py::object NewTensorObject(PyTypeObject* type, Tensor tensor) {
  TakeOverLifetime(type);
  PyObject* object = type->tp_alloc(type, 0);
  if (object == nullptr) throw py::error_already_set();
  tensor->host_object = object;
  std::construct_at(&Fields(object).tensor, std::move(tensor));
  std::construct_at(&Fields(object).owner);
  return py::reinterpret_steal<py::object>(object);
}

py::object ObjectOf(const Tensor& tensor) {
  auto* object = static_cast<PyObject*>(tensor->host_object);
  // An object that is being destroyed cannot be brought back.
  if (object == nullptr || Py_REFCNT(object) == 0) return {};
  auto reference = py::reinterpret_borrow<py::object>(object);
  TensorIn(reference);
  return reference;
}

void TakeOwnership(TensorObject& object) {
  object.tensor = std::exchange(object.owner, {}).lock();
  object.tensor->release_host_object = nullptr;
  Py_DECREF(&object.ob_base);
}

bool HasOwnState(const TensorImpl& tensor) {
  if (tensor.host_object == nullptr) return false;
  const TensorObject& object = Fields(tensor.host_object);
  return object.ob_base.ob_type != tensor_classes.plain ||
         (object.attributes != nullptr && PyDict_GET_SIZE(object.attributes) > 0);
}

}  // namespace lamina::python
