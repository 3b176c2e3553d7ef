// The members of `TensorBase`, and the functions that make tensors and views.
#include "frontend/autograd/history.h"
#include "frontend/bounded/bounded_size.h"
#include "frontend/capture/host_access.h"
#include "frontend/capture/tape.h"
#include "frontend/dispatch/dispatch.h"
#include "frontend/dispatch/views.h"
#include "frontend/indexing/indexed.h"
#include "python/bindings/bindings.h"
#include "python/bindings/overrides.h"
#include "python/bindings/staging.h"
#include "python/bindings/subscripts.h"
#include "runtime/base/size_oracle.h"

namespace lamina::python {
namespace {

using frontend::Geometry;

template <typename>
using AsHandle = py::handle;

template <typename T>
T Read(const char* member, py::handle object) {
  try {
    return object.cast<T>();
  } catch (const py::cast_error&) {
    Fail(ErrorKind::kType, member, " cannot take a ", Py_TYPE(object.ptr())->tp_name);
  }
}

// Takes the same arguments as `function`, but first lets `__torch_function__` have the call.
template <typename Result, typename... Arguments>
auto Overridable(const char* name, const char* accessor, Result (*function)(Arguments...)) {
  return [=](AsHandle<Arguments>... objects) -> py::object {
    const std::array arguments{objects.ptr()...};
    if (IsOverridden(arguments)) [[unlikely]]
      return CallOverride(name, accessor, arguments);
    if constexpr (std::is_void_v<Result>) {
      function(Read<std::decay_t<Arguments>>(name, objects)...);
      return py::none();
    } else if constexpr (std::is_base_of_v<py::object, Result>) {
      return function(Read<std::decay_t<Arguments>>(name, objects)...);
    } else {
      return py::cast(function(Read<std::decay_t<Arguments>>(name, objects)...));
    }
  };
}

// Members whose names begin with one underscore are lamina's own, and cannot be overridden.
class TypeEditor {
 public:
  explicit TypeEditor(py::object type) : type_(std::move(type)) {}

  template <typename Function>
  void Method(const char* name, Function function) {
    py::setattr(type_, name, Bind(name, nullptr, +function, py::name(name), py::is_method(type_)));
  }
  template <typename Get, typename... Set>
  void Property(const char* name, Get get, Set... set) {
    const py::handle property(reinterpret_cast<PyObject*>(&PyProperty_Type));
    py::setattr(type_, name, property(Bind(name, "__get__", +get), Bind(name, "__set__", +set)...));
  }

 private:
  template <typename Function, typename... Extras>
  static py::cpp_function Bind(const char* name, const char* accessor, Function function,
                               const Extras&... extras) {
    if (name[0] == '_' && name[1] != '_') return py::cpp_function(function, extras...);
    return py::cpp_function(Overridable(name, accessor, function), extras...);
  }

  py::object type_;
};

py::object ToList(const frontend::TensorImpl& tensor, int64_t dim, int64_t element) {
  if (dim == tensor.rank())
    return FromNumber(
        Number::Load(tensor.dtype(), tensor.data() + (element * ItemSize(tensor.dtype()))));
  const int64_t count = tensor.sizes()[dim].value();
  const int64_t step = tensor.geometry.strides[dim].value();
  py::list items(count);
  for (int64_t i = 0; i < count; ++i) items[i] = ToList(tensor, dim + 1, element + (i * step));
  return std::move(items);
}

void AssignGrad(const Tensor& self, const OptionalTensor& grad) {
  const Tensor tensor = Changeable(self);
  if (grad && ((*grad)->type() != tensor->type() || *grad == tensor)) {
    Fail(ErrorKind::kRuntime,
         "a gradient must be another tensor of the same dtype, shape and device, but got ",
         (*grad)->type(), " for ", tensor->type());
  }
  frontend::SetGrad(tensor, grad.value_or(nullptr));
}

Tensor WithoutDerivatives(const Tensor& tensor) {
  Tensor alias = frontend::Detach(tensor);
  frontend::DropTangents(*alias);
  return alias;
}

Tensor DataOf(const Tensor& tensor) {
  Tensor alias = WithoutDerivatives(tensor);
  alias->hides_writes = true;
  return alias;
}

void AssignData(const Tensor& self, const Tensor& data) {
  const Tensor tensor = Changeable(self);
  frontend::MaterializeMemory(*data);
  Require(IsFloatOrComplex(data->dtype()) || !frontend::RequiresGrad(tensor), ErrorKind::kRuntime,
          "data set to a tensor that requires gradients must be floating point, but got ",
          data->dtype());
  tensor->storage = data->storage;
  tensor->element_type = data->dtype();
  tensor->geometry = data->geometry;
}

Dims CheckedOrder(const std::optional<Dims>& order, int64_t rank) {
  Dims row_major = ir::DimRange(0, rank);
  if (!order) return row_major;
  Require(std::ranges::is_permutation(*order, row_major), ErrorKind::kRuntime, "the memory order ",
          *order, " must name each of ", rank, " dimensions once");
  return *order;
}

Geometry DenseGeometry(const Shape& sizes, const std::optional<Dims>& order) {
  Require(std::ranges::all_of(sizes, [](Size size) { return size >= 0; }), ErrorKind::kRuntime,
          "Trying to create tensor with negative dimension: ", sizes);
  return Geometry::Dense(Extents(sizes), CheckedOrder(order, std::ssize(sizes)));
}

template <auto kReshape>
Tensor ReshapeWith(py::handle object, const Shape& shape) {
  const Tensor tensor = AsBoundedTensor(object);
  if (!frontend::KeepsBoundedRows(*tensor, shape)) return kReshape(Tensor(AsTensor(object)), shape);
  return frontend::WithBoundedSize(kReshape(tensor, shape), tensor->bounded->bounded_size, 0);
}

py::object AsSubclass(const Tensor& tensor, const py::type& type) {
  auto* subclass = reinterpret_cast<PyTypeObject*>(type.ptr());
  Require(PyType_IsSubtype(subclass, tensor_classes.base) != 0, ErrorKind::kType,
          "expected a subclass of Tensor, but got ", subclass->tp_name);
  Tensor alias = frontend::Permute(tensor, ir::DimRange(0, tensor->rank()));
  // A view chooses its own strides for sizes of 1.
  if (alias->storage == tensor->storage) alias->geometry = tensor->geometry;
  return NewTensorObject(subclass, std::move(alias));
}

void DefineMembers(TypeEditor type) {
  using frontend::Chosen;
  type.Property(
      "requires_grad",
      [](py::handle self) { return frontend::RequiresGrad(AsBoundedTensor(self)); },
      [](const Tensor& self, bool wanted) {
        if (wanted != frontend::RequiresGrad(self))
          frontend::SetRequiresGrad(Changeable(self), wanted);
      });
  type.Property("grad", [](const Tensor& self) { return Chosen(self)->grad; }, AssignGrad);
  type.Property("data", DataOf, AssignData);
  type.Property("is_leaf",
                [](const Tensor& self) { return !frontend::HistoryOf(Chosen(self)).node; });
  type.Property("grad_fn",
                [](const Tensor& self) { return frontend::HistoryOf(Chosen(self)).node; });
  type.Property("_base", [](const Tensor& self) { return self->base; });
  type.Property("_version", [](const Tensor& self) { return self->storage->version; });
  type.Method("_strides", [](const Tensor& self) {
    frontend::MaterializeStrides(*self);
    return self->geometry.strides;
  });
  type.Method("storage_offset", [](const Tensor& self) {
    frontend::MaterializeMemory(*self);
    return self->geometry.offset;
  });
  type.Method("numel", [](const Tensor& self) { return self->geometry.count(); });
  // The first is for lamina's own code, which writes nothing there.
  static constexpr auto kAddress = [](const Tensor& self) {
    frontend::Materialize(*self, frontend::Access::kRead,
                          "Python asks for the address of a tensor");
    if (self->device().is_meta())  // As if its storage began at address 0.
      return static_cast<uintptr_t>(self->geometry.offset.value() * ItemSize(self->dtype()));
    return reinterpret_cast<uintptr_t>(self->data());
  };
  type.Method("_address", kAddress);
  type.Method("data_ptr", [](const Tensor& self) {
    const uintptr_t address = kAddress(self);
    self->storage->has_shown_address = true;
    return address;
  });
  type.Method("detach", [](py::handle object) {
    const Tensor self = AsBoundedTensor(object);
    if (!self->bounded || self->bounded->dim != 0) return WithoutDerivatives(AsTensor(object));
    return frontend::WithBoundedSize(WithoutDerivatives(self), self->bounded->bounded_size, 0);
  });
  type.Method("detach_", [](const Tensor& self) {
    const Tensor tensor = Changeable(self);
    frontend::DropHistory(tensor);
    frontend::DropTangents(*tensor);
    return self;
  });
  type.Method("retain_grad", [](const Tensor& self) { frontend::RetainGrad(Changeable(self)); });
  type.Method("item", [](const Tensor& self) { return FromNumber(frontend::Item(self)); });
  type.Method("tolist", [](const Tensor& self) {
    const Tensor values =
        frontend::Detach(frontend::ReadableOnHost(self,
                                                  "Python reads the values of a tensor; "
                                                  "return the tensor, and read it after the call"));
    return ToList(*values, 0, 0);
  });
  type.Method("__getitem__", [](py::handle self, py::handle index) {
    std::vector<frontend::IndexItem> items = ReadIndex(index);
    return frontend::GetItem(AsBoundedTensor(self), std::move(items));
  });
  type.Method("__setitem__", [](py::handle self, py::handle index, py::handle value) {
    std::vector<frontend::IndexItem> items = ReadIndex(index);
    Tensor assigned = ReadAssigned(value, *Tensor(AsBoundedTensor(self)));
    frontend::SetItem(AsBoundedTensor(self), std::move(items), std::move(assigned));
  });
}

}  // namespace

void BindTensor(py::module_& module) {
  DefineMembers(TypeEditor(DefineTensorType(module)));

  module.def(
      "empty",
      [](const Shape& shape, DType dtype, Device device, const std::optional<Dims>& order) {
        return frontend::Empty(dtype, DenseGeometry(shape, order), device);
      },
      py::arg("shape"), py::arg("dtype"), py::arg("device"), py::arg("order") = py::none());
  module.def(
      "zeros_outside_graph",
      [](const Tensor& like, DType dtype, const std::optional<Shape>& shape) {
        return frontend::AllocateZeros(dtype,
                                       shape ? DenseGeometry(*shape, {})
                                             : DenseGeometry(like->sizes(), like->geometry.order()),
                                       like->device());
      },
      py::arg("like"), py::arg("dtype"), py::arg("shape") = py::none());
  module.def("memory_order", [](const Tensor& tensor) { return tensor->geometry.order(); });
  module.def(
      "is_dense",
      [](const Tensor& tensor, const std::optional<Dims>& order) {
        frontend::MaterializeStrides(*tensor);
        return ir::IsDense(tensor->sizes(), tensor->geometry.strides,
                           CheckedOrder(order, tensor->rank()));
      },
      py::arg("tensor"), py::arg("order") = py::none());
  module.def("copy_", [](const Tensor& target, py::handle source) {
    frontend::CopyInto(target, AsOperand(source, "copy_"));
  });
  module.def("view", ReshapeWith<frontend::ReshapeWithoutCopy>);
  module.def("view_as_dtype", frontend::ViewAs);
  module.def("as_subclass", AsSubclass);
  module.def("reshape", ReshapeWith<frontend::Reshape>);
  module.def("permute", frontend::Permute);
  module.def("expand", frontend::Expand);
  module.def("as_strided",
             [](const Tensor& tensor, const Shape& shape, const Shape& strides, Size offset) {
               return frontend::AsStrided(tensor, {shape, strides, offset});
             });
  module.def("become_view", [](const Tensor& tensor, const Tensor& view) {
    frontend::MaterializeMemory(*tensor);
    frontend::BecomeView(Changeable(tensor), view);
  });
  module.def("nonzero",
             [](py::handle tensor) { return frontend::Nonzero(AsBoundedTensor(tensor)); });
  module.def("have_same_shape", [](py::handle a, py::handle b) {
    const Tensor first = AsBoundedTensor(a);
    return frontend::HaveSameShape(first, AsBoundedTensor(b));
  });
  module.def("known_sizes", [](py::handle object) {
    const Tensor& tensor = AsBoundedTensor(object);
    Shape sizes = tensor->sizes();
    if (tensor->bounded) sizes[tensor->bounded->dim] = -1;
    return sizes;
  });
  module.def("mark_constant", [](const Tensor& tensor) { tensor->storage->follows_data = true; });
}

}  // namespace lamina::python
