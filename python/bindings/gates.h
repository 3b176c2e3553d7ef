// Quick tests that let most instructions pass without a call of the rules, which are Python.
#pragma once

#include <pybind11/pybind11.h>

#include <optional>
#include <span>
#include <unordered_map>

#include "python/bindings/code_info.h"

namespace lamina::python {

// For a call: the function, or null and then the function, and its arguments.
using Operands = std::span<PyObject* const>;

// Says that a native function, or each instance of a type, changes nothing and steps no iterator
// but itself. It is kept for ever.
void AddReader(pybind11::handle function, bool sees_identity);
void AddReaderType(pybind11::handle type);
bool IsOfReaderType(PyObject* object);

// Whether it is a call of something other than Python code, which is watched when it runs.
bool IsNativeCall(const Instruction& instruction, Operands operands);
bool MayHaveEffect(const Instruction& instruction, Operands operands);
// Whether the result may depend on which tensor an operand stands in for.
bool MaySeeStandIn(const Instruction& instruction, Operands operands);

}  // namespace lamina::python
