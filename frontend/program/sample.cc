#include "frontend/program/sample.h"

#include <map>

#include "frontend/capture/tape.h"
#include "frontend/program/difference.h"
#include "frontend/staging/selection.h"

namespace lamina::frontend {
namespace {

using Source = Sample::Source;

// Stands in for the memory of an input, so that a sample of any size costs none.
class NoMemory : public ForeignMemory {
 public:
  bool IsReachable() const override { return false; }
  std::byte address{};
};

// Numbers the storages that a recording has read, in the order in which they are asked for.
class WeightTable {
 public:
  WeightTable(const Recording& recording, std::vector<std::shared_ptr<Storage>>& weights)
      : weights_(weights) {
    for (const std::shared_ptr<Storage>& storage : recording.kept_alive()) {
      // The recording reads a copy of memory that others may change.
      if (!storage->IsShared()) by_address_[storage->data()] = storage;
    }
  }

  Source Find(const std::shared_ptr<Storage>& storage, int64_t offset = 0) {
    const auto [entry, is_new] = numbers_.try_emplace(storage.get(), weights_.size());
    if (is_new) weights_.push_back(storage);
    return {Source::Kind::kWeight, entry->second, offset};
  }

  Source Find(void* address, DType dtype) {
    auto* const first = static_cast<std::byte*>(address);
    for (auto entry = std::reverse_iterator(by_address_.upper_bound(first));
         entry != by_address_.rend(); ++entry) {
      const auto& [start, storage] = *entry;
      if (storage->dtype() == dtype && first < start + storage->bytes())
        return Find(storage, (first - start) / ItemSize(dtype));
    }
    Fail(ErrorKind::kInternal, "an input of a trace lies in none of its storages");
  }

 private:
  std::vector<std::shared_ptr<Storage>>& weights_;
  std::map<std::byte*, std::shared_ptr<Storage>> by_address_;
  std::map<const Storage*, int> numbers_;
};

// Computes the tensors that Python has kept, such as a table that a layer makes on its first call.
void FillCaches(const Recording& recording, const Sample& sample, Recording::Outcome kept) {
  Trace trace = recording.trace();
  std::vector<bool> needs_input(trace.types.size());
  for (size_t i = 0; i < trace.inputs.size(); ++i) {
    needs_input[trace.inputs[i].value] = sample.sources[i].kind == Source::Kind::kInput;
  }
  trace.ops.clear();
  int open_loops = 0;
  for (const Trace::Op& op : recording.trace().ops) {
    // Whatever lies in control flow is taken to depend on the inputs.
    open_loops += op.def == &kLoopStart ? 1 : 0;
    const bool needs =
        open_loops > 0 || op.guard != kAlways ||
        std::ranges::any_of(op.operands, [&](ValueId id) { return needs_input[id]; });
    open_loops -= op.def == &kLoopEnd ? 1 : 0;
    for (const ValueId result : op.results) needs_input[result] = needs;
    if (!needs) trace.ops.push_back(op);
  }
  RunArguments arguments;
  for (const Argument& argument : recording.arguments()) arguments.Add(argument);
  for (size_t i = 0; i < kept.outputs.size(); ++i) {
    const Trace::Output& output = kept.outputs[i];
    if (output.overwrite || output.layout.any_order || needs_input[output.value]) continue;
    trace.outputs.push_back(output);
    kept.storages[i]->Allocate();
    arguments.addresses.push_back(kept.storages[i]->data());
  }
  if (trace.outputs.empty()) return;
  FindOrCompile(trace, Dynamism::kNone).executable->Run(arguments.addresses, arguments.numbers);
}

Digest StructureOf(Trace trace) {
  trace.ForEachSize([](Size& size) { size = size == 0 || size == 1 ? size : 2; });
  return TakeFingerprint(trace).structure;
}

}  // namespace

Sample Tracer::Trace(const std::function<void(const std::shared_ptr<Tracer>&)>& body, Dims symbols,
                     bool fills_caches) {
  const auto tracer = std::make_shared<Tracer>();
  Recording recording = Tape::RecordOnly([&](Recording& open) {
    const Override active(tracer->recording_, &open);
    body(tracer);
  });
  Sample sample = std::move(tracer->sample_);
  Require(!sample.results.empty(), ErrorKind::kInternal, "a traced call was not finished");
  sample.symbols = std::move(symbols);

  const frontend::Trace& trace = recording.trace();
  for (const frontend::Trace::Op& op : trace.ops) {
    Require(!op.def->has_effect, ErrorKind::kNotImplemented, "a program cannot hold ", op.def->name,
            At(op.line), ", which acts on the process that runs it");
    Require(op.def->name != "map_slots", ErrorKind::kNotImplemented,
            "a program cannot hold the MapTensor", At(op.line),
            ", whose keys live in this process");
  }
  WeightTable weights(recording, sample.weights);
  int next_leaf = 0;
  for (size_t i = 0; i < trace.inputs.size(); ++i) {
    const ValueId value = trace.inputs[i].value;
    const frontend::Argument& argument = recording.arguments()[i];
    if (next_leaf < std::ssize(tracer->leaves_) && tracer->leaves_[next_leaf].value == value) {
      sample.sources.push_back({Source::Kind::kInput, next_leaf++});
    } else if (const auto* bits = std::get_if<uint64_t>(&argument)) {
      sample.sources.push_back(
          {.kind = Source::Kind::kNumber, .number = Number::Load(trace.types[value].dtype, bits)});
    } else {
      sample.sources.push_back(weights.Find(std::get<void*>(argument), trace.types[value].dtype));
    }
  }
  tracer->leaves_.clear();

  Recording::Outcome outcome = recording.OutcomeAfter(trace.ops.size());
  for (size_t i = 0; i < outcome.outputs.size(); ++i) {
    if (!outcome.outputs[i].overwrite) continue;
    tracer->outputs_.push_back(outcome.outputs[i]);
    sample.written.push_back(weights.Find(outcome.storages[i]));
  }
  if (fills_caches) FillCaches(recording, sample, std::move(outcome));
  sample.trace = std::move(recording.trace());
  sample.trace.outputs = std::move(tracer->outputs_);
  sample.structure = StructureOf(sample.trace);
  return sample;
}

Recording& Tracer::recording() const {
  Require(recording_ != nullptr && CurrentModes().tape != nullptr && sample_.results.empty(),
          ErrorKind::kRuntime, "the traced call has ended");
  return *recording_;
}

void Tracer::RequireSteps(const std::vector<int>& steps) const {
  const auto exists = [&](int step) { return step >= 0 && step < std::ssize(sample_.steps); };
  Require(std::ranges::all_of(steps, exists), ErrorKind::kValue, "there is no such step");
}

// The tensor counts as one that the call has computed, so that reading its value is a graph break.
Tensor Tracer::Input(DType dtype, const Dims& sizes) {
  const int64_t count = Product(ToShape(sizes)).value();
  Require(std::ranges::all_of(sizes, [](int64_t size) { return size > 0; }), ErrorKind::kValue,
          "the sizes of an input must be positive, but got ", sizes);
  const Geometry geometry = Geometry::RowMajor(ToShape(sizes));
  auto memory = std::make_unique<NoMemory>();
  void* address = &memory->address;
  const Tensor outside = MakeTensor(
      std::make_shared<Storage>(dtype, 0, Device{}, address, std::move(memory)), geometry);
  const ValueId value = recording().Read(*outside, nullptr);

  const auto storage = std::make_shared<Storage>(dtype, count, Device{});
  recording().Adopt(storage);
  leaves_.push_back({value, MakeTensor(storage, geometry)});
  recording().Write(*leaves_.back().tensor, value, nullptr);
  return MakeTensor(storage, geometry);
}

int Tracer::Argument(std::string name, runtime::Structure structure) {
  sample_.arguments.push_back({std::move(name), std::move(structure)});
  return Add({Sample::Step::Kind::kArgument, static_cast<int>(sample_.arguments.size() - 1)});
}

int Tracer::Output(const Tensor& given) {
  if (IsOpaque(*given)) {
    const ValueId count = recording().Read(*given->padding->selection->count, nullptr);
    Fail(ErrorKind::kRuntime,
         "the sizes of a program's results must follow from those of its inputs, but one depends "
         "on the values that are selected",
         At(FirstLineWith(recording().trace(), count)), "; return the mask instead");
  }
  const Tensor tensor = Resolved(given);
  outputs_.push_back(
      {recording().Read(*tensor, nullptr), Geometry::RowMajor(tensor->sizes()).Layout()});
  return Add({Sample::Step::Kind::kTensor, static_cast<int>(outputs_.size() - 1)});
}

int Tracer::Add(Sample::Step step) {
  recording();
  RequireSteps(step.operands);
  sample_.steps.push_back(std::move(step));
  return static_cast<int>(sample_.steps.size() - 1);
}

void Tracer::Finish(std::vector<int> results, Dims updated, runtime::RandomState random,
                    int64_t draws) {
  RequireSteps(results);
  size_t tensor_count = 0;
  for (const auto& [name, structure] : sample_.arguments) {
    tensor_count += runtime::TensorNames(structure, name).size();
  }
  Require(results.size() == updated.size() + 1 && tensor_count == leaves_.size(), ErrorKind::kValue,
          "a call has one result besides its updates, and an argument for each input");
  for (int i = 0; i < std::ssize(leaves_); ++i) {
    const Leaf& leaf = leaves_[i];
    const ValueId now = recording().Read(*leaf.tensor, nullptr);
    if (now == leaf.value) continue;
    const auto input = static_cast<int64_t>(recording().trace().origins[leaf.value].position);
    outputs_.push_back({now, leaf.tensor->geometry.Layout(), ir::Overwrite{{input}, input}});
    sample_.written.push_back({Source::Kind::kInput, i});
  }
  sample_.results = std::move(results);
  sample_.updated = std::move(updated);
  sample_.random = random;
  sample_.draws = draws;
}

runtime::Array OnHost(const std::shared_ptr<Storage>& storage) {
  const runtime::Array whole{
      storage->dtype(), {storage->count().value()}, storage->device(), {storage, storage->data()}};
  return whole.To(Device{});
}

}  // namespace lamina::frontend
