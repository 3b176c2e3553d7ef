// How the core's types cross into Python.
#pragma once

#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <optional>

#include "frontend/tensor/tensor.h"

namespace lamina::python {

namespace py = pybind11;
using frontend::Tensor;

// Adds `TensorBase` and `register_types` to the module, and returns the former.
py::object DefineTensorType(py::module_& module);

bool IsTensor(py::handle object);
// The object must be a tensor. If its size depends on data that is pending, the graph breaks.
const Tensor& Unwrap(py::handle object);
// For the few functions that can take such a tensor as it is; see frontend/bounded/bounded_size.h.
const Tensor& UnwrapBounded(py::handle object);
const Tensor& AsBoundedTensor(py::handle object);
Tensor AsBoundedOperand(py::handle object, std::string_view function);
// Gives the tensor's one Python object, making it if there is none. Null becomes None.
py::object Wrap(Tensor tensor);

// A Python or NumPy bool, int or float.
std::optional<Number> AsNumber(py::handle object);
py::object FromNumber(Number number);
// A tensor or a wrapped number. Raises TypeError for anything else.
Tensor AsOperand(py::handle object, std::string_view function);

// Anything with `__index__`. Raises TypeError otherwise.
int64_t AsInteger(py::handle object);
Dims AsDims(py::handle sequence);
py::tuple ToTuple(const Dims& dims);

// As those, but a `SymInt` stays symbolic; see symbolic.h.
Size AsSize(py::handle object);
py::object FromSize(Size size);
Shape AsShape(py::handle sequence);
py::tuple FromShape(const Shape& shape);

DType AsDType(py::handle object);
py::object FromDType(DType dtype);
Device AsDevice(py::handle object);
py::object FromDevice(Device device);

// Stands for a tensor that may be None, which a plain `Tensor` argument may not.
using OptionalTensor = std::optional<Tensor>;
frontend::Tensors OrNull(const std::vector<OptionalTensor>& tensors);

// A caster from a pair of the functions above.
template <typename T, auto kLoad, auto kCast>
struct Caster {
  PYBIND11_TYPE_CASTER(T, py::detail::const_name("object"));
  bool load(py::handle source, bool /*convert*/) {
    value = kLoad(source);
    return true;
  }
  static py::handle cast(const T& source, py::return_value_policy /*policy*/,
                         py::handle /*parent*/) {
    return kCast(source).release();
  }
};

// Raises TypeError unless the object is a tensor.
const Tensor& AsTensor(py::handle object);

}  // namespace lamina::python

namespace pybind11::detail {

template <>
class type_caster<lamina::frontend::Tensor>
    : public lamina::python::Caster<lamina::frontend::Tensor, lamina::python::AsTensor,
                                    lamina::python::Wrap> {};
template <>
class type_caster<lamina::Dims>
    : public lamina::python::Caster<lamina::Dims, lamina::python::AsDims, lamina::python::ToTuple> {
};
template <>
class type_caster<lamina::Size>
    : public lamina::python::Caster<lamina::Size, lamina::python::AsSize,
                                    lamina::python::FromSize> {};
template <>
class type_caster<lamina::Shape>
    : public lamina::python::Caster<lamina::Shape, lamina::python::AsShape,
                                    lamina::python::FromShape> {};
template <>
class type_caster<lamina::DType>
    : public lamina::python::Caster<lamina::DType, lamina::python::AsDType,
                                    lamina::python::FromDType> {};
template <>
class type_caster<lamina::Device>
    : public lamina::python::Caster<lamina::Device, lamina::python::AsDevice,
                                    lamina::python::FromDevice> {};

}  // namespace pybind11::detail
