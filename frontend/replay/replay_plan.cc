#include "frontend/replay/replay_plan.h"

#include <algorithm>

#include "frontend/capture/host_access.h"
#include "runtime/base/counters.h"

namespace lamina::frontend {
namespace {

// What a number that follows a variable becomes when that goes from one value to another.
uint64_t Moved(uint64_t number, Number from, Number to) {
  return from.is_float() ? to.bits() : number + (to.bits() - from.bits());
}

bool MovesWith(uint64_t before, uint64_t after, Number from, Number to) {
  return (!from.is_float() || before == from.bits()) && Moved(before, from, to) == after;
}

int64_t ShiftOf(const Outside& outside, int storage) {
  return storage < std::ssize(outside.shifts) ? outside.shifts[storage] : 0;
}

void Execute(const ReplayPlan& plan, const ReplayPlan::Run& run, const Outside& outside,
             std::span<const Number> values) {
  SmallVector<void*, 64> addresses;
  for (const auto& [position, offset] : run.buffers) {
    const Storage& storage = *outside.storages[position];
    addresses.push_back(storage.AddressOf(offset + ShiftOf(outside, position)));
  }
  std::vector<uint64_t> varied;
  if (!run.varying.empty()) varied = run.numbers;
  for (const auto& [number, variable] : run.varying)
    varied[number] = Moved(varied[number], plan.variables[variable].value, values[variable]);
  std::vector<std::shared_ptr<runtime::PreparedWeights>> prepared;
  for (const int weight : run.executable->weights()) {
    const auto [position, offset] = run.buffers[weight];
    const bool is_written =
        std::ranges::binary_search(plan.writes, position, {}, &ReplayPlan::Writes::storage);
    prepared.push_back(is_written ? nullptr : outside.storages[position]->Prepared());
  }
  std::optional<Unlocked> unlocked;
  if (!plan.is_brief) unlocked.emplace();
  run.executable->Run(addresses, run.varying.empty() ? run.numbers : varied, prepared);
}

void DropGradients(const ReplayPlan& plan, Outside& outside) {
  for (const auto& [owner, grad] : plan.dropped) {
    outside.tensors[owner]->grad = outside.tensors[grad] = nullptr;
    outside.storages[plan.precondition.storage_of(grad)] = nullptr;
  }
}

// The call drops these before anything can fail, and never reads their values. So any will do.
void RestoreGradients(const ReplayPlan& plan, const Outside& outside) {
  for (const auto& [owner, grad] : plan.dropped) {
    TensorImpl& tensor = *outside.tensors[owner];
    if (tensor.grad) continue;
    const Geometry& geometry = plan.precondition.geometry_of(grad);
    tensor.grad =
        AllocateZeros(tensor.dtype(), {geometry.sizes, geometry.strides}, tensor.device());
  }
}

void CountWrites(const ReplayPlan& plan, const Outside& outside) {
  for (const auto& [storage, version, write_count] : plan.writes) {
    outside.storages[storage]->version += version;
    outside.storages[storage]->write_count += write_count;
  }
}

void ApplyEffects(const ReplayPlan& plan, Outside& outside) {
  for (const int storage : plan.reinterpreted) outside.storages[storage]->is_reinterpreted = true;
  Tensors& tensors = outside.tensors;
  for (const ReplayPlan::NewTensor& form : plan.new_tensors) {
    Tensor tensor = MakeTensor(outside.storages[form.storage], form.dtype, form.geometry);
    tensor->geometry.offset += ShiftOf(outside, form.storage) / ItemSize(form.dtype);
    tensor->wants_grad = form.wants_grad;
    tensor->hides_writes = form.hides_writes;
    tensor->is_frozen_view = form.is_frozen_view;
    if (form.base != ReplayPlan::kNone) {
      tensor->base = tensors[form.base];
      tensor->epoch = tensor->base->epoch;
    }
    tensors.push_back(std::move(tensor));
  }
  for (const auto& [owner, grad] : plan.assigned)
    tensors[owner]->grad = grad == ReplayPlan::kNone ? nullptr : tensors[grad];
}

}  // namespace

bool ReplayPlan::Takes(std::span<const Number> values) const {
  if (values.size() != variables.size()) return false;
  for (size_t i = 0; i < values.size(); ++i) {
    const auto [value, leader] = variables[i];
    const bool fits = leader == kNone ? values[i] == value
                                      : MovesWith(value.bits(), values[i].bits(),
                                                  variables[leader].value, values[leader]);
    if (!fits || values[i].dtype() != value.dtype()) return false;
  }
  return true;
}

bool ReplayPlan::LearnVariables(const ReplayPlan& earlier) {
  const auto have_same_form = [](const Run& a, const Run& b) {
    return a.executable == b.executable && a.numbers.size() == b.numbers.size();
  };
  const auto type_of = [](const Variable& variable) { return variable.value.dtype(); };
  if (!std::ranges::equal(variables, earlier.variables, {}, type_of, type_of) ||
      !std::ranges::equal(runs, earlier.runs, have_same_form)) {
    return false;
  }
  // Variables that have moved alike cannot be told apart, so they must go on doing so.
  const auto leader_of = [&](uint64_t before, uint64_t after) {
    for (int i = 0; i < std::ssize(variables); ++i) {
      if (MovesWith(before, after, earlier.variables[i].value, variables[i].value)) return i;
    }
    return kNone;
  };
  for (size_t i = 0; i < variables.size(); ++i) {
    const uint64_t before = earlier.variables[i].value.bits();
    const uint64_t after = variables[i].value.bits();
    if (before != after) variables[i].leader = leader_of(before, after);
  }
  for (size_t i = 0; i < runs.size(); ++i) {
    for (size_t number = 0; number < runs[i].numbers.size(); ++number) {
      const uint64_t before = earlier.runs[i].numbers[number];
      if (before == runs[i].numbers[number]) continue;
      const int leader = leader_of(before, runs[i].numbers[number]);
      if (leader == kNone) return false;
      runs[i].varying.emplace_back(number, leader);
    }
  }
  return true;
}

std::optional<Tensors> ReplayPlan::Replay(Outside outside, std::span<const Number> values) const {
  const size_t first_new = outside.storages.size();
  outside.storages.resize(first_new + new_storages.size());
  outside.storages.insert(outside.storages.end(), constants.begin(), constants.end());
  try {
    for (const Run& check : std::span(runs).first(runs.size() - 1))
      Execute(*this, check, outside, values);
  } catch (const Error&) {
    return std::nullopt;
  }
  DropGradients(*this, outside);
  try {
    for (size_t i = 0; i < new_storages.size(); ++i) {
      const NewStorage& form = new_storages[i];
      auto storage = std::make_shared<Storage>(form.bytes, form.device);
      storage->follows_data = form.follows_data;
      storage->Allocate();
      outside.storages[first_new + i] = std::move(storage);
    }
    Count(Counter::kGraphsRun);
    if (writes_early) CountWrites(*this, outside);
    Execute(*this, runs.back(), outside, values);
  } catch (const Error&) {
    // A GPU reports an error once, and it may be that of an earlier call.
    if (uses_gpu) throw;
    outside.storages.resize(first_new);
    RestoreGradients(*this, outside);
    return std::nullopt;
  }
  if (!writes_early) CountWrites(*this, outside);
  for (const Writes& write : writes) outside.storages[write.storage]->ForgetPrepared();
  ApplyEffects(*this, outside);
  Tensors tensors;
  tensors.reserve(results.size());
  for (const int result : results) tensors.push_back(outside.tensors[result]);
  return tensors;
}

}  // namespace lamina::frontend
