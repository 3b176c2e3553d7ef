#include "python/bindings/overrides.h"

#include "frontend/capture/listener.h"
#include "frontend/modes.h"
#include "llvm/ADT/DenseMap.h"
#include "python/bindings/errors.h"

namespace lamina::python {
namespace {

namespace py = pybind11;

enum Disabled : uint8_t { kNothing, kSubclasses, kEverything };

// The reference is a plain pointer, since a thread ends without Python's lock.
struct ThreadState {
  PyObject* modes = nullptr;  // A tuple that is not empty, with the innermost last.
  int disabled = kNothing;
};
constinit thread_local ThreadState state;

// These references are never dropped.
constinit PyObject* method_name = nullptr;
constinit PyObject* dispatch = nullptr;
constinit PyObject* exemption = nullptr;  // The `__torch_function__` of a class that wants none.

bool Overrides(PyObject* object) {
  PyTypeObject* type = Py_TYPE(object);
  if (type == tensor_classes.plain || type == &PyLong_Type || type == &PyFloat_Type) return false;
  const PyObject* method = _PyType_Lookup(type, method_name);
  return method != nullptr && method != exemption;
}

// Calls `visit` with each argument that overrides, also in a list or tuple, until it gives true.
template <typename Visit>
bool FindOverriding(std::span<PyObject* const> arguments, const Visit& visit) {
  const auto is_last = [&](PyObject* object) { return Overrides(object) && visit(object); };
  return std::ranges::any_of(arguments, [&](PyObject* argument) {
    if (is_last(argument)) return true;
    if (!PyList_Check(argument) && !PyTuple_Check(argument)) return false;
    return std::ranges::any_of(std::span(PySequence_Fast_ITEMS(argument), Py_SIZE(argument)),
                               is_last);
  });
}

std::span<PyObject* const> ItemsOf(const py::tuple& tuple) {
  return {PySequence_Fast_ITEMS(tuple.ptr()), tuple.size()};
}

// The last arguments are those that `keywords` names, if that is not null.
py::object Dispatch(py::handle function, std::span<PyObject* const> arguments, PyObject* keywords) {
  frontend::DeclineReplay("`__torch_function__` takes one of its calls");
  const size_t count = arguments.size() - (keywords == nullptr ? 0 : PyTuple_GET_SIZE(keywords));
  py::tuple positional(count);
  for (size_t i = 0; i < count; ++i) positional[i] = py::handle(arguments[i]);
  py::dict named;
  for (size_t i = count; i < arguments.size(); ++i)
    named[PyTuple_GET_ITEM(keywords, i - count)] = py::handle(arguments[i]);
  return py::handle(dispatch)(function, positional, named);
}

// Takes the place of the interpreter's entry to a Python function. The function stays what it was
// for `inspect`, for `pickle` and for graph mode, and no frame is added.
PyObject* CallPublic(PyObject* function, PyObject* const* first, size_t flags, PyObject* keywords) {
  const std::span arguments(
      first, PyVectorcall_NARGS(flags) + (keywords == nullptr ? 0 : PyTuple_GET_SIZE(keywords)));
  if (!IsOverridden(arguments)) return _PyFunction_Vectorcall(function, first, flags, keywords);
  return Guarded([&] { return Dispatch(function, arguments, keywords); });
}

// The op that an operator amounts to, for a tensor and another or a number.
llvm::DenseMap<PyObject*, py::object>& OpsOfOperators() {
  static auto& ops = *new llvm::DenseMap<PyObject*, py::object>;
  return ops;
}

// In eager mode, saves an operator its Python frame, which is a seventh of a small op's time.
PyObject* CallOperator(PyObject* function, PyObject* const* first, size_t flags,
                       PyObject* keywords) {
  const bool is_direct = PyVectorcall_NARGS(flags) == 2 && keywords == nullptr &&
                         (PyObject_TypeCheck(first[1], tensor_classes.base) ||
                          PyFloat_CheckExact(first[1]) || PyLong_CheckExact(first[1])) &&
                         !IsOverridden({first, 2}) && frontend::CurrentModes().tape == nullptr;
  if (!is_direct) return CallPublic(function, first, flags, keywords);
  return PyObject_Vectorcall(OpsOfOperators().find(function)->second.ptr(), first, 2, nullptr);
}

void Intercept(py::handle function, const py::object& op) {
  Require(PyFunction_Check(function.ptr()) && dispatch != nullptr, ErrorKind::kType,
          "only a Python function can be intercepted, and only after `register`");
  if (!op.is_none()) OpsOfOperators()[function.ptr()] = op;
  PyFunction_SetVectorcall(reinterpret_cast<PyFunctionObject*>(function.ptr()),
                           op.is_none() ? CallPublic : CallOperator);
}

void SetState(const py::tuple& modes, int disabled) {
  frontend::DeclineReplay("it switches `__torch_function__`");
  const auto old = py::reinterpret_steal<py::object>(state.modes);
  threads_with_modes += (modes.empty() ? 0 : 1) - (old ? 1 : 0);
  state = {modes.empty() ? nullptr : modes.inc_ref().ptr(), disabled};
}

}  // namespace

bool HasOverride(std::span<PyObject* const> arguments) {
  if (threads_with_modes > 0 && state.modes != nullptr) return state.disabled != kEverything;
  return FindOverriding(arguments, [](PyObject*) { return true; }) && state.disabled == kNothing;
}

py::object CallOverride(const char* member, const char* accessor,
                        std::span<PyObject* const> arguments) {
  py::object function = py::handle(reinterpret_cast<PyObject*>(tensor_classes.base)).attr(member);
  if (accessor != nullptr) function = function.attr(accessor);
  return Dispatch(function, arguments, nullptr);
}

bool HasDefaultOverrides() { return state.modes == nullptr && state.disabled == kNothing; }

void BindOverrides(py::module_& module) {
  method_name = PyUnicode_InternFromString("__torch_function__");
  py::module_ overrides = module.def_submodule("overrides");
  overrides.attr("NOTHING") = +kNothing;
  overrides.attr("SUBCLASSES") = +kSubclasses;
  overrides.attr("EVERYTHING") = +kEverything;
  overrides.def("register", [](py::function handler, py::object exempting) {
    dispatch = handler.release().ptr();
    exemption = exempting.release().ptr();
  });
  overrides.def("intercept", Intercept);
  overrides.def("is_overridden",
                [](const py::tuple& values) { return IsOverridden(ItemsOf(values)); });
  overrides.def("overriding", [](const py::tuple& values) {
    py::list found;
    FindOverriding(ItemsOf(values), [&](PyObject* object) {
      found.append(py::handle(object));
      return false;
    });
    return found;
  });
  overrides.def("state", [] {
    return py::make_tuple(
        state.modes == nullptr ? py::tuple() : py::reinterpret_borrow<py::tuple>(state.modes),
        state.disabled);
  });
  overrides.def("set_state", SetState);
}

}  // namespace lamina::python
