#include "frontend/capture/tape.h"
#include "python/bindings/bindings.h"
#include "python/bindings/running_call.h"
#include "runtime/base/counters.h"
#include "runtime/cuda/cuda.h"
#include "runtime/executable.h"

namespace lamina::python {
namespace {

using frontend::Capture;
using frontend::Dynamism;

// What Python holds of a graph.
struct GraphHandle {
  std::shared_ptr<const frontend::Graph> graph;
};

std::shared_ptr<Capture> MakeCapture(bool fullgraph, std::optional<bool> dynamic) {
  if (!dynamic) return std::make_shared<Capture>(fullgraph, Dynamism::kWhenTheyChange);
  return std::make_shared<Capture>(fullgraph, *dynamic ? Dynamism::kAll : Dynamism::kNone);
}

py::object Call(const std::shared_ptr<Capture>& capture, py::handle function,
                const py::tuple& arguments, const py::dict& keywords) {
  Require(capture != nullptr, ErrorKind::kType, "expected a Capture, but got None");
  // In a list, where a tensor that stands in for another can be replaced once the graph has run.
  py::list holder;
  frontend::Tape::Run(capture, capture->fullgraph, [&] {
    holder.append(function(*arguments, **keywords));
    if (RunningCall* call = RunningCall::Current()) call->result = holder;
  });
  return holder.attr("pop")();
}

py::list ToList(const Capture::Events& events) {
  py::list list;
  for (const auto& [event, count] : events)
    list.append(py::make_tuple(frontend::At(event.first), event.second, count));
  return list;
}

py::list Steps(const GraphHandle& handle) {
  constexpr std::string_view kKinds[] = {"kernel",     "library", "copy", "host",
                                         "collective", "nccl",    "jump"};
  py::list steps;
  for (const runtime::Step& step : handle.graph->code.plan->steps) {
    steps.append(py::make_tuple(kKinds[step.work.index()], step.name, step.location));
  }
  return steps;
}

std::vector<std::string> Refusals(const GraphHandle& handle) {
  std::vector<std::string> reasons;
  for (const runtime::Step& step : handle.graph->code.plan->steps) {
    const auto* work = std::get_if<runtime::LibraryStep>(&step.work);
    if (work == nullptr || !step.device.is_cuda()) continue;
    runtime::LibraryCall call = {work->op, {}, work->geometry};
    for (const runtime::TensorRef& tensor : work->tensors) {
      call.tensors.push_back({tensor.dtype, Evaluate(tensor.sizes), Evaluate(tensor.strides)});
    }
    std::string reason = runtime::cuda::WhyRefused(step.device.index, call);
    if (!reason.empty()) reasons.push_back(std::move(reason));
  }
  return reasons;
}

// Binds a copy of the plan in which each library call is a host step, which names the same tensors
// but takes no workspace. With all buffers on the host, nothing is staged for such a step.
int64_t PlannedBytes(const GraphHandle& handle) {
  auto plan = std::make_shared<runtime::Plan>(*handle.graph->code.plan);
  for (runtime::Buffer& buffer : plan->buffers) buffer.device = {};
  for (runtime::Step& step : plan->steps) {
    if (const auto* call = std::get_if<runtime::LibraryStep>(&step.work))
      step.work = runtime::HostStep{.operands = call->tensors};
  }
  return runtime::Executable(std::move(plan), {}).arena_bytes();
}

std::vector<std::string> Ptx(const GraphHandle& handle, const std::string& architecture) {
  const frontend::Unlocked unlocked;
  return frontend::EmitPtx(*handle.graph, architecture);
}

}  // namespace

void BindCompiler(py::module_& module) {
  py::class_<GraphHandle>(module, "Graph", MadeOnlyByTheCore())
      .def("steps", Steps)
      .def("refusals", Refusals)
      .def("planned_bytes", PlannedBytes)
      .def("ptx", Ptx);
  py::class_<Capture, std::shared_ptr<Capture>>(module, "Capture", MadeOnlyByTheCore())
      .def("call", Call)
      .def("breaks", [](const Capture& capture) { return ToList(capture.breaks()); })
      .def("recompilations",
           [](const Capture& capture) { return ToList(capture.recompilations()); })
      .def("graphs", [](const Capture& capture) {
        std::vector<GraphHandle> handles;
        for (const auto& graph : capture.graphs()) handles.push_back({graph});
        return handles;
      });

  module.def("new_capture", MakeCapture);
  module.def("is_tracing", [] { return frontend::CurrentModes().tape != nullptr; });
  module.def("call_eagerly", [](const std::string& reason, py::handle function,
                                const py::tuple& arguments, const py::dict& keywords) {
    if (frontend::Tape* tape = frontend::CurrentModes().tape) tape->Break(reason);
    const frontend::Override paused(frontend::CurrentModes().tape, nullptr);
    return function(*arguments, **keywords);
  });
  module.def("counters", [] {
    py::dict counters;
    for (size_t i = 0; i < kCounterNames.size(); ++i)
      counters[py::str(kCounterNames[i])] = CounterValue(static_cast<Counter>(i)).load();
    return counters;
  });
}

}  // namespace lamina::python
