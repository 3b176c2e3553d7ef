#include "python/bindings/replay.h"

#include "frontend/capture/open_tapes.h"
#include "frontend/replay/recorder.h"
#include "python/bindings/bindings.h"
#include "python/bindings/overrides.h"
#include "python/bindings/replay_guards.h"
#include "python/bindings/signals.h"

namespace lamina::python {
namespace {

using frontend::Recorder;
using frontend::ReplayPlan;

// Why a call was not replayed.
enum Miss : uint8_t {
  kOtherState,
  kOtherVariables,  // All else is as the replay plan needs it.
  kFailed,          // After `reserve` has returned true.
};

frontend::Tensors TensorsOf(const Guards::Found& found) {
  frontend::Tensors tensors;
  tensors.reserve(2 * found.tensors.size());
  for (const py::object& object : found.tensors) tensors.push_back(Unwrap(object));
  return tensors;
}

// A debugger or a tracer has to see the Python run.
bool MustTrace() {
  const PyThreadState* thread = PyThreadState_Get();
  return thread->c_tracefunc != nullptr || thread->c_profilefunc != nullptr ||
         !HasDefaultOverrides() || frontend::MustTrace();
}

// No guard reaches the object of a gradient, and a replay would make a plain one.
bool HasGradientWithState(const frontend::Tensors& tensors) {
  return std::ranges::any_of(
      tensors, [](const Tensor& each) { return each && each->grad && HasOwnState(*each->grad); });
}

void DeclineGradientsWithState(Recorder& recorder) {
  if (HasGradientWithState(recorder.GivenTensors()))
    recorder.Decline("a gradient has attributes, or is of a subclass");
}

// Another thread's call, or an interrupted one, may owe work on these. Tracing waits for that.
bool AreClaimed(const frontend::Tensors& tensors, frontend::Access access) {
  return frontend::OpenTapes::HasOthers() && std::ranges::any_of(tensors, [&](const Tensor& each) {
           return frontend::OpenTapes::OtherPrecedes(*each, access) ||
                  (each->grad && frontend::OpenTapes::OtherPrecedes(*each->grad, access));
         });
}

// Gives a `Miss`, or a list of the result's tensors and then the picks.
py::object Replay(Guards& guards, const ReplayPlan& plan, py::handle root, py::handle reserve) {
  // Only a traced call lets a signal's handler into a loop.
  if (plan.has_loop && HasSignalHandlers()) return py::int_(+kOtherState);
  Guards::Found found;
  if (guards.Check(root, found)) return py::int_(+kOtherState);
  frontend::Tensors tensors = TensorsOf(found);
  using enum frontend::Access;
  if (AreClaimed(tensors, plan.writes.empty() ? kRead : kReadAndWrite) ||
      HasGradientWithState(tensors))
    return py::int_(+kOtherState);
  std::optional<frontend::Outside> outside = plan.precondition.Match(std::move(tensors));
  if (!outside) return py::int_(+kOtherState);
  if (!plan.Takes(found.variables)) return py::int_(+kOtherVariables);
  if (!reserve.is_none()) {
    py::list variables;
    for (const Number value : found.variables) variables.append(FromNumber(value));
    if (!reserve(found.picks, variables).cast<bool>()) return py::int_(+kOtherState);
  }
  std::optional<frontend::Tensors> results = plan.Replay(*std::move(outside), found.variables);
  if (!results) return py::int_(+kFailed);
  py::list values(results->size() + found.picks.size());
  size_t next = 0;
  for (Tensor& result : *results) values[next++] = Wrap(std::move(result));
  for (py::object& pick : found.picks) values[next++] = std::move(pick);
  return std::move(values);
}

std::unique_ptr<Recorder> NewRecorder(Guards& guards, py::handle root, bool reads_offsets) {
  Guards::Found found;
  if (guards.Check(root, found) || AreClaimed(TensorsOf(found), frontend::Access::kRead))
    return nullptr;
  auto recorder = std::make_unique<Recorder>(TensorsOf(found), found.variables);
  if (reads_offsets) recorder->NotePosition();
  DeclineGradientsWithState(*recorder);
  return recorder;
}

py::tuple Check(Guards& guards, py::handle root) {
  Guards::Found found;
  const std::optional<int> different = guards.Check(root, found);
  py::list variables;
  for (const Number value : found.variables) variables.append(FromNumber(value));
  return py::make_tuple(different, found.picks, variables);
}

// With a check of its own, since another thread may have made one after the caller's.
std::optional<int> Find(Guards& guards, py::handle root, py::handle object) {
  Guards::Found found;
  Require(!guards.Check(root, found), ErrorKind::kRuntime, "the guards no longer hold");
  return guards.Find(object);
}

}  // namespace

void BindReplay(py::module_& module) {
  py::module_ replay = module.def_submodule("replay");
  replay.attr("EQUAL") = +Guards::kEqual;
  replay.attr("ANYTHING") = +Guards::kAnything;
  replay.attr("VARIABLE") = +Guards::kVariable;
  replay.attr("OTHER_VARIABLES") = +kOtherVariables;
  replay.attr("FAILED") = +kFailed;
  NativeBase(&PyType_Type);  // Now, since its first call makes a class.

  py::class_<Guards>(replay, "Guards", MadeOnlyByTheCore())
      .def("add", [](Guards& guards, py::handle object, const py::object& names,
                     const py::tuple& parts, const std::array<std::vector<int>, 3>& rules,
                     bool keep) { guards.Add(object, names, parts, rules, keep); })
      .def("pin", [](Guards& guards, int node) { guards.Pin(node); })
      .def("pick", [](Guards& guards, int node) { return guards.Pick(node); })
      .def("find", Find)
      .def("check", Check)
      .def("first_replaced", [](const Guards& guards) { return guards.FirstReplaced(); });
  const py::class_<ReplayPlan> plan_class(replay, "ReplayPlan", MadeOnlyByTheCore());
  py::class_<Recorder>(replay, "Recorder", MadeOnlyByTheCore())
      .def("call",
           [](Recorder& recorder, const py::function& body) {
             const frontend::Override active(Recorder::Current(), &recorder);
             return body();
           })
      .def("obstacle",
           [](const Recorder& recorder) {
             return py::make_tuple(frontend::At(recorder.line()), recorder.reason());
           })
      .def("finish",
           [](Recorder& recorder, const frontend::Tensors& results, const ReplayPlan* earlier) {
             DeclineGradientsWithState(recorder);
             std::optional<ReplayPlan> plan = recorder.Finish(results);
             if (plan && earlier != nullptr && !plan->LearnVariables(*earlier)) plan.reset();
             return plan;
           });

  replay.def("with_signals_held", [](const py::function& work) {
    py::object result;
    WithSignalsHeld([&] { result = work(); });
    return result;
  });
  replay.def("new_guards", [] { return Guards(); });
  replay.def("new_recorder", NewRecorder);
  replay.def("parts_of", Guards::PartsOf);
  replay.def("native_base", [](const py::type& type) {
    return py::reinterpret_borrow<py::object>(
        reinterpret_cast<PyObject*>(NativeBase(reinterpret_cast<PyTypeObject*>(type.ptr()))));
  });
  replay.def("must_trace", MustTrace);
  replay.def("replay", Replay);
}

}  // namespace lamina::python
