#include "frontend/capture/run.h"

#include "frontend/capture/listener.h"
#include "frontend/profiling.h"
#include "runtime/base/counters.h"

namespace lamina::frontend {
namespace {

// The memory that a run writes to. A new storage gets its part only once that holds a value.
class Outputs {
 public:
  Outputs(const Trace& trace, std::span<const std::shared_ptr<Storage>> storages)
      : trace_(trace), storages_(storages), fresh_(storages.size()) {}

  void* Allocate(size_t output) {
    const Storage& storage = *storages_[output];
    if (trace_.outputs[output].overwrite) return storage.data();
    fresh_[output] = std::make_unique<Storage>(storage.size(), storage.device());
    fresh_[output]->Allocate();
    return fresh_[output]->data();
  }

  // Hands over what the first `count` safepoints have stored. Gives the position of the last.
  size_t HandOverAt(size_t count) {
    for (; handed_over_ < count; ++handed_over_) {
      for (const Trace::Safepoint::Store& store : trace_.safepoints[handed_over_].stores)
        HandOver(store.output);
    }
    return count == 0 ? 0 : trace_.safepoints[count - 1].op;
  }

  void HandOverAll(const Graph& graph) {
    for (size_t i = 0; i < storages_.size(); ++i) {
      HandOver(i);
      if (!trace_.outputs[i].layout.any_order) continue;
      Storage::Saves& saves = *storages_[i]->saves;
      saves.actual_strides = ir::DenseStrides(saves.geometry.sizes, graph.output_orders[i]);
    }
  }

 private:
  void HandOver(size_t output) {
    if (const std::unique_ptr<Storage> memory = std::move(fresh_[output]))
      storages_[output]->SwapMemory(*memory);
  }

  const Trace& trace_;
  std::span<const std::shared_ptr<Storage>> storages_;
  std::vector<std::unique_ptr<Storage>> fresh_;
  size_t handed_over_ = 0;  // Safepoints.
};

std::vector<std::shared_ptr<runtime::PreparedWeights>> PreparedFor(
    const runtime::Executable& executable, const Recording& recording) {
  std::vector<std::shared_ptr<runtime::PreparedWeights>> prepared;
  if (executable.weights().empty()) return prepared;
  std::vector<Storage*> storages;  // By external buffer.
  for (size_t input = 0; input < recording.arguments().size(); ++input) {
    if (std::holds_alternative<void*>(recording.arguments()[input]))
      storages.push_back(recording.StorageOf(input));
  }
  for (const int weight : executable.weights()) {
    Storage* storage = weight < std::ssize(storages) ? storages[weight] : nullptr;
    prepared.push_back(storage == nullptr || recording.Writes(*storage) ? nullptr
                                                                        : storage->Prepared());
  }
  return prepared;
}

}  // namespace

std::optional<Failure> RunRecording(Recording& recording, size_t op_count,
                                    Recording::Outcome outcome, Capture& capture,
                                    const Pause& pause, std::optional<int64_t> part) {
  const bool is_whole = op_count == recording.trace().ops.size();
  std::optional<Trace> prefix;
  Trace& trace = is_whole ? recording.trace() : prefix.emplace(recording.trace());
  trace.ops.resize(op_count);
  trace.outputs = std::move(outcome.outputs);
  trace.safepoints = std::move(outcome.safepoints);

  const runtime::Profiled profiled = ProfileStage("[run graph]");
  const CompiledTrace compiled_trace = FindOrCompile(trace, capture.dynamism);
  if (compiled_trace.was_compiled) Count(Counter::kGraphsCompiled);
  if (part) capture.NoteRun(trace, compiled_trace, *part);

  RunArguments arguments;
  for (const Argument& argument : recording.arguments()) arguments.Add(argument);
  if (TapeListener* listener = TapeListener::Current())
    listener->NoteGraph(compiled_trace.executable, trace, arguments, outcome.storages);
  Outputs outputs(trace, outcome.storages);
  for (size_t i = 0; i < outcome.storages.size(); ++i)
    arguments.addresses.push_back(outputs.Allocate(i));

  Count(Counter::kGraphsRun);
  const auto prepared = PreparedFor(*compiled_trace.executable, recording);
  std::optional<Unlocked> unlocked;
  if (!IsBrief(trace)) unlocked.emplace();
  const std::optional<runtime::Stop> stop = compiled_trace.executable->TryRun(
      arguments.addresses, arguments.numbers,
      [&](int safepoints) {
        unlocked.reset();
        pause(outputs.HandOverAt(safepoints));
        unlocked.emplace();
      },
      prepared);
  unlocked.reset();
  for (const std::shared_ptr<Storage>& storage : outcome.storages) storage->ForgetPrepared();
  if (stop) {
    DeclineReplay("an op has raised");
    return Failure{outputs.HandOverAt(stop->safepoints), stop->error};
  }
  outputs.HandOverAll(*compiled_trace.graph);
  return std::nullopt;
}

bool IsBrief(const Trace& trace) {
  int64_t elements_left = 1 << 16;
  for (const ir::TensorType& type : trace.types) {
    elements_left -= Product(type.shape).value();
    if (elements_left < 0 || (type.device && type.device->is_cuda())) return false;
  }
  return std::ranges::none_of(trace.ops, [](const Trace::Op& op) {
    return op.def == &kLoopStart || op.def->has_effect || op.def->kind == ir::OpKind::kHost;
  });
}

std::optional<size_t> FirstEffect(const Trace& trace) {
  const auto first =
      std::ranges::find_if(trace.ops, [](const Trace::Op& op) { return op.def->has_effect; });
  return first == trace.ops.end() ? std::nullopt : std::optional<size_t>(first - trace.ops.begin());
}

}  // namespace lamina::frontend
