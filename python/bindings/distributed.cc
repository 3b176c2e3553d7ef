#include "frontend/capture/tape.h"
#include "frontend/dispatch/collectives.h"
#include "python/bindings/bindings.h"
#include "python/bindings/ops.h"
#include "runtime/distributed/job.h"
#include "runtime/thread_count.h"

namespace lamina::python {
namespace {

namespace distributed = runtime::distributed;
using distributed::Seconds;
using frontend::StartedCollective;

std::unique_ptr<StartedCollective> Start(std::string_view name, const py::tuple& arguments,
                                         bool in_place, bool at_once) {
  const ir::OpDef* op = ir::FindOp(name);
  Require(op != nullptr, ErrorKind::kValue, "there is no op named '", name, "'");
  auto [operands, attrs] =
      ReadArguments(*op, {PySequence_Fast_ITEMS(arguments.ptr()), arguments.size()});
  return std::make_unique<StartedCollective>(*op, std::move(operands), attrs, in_place, at_once);
}

int Wait(StartedCollective& collective, std::optional<double> seconds) {
  return collective.Wait(seconds ? std::optional(Seconds(*seconds)) : std::nullopt);
}

std::tuple<int, int, bool> Join(std::vector<std::string> libraries, double timeout,
                                double silence_limit) {
  const frontend::Unlocked unlocked;
  const auto [rank, size, leaves_at_exit] =
      distributed::JoinJob({std::move(libraries), Seconds(timeout), Seconds(silence_limit)});
  return {rank, size, leaves_at_exit};
}

int64_t NewGroup(int64_t parent, std::vector<int> members, double timeout, bool uses_nccl,
                 std::string label) {
  if (frontend::Tape* tape = frontend::CurrentModes().tape)
    tape->Break("it creates a process group");
  const frontend::SourceLine* line = frontend::CurrentLine();
  const frontend::Unlocked unlocked;
  return distributed::NewGroup(parent,
                               {std::move(members), Seconds(timeout), uses_nccl, std::move(label),
                                line != nullptr ? Str(line->file, ":", line->line) : ""});
}

void DestroyGroups(const std::vector<int64_t>& ids) {
  if (frontend::Tape* tape = frontend::CurrentModes().tape)
    tape->Break("it destroys a process group");
  const frontend::Unlocked unlocked;
  distributed::DestroyGroups(ids);
}

}  // namespace

void BindDistributed(py::module_& parent) {
  py::module_ module = parent.def_submodule("distributed");
  py::class_<StartedCollective>(module, "Started", MadeOnlyByTheCore())
      .def("result", [](const StartedCollective& collective) { return collective.result(); })
      .def("is_done", [](StartedCollective& collective) { return collective.IsDone(); })
      .def("wait", Wait);
  module.attr("self_group") = distributed::kSelfGroup;
  module.attr("job_group") = distributed::kJobGroup;
  module.def("start", Start);
  module.def("flush_effects", [](std::string_view reason) {
    if (frontend::Tape* tape = frontend::CurrentModes().tape) tape->FlushEffects(reason);
  });
  module.def("join", Join);
  module.def("fail", distributed::FailJob, py::call_guard<frontend::Unlocked>());
  module.def("has_failed", distributed::HasJobFailed, py::call_guard<frontend::Unlocked>());
  module.def("leave", distributed::LeaveJob, py::call_guard<frontend::Unlocked>());
  module.def("new_group", NewGroup);
  module.def("destroy_groups", DestroyGroups);
  module.def("default_thread_count", runtime::DefaultThreadCount);
}

}  // namespace lamina::python
