#include "frontend/replay/recorder.h"

#include <algorithm>

#include "frontend/capture/run.h"
#include "runtime/base/text.h"

namespace lamina::frontend {
namespace {

constexpr int kNone = ReplayPlan::kNone;
constexpr std::string_view kUnknownMemory =
    "it uses memory that no guard covers, such as the copy of a constant on another device";

}  // namespace

Recorder::Recorder(Tensors given, std::span<const Number> variables)
    : Recorder(Outside::Of(std::move(given))) {
  for (const Number value : variables) plan_.variables.push_back({value});
}

Recorder::Recorder(const Outside& outside) : plan_{.precondition = Precondition(outside)} {
  for (const auto& storage : outside.storages) {
    positions_[storage.get()] = static_cast<int>(storages_.size());
    storages_.push_back({storage, storage->version, storage->write_count});
  }
  for (const Tensor& tensor : outside.tensors) {
    positions_.try_emplace(tensor.get(), tensors_.size());
    tensors_.push_back(tensor);
    if (const std::string_view obstacle = ObstacleIn(tensor); !obstacle.empty())
      Decline(Str("it can reach a tensor that ", obstacle));
  }
  for (const Tensor& tensor : outside.tensors) {
    const auto found = positions_.find(tensor->grad.get());
    if (tensor->grad && found == positions_.end()) Decline("a gradient has a gradient");
    gradients_.push_back(found == positions_.end() ? kNone : found->second);
  }
}

void Recorder::Decline(std::string_view reason, const SourceLine* line) {
  if (!reason_.empty()) return;
  reason_ = reason;
  line_ = line;
}

int Recorder::PositionOf(const std::shared_ptr<Storage>& storage) const {
  const auto found = positions_.find(storage.get());
  return found == positions_.end() ? kNone : found->second;
}

void Recorder::NoteInput(const void* address, const std::shared_ptr<Storage>& storage,
                         int64_t offset) {
  const int position = PositionOf(storage);
  // One that the call has made from Python's data is the same on every call.
  if (position == kNone && (storage->serial() < first_storage_ || storage->IsShared()))
    Decline(kUnknownMemory, CurrentLine());
  if (reason_.empty())
    inputs_[address] = {position == kNone ? storage : nullptr, {position, offset}};
}

void Recorder::Note(std::shared_ptr<const runtime::Executable> executable,
                    const RunArguments& arguments) {
  Noted& run = runs_.emplace_back(std::move(executable));
  for (const void* address : arguments.addresses) run.inputs.push_back(inputs_.at(address));
  run.numbers = arguments.numbers;
}

void Recorder::NoteCheck(std::shared_ptr<const runtime::Executable> executable,
                         const RunArguments& arguments) {
  if (has_run_) Decline("it runs more than one graph");
  if (reason_.empty()) Note(std::move(executable), arguments);
}

void Recorder::NoteFallibleOps(const Trace& trace) {
  const auto is_on_gpu = [](const ir::TensorType& type) {
    return type.device.value_or(Device{}).is_cuda();
  };
  plan_.uses_gpu = std::ranges::any_of(trace.types, is_on_gpu);
  for (const Trace::Op& op : trace.ops) {
    if (op.def->has_effect) Decline(Str("`", op.def->name, "` cannot be run twice"), op.line);
    if (plan_.uses_gpu && op.can_fail && std::ranges::none_of(op.operands, [&](ValueId operand) {
          return is_on_gpu(trace.types[operand]);
        })) {
      Decline("an op that can raise on the CPU is in a graph for a GPU", op.line);
    }
  }
}

// A failed replay is traced again to raise its error, so it must not have written anything.
void Recorder::NoteEarlyWrites(const Trace& trace) {
  const auto first = std::ranges::find_if(trace.safepoints, [&](const Trace::Safepoint& safepoint) {
    return std::ranges::any_of(safepoint.stores, [&](const Trace::Safepoint::Store& store) {
      return trace.outputs[store.output].overwrite.has_value();
    });
  });
  plan_.writes_early = first != trace.safepoints.end();
  if (!plan_.writes_early || plan_.uses_gpu) return;
  for (const Trace::Op& op : std::span(trace.ops).subspan(first->op)) {
    if (op.can_fail) Decline("an op that can raise follows a write to a tensor", op.line);
  }
}

void Recorder::NoteOutput(const std::shared_ptr<Storage>& storage, bool is_overwritten) {
  if (!is_overwritten) {
    positions_[storage.get()] = static_cast<int>(storages_.size());
    storages_.push_back({storage});
    plan_.new_storages.push_back({storage->bytes(), storage->device(), storage->follows_data});
  }
  const int position = PositionOf(storage);
  if (position == kNone)
    return Decline("it writes to a tensor that it has made from Python's data");
  if (is_overwritten) plan_.precondition.NoteWritten(position);
  outputs_.push_back({position});
}

void Recorder::NoteGraph(std::shared_ptr<const runtime::Executable> executable, const Trace& trace,
                         const RunArguments& arguments,
                         std::span<const std::shared_ptr<Storage>> outputs) {
  if (std::exchange(has_run_, true)) Decline("it runs more than one graph");
  NoteFallibleOps(trace);
  NoteEarlyWrites(trace);
  plan_.has_loop = std::ranges::find(trace.ops, &kLoopStart, &Trace::Op::def) != trace.ops.end();
  plan_.is_brief = IsBrief(trace);
  if (!reason_.empty()) return;
  Note(std::move(executable), arguments);
  for (size_t i = 0; i < outputs.size(); ++i)
    NoteOutput(outputs[i], trace.outputs[i].overwrite.has_value());
  for (int i = 0; i < std::ssize(storages_); ++i) {
    const Known& before = storages_[i];
    const std::shared_ptr<Storage> now = before.storage.lock();
    if (now && now->write_count != before.write_count) {
      plan_.writes.push_back(
          {i, now->version - before.version, now->write_count - before.write_count});
    }
  }
  for (int i = 0; i < std::ssize(gradients_); ++i) {
    const int grad = gradients_[i];
    if (grad != kNone && storages_[plan_.precondition.storage_of(grad)].storage.expired())
      plan_.dropped.push_back({i, grad});
  }
}

void Recorder::FinishRuns() {
  inputs_.clear();
  std::vector<std::shared_ptr<Storage>>& constants = plan_.constants;
  for (const Noted& noted : runs_) {
    ReplayPlan::Run& run = plan_.runs.emplace_back(noted.executable);
    run.numbers = noted.numbers;
    for (const auto& [constant, place] : noted.inputs) {
      run.buffers.push_back(place);
      if (!constant) continue;
      auto found = std::ranges::find(constants, constant);
      if (found == constants.end()) found = constants.insert(found, constant);
      run.buffers.back().storage = static_cast<int>(storages_.size() + (found - constants.begin()));
    }
  }
  std::ranges::copy(outputs_, std::back_inserter(plan_.runs.back().buffers));
  runs_.clear();
  if (std::ranges::any_of(constants, [](const auto& each) { return each.use_count() > 1; }))
    Decline("it keeps a tensor that it has made from Python's data, or copied to another device");
}

int Recorder::PositionOf(const Tensor& tensor) {
  if (!tensor) return kNone;
  if (const auto found = positions_.find(tensor.get()); found != positions_.end())
    return found->second;
  if (const std::string_view obstacle = ObstacleIn(tensor); !obstacle.empty())
    Decline(Str("it leaves a tensor that ", obstacle));
  if (tensor->grad) Decline("it leaves a new tensor that has a gradient");
  const int storage = PositionOf(tensor->storage);
  if (storage == kNone) Decline("it leaves a tensor that its graph does not compute");
  if (!reason_.empty()) return kNone;
  const int base = PositionOf(tensor->base);
  plan_.new_tensors.push_back({storage, tensor->dtype(), tensor->geometry, base, tensor->wants_grad,
                               tensor->hides_writes, tensor->is_frozen_view});
  const size_t position = gradients_.size() + plan_.new_tensors.size() - 1;
  return positions_[tensor.get()] = static_cast<int>(position);
}

void Recorder::FinishGradients() {
  for (int i = 0; i < std::ssize(tensors_); ++i) {
    const Tensor tensor = tensors_[i].lock();
    if (!tensor) continue;
    if (!plan_.precondition.IsUnchanged(i, tensor) ||
        PositionOf(tensor->storage) != plan_.precondition.storage_of(i)) {
      Decline("it changes the memory, history, hooks or `requires_grad` of a tensor from outside");
    }
    const int grad = PositionOf(tensor->grad);
    if (grad != gradients_[i]) plan_.assigned.push_back({i, grad});
  }
}

void Recorder::FinishStorages() {
  const int first_new = static_cast<int>(storages_.size() - plan_.new_storages.size());
  for (int i = 0; i < std::ssize(storages_); ++i) {
    const std::shared_ptr<Storage> storage = storages_[i].storage.lock();
    if (!storage || !storage->is_reinterpreted) continue;
    plan_.reinterpreted.push_back(i);
    // Whether a view as a wider dtype exists depends on the offset.
    if (i < first_new) plan_.precondition.Pin(i);
  }
}

std::optional<ReplayPlan> Recorder::Finish(const Tensors& results) {
  if (!std::exchange(has_run_, false)) Decline("it runs no graph");
  if (!plan_.precondition.HasSameSettings()) Decline("it changes the grad mode or autocast");
  if (!reason_.empty()) return std::nullopt;
  FinishGradients();
  FinishStorages();
  // A replay that stops midway could not tell which gradients to assign.
  if (plan_.writes_early && !plan_.assigned.empty())
    Decline("it assigns gradients, and writes to a tensor before a loop or a wait for a GPU");
  for (const Tensor& result : results) plan_.results.push_back(PositionOf(result));
  FinishRuns();
  if (!reason_.empty()) return std::nullopt;
  return std::move(plan_);
}

}  // namespace lamina::frontend
