#include "python/bindings/running_call.h"

#include <ranges>

namespace lamina::python {
namespace {

namespace py = pybind11;

// Forgetting that an object is fresh is always safe, and keeps a long call's table small.
constexpr size_t kMostFresh = 4096;

// `__del__`, the callback of a weak reference, or a generator that is being closed.
bool IsFinalizer(Frame frame) {
  if (!frame.is_called_from_c()) return false;
  if (frame.generator() != nullptr) {
    const auto handled = py::reinterpret_steal<py::object>(PyErr_GetHandledException());
    return handled && PyErr_GivenExceptionMatches(handled.ptr(), PyExc_GeneratorExit) != 0;
  }
  const auto is_dead_reference = [](PyObject* argument) {
    return argument != nullptr && PyWeakref_CheckRef(argument) &&
           PyWeakref_GET_OBJECT(argument) == Py_None;
  };
  return std::ranges::any_of(frame.variables().first(std::min(frame.code()->co_argcount, 2)),
                             is_dead_reference) ||
         PyUnicode_CompareWithASCIIString(frame.code()->co_name, "__del__") == 0;
}

}  // namespace

RunningCall*& RunningCall::Current() {
  static constinit thread_local RunningCall* call = nullptr;
  return call;
}

RunningCall* RunningCall::Active() {
  RunningCall* call = Current();
  const bool is_active =
      call != nullptr && frontend::CurrentModes().tape == &call->tape && !call->tape.IsHeldHere();
  return is_active ? call : nullptr;
}

bool RunningCall::HidesIdentities() {
  return tape.choices().hide_identities() || (tape.InSpeculativeTrace() && !stand_ins.empty());
}

void RunningCall::ReplaceStaleStandIns(Frame innermost) {
  if (HasStaleStandIns()) stand_ins.Replace(result, innermost);
}

bool RunningCall::NeedsWatching() {
  return tape.IsSpeculating() || tape.has_ended() || HidesIdentities() || HasStaleStandIns();
}

FreshObjects RunningCall::Fresh() {
  if (fresh_in_arm) return FreshObjects(fresh_in_arm);
  // What was made before the latest fallible op is not taken back if that one fails.
  if (fresh_since_op != tape.latest_fallible_op() || fresh.size() > kMostFresh) {
    fresh_since_op = tape.latest_fallible_op();
    fresh.clear();
  }
  return FreshObjects(fresh);
}

// A speculative trace frees nothing from before it, so what runs in one is never a finalizer.
bool RunningCall::IsFinalizing() const {
  if (tape.InSpeculativeTrace()) return false;
  for (Frame frame = Frame::Current(); frame && frame != root; frame = frame.caller()) {
    if (IsFinalizer(frame)) return true;
  }
  return false;
}

bool RunningCall::IsOutside(Frame frame) const { return IsOwnWork(frame, root) || IsFinalizing(); }

std::vector<Frame> RunningCall::Frames() const {
  std::vector<Frame> all;
  for (Frame frame = Frame::Current(); frame && frame != root; frame = frame.caller())
    all.push_back(frame);
  std::vector<Frame> frames;
  bool is_own_work = false;
  for (const Frame frame : all | std::views::reverse) {
    const CodeMark mark = MarkOf(frame.code());
    is_own_work = mark == CodeMark::kUnwatched || (is_own_work && mark != CodeMark::kWatched);
    if (mark == CodeMark::kNone && !is_own_work) frames.push_back(frame);
  }
  return frames;
}

bool IsOwnWork(Frame frame, Frame root) {
  for (; frame && frame != root; frame = frame.caller()) {
    const CodeMark mark = MarkOf(frame.code());
    if (mark == CodeMark::kUnwatched || mark == CodeMark::kWatched)
      return mark == CodeMark::kUnwatched;
  }
  return false;
}

}  // namespace lamina::python
