#include "python/bindings/signals.h"

#include <sys/syscall.h>
#include <unistd.h>

#include <bit>
#include <csignal>
#include <deque>

#include "frontend/capture/listener.h"
#include "frontend/capture/tape.h"
#include "python/bindings/errors.h"
#include "python/bindings/running_call.h"

namespace lamina::python {
namespace {

namespace py = pybind11;

// The module `_signal` runs no bytecode, between which Python would call handlers.
struct SignalModule {
  py::object module = py::module_::import("_signal");
  py::object get = module.attr("getsignal");
  py::object set = module.attr("signal");
  py::object on_ctrl_c = module.attr("default_int_handler");
};

const SignalModule& Signals() {
  static const auto& signals = *new SignalModule;
  return signals;
}

struct Delivery {
  py::object handler;
  py::tuple arguments;
};

std::deque<Delivery>& Waiting() {
  static auto& waiting = *new std::deque<Delivery>;
  return waiting;
}

bool GetsSignals() { return _PyOS_IsMainThread() != 0; }

constinit bool are_held = false;

bool MustWait() {
  if (are_held) return true;
  const RunningCall* call = RunningCall::Current();
  if (call == nullptr) return false;
  // A function that is marked as pure may hold a lock, or be about to switch a mode back.
  const Frame frame = Frame::Current();
  return call->tape.IsHeldHere() || call->tape.InSpeculativeTrace() || call->IsOutside(frame) ||
         (frame && MarkOf(frame.code()) == CodeMark::kPure);
}

// Python calls this where it would call a handler.
int HandleLater(void* /*unused*/) {
  PyObject* result = Guarded([] {
    HandleSignalsIfSafe();
    return py::none();
  });
  Py_XDECREF(result);
  return result == nullptr ? -1 : 0;
}

PyObject* Deliver(PyObject* handler, PyObject* arguments) {
  return Guarded([&] {
    Delivery delivery{py::reinterpret_borrow<py::object>(handler),
                      py::reinterpret_borrow<py::tuple>(arguments)};
    // As in Python, a signal that comes again before it is handled counts once.
    const auto is_same = [&](const Delivery& each) {
      return each.arguments[0].equal(delivery.arguments[0]);
    };
    if (std::ranges::none_of(Waiting(), is_same)) Waiting().push_back(std::move(delivery));
    HandleSignalsIfSafe();
    return py::none();
  });
}

PyMethodDef wrapper = {"deferred_handler", Deliver, METH_VARARGS};

// The handler that a wrapper stands for, or null for anything else.
py::handle Wrapped(py::handle handler) {
  const bool is_wrapper =
      PyCFunction_Check(handler.ptr()) && PyCFunction_GET_FUNCTION(handler.ptr()) == Deliver;
  return is_wrapper ? PyCFunction_GET_SELF(handler.ptr()) : nullptr;
}

py::handle Unwrapped(py::handle handler) { return Wrapped(handler) ? Wrapped(handler) : handler; }

py::object HandlerOf(int number) {
  const auto handler = py::reinterpret_steal<py::object>(
      PyObject_CallOneArg(Signals().get.ptr(), py::int_(number).ptr()));
  if (!handler) throw py::error_already_set();
  return handler;
}

// Leaves the system's side as it is, with its flags and any native handler on top of Python's.
void Install(int number, py::handle handler) {
  struct sigaction action = {};
  sigaction(number, nullptr, &action);
  Signals().set(number, handler);
  sigaction(number, &action, nullptr);
}

constinit uint64_t wrapped_signals = 0;  // A bit for each, from 1.
constinit int call_depth = 0;

// Installing a handler runs those that are due, and these may raise.
void UnwrapAll() {
  std::exception_ptr first;
  while (wrapped_signals != 0) {
    const int number = std::countr_zero(wrapped_signals) + 1;
    try {
      const py::object handler = HandlerOf(number);
      if (const py::handle own = Wrapped(handler)) Install(number, own);
      wrapped_signals &= wrapped_signals - 1;
    } catch (const py::error_already_set&) {
      if (first) throw;
      first = std::current_exception();
    }
  }
  if (first) std::rethrow_exception(first);
}

}  // namespace

void DeferNewSignals() {
  if (!GetsSignals()) return;
  for (int number = 1; number < NSIG; ++number) {
    const py::object handler = HandlerOf(number);
    if (PyCallable_Check(handler.ptr()) == 0) continue;
    wrapped_signals |= uint64_t{1} << (number - 1);
    if (!Wrapped(handler))
      Install(number, py::reinterpret_steal<py::object>(PyCFunction_New(&wrapper, handler.ptr())));
  }
}

void WithSignalsDeferred(const std::function<void()>& call) {
  if (!GetsSignals()) return call();
  const auto end = [] {
    if (--call_depth == 0) UnwrapAll();
    HandleSignalsIfSafe();
  };
  ++call_depth;
  try {
    DeferNewSignals();
    call();
  } catch (...) {
    end();
    throw;
  }
  end();
}

void WithSignalsHeld(const std::function<void()>& work) {
  if (!GetsSignals()) return work();
  WithSignalsDeferred([&] {
    const frontend::Override held(are_held, true);
    work();
  });
}

bool HasDeferredSignals() {
  if (!GetsSignals()) return false;
  if (PyErr_CheckSignals() != 0) throw py::error_already_set();
  return !Waiting().empty();
}

void HandleDeferredSignals() {
  const frontend::Override no_call(RunningCall::Current(), nullptr);
  const frontend::Override no_tape(frontend::CurrentModes().tape, nullptr);
  const frontend::Override no_line(frontend::CurrentModes().line, nullptr);
  const frontend::Override no_hooks(frontend::CurrentModes().saved_tensor_hooks, nullptr);
  frontend::DeclineReplay("a signal's handler has run");
  const frontend::Override no_listener(frontend::TapeListener::Current(), nullptr);
  while (!Waiting().empty()) {
    const Delivery delivery = std::move(Waiting().front());
    Waiting().pop_front();
    try {
      delivery.handler(*delivery.arguments);
    } catch (...) {
      if (!Waiting().empty()) Py_AddPendingCall(HandleLater, nullptr);
      throw;
    }
  }
}

void HandleSignalsIfSafe() {
  if (Waiting().empty() || !GetsSignals()) return;
  if (MustWait()) {
    Py_AddPendingCall(HandleLater, nullptr);
    return;
  }
  RunningCall* call = RunningCall::Current();
  // Ctrl-C looks at nothing, and must not wait for a compilation.
  const bool looks = std::ranges::any_of(
      Waiting(), [](const Delivery& each) { return !each.handler.is(Signals().on_ctrl_c); });
  if (looks && call != nullptr && (call->tape.IsSpeculating() || call->HidesIdentities())) {
    try {
      call->tape.FlushFromOutside();
    } catch (...) {
      Py_AddPendingCall(HandleLater, nullptr);
      throw;
    }
    call->ReplaceStaleStandIns();
  }
  HandleDeferredSignals();
}

void RaiseOnCtrlC() {
  if (syscall(SYS_gettid) != getpid()) return;  // Python's signals go to its main thread.
  const py::gil_scoped_acquire locked;
  const py::object handler = HandlerOf(SIGINT);
  if (!Unwrapped(handler).is(Signals().on_ctrl_c)) return;
  const auto is_ctrl_c = [](const Delivery& each) { return each.handler.is(Signals().on_ctrl_c); };
  if (PyOS_InterruptOccurred() == 0 && std::erase_if(Waiting(), is_ctrl_c) == 0) return;
  PyErr_SetNone(PyExc_KeyboardInterrupt);
  throw py::error_already_set();
}

bool HasSignalHandlers() {
  for (int number = 1; number < NSIG; ++number) {
    const py::object handler = HandlerOf(number);
    const py::handle own = Unwrapped(handler);
    if (PyCallable_Check(own.ptr()) != 0 && !own.is(Signals().on_ctrl_c)) return true;
  }
  return false;
}

}  // namespace lamina::python
