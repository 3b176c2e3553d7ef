#include "python/bindings/gates.h"

#include <unordered_set>

#include "frontend/capture/choices.h"
#include "python/bindings/casters.h"

namespace lamina::python {
namespace {

struct Readers {
  std::unordered_map<PyObject*, bool> functions;  // To whether they see identities.
  std::unordered_set<PyObject*> types;
};

Readers& TheReaders() {
  static auto& readers = *new Readers;
  return readers;
}

PyObject* CalleeOf(Operands operands) {
  PyObject* callee = operands[0] != nullptr ? operands[0] : operands[1];
  return PyMethod_Check(callee) ? PyMethod_GET_FUNCTION(callee) : callee;
}

// For a callee that only reads: whether it sees identities.
std::optional<bool> FindReader(PyObject* callee) {
  const auto found = TheReaders().functions.find(callee);
  if (found != TheReaders().functions.end()) return found->second;
  PyObject* owner = PyCFunction_Check(callee) ? PyCFunction_GET_SELF(callee) : callee;
  return owner != nullptr && IsOfReaderType(owner) ? std::optional(false) : std::nullopt;
}

// Also true where finding out would take long.
bool MayHoldStandIn(PyObject* object, int depth) {
  constexpr Py_ssize_t kMostItems = 64;
  if (object == nullptr) return false;
  if (IsTensor(object)) return frontend::IsUndecided(*UnwrapBounded(object));
  if (depth == 0) return false;
  if (PyDict_Check(object)) return PyDict_GET_SIZE(object) > 0;
  if (!PyList_Check(object) && !PyTuple_Check(object)) return PyIter_Check(object) != 0;
  return Py_SIZE(object) > kMostItems ||
         std::ranges::any_of(std::span(PySequence_Fast_ITEMS(object), Py_SIZE(object)),
                             [&](PyObject* item) { return MayHoldStandIn(item, depth - 1); });
}

}  // namespace

void AddReader(py::handle function, bool sees_identity) {
  TheReaders().functions[function.inc_ref().ptr()] = sees_identity;
}

void AddReaderType(py::handle type) { TheReaders().types.insert(type.inc_ref().ptr()); }

bool IsOfReaderType(PyObject* object) {
  return TheReaders().types.contains(reinterpret_cast<PyObject*>(Py_TYPE(object)));
}

bool IsNativeCall(const Instruction& instruction, Operands operands) {
  static PyObject* const name = PyUnicode_InternFromString("__call__");
  if (instruction.gate != Gate::kCall || PyFunction_Check(CalleeOf(operands))) return false;
  PyObject* method = _PyType_Lookup(Py_TYPE(CalleeOf(operands)), name);
  return method == nullptr || !PyFunction_Check(method);
}

bool MayHaveEffect(const Instruction& instruction, Operands operands) {
  PyObject* first = operands.empty() ? nullptr : operands.front();
  switch (instruction.gate) {
    case Gate::kNever:
    case Gate::kRepeat:
      return false;
    case Gate::kAlways:
      return true;
    case Gate::kCall:
      // `f(*items)` has its arguments third, and steps them whatever `f` is.
      return (operands.size() > 2 && PyIter_Check(operands[2]) != 0) ||
             (IsNativeCall(instruction, operands) && !FindReader(CalleeOf(operands)).has_value());
    case Gate::kRead:
      return (PyDict_Check(first) && !PyDict_CheckExact(first)) ||
             Py_IS_TYPE(first, &PyDictProxy_Type);
    case Gate::kIterate:
      return PyIter_Check(operands.back()) != 0;
    case Gate::kUpdate:
      return !IsTensor(first) && !PyLong_Check(first) && !PyFloat_Check(first);
    case Gate::kCell:
      return Py_REFCNT(first) > 1;
  }
  return true;
}

bool MaySeeStandIn(const Instruction& instruction, Operands operands) {
  constexpr int kDeepest = 3;
  const auto holds = [](PyObject* operand) { return MayHoldStandIn(operand, kDeepest); };
  if (!instruction.sees_identity) return false;
  if (instruction.gate == Gate::kCall) {
    if (!IsNativeCall(instruction, operands)) return false;
    const std::optional<bool> sees_identity = FindReader(CalleeOf(operands));
    return !sees_identity.has_value() || (*sees_identity && std::ranges::any_of(operands, holds));
  }
  // A new attribute of any tensor may be one of the stand-in's.
  if (instruction.gate == Gate::kAlways && IsTensor(operands.back())) return true;
  if (instruction.gate != Gate::kRead) return std::ranges::any_of(operands, holds);
  // An attribute of the tensor itself, or a key.
  return operands.size() == 1 ? MayHoldStandIn(operands.front(), 0)
                              : !IsTensor(operands.front()) && holds(operands.back());
}

}  // namespace lamina::python
