// Python as the frontend's host: its stack, its names, its lock and its signals.
#include "frontend/host.h"

#include <unistd.h>

#include <map>
#include <unordered_map>

#include "python/bindings/bindings.h"
#include "python/bindings/errors.h"
#include "python/bindings/inspection.h"
#include "python/bindings/layers.h"
#include "python/bindings/monitor.h"
#include "python/bindings/running_call.h"
#include "python/bindings/signals.h"
#include "python/bindings/tensor_object.h"
#include "runtime/interrupt.h"

namespace lamina::python {
namespace {

class PythonHost : public frontend::Host {
 public:
  py::object is_internal_file;
  py::object namer;

  const frontend::SourceLine* CurrentLine() override {
    auto frame = py::reinterpret_borrow<py::object>(reinterpret_cast<PyObject*>(PyEval_GetFrame()));
    while (frame) {
      auto* raw = reinterpret_cast<PyFrameObject*>(frame.ptr());
      const auto code =
          py::reinterpret_steal<py::object>(reinterpret_cast<PyObject*>(PyFrame_GetCode(raw)));
      File& file = FileOf(reinterpret_cast<PyCodeObject*>(code.ptr())->co_filename);
      if (!file.is_internal) {
        const int line = PyFrame_GetLineNumber(raw);
        return &file.lines.try_emplace(line, file.name, line).first->second;
      }
      frame = py::reinterpret_steal<py::object>(reinterpret_cast<PyObject*>(PyFrame_GetBack(raw)));
    }
    return nullptr;
  }

  const frontend::SourceLine* InCurrentLayer(const frontend::SourceLine* line) override {
    return InRunningLayer(line);
  }

  std::string NameOf(const Tensor& tensor) override {
    return namer ? namer(tensor).cast<std::optional<std::string>>().value_or("") : "";
  }

  bool HasOwnState(const frontend::TensorImpl& tensor) override {
    return python::HasOwnState(tensor);
  }

  bool IsInterrupt(const std::exception_ptr& thrown) override {
    try {
      std::rethrow_exception(thrown);
    } catch (const py::error_already_set& error) {
      return error.matches(PyExc_KeyboardInterrupt);
    } catch (...) {
      return false;
    }
  }

  std::function<void()> Keep(const std::exception_ptr& thrown) override {
    Guarded([&]() -> py::object { std::rethrow_exception(thrown); });
    return [error = py::reinterpret_steal<py::object>(PyErr_GetRaisedException())] {
      PyErr_SetRaisedException(error.inc_ref().ptr());
      throw py::error_already_set();
    };
  }

  void RunCall(frontend::Tape& tape, const std::function<void()>& call) override {
    WithSignalsDeferred([&] { RunMonitored(tape, call); });
  }
  bool Watch() override { return WatchCall(); }
  void BeforeFlush() override {
    if (RunningCall* call = RunningCall::Current()) call->fresh.clear();
  }
  bool MayCatch() override { return CallMayCatch(); }
  bool IsFinalizing() override {
    return RunningCall::Current() != nullptr && RunningCall::Current()->IsFinalizing();
  }
  bool HasSignals() override { return HasDeferredSignals(); }
  void HandleSignals() override { HandleDeferredSignals(); }

  void* Unlock() override {
    ++frontend::Storage::unlocked_users;
    return PyEval_SaveThread();
  }

  void Relock(void* state) override {
    try {
      PyEval_RestoreThread(static_cast<PyThreadState*>(state));
      --frontend::Storage::unlocked_users;
    } catch (...) {
      // Python is shutting down, and ends a daemon thread by unwinding it. That would abort the
      // process from a destructor, so the thread waits for the end instead.
      while (true) pause();
    }
  }

 private:
  struct File {
    std::string name;
    bool is_internal = false;
    std::map<int, frontend::SourceLine> lines;
  };

  File& FileOf(py::handle name) {
    if (const auto known = by_object_.find(name.ptr()); known != by_object_.end())
      return *known->second;
    const auto text = name.attr("encode")("utf-8", "replace").cast<std::string>();
    File& file =
        by_name_.try_emplace(text, text, is_internal_file && is_internal_file(name).cast<bool>())
            .first->second;
    // The reference keeps the address from being used for another name.
    by_object_[name.inc_ref().ptr()] = &file;
    return file;
  }

  std::unordered_map<std::string, File> by_name_;
  std::unordered_map<PyObject*, File*> by_object_;
};

}  // namespace

void BindHost(py::module_& module) {
  static auto& host = *new PythonHost;
  frontend::SetHost(host);
  runtime::SetInterruptCheck(RaiseOnCtrlC);
  module.def("set_internal_file_test",
             [](py::function test) { host.is_internal_file = std::move(test); });
  module.def("set_tensor_namer", [](py::function namer) { host.namer = std::move(namer); });
  BindMonitor(module);
  BindKernelCache(module);
  BindProfiler(module);
}

}  // namespace lamina::python
