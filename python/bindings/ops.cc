// Makes every op of `ir/ops` callable from Python. Its definition says how to read the arguments,
// so no op has a binding of its own.
#include "python/bindings/ops.h"

#include <cstddef>

#include "frontend/dispatch/dispatch.h"
#include "python/bindings/bindings.h"
#include "python/bindings/errors.h"

namespace lamina::python {
namespace {

struct OpObject {
  PyObject ob_base;
  vectorcallfunc call;
  const ir::OpDef* def;
};

const ir::OpDef& DefOf(PyObject* self) { return *reinterpret_cast<OpObject*>(self)->def; }

ir::Attr ReadAttr(ir::AttrKind kind, py::handle value) {
  switch (kind) {
    case ir::AttrKind::kInt:
      return AsInteger(value);
    case ir::AttrKind::kInts:
      return AsDims(value);
    case ir::AttrKind::kSizes:
      return AsShape(value);
    case ir::AttrKind::kDType:
      return AsDType(value);
    case ir::AttrKind::kDevice:
      return AsDevice(value);
    case ir::AttrKind::kText:
      break;
  }
  return value.cast<std::string>();
}

frontend::Tensors ApplyTo(const ir::OpDef& op, std::span<PyObject* const> arguments,
                          PyObject* target) {
  auto [operands, attrs] = ReadArguments(op, arguments, AsBoundedOperand);
  const Tensor out = target == nullptr ? nullptr : AsBoundedTensor(target);
  return frontend::Apply(op, std::move(operands), attrs, out);
}

py::object Invoke(const ir::OpDef& op, std::span<PyObject* const> arguments, PyObject* out) {
  frontend::Tensors results = ApplyTo(op, arguments, out);
  for (const ir::Update& update : op.updates)
    results.resize(std::min<size_t>(results.size(), update.result));
  if (results.size() <= 1) return Wrap(results.empty() ? nullptr : std::move(results.front()));
  return py::tuple(py::cast(results));
}

PyObject* Call(PyObject* self, PyObject* const* arguments, size_t flags, PyObject* keywords) {
  return Guarded([&] {
    Require(keywords == nullptr, ErrorKind::kType, DefOf(self).name,
            " takes its arguments by position");
    return Invoke(DefOf(self), {arguments, static_cast<size_t>(PyVectorcall_NARGS(flags))},
                  nullptr);
  });
}

PyObject* CallInto(PyObject* self, PyObject* const* arguments, Py_ssize_t count) {
  return Guarded([&] {
    Require(count > 0, ErrorKind::kType, DefOf(self).name, ".into needs the tensor to write to");
    return Invoke(DefOf(self), {arguments + 1, arguments + count}, arguments[0]);
  });
}

PyObject* Name(PyObject* self, void* /*closure*/) {
  return Guarded([&] { return py::str(DefOf(self).name); });
}

PyObject* TakesComplex(PyObject* self, void* /*closure*/) {
  return PyBool_FromLong(DefOf(self).complex.is_supported ? 1 : 0);
}

PyMethodDef methods[] = {
    {"into", reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(CallInto)), METH_FASTCALL},
    {}};
PyGetSetDef properties[] = {{"name", Name}, {"takes_complex", TakesComplex}, {}};
PyMemberDef members[] = {
    {"__vectorcalloffset__", Py_T_PYSSIZET, offsetof(OpObject, call), Py_READONLY}, {}};

}  // namespace

OpArguments ReadArguments(const ir::OpDef& op, std::span<PyObject* const> arguments,
                          decltype(AsOperand)* read_operand) {
  Require(arguments.size() >= op.attrs.size(), ErrorKind::kType, op.name,
          " takes its operands and then ", op.attrs.size(), " attributes, but got ",
          arguments.size(), " arguments");
  const size_t operand_count = arguments.size() - op.attrs.size();
  frontend::Tensors operands;
  operands.reserve(operand_count);
  for (PyObject* operand : arguments.first(operand_count))
    operands.push_back(read_operand(operand, op.name));
  ir::Attrs attrs;
  attrs.reserve(op.attrs.size());
  for (const ir::AttrSpec& spec : op.attrs)
    attrs.push_back(ReadAttr(spec.kind, arguments[operand_count + attrs.size()]));
  return {std::move(operands), std::move(attrs)};
}

void BindOps(py::module_& module) {
  PyType_Slot slots[] = {{Py_tp_call, reinterpret_cast<void*>(PyVectorcall_Call)},
                         {Py_tp_methods, methods},
                         {Py_tp_getset, properties},
                         {Py_tp_members, members},
                         {}};
  PyType_Spec spec = {"lamina._C.Op", sizeof(OpObject), 0,
                      Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_VECTORCALL |
                          Py_TPFLAGS_DISALLOW_INSTANTIATION | Py_TPFLAGS_IMMUTABLETYPE,
                      slots};
  const auto type = py::reinterpret_steal<py::object>(PyType_FromSpec(&spec));
  module.attr("Op") = type;

  const py::module_ ops = module.def_submodule("ops");
  for (const ir::OpDef* def : ir::AllOps()) {
    auto* op = PyObject_New(OpObject, reinterpret_cast<PyTypeObject*>(type.ptr()));
    op->call = Call;
    op->def = def;
    ops.attr(py::str(def->name)) = py::reinterpret_steal<py::object>(&op->ob_base);
  }
}

}  // namespace lamina::python
