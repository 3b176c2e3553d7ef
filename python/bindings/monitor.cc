#include "python/bindings/monitor.h"

#include "python/bindings/casters.h"
#include "python/bindings/errors.h"
#include "python/bindings/gates.h"
#include "python/bindings/monitoring_tool.h"
#include "python/bindings/running_call.h"
#include "python/bindings/signals.h"

namespace lamina::python {
namespace {

using frontend::Override;
using frontend::Tape;

// An arm that is not taken may hold a loop that never ends.
constexpr int64_t kMostRepeats = 200'000;

// The Python side; see `configure` in python/lamina/_C/monitor.pyi.
struct Rules {
  MonitoringTool tool;
  py::object judge_effect;
  py::object judge_identity;
  py::object may_catch;
};
constinit Rules* rules = nullptr;

// Replay's. Only one thread has one at a time.
struct Observer {
  py::handle on_start;
  py::handle on_instruction;
  Frame root;
};
constinit thread_local const Observer* observer = nullptr;
constinit bool has_observer = false;

py::handle CodeOf(Frame frame) { return reinterpret_cast<PyObject*>(frame.code()); }

py::tuple Listed(Operands operands) {
  if (!operands.empty() && operands.front() == nullptr) operands = operands.subspan(1);
  py::tuple tuple(operands.size());
  for (size_t i = 0; i < operands.size(); ++i) tuple[i] = py::handle(operands[i]);
  return tuple;
}

void JudgeEffect(RunningCall& call, Frame frame, const Instruction& instruction,
                 Operands operands) {
  Tape& tape = call.tape;
  if (instruction.gate == Gate::kRepeat && tape.InSpeculativeTrace() &&
      ++call.repeats > kMostRepeats)
    tape.Break(Str("a Python loop in it runs more than ", kMostRepeats, " times"));
  PyObject* top = instruction.follows_maker ? frame.slots()[instruction.end - 1] : nullptr;
  const bool is_new = top != nullptr && Py_REFCNT(top) == 1 && FreshObjects::MayChange(top);
  const bool may_have_effect = MayHaveEffect(instruction, operands);
  if ((!is_new && !may_have_effect) || call.IsOutside(frame)) return;

  const Tape::Hold hold(tape);
  const FreshObjects fresh = call.Fresh();
  if (is_new) fresh.Add(top);
  if (!may_have_effect) return;
  for (PyObject* operand : operands) {
    if (operand != nullptr && FreshObjects::MayChange(operand) &&
        FreshObjects::IsLocal(operand, frame, instruction)) {
      fresh.Add(operand);
    }
  }
  const bool is_plain_step = instruction.gate == Gate::kIterate &&
                             IsOfReaderType(operands.back()) && fresh.Contains(operands.back());
  if (!is_plain_step) rules->judge_effect(CodeOf(frame), 2 * frame.position(), Listed(operands));
}

void Judge(RunningCall& call, Frame frame, const Instruction& instruction, Operands operands) {
  Tape& tape = call.tape;
  const auto catch_up = [&] {
    if ((!tape.has_ended() && !call.HasStaleStandIns()) || call.IsOutside(frame)) return;
    // An exception between the body of a `with` and its `__exit__` would skip that.
    if (instruction.gate == Gate::kNever && !instruction.sees_identity) return;
    call.ReplaceStaleStandIns(frame);
    tape.RequireNotEnded();
  };
  tape.AwaitOutsiders();
  catch_up();
  if (call.HidesIdentities() && MaySeeStandIn(instruction, operands) && !call.IsOutside(frame)) {
    const Tape::Hold hold(tape);
    rules->judge_identity(CodeOf(frame), 2 * frame.position(), Listed(operands));
  }
  catch_up();
  if (tape.IsSpeculating()) JudgeEffect(call, frame, instruction, operands);
  catch_up();
}

PyObject* OnInstruction(PyObject* /*module*/, PyObject* const* /*arguments*/,
                        Py_ssize_t /*count*/) {
  return Guarded([&]() -> py::object {
    const Frame frame = Frame::Current();
    const Instruction* instruction = frame ? InstructionOf(frame) : nullptr;
    Require(instruction != nullptr && IsInsideTracer(), ErrorKind::kRuntime, "this is no event");
    const Operands operands(frame.slots() + instruction->first_operand, instruction->operand_count);
    const bool is_judged = MarkOf(frame.code()) == CodeMark::kNone;
    bool is_needed = instruction->gate != Gate::kNever || instruction->sees_identity ||
                     instruction->follows_maker;
    if (observer != nullptr && !IsOwnWork(frame, observer->root)) {
      const bool shows_call = is_judged && IsNativeCall(*instruction, operands);
      observer->on_instruction(CodeOf(frame), 2 * frame.position(),
                               Listed(shows_call ? operands : Operands()));
    } else if (has_observer) {
      is_needed = true;  // The observer has yet to see it.
    }
    if (!is_needed) return py::reinterpret_borrow<py::object>(rules->tool.disable());
    if (RunningCall* call = RunningCall::Active(); call != nullptr && is_judged)
      Judge(*call, frame, *instruction, operands);
    return py::none();
  });
}

// Whether the frame sets up an instance that the instruction of its caller has just made.
bool IsConstructor(Frame frame, PyObject* self) {
  static PyObject* const name = PyUnicode_InternFromString("__new__");
  const Instruction* call = frame.caller() ? InstructionOf(frame.caller()) : nullptr;
  if (call == nullptr || call->gate != Gate::kCall || !frame.is_called_from_c()) return false;
  auto* type = reinterpret_cast<PyObject*>(Py_TYPE(self));
  // One that is written in Python may give an old instance, and is seen to make a new one.
  PyObject* allocator = _PyType_Lookup(Py_TYPE(self), name);
  return frame.caller().slots()[call->first_operand + 1] == type && allocator != nullptr &&
         PyCFunction_Check(allocator) &&
         PyUnicode_CompareWithASCIIString(frame.code()->co_name, "__init__") == 0;
}

// Such as the dict of `**kwargs`.
void NoteFreshArguments(RunningCall& call, Frame frame) {
  const std::span<PyObject*> variables = frame.variables();
  for (size_t i = 0; i < variables.size(); ++i) {
    PyObject* value = variables[i];
    if (value != nullptr && PyCell_Check(value))
      value = Py_REFCNT(value) == 1 ? PyCell_GET(value) : nullptr;
    if (value == nullptr || !FreshObjects::MayChange(value)) continue;
    if (Py_REFCNT(value) == 1 || (i == 0 && IsConstructor(frame, value))) call.Fresh().Add(value);
  }
}

PyObject* OnStart(PyObject* /*module*/, PyObject* const* /*arguments*/, Py_ssize_t /*count*/) {
  return Guarded([&] {
    const Frame frame = Frame::Current();
    Require(frame && IsInsideTracer(), ErrorKind::kRuntime, "this is no event");
    RunningCall* call = RunningCall::Active();
    // A choice among tensors that have died since hides nothing, and then the watching can stop.
    if (call != nullptr && !call->tape.IsSpeculating() && !call->tape.IsHeld() &&
        ++call->starts % 16 == 0 && call->HidesIdentities()) {
      call->tape.choices().Prune();
    }
    const CodeMark mark = MarkOf(frame.code());
    const bool is_judged = call != nullptr && mark == CodeMark::kNone && call->NeedsWatching() &&
                           !IsOwnWork(frame, call->root);
    const bool is_observed = observer != nullptr &&
                             (mark == CodeMark::kNone || mark == CodeMark::kPure) &&
                             !IsOwnWork(frame, observer->root);
    if (!is_judged && !is_observed) return py::none();
    std::optional<Tape::Hold> hold;
    if (call != nullptr) hold.emplace(call->tape);
    rules->tool.Instrument(frame.code());
    if (is_observed) observer->on_start(CodeOf(frame));
    if (is_judged && call->tape.IsSpeculating()) NoteFreshArguments(*call, frame);
    return py::none();
  });
}

RunningCall& TheCall() {
  Require(RunningCall::Current() != nullptr, ErrorKind::kRuntime, "no compiled call is running");
  return *RunningCall::Current();
}

bool AcquireTool(RunningCall& call) {
  if (!call.has_tool && rules != nullptr) {
    DeferNewSignals();
    call.has_tool = rules->tool.Acquire();
  }
  return call.has_tool && !IsInsideTracer();
}

void Configure(const py::object& describe, py::function judge_effect, py::function judge_identity,
               py::function may_catch) {
  const auto cast = [](_PyCFunctionFast body) {
    return reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(body));
  };
  static PyMethodDef on_start = {"on_start", cast(OnStart), METH_FASTCALL};
  static PyMethodDef on_instruction = {"on_instruction", cast(OnInstruction), METH_FASTCALL};
  Require(rules == nullptr, ErrorKind::kRuntime, "the monitor has its rules already");
  MonitoringTool tool({py::reinterpret_steal<py::object>(PyCFunction_New(&on_start, nullptr)),
                       py::reinterpret_steal<py::object>(PyCFunction_New(&on_instruction, nullptr)),
                       describe.is_none() ? py::object() : describe});
  rules = new Rules{std::move(tool), std::move(judge_effect), std::move(judge_identity),
                    std::move(may_catch)};
}

py::object Speculate(const py::function& work) {
  RunningCall& call = TheCall();
  // A finalizer's ops must not land in an arm.
  const std::shared_ptr<void> collector(nullptr, [was_on = PyGC_Disable() != 0](void* /*none*/) {
    if (was_on) PyGC_Enable();
  });
  py::object result;
  call.tape.TraceSpeculatively([&] {
    if (!AcquireTool(call)) call.tape.Break("what its Python does cannot be watched");
    call.repeats = 0;
    result = work();
  });
  if (call.NeedsWatching()) WatchCall();
  return result;
}

// Gives a tuple of the result, or None if it has not called `body`.
py::object Observe(const py::function& body, const py::function& on_start,
                   const py::function& on_instruction) {
  if (has_observer || rules == nullptr || !rules->tool.Acquire()) return py::none();
  const std::shared_ptr<void> use(nullptr, [](void* /*none*/) { rules->tool.Release(); });
  const Observer own = {on_start, on_instruction, Frame::Current()};
  const Override here(observer, &own);
  const Override anywhere(has_observer, true);
  rules->tool.EnableAllInstructions();
  return py::make_tuple(body());
}

void ForgetOtherThreads() {
  const RunningCall* call = RunningCall::Current();
  has_observer = observer != nullptr;
  rules->tool.KeepOnly((has_observer ? 1 : 0) + (call != nullptr && call->has_tool ? 1 : 0));
}

void BindStandIns(py::module_& monitor) {
  monitor.def("add_stand_in", [](py::handle tensor, const py::list& special_options) {
    RunningCall& call = TheCall();
    AsBoundedTensor(tensor);
    call.ReplaceStaleStandIns();  // The graph may have run since the last instruction was judged.
    call.stand_ins.Add(tensor);
    for (const py::handle option : special_options) call.stand_ins.KeepOption(option);
    call.deciding_flush = call.tape.flush_count();
  });
  monitor.def("stand_ins", [] { return TheCall().stand_ins.Alive(); });
  monitor.def("special_options", [] { return TheCall().stand_ins.options(); });
  monitor.def("is_undecided", [](py::handle object) {
    return IsTensor(object) && frontend::IsUndecided(*UnwrapBounded(object));
  });
  monitor.def("is_older", [](py::handle a, py::handle b) {
    const int64_t serial = AsBoundedTensor(a)->storage->serial();
    return serial < AsBoundedTensor(b)->storage->serial();
  });
  monitor.def("decide", [](const Tensor& tensor) {
    if (tensor->storage->is_carried)
      TheCall().tape.Break("it matters which tensor a variable holds");
    frontend::Chosen(tensor);
  });
}

}  // namespace

void RunMonitored(Tape& tape, const std::function<void()>& body) {
  RunningCall call(tape);
  const Override innermost(RunningCall::Current(), &call);
  const auto end = [&] {
    if (call.has_tool) rules->tool.Release();
    call.ReplaceStaleStandIns();
  };
  try {
    body();
  } catch (...) {
    end();
    throw;
  }
  end();
}

bool WatchCall() {
  RunningCall& call = TheCall();
  const Tape::Hold hold(call.tape);
  if (!AcquireTool(call)) return false;
  for (const Frame frame : call.Frames()) rules->tool.Instrument(frame.code());
  return true;
}

bool CallMayCatch() {
  if (!WatchCall()) return true;
  RunningCall& call = TheCall();
  const Tape::Hold hold(call.tape);
  py::list frames;
  for (const Frame frame : call.Frames()) {
    const Instruction* instruction = InstructionOf(frame);
    // Every generator has an entry, and a frame without any has nothing to run on an exception.
    if (instruction == nullptr || PyBytes_GET_SIZE(frame.code()->co_exceptiontable) == 0) continue;
    py::list stack;
    for (int i = frame.code()->co_nlocalsplus; i < instruction->kept; ++i)
      stack.append(frame.slots()[i] == nullptr ? py::none() : py::handle(frame.slots()[i]));
    const py::handle generator = frame.generator() != nullptr ? frame.generator() : Py_None;
    frames.append(py::make_tuple(CodeOf(frame), 2 * frame.position(), stack, generator));
  }
  return !frames.empty() && rules->may_catch(frames).cast<bool>();
}

void BindMonitor(py::module_& module) {
  py::module_ monitor = module.def_submodule("monitor");
  monitor.def("configure", Configure);
  monitor.def("mark", [](py::handle code, int mark) {
    Require(PyCode_Check(code.ptr()), ErrorKind::kType, "only code can be marked");
    InfoOf(reinterpret_cast<PyCodeObject*>(code.ptr())).mark = static_cast<CodeMark>(mark);
  });
  monitor.def("is_marked", [](py::handle code) {
    return PyCode_Check(code.ptr()) &&
           MarkOf(reinterpret_cast<PyCodeObject*>(code.ptr())) != CodeMark::kNone;
  });
  monitor.def("add_reader", AddReader);
  monitor.def("add_reader_type", AddReaderType);
  monitor.def("speculate", Speculate);
  monitor.def("call_arm", [](const py::function& arm, const py::dict& fresh) {
    const Override table(TheCall().fresh_in_arm, fresh);
    return arm();
  });
  monitor.def("is_fresh",
              [](py::handle object) { return TheCall().Fresh().Contains(object.ptr()); });
  monitor.def("forget_fresh", [] { TheCall().fresh.clear(); });
  monitor.def("attributes_of", [](py::handle object) -> py::object {
    if (Py_TYPE(object.ptr())->tp_dictoffset == 0) return py::none();
    PyObject* attributes = PyObject_GenericGetDict(object.ptr(), nullptr);
    if (attributes == nullptr) throw py::error_already_set();
    return py::reinterpret_steal<py::object>(attributes);
  });
  monitor.def("has_gaps", [](const py::dict& dict) {
    // Without any, no entry lies at a position as high as their number.
    Py_ssize_t position = PyDict_GET_SIZE(dict.ptr());
    return PyDict_Next(dict.ptr(), &position, nullptr, nullptr) != 0;
  });
  monitor.def("observe", Observe);
  monitor.def("has_signal_handlers", HasSignalHandlers);
  monitor.def("forget_other_threads", ForgetOtherThreads);
  BindStandIns(monitor);
}

}  // namespace lamina::python
