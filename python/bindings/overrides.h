// The test, at the start of each public function, for whether `__torch_function__` takes the call.
// What happens if it does is Python; see lamina/_core/_overrides.py.
#pragma once

#include <span>

#include "python/bindings/tensor_object.h"

namespace lamina::python {

// How many threads have a `TorchFunctionMode`. Without one, plain tensors need no further look.
inline constinit int threads_with_modes = 0;

bool HasOverride(std::span<PyObject* const> arguments);

// Whether a call with these arguments goes to a mode of this thread, or to one of the arguments.
inline bool IsOverridden(std::span<PyObject* const> arguments) {
  bool is_plain = threads_with_modes == 0;
  for (PyObject* argument : arguments) is_plain &= Py_TYPE(argument) == tensor_classes.plain;
  return !is_plain && HasOverride(arguments);
}

// Hands over such a call of a member of `TensorBase`. `accessor` is "__get__" or "__set__" for a
// property, and null for a method.
pybind11::object CallOverride(const char* member, const char* accessor,
                              std::span<PyObject* const> arguments);

// Whether this thread has no mode, and has disabled nothing.
bool HasDefaultOverrides();

void BindOverrides(pybind11::module_& module);

}  // namespace lamina::python
