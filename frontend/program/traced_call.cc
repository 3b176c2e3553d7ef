#include "frontend/program/traced_call.h"

#include <map>

#include "frontend/bounded/bounded_size.h"
#include "frontend/capture/tape.h"

namespace lamina::frontend {
namespace {

using Source = TracedCall::Source;

// Stands in for the memory of an input, so that one of any size costs none.
class NoMemory : public ForeignMemory {
 public:
  bool IsReachable() const override { return false; }
  std::byte address{};
};

// Numbers the storages that a recording has read, in the order in which they are asked for.
class WeightTable {
 public:
  WeightTable(const Recording& recording, std::vector<TracedWeight>& weights) : weights_(weights) {
    for (const std::shared_ptr<Storage>& storage : recording.kept_alive()) {
      // The recording reads a copy of memory that others may change.
      if (!storage->IsShared() && storage->size().is_static())
        by_address_[storage->data()] = storage;
    }
  }

  Source Find(const TracedWeight& weight, int64_t offset = 0) {
    const auto [entry, is_new] = numbers_.try_emplace(weight, weights_.size());
    if (is_new) weights_.push_back(weight);
    return {Source::Kind::kWeight, entry->second, offset};
  }

  // Each dtype of a storage is a copy in the program, and a write would reach only one.
  Source FindWritten(const TracedWeight& weight) {
    for (const TracedWeight& other : weights_) {
      Require(other.storage != weight.storage || other == weight, ErrorKind::kNotImplemented,
              "a program cannot write to a weight that it uses both as ", other.dtype, " and as ",
              weight.dtype);
    }
    return Find(weight);
  }

  Source Find(void* address, DType dtype) {
    auto* const first = static_cast<std::byte*>(address);
    for (auto entry = std::reverse_iterator(by_address_.upper_bound(first));
         entry != by_address_.rend(); ++entry) {
      const auto& [start, storage] = *entry;
      if (first < start + storage->bytes() && (first - start) % ItemSize(dtype) == 0)
        return Find({storage, dtype}, (first - start) / ItemSize(dtype));
    }
    Fail(ErrorKind::kInternal, "an input of a trace lies in none of its storages");
  }

 private:
  std::vector<TracedWeight>& weights_;
  std::map<std::byte*, std::shared_ptr<Storage>> by_address_;
  std::map<TracedWeight, int> numbers_;
};

// For each value, whether it depends on the caller's tensors or on an op that `is_source`.
template <typename IsSource>
std::vector<bool> Dependence(const TracedCall& call, const IsSource& is_source) {
  std::vector<bool> depends(call.trace.types.size());
  for (size_t i = 0; i < call.trace.inputs.size(); ++i)
    depends[call.trace.inputs[i].value] = call.sources[i].kind == Source::Kind::kInput;
  int open_loops = 0;
  for (const Trace::Op& op : call.trace.ops) {
    // Whatever lies in control flow is taken to.
    open_loops += op.def == &kLoopStart ? 1 : 0;
    const bool does = open_loops > 0 || op.predicate != kAlways || is_source(op) ||
                      std::ranges::any_of(op.operands, [&](ValueId id) { return depends[id]; });
    open_loops -= op.def == &kLoopEnd ? 1 : 0;
    for (const ValueId result : op.results) depends[result] = does;
  }
  return depends;
}

bool HasDynamicSizes(const Trace::Op& op) {
  return std::ranges::any_of(op.attrs, [](const ir::Attr& attr) {
    const auto* sizes = std::get_if<Shape>(&attr);
    return sizes != nullptr && !std::ranges::all_of(*sizes, &Size::is_static);
  });
}

// Computes the tensors that Python has kept, such as a table that a layer makes on its first call.
void FillCaches(const Recording& recording, const TracedCall& call, Recording::Outcome kept,
                const Dims& point) {
  const std::vector<bool> needs_input = Dependence(call, HasDynamicSizes);
  Trace trace = call.trace;
  trace.outputs.clear();
  std::erase_if(trace.ops, [&](const Trace::Op& op) {
    return op.results.empty() || needs_input[op.results.front()];
  });
  // Only what is left unused has dynamic sizes.
  trace.ForEachSize([&](Size& size) { size = size.Evaluate(point); });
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

}  // namespace

std::vector<bool> TracedCall::NeedsArguments() const {
  return Dependence(*this, [](const Trace::Op&) { return false; });
}

TracedCall Tracer::Trace(const std::function<void(const std::shared_ptr<Tracer>&)>& body,
                         DecisionLog& log, bool fills_caches) {
  const auto tracer = std::make_shared<Tracer>();
  tracer->symbols_ = log.symbols();
  std::optional<Override<SizeOracle*>> deciding;
  if (!std::ranges::all_of(log.symbols(), &Size::is_static))
    deciding.emplace(CurrentOracle(), &log);
  Recording recording = Tape::RecordOnly([&](Recording& open) {
    const Override active(tracer->recording_, &open);
    const Override watching(CurrentHostReads(), &tracer->call_.host_reads);
    body(tracer);
  });
  TracedCall call = std::move(tracer->call_);
  Require(!call.results.empty(), ErrorKind::kInternal, "a traced call was not finished");

  const frontend::Trace& trace = recording.trace();
  for (const frontend::Trace::Op& op : trace.ops) {
    Require(!op.def->has_effect, ErrorKind::kNotImplemented, "a program cannot hold ", op.def->name,
            At(op.line),
            op.def->kind == ir::OpKind::kHost ? ", which is written in Python"
                                              : ", which acts on the process that runs it");
    Require(op.def->name != "map_slots", ErrorKind::kNotImplemented,
            "a program cannot hold the MapTensor", At(op.line),
            ", whose keys live in this process");
  }
  WeightTable weights(recording, call.weights);
  int next_leaf = 0;
  for (size_t i = 0; i < trace.inputs.size(); ++i) {
    const ValueId value = trace.inputs[i].value;
    const frontend::Argument& argument = recording.arguments()[i];
    if (next_leaf < std::ssize(tracer->leaves_) && tracer->leaves_[next_leaf].value == value) {
      call.sources.push_back({Source::Kind::kInput, next_leaf++});
    } else if (const auto* bits = std::get_if<uint64_t>(&argument)) {
      call.sources.push_back(
          {.kind = Source::Kind::kNumber, .number = Number::Load(trace.types[value].dtype, bits)});
    } else {
      call.sources.push_back(weights.Find(std::get<void*>(argument), trace.types[value].dtype));
    }
  }
  tracer->leaves_.clear();

  Recording::Outcome outcome = recording.OutcomeAfter(trace.ops.size());
  for (size_t i = 0; i < outcome.outputs.size(); ++i) {
    if (!outcome.outputs[i].overwrite) continue;
    tracer->outputs_.push_back(outcome.outputs[i]);
    call.written.push_back(
        weights.FindWritten({outcome.storages[i], trace.types[outcome.outputs[i].value].dtype}));
  }
  deciding.reset();
  call.trace = std::move(recording.trace());
  call.trace.outputs = std::move(tracer->outputs_);
  if (fills_caches) FillCaches(recording, call, std::move(outcome), log.point());
  return call;
}

Recording& Tracer::recording() const {
  Require(recording_ != nullptr && CurrentModes().tape != nullptr && call_.results.empty(),
          ErrorKind::kRuntime, "the traced call has ended");
  return *recording_;
}

void Tracer::RequireSteps(const std::vector<int>& steps) const {
  const auto exists = [&](int step) { return step >= 0 && step < std::ssize(call_.steps); };
  Require(std::ranges::all_of(steps, exists), ErrorKind::kValue, "there is no such step");
}

// The tensor counts as one that the call has computed, so that reading its value is a graph break.
Tensor Tracer::Input(DType dtype, const Shape& given) {
  const Shape sizes = Extents(given);
  const Size count = Product(sizes);
  Require(std::ranges::all_of(sizes, [](Size size) { return size > 0; }), ErrorKind::kValue,
          "the sizes of an input must be positive, but got ", sizes);
  const Geometry geometry = Geometry::RowMajor(sizes);
  auto memory = std::make_unique<NoMemory>();
  void* address = &memory->address;
  const Size bytes = BytesOf(dtype, count);
  const Tensor outside = MakeTensor(std::make_shared<Storage>(bytes.is_static() ? 0 : bytes,
                                                              Device{}, address, std::move(memory)),
                                    dtype, geometry);
  const ValueId value = recording().Read(*outside, nullptr);

  const auto storage = std::make_shared<Storage>(bytes, Device{});
  recording().Adopt(storage);
  leaves_.push_back({value, MakeTensor(storage, dtype, geometry)});
  recording().Write(*leaves_.back().tensor, value, nullptr);
  return MakeTensor(storage, dtype, geometry);
}

int Tracer::Argument(std::string name, runtime::Structure structure) {
  call_.arguments.push_back({std::move(name), std::move(structure)});
  return Add({TracedCall::Step::Kind::kArgument, static_cast<int>(call_.arguments.size() - 1)});
}

int Tracer::Output(const Tensor& given) {
  if (HasPendingSize(*given)) {
    const ValueId count = recording().Read(*given->bounded->bounded_size->count, nullptr);
    Fail(ErrorKind::kRuntime,
         "the sizes of a program's results must follow from those of its inputs, but one depends "
         "on the values that are selected",
         At(FirstLineWith(recording().trace(), count)), "; return the mask instead");
  }
  const Tensor tensor = Resolved(given);
  outputs_.push_back(
      {recording().Read(*tensor, nullptr), Geometry::RowMajor(tensor->sizes()).Layout()});
  return Add({TracedCall::Step::Kind::kTensor, static_cast<int>(outputs_.size() - 1)});
}

int Tracer::Add(TracedCall::Step step) {
  recording();
  RequireSteps(step.operands);
  call_.steps.push_back(std::move(step));
  return static_cast<int>(call_.steps.size() - 1);
}

void Tracer::Finish(std::vector<int> results, Dims updated, runtime::RandomState random,
                    int64_t draws) {
  RequireSteps(results);
  size_t tensor_count = 0;
  for (const auto& [name, structure] : call_.arguments) {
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
    call_.written.push_back({Source::Kind::kInput, i});
  }
  call_.results = std::move(results);
  call_.updated = std::move(updated);
  call_.random = random;
  call_.draws = draws;
}

const SourceLine* FirstLineWith(const Trace& trace, ValueId value) {
  for (const Trace::Op& op : trace.ops) {
    if (op.line != nullptr && (op.operands.contains(value) || op.results.contains(value)))
      return op.line;
  }
  return nullptr;
}

runtime::Array OnHost(const TracedWeight& weight) {
  const auto& [storage, dtype] = weight;
  const runtime::Array whole{
      dtype, {storage->CountOf(dtype).value()}, storage->device(), {storage, storage->data()}};
  return whole.To(Device{});
}

}  // namespace lamina::frontend
