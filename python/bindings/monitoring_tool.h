// Lamina's one tool of `sys.monitoring`. Its events are shared by all threads, so they are on for
// as long as any of them needs them.
#pragma once

#include <pybind11/pybind11.h>

#include <vector>

#include "python/bindings/code_info.h"

namespace lamina::python {

class MonitoringTool {
 public:
  struct Callbacks {
    pybind11::object on_start;  // Of a function, or of another part of a generator.
    pybind11::object on_instruction;
    // Gives the rows of `CodeInfo::instructions`. Null if this Python's bytecode is not known.
    pybind11::object describe;
  };

  explicit MonitoringTool(Callbacks callbacks);

  // False if it cannot be used. Otherwise `Release` must follow.
  bool Acquire();
  void Release();
  // In a forked child, where only this thread's uses go on.
  void KeepOnly(int uses);

  // Has each instruction of the code reported, until a callback returns `disable`.
  void Instrument(PyCodeObject* code);
  void EnableAllInstructions();
  pybind11::handle disable() const { return disable_; }

 private:
  void Register(bool is_on);
  void Describe(PyCodeObject* code, CodeInfo& info) const;

  Callbacks callbacks_;
  pybind11::object monitoring_;
  pybind11::object set_local_events_;
  pybind11::object disable_;
  int start_events_ = 0;
  int instruction_event_ = 0;

  int id_ = -1;
  int uses_ = 0;
  int64_t period_ = 0;  // Counts the times that it has been turned on.
  std::vector<pybind11::object> instrumented_;
};

}  // namespace lamina::python
