// `lamina._C.staging`: what python/lamina/_capture/_staging needs of the tape.
#include "python/bindings/staging.h"

#include "frontend/staging/arms.h"
#include "frontend/staging/loop.h"
#include "python/bindings/bindings.h"
#include "python/bindings/errors.h"
#include "python/bindings/overrides.h"

namespace lamina::python {
namespace {

using frontend::CurrentModes;
using frontend::Loop;
using frontend::Tape;

Tape& CurrentTape() {
  Require(CurrentModes().tape != nullptr, ErrorKind::kRuntime, "no compiled call is running");
  return *CurrentModes().tape;
}

Tape& SpeculativeTape() {
  Require(CurrentTape().InSpeculativeTrace(), ErrorKind::kRuntime,
          "no speculative trace is running");
  return CurrentTape();
}

// Rewritten code calls these all the time, so they bypass pybind11.

PyObject* IsSpeculatingHook(PyObject* /*module*/, PyObject* /*unused*/) {
  const Tape* tape = CurrentModes().tape;
  return PyBool_FromLong(tape != nullptr && tape->IsSpeculating() ? 1 : 0);
}

PyObject* IsPendingHook(PyObject* /*module*/, PyObject* object) {
  // An override decides for itself what the tensor means as a condition or an index.
  if (CurrentModes().tape == nullptr || !IsTensor(object) || IsOverridden({&object, 1}))
    Py_RETURN_FALSE;
  return Guarded([&] {
    const Tensor& tensor = Unwrap(object);
    return py::bool_(tensor->geometry.count() == 1 && frontend::IsPending(*tensor));
  });
}

PyMethodDef hooks[] = {
    {"is_speculating", IsSpeculatingHook, METH_NOARGS}, {"is_pending", IsPendingHook, METH_O}, {}};

Tensor Choose(const Tensor& selector, const frontend::Tensors& options) {
  SpeculativeTape();
  const bool is_flag = selector->dtype() == DType::kBool && options.size() == 2;
  const auto is_alike = [&](const Tensor& option) { return option->type() == options[0]->type(); };
  Require(selector->rank() == 0 && (is_flag || selector->dtype() == DType::kInt64) &&
              !options.empty() && std::ranges::all_of(options, is_alike),
          ErrorKind::kRuntime, "a choice needs a 0-d selector, and options of one type");
  return frontend::Choose(selector, options);
}

bool RecordLoop(Loop& loop, const py::function& body) {
  return loop.Record(SpeculativeTape(), [&] {
    using Changes = std::vector<std::pair<OptionalTensor, Tensor>>;
    const auto [condition, changes] = body().cast<std::pair<Tensor, Changes>>();
    Loop::Iteration iteration{condition};
    for (const auto& [before, after] : changes)
      iteration.changes.emplace_back(before.value_or(nullptr), after);
    return iteration;
  });
}

void BindSpeculativeTraces(py::module_& staging) {
  staging.def("call_under", [](const Tensor& flag, bool holds, const py::function& arm) {
    py::object result;
    frontend::RecordArm(SpeculativeTape(), flag, holds, [&] { result = arm(); });
    return result;
  });
  staging.def("truth", frontend::Truth);
  staging.def("choose", Choose);
  py::class_<Loop>(staging, "Loop", MadeOnlyByTheCore())
      .def("carry",
           [](Loop& loop, const Tensor& initial) { return loop.Carry(SpeculativeTape(), initial); })
      .def("record", RecordLoop);
  staging.def("new_loop",
              [](const Tensor& flag) { return Loop(SpeculativeTape(), frontend::Truth(flag)); });
}

void BindErrorOrder(py::module_& staging) {
  staging.def("latest_fallible_op", [] {
    return CurrentModes().tape == nullptr ? 0 : CurrentTape().latest_fallible_op();
  });
  staging.def("before_irreversible", [](const std::string& action) {
    if (Tape* tape = CurrentModes().tape) tape->BeforeIrreversible(action);
  });
  staging.def("on_rollback", [](py::function swap, std::optional<py::function> prune) {
    CurrentTape().OnRollback({[swap = std::move(swap)] { swap(); },
                              [prune = std::move(prune)] {
                                if (prune) (*prune)();
                              }});
  });
  staging.def("raise_later", [](const std::string& summary, py::function raise) {
    frontend::RaiseLater(SpeculativeTape(), summary, [raise = std::move(raise)] { raise(); });
  });
  staging.def("add_traceback", AddTraceback);
}

}  // namespace

Tensor Changeable(const Tensor& tensor) {
  Tensor chosen = frontend::Chosen(tensor);
  Tape* tape = CurrentModes().tape;
  if (tape != nullptr && tape->InSpeculativeTrace() && tape->IsBeforeScope(*chosen->storage))
    tape->Break("it changes the shape, memory, gradient or hooks of a tensor from outside it");
  if (tape != nullptr) tape->NoteChange(chosen);
  return chosen;
}

void BindStaging(py::module_& module) {
  py::module_ staging = module.def_submodule("staging");
  if (PyModule_AddFunctions(staging.ptr(), hooks) != 0) throw py::error_already_set();
  staging.attr("Abandoned") = AbandonedClass();
  staging.def("capture", [] { return CurrentTape().capture(); });
  staging.def("is_fullgraph", [] { return CurrentTape().is_fullgraph(); });
  staging.def("break_graph", [](const std::string& reason) {
    if (Tape* tape = CurrentModes().tape) tape->Break(reason);
  });
  BindSpeculativeTraces(staging);
  BindErrorOrder(staging);
}

}  // namespace lamina::python
