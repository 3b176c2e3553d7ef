#include "frontend/capture/run.h"

#include "frontend/profiling.h"
#include "frontend/replay/recorder.h"
#include "runtime/backend.h"
#include "runtime/base/counters.h"

namespace lamina::frontend {
namespace {

// Runs a trace of `recording`, with its outputs in `storages`.
void Execute(const Recording& recording, Trace& trace,
             std::span<const std::shared_ptr<Storage>> storages, Capture& capture,
             std::optional<int64_t> part) {
  const runtime::Profiled profiled = ProfileStage("[run graph]");
  const Program program = FindOrCompile(trace, capture.dynamism);
  if (program.was_compiled) Count(Counter::kGraphsCompiled);
  if (part) capture.NoteRun(trace, program, *part);

  // New memory is handed over only once it holds a value.
  std::vector<std::unique_ptr<Storage>> fresh(storages.size());
  RunArguments arguments;
  for (const Argument& argument : recording.arguments()) arguments.Add(argument);
  if (Recorder* recorder = Recorder::Current())
    recorder->NoteGraph(program.executable, trace, arguments, storages);
  for (size_t i = 0; i < storages.size(); ++i) {
    Storage* target = storages[i].get();
    if (!trace.outputs[i].overwrite) {
      fresh[i] = std::make_unique<Storage>(target->dtype(), target->count(), target->device());
      target = fresh[i].get();
      target->Allocate();
    }
    arguments.addresses.push_back(target->data());
  }
  Count(Counter::kGraphsRun);
  {
    const Unlocked unlocked;
    program.executable->Run(arguments.addresses, arguments.numbers);
  }
  for (size_t i = 0; i < storages.size(); ++i) {
    if (fresh[i]) storages[i]->TakeMemory(*fresh[i]);
    if (!trace.outputs[i].layout.any_order) continue;
    Storage::Saves& saves = *storages[i]->saves;
    saves.actual_strides = ir::DenseStrides(saves.geometry.sizes, program.graph->output_orders[i]);
  }
}

// A GPU reports a failed check only to someone who waits for it.
void AwaitChecks(const Trace& trace) {
  std::vector<Device> gpus;
  for (const ir::TensorType& type : trace.types) {
    const Device device = type.device.value_or(Device{});
    if (device.is_cuda() && std::ranges::find(gpus, device) == gpus.end()) gpus.push_back(device);
  }
  const Unlocked unlocked;
  for (const Device gpu : gpus) runtime::GetBackend(gpu).CurrentStream().Synchronize();
}

}  // namespace

void RunRecording(Recording& recording, size_t op_count, Recording::Outcome outcome,
                  Capture& capture, std::optional<int64_t> part) {
  const bool is_whole = op_count == recording.trace().ops.size();
  std::optional<Trace> prefix;
  Trace& trace = is_whole ? recording.trace() : prefix.emplace(recording.trace());
  trace.ops.resize(op_count);
  trace.outputs = std::move(outcome.outputs);
  Execute(recording, trace, outcome.storages, capture, part);
}

// With no outputs, a prefix of the trace computes nothing but its checks.
std::optional<Failure> FindFirstFailure(Recording& recording, std::span<const Suspect> suspects,
                                        Capture& capture) {
  if (const std::optional<size_t> effect = FirstEffect(recording.trace()))
    suspects = {suspects.begin(), std::ranges::upper_bound(suspects, *effect, {}, &Suspect::first)};
  std::optional<Failure> first;
  while (!suspects.empty()) {
    const size_t middle = suspects.size() / 2;
    try {
      Trace prefix = recording.trace();
      prefix.ops.resize(suspects[middle].last + 1);
      prefix.outputs.clear();
      Execute(recording, prefix, {}, capture, std::nullopt);
      AwaitChecks(prefix);
      suspects = suspects.subspan(middle + 1);
    } catch (const Error& error) {
      first = {suspects[middle].first, error};
      suspects = suspects.first(middle);
    }
  }
  return first;
}

std::optional<size_t> FirstEffect(const Trace& trace) {
  const auto first =
      std::ranges::find_if(trace.ops, [](const Trace::Op& op) { return op.def->has_effect; });
  return first == trace.ops.end() ? std::nullopt : std::optional<size_t>(first - trace.ops.begin());
}

}  // namespace lamina::frontend
