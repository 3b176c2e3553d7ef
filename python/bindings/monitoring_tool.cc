#include "python/bindings/monitoring_tool.h"

#include <pybind11/stl.h>

#include <bit>

#include "runtime/base/error.h"

namespace lamina::python {

namespace py = pybind11;

MonitoringTool::MonitoringTool(Callbacks callbacks)
    : callbacks_(std::move(callbacks)),
      monitoring_(py::module_::import("sys").attr("monitoring")),
      set_local_events_(monitoring_.attr("set_local_events")),
      disable_(monitoring_.attr("DISABLE")) {
  const py::object events = monitoring_.attr("events");
  for (const char* name : {"PY_START", "PY_RESUME", "PY_THROW"})
    start_events_ |= events.attr(name).cast<int>();
  instruction_event_ = events.attr("INSTRUCTION").cast<int>();
}

bool MonitoringTool::Acquire() {
  if (!callbacks_.describe || IsInsideTracer()) return false;
  if (uses_ == 0) {
    // Python sets 5 aside for optimizers, and 0 to 2 for debuggers, coverage and profilers.
    id_ = 5;
    while (id_ > 2 && !monitoring_.attr("get_tool")(id_).is_none()) --id_;
    if (id_ == 2) return false;
    monitoring_.attr("use_tool_id")(id_, "lamina");
    Register(true);
    ++period_;
  }
  ++uses_;
  return true;
}

void MonitoringTool::Release() {
  if (--uses_ > 0) return;
  // The last reference to a code object may be here, and freeing one may run Python.
  const std::vector<py::object> codes = std::exchange(instrumented_, {});
  for (const py::object& code : codes) set_local_events_(id_, code, 0);
  Register(false);
  monitoring_.attr("free_tool_id")(id_);
}

void MonitoringTool::KeepOnly(int uses) {
  while (uses_ > uses) Release();
}

void MonitoringTool::Register(bool is_on) {
  const py::object register_callback = monitoring_.attr("register_callback");
  for (unsigned events = start_events_; events != 0; events &= events - 1) {
    register_callback(id_, 1 << std::countr_zero(events), is_on ? callbacks_.on_start : py::none());
  }
  register_callback(id_, instruction_event_, is_on ? callbacks_.on_instruction : py::none());
  monitoring_.attr("set_events")(id_, is_on ? start_events_ : 0);
}

void MonitoringTool::Instrument(PyCodeObject* code) {
  CodeInfo& info = InfoOf(code);
  if (info.instrumented_in == period_) return;
  if (info.instructions.empty()) Describe(code, info);
  const py::handle object = reinterpret_cast<PyObject*>(code);
  set_local_events_(id_, object, instruction_event_);
  instrumented_.push_back(py::reinterpret_borrow<py::object>(object));
  info.instrumented_in = period_;
}

void MonitoringTool::EnableAllInstructions() {
  for (const py::object& code : instrumented_) {
    set_local_events_(id_, code, 0);
    set_local_events_(id_, code, instruction_event_);
  }
}

void MonitoringTool::Describe(PyCodeObject* code, CodeInfo& info) const {
  // The number of code units, and then the members of `Instruction`.
  using Row = std::tuple<int, int, bool, bool, int, int, int, int>;
  const auto rows =
      callbacks_.describe(py::handle(reinterpret_cast<PyObject*>(code))).cast<std::vector<Row>>();
  const int slot_count = code->co_nlocalsplus + code->co_stacksize;
  std::vector<Instruction> instructions;
  for (const auto& [units, gate, sees_identity, follows_maker, first, count, end, kept] : rows) {
    Require(first >= 0 && count >= 0 && first + count <= end && kept <= end && end <= slot_count,
            ErrorKind::kInternal, "an instruction lies outside its frame");
    instructions.push_back(
        {static_cast<Gate>(gate), sees_identity, follows_maker, first, count, end, kept});
    const Instruction instruction = instructions.back();
    instructions.insert(instructions.end(), units - 1, instruction);
  }
  // Another thread may have been quicker, and be using its own.
  if (info.instructions.empty()) info.instructions = std::move(instructions);
}

}  // namespace lamina::python
