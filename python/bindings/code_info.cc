#include "python/bindings/code_info.h"

namespace lamina::python {
namespace {

Py_ssize_t ExtraIndex() {
  static const Py_ssize_t index = PyUnstable_Eval_RequestCodeExtraIndex(
      [](void* info) { delete static_cast<CodeInfo*>(info); });
  return index;
}

}  // namespace

CodeInfo* FindInfo(PyCodeObject* code) {
  void* info = nullptr;
  PyUnstable_Code_GetExtra(reinterpret_cast<PyObject*>(code), ExtraIndex(), &info);
  return static_cast<CodeInfo*>(info);
}

CodeInfo& InfoOf(PyCodeObject* code) {
  if (CodeInfo* known = FindInfo(code)) return *known;
  auto info = std::make_unique<CodeInfo>();
  if (PyUnstable_Code_SetExtra(reinterpret_cast<PyObject*>(code), ExtraIndex(), info.get()) != 0)
    throw pybind11::error_already_set();
  return *info.release();
}

CodeMark MarkOf(PyCodeObject* code) {
  const CodeInfo* info = FindInfo(code);
  return info == nullptr ? CodeMark::kNone : info->mark;
}

const Instruction* InstructionOf(Frame frame) {
  const CodeInfo* info = FindInfo(frame.code());
  const int position = frame.position();
  if (info == nullptr || position < 0 || position >= std::ssize(info->instructions)) return nullptr;
  return &info->instructions[position];
}

}  // namespace lamina::python
