#include "python/bindings/casters.h"

#include <array>

#include "frontend/autograd/history.h"
#include "frontend/bounded/bounded_size.h"
#include "frontend/dispatch/dispatch.h"
#include "ir/ops/creation.h"
#include "python/bindings/errors.h"
#include "python/bindings/overrides.h"
#include "python/bindings/symbolic.h"

namespace lamina::python {
namespace {

// What `register_types` was given. The references are never dropped.
struct Registry {
  PyTypeObject* size = &PyTuple_Type;
  std::array<py::handle, kDTypeCount> dtypes;
  py::handle make_device;
  std::array<py::handle, size_t{kDeviceKindCount} * (Device::kMaxIndex + 1)> devices;
};
constinit Registry registry;

std::string_view TypeName(py::handle object) { return Py_TYPE(object.ptr())->tp_name; }

py::object Steal(PyObject* object) {
  if (object == nullptr) throw py::error_already_set();
  return py::reinterpret_steal<py::object>(object);
}

PyObject* New(PyTypeObject* type, PyObject* arguments, PyObject* /*keywords*/) {
  return Guarded([&] {
    const Py_ssize_t count = PyTuple_GET_SIZE(arguments);
    Require(count == 1 || count == 2, ErrorKind::kType, "TensorBase takes a tensor and a flag");
    Tensor leaf = frontend::Detach(AsTensor(PyTuple_GET_ITEM(arguments, 0)));
    if (count == 2 && py::bool_(py::reinterpret_borrow<py::object>(PyTuple_GET_ITEM(arguments, 1))))
      frontend::SetRequiresGrad(leaf, true);
    return NewTensorObject(type, std::move(leaf));
  });
}

py::object Filled(PyTypeObject* tuple_type, const Shape& sizes) {
  py::object tuple =
      Steal(tuple_type == &PyTuple_Type ? PyTuple_New(std::ssize(sizes))
                                        : tuple_type->tp_alloc(tuple_type, std::ssize(sizes)));
  for (int64_t i = 0; i < std::ssize(sizes); ++i)
    PyTuple_SET_ITEM(tuple.ptr(), i, FromSize(sizes[i]).release().ptr());
  return tuple;
}

template <typename Sizes, auto kRead>
Sizes ReadEach(py::handle sequence) {
  // A tuple, since `__index__` could shorten a list.
  const py::object items = PyTuple_Check(sequence.ptr())
                               ? py::reinterpret_borrow<py::object>(sequence)
                               : Steal(PySequence_Tuple(sequence.ptr()));
  Sizes sizes;
  for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(items.ptr()); ++i)
    sizes.push_back(kRead(PyTuple_GET_ITEM(items.ptr(), i)));
  return sizes;
}

template <auto kGet, auto kUnwrap = UnwrapBounded>
PyObject* Getter(PyObject* self, void* name) {
  return Guarded([&]() -> py::object {
    if (IsOverridden({&self, 1})) [[unlikely]]
      return CallOverride(static_cast<const char*>(name), "__get__", {&self, 1});
    return kGet(*kUnwrap(self));
  });
}

PyGetSetDef ReadOnly(const char* name, getter get) {
  return {.name = name, .get = get, .closure = const_cast<char*>(name)};
}

// Layers read these on every call.
PyGetSetDef hot_properties[] = {
    ReadOnly(
        "shape",
        Getter<[](const auto& tensor) { return Filled(registry.size, tensor.sizes()); }, Unwrap>),
    ReadOnly("ndim", Getter<[](const auto& tensor) { return py::int_(tensor.rank()); }>),
    ReadOnly("dtype", Getter<[](const auto& tensor) { return FromDType(tensor.dtype()); }>),
    ReadOnly("device", Getter<[](const auto& tensor) { return FromDevice(tensor.device()); }>),
    {"__dict__", PyObject_GenericGetDict, PyObject_GenericSetDict},
    {},
};

PyTypeObject* KeepSubtype(py::type type, PyTypeObject* base) {
  auto* pointer = reinterpret_cast<PyTypeObject*>(type.release().ptr());
  Require(PyType_IsSubtype(pointer, base) != 0, ErrorKind::kType, pointer->tp_name,
          " must derive from ", base->tp_name);
  return pointer;
}

// Raises OverflowError for what neither an int64 nor a uint64 holds.
Number AsWholeNumber(py::handle object) {
  int overflow = 0;
  const int64_t value = PyLong_AsLongLongAndOverflow(object.ptr(), &overflow);
  if (overflow <= 0) return overflow == 0 ? value : AsInteger(object);
  const uint64_t large = PyLong_AsUnsignedLongLong(object.ptr());
  if (PyErr_Occurred() != nullptr) throw py::error_already_set();
  return Number::Unsigned(large);
}

void RegisterTypes(py::type tensor, py::type size, std::array<py::object, kDTypeCount> dtypes,
                   py::function make_device) {
  tensor_classes.plain = KeepSubtype(std::move(tensor), tensor_classes.base);
  registry.size = KeepSubtype(std::move(size), &PyTuple_Type);
  for (int i = 0; i < kDTypeCount; ++i) registry.dtypes[i] = dtypes[i].release();
  registry.make_device = make_device.release();
}

}  // namespace

py::object DefineTensorType(py::module_& module) {
  py::object type = NewTensorBase(New, hot_properties);
  module.attr("TensorBase") = type;
  module.def("register_types", RegisterTypes, py::arg("tensor"), py::arg("size"), py::arg("dtypes"),
             py::arg("device"));
  return type;
}

bool IsTensor(py::handle object) {
  return Py_TYPE(object.ptr()) == tensor_classes.plain ||
         PyObject_TypeCheck(object.ptr(), tensor_classes.base) != 0;
}

const Tensor& Unwrap(py::handle object) {
  Tensor& tensor = TensorIn(object);
  if (tensor->bounded || tensor->stands_for) [[unlikely]] {
    Tensor resolved = frontend::Resolved(tensor);
    if (tensor->host_object == object.ptr()) tensor->host_object = nullptr;
    if (resolved->host_object == nullptr) resolved->host_object = object.ptr();
    tensor = std::move(resolved);
  }
  return tensor;
}

const Tensor& UnwrapBounded(py::handle object) {
  const Tensor& tensor = TensorIn(object);
  return tensor->bounded && frontend::HasPendingSize(*tensor) ? tensor : Unwrap(object);
}

Tensor AsBoundedOperand(py::handle object, std::string_view function) {
  return IsTensor(object) ? UnwrapBounded(object) : AsOperand(object, function);
}

const Tensor& AsBoundedTensor(py::handle object) {
  return IsTensor(object) ? UnwrapBounded(object) : AsTensor(object);
}

const Tensor& AsTensor(py::handle object) {
  Require(IsTensor(object), ErrorKind::kType, "expected a Tensor, but got ", TypeName(object));
  return Unwrap(object);
}

py::object Wrap(Tensor tensor) {
  if (!tensor) return py::none();
  if (py::object object = ObjectOf(tensor)) return object;
  if (tensor->is_number()) {
    const DType dtype = ir::DefaultFor(tensor->dtype());
    tensor = frontend::Apply(ir::kFull, {tensor}, ir::TypeAttrs({dtype})).front();
  }
  return NewTensorObject(tensor_classes.plain, std::move(tensor));
}

std::optional<Number> AsNumber(py::handle object) {
  if (PyFloat_Check(object.ptr())) return PyFloat_AS_DOUBLE(object.ptr());
  if (PyBool_Check(object.ptr())) return object.ptr() == Py_True;
  if (PyLong_Check(object.ptr())) return AsWholeNumber(object);
  if (PyComplex_Check(object.ptr()))
    return Number::Complex(PyComplex_RealAsDouble(object.ptr()),
                           PyComplex_ImagAsDouble(object.ptr()));
  // NumPy's scalars, without importing NumPy.
  if (!TypeName(object).starts_with("numpy.") || TypeName(object) == "numpy.ndarray" ||
      !py::hasattr(object, "item")) {
    return std::nullopt;
  }
  const py::object plain = object.attr("item")();
  return TypeName(plain).starts_with("numpy.") ? std::nullopt : AsNumber(plain);
}

py::object FromNumber(Number number) {
  if (number.is_float()) return py::float_(number.ToDouble());
  if (number.dtype() == DType::kBool) return py::bool_(number.ToBool());
  if (number.dtype() == DType::kUInt64) return py::int_(number.bits());
  if (number.is_complex()) return Steal(PyComplex_FromDoubles(number.ToDouble(), number.imag()));
  return py::int_(number.ToInt());
}

Tensor AsOperand(py::handle object, std::string_view function) {
  if (IsTensor(object)) return Unwrap(object);
  if (const std::optional<Number> number = AsNumber(object)) return frontend::WrapNumber(*number);
  if (Tensor symbolic = AsSymbolicOperand(object)) return symbolic;
  Fail(ErrorKind::kType, function, ": an operand must be a Tensor or a number, not ",
       TypeName(object));
}

int64_t AsInteger(py::handle object) {
  const int64_t value = PyLong_AsLongLong(object.ptr());
  if (value == -1 && PyErr_Occurred() != nullptr) throw py::error_already_set();
  return value;
}

Dims AsDims(py::handle sequence) { return ReadEach<Dims, AsInteger>(sequence); }

py::tuple ToTuple(const Dims& dims) { return Filled(&PyTuple_Type, ToShape(dims)); }

Shape AsShape(py::handle sequence) { return ReadEach<Shape, AsSize>(sequence); }

py::tuple FromShape(const Shape& shape) { return Filled(&PyTuple_Type, shape); }

DType AsDType(py::handle object) {
  for (int i = 0; i < kDTypeCount; ++i) {
    if (registry.dtypes[i].is(object)) return static_cast<DType>(i);
  }
  Fail(ErrorKind::kType, "expected a dtype, such as lamina.float32, but got ",
       py::repr(object).cast<std::string>());
}

py::object FromDType(DType dtype) {
  const py::handle object = registry.dtypes[static_cast<int>(dtype)];
  Require(static_cast<bool>(object), ErrorKind::kRuntime, "import lamina before using its core");
  return py::reinterpret_borrow<py::object>(object);
}

Device AsDevice(py::handle object) {
  if (registry.devices.front().is(object)) return {};
  return ParseDevice(py::str(object).cast<std::string>());
}

py::object FromDevice(Device device) {
  py::handle& object = registry.devices[device.ordinal()];
  if (!object) object = registry.make_device(ToString(device)).release();
  return py::reinterpret_borrow<py::object>(object);
}

frontend::Tensors OrNull(const std::vector<OptionalTensor>& tensors) {
  frontend::Tensors plain;
  for (const OptionalTensor& tensor : tensors) plain.push_back(tensor.value_or(nullptr));
  return plain;
}

}  // namespace lamina::python
