#include "frontend/batching/layer.h"

#include <ranges>

#include "frontend/batching/samples.h"
#include "frontend/capture/tape.h"
#include "frontend/dispatch/tensor_builder.h"
#include "frontend/dispatch/views.h"
#include "ir/ops/batching.h"
#include "ir/ops/creation.h"
#include "ir/ops/elementwise.h"

namespace lamina::frontend {
namespace {

bool Contains(const BatchLevels& levels, const std::shared_ptr<BatchLevel>& level) {
  return std::ranges::find(levels, level) != levels.end();
}

void AddLevels(BatchLevels& levels, const BatchLevels& more) {
  for (const auto& level : more) {
    if (!Contains(levels, level)) levels.push_back(level);
  }
}

Size SampleCount(const BatchLevels& levels) {
  Size count = 1;
  for (const auto& level : levels) count *= AsVmapLevel(*level).size();
  return count;
}

// Uninitialized. `geometry` is dense, and one sample lies after the other.
Tensor NewSamples(DType dtype, const Geometry& geometry, Device device, const BatchLevels& levels) {
  Geometry all = geometry;
  Size stride = geometry.count();
  for (const auto& level : levels | std::views::reverse) {
    all.sizes.insert(all.sizes.begin(), AsVmapLevel(*level).size());
    all.strides.insert(all.strides.begin(), stride);
    stride *= all.sizes.front();
  }
  Tensor tensor = NewTensor(dtype, all, device);
  for (const auto& level : levels) tensor = AsVmapLevel(*level).Hide(tensor);
  return tensor;
}

// The two have one shape, and the target has every level of the value.
void CopySamples(Tensor target, Tensor value) {
  while (target->storage->batch) {
    const VmapLevel& level = AsVmapLevel(*LevelsOf(*target).back());
    Tensor shown = level.Show(target);
    value = level.Batches(*value) ? level.Show(value) : Expand(value, shown->sizes());
    target = std::move(shown);
  }
  CopyInto(target, value);
}

bool MayGain(const Storage& storage, const VmapLevel& level) {
  for (const VmapLevel* open = CurrentModes().batch_level; open != nullptr; open = open->outer()) {
    if (open->HasInputIn(storage)) return false;
  }
  return level.Contains(storage) && !storage.IsShared() &&
         !(storage.batch && storage.batch->is_borrowed);
}

// Before a write of values that differ between the samples of these levels. In a loop, each sample
// would have its own copy of a tensor that the function has made, so now it gets one.
void GainLevels(const Tensor& target, const BatchLevels& wanted) {
  Storage& storage = *target->storage;
  BatchLevels levels = LevelsOf(*target);
  const size_t known = levels.size();
  AddLevels(levels, wanted);
  if (levels.size() == known) return;
  for (const auto& level : levels | std::views::drop(known)) {
    Require(MayGain(storage, AsVmapLevel(*level)), ErrorKind::kRuntime,
            "vmap: inplace arithmetic(self, *extra_args) is not possible here, because the values "
            "differ between samples, and all samples share the ",
            target->type(), " that is written to. Pass it to vmap too, or compute a new tensor");
  }
  Tape* tape = CurrentModes().tape;
  if (tape != nullptr && tape->InSpeculativeTrace() && tape->IsBeforeScope(storage))
    tape->Break("it writes the samples of vmap into a tensor from outside it");
  const DType dtype = target->dtype();
  const Geometry flat = Geometry::RowMajor({storage.CountOf(dtype)});
  const Tensor copies = NewSamples(dtype, flat, storage.device(), levels);
  if (target->geometry.count() != flat.count())
    CopySamples(copies, MakeTensor(target->storage, dtype, flat));
  copies->storage->batch->memory->version = 0;
  storage.version = storage.TotalVersion();
  storage.batch = std::make_unique<Batch>(*copies->storage->batch);
  storage.follows_data = false;
}

// Whether the value can become a result as it is: it is all of a new storage, and laid out right.
bool IsLaidOut(const TensorImpl& value, const Geometry& geometry, const BatchLevels& levels,
               int64_t first_storage) {
  const Storage& memory = value.storage->memory();
  const Size bytes = geometry.count() * ItemSize(value.dtype());
  return LevelsOf(value).size() == levels.size() && memory.serial() > first_storage &&
         value.geometry.SameElements(geometry) && value.storage->size() == bytes &&
         memory.size() == bytes * SampleCount(levels) &&
         !(value.storage->batch && value.storage->batch->strides.contains(0));
}

ir::Signature SignatureOf(const OpForm& form) {
  return {*form.op, ir::RefsTo(form.operand_types), form.attrs};
}

Tensors ApplyRule(const OpForm& form, const Tensors& operands, VmapLevel& level) {
  TensorBuilder builder;
  ir::Values values;
  for (const Tensor& operand : operands)
    values.push_back(builder.Wrap(level.Batches(*operand) ? level.Show(operand) : operand));
  const ir::Signature sample = SignatureOf(form);
  Tensors results = builder.Unwrap(
      ir::ApplyBatched({{builder, *form.op, values, form.attrs}, sample, level.size()}));
  for (Tensor& result : results) result = level.Hide(result);
  return results;
}

// The open levels whose samples get different numbers. Raises if any of them allows none.
BatchLevels LevelsOfDraw(const OpCall& call, const BatchLevels& batched) {
  Require(std::ranges::all_of(batched, &BatchLevel::is_open), ErrorKind::kRuntime, call.op.name,
          ": the samples of vmap cannot get random numbers after it has returned");
  BatchLevels levels;
  for (VmapLevel* level = CurrentModes().batch_level; level != nullptr; level = level->outer()) {
    Require(level->randomness() != Randomness::kError, ErrorKind::kRuntime,
            "vmap: called random operation while in randomness error mode. Pass "
            "randomness='same' or 'different', or call ",
            call.op.name, " outside vmap");
    if (level->randomness() == Randomness::kDifferent) levels.push_back(level->shared_from_this());
  }
  return levels;
}

// Each sample reads its own stretch of the stream of random numbers.
Tensors DrawForEachSample(const OpCall& call, const BatchLevels& levels) {
  const Override drawn(CurrentModes().batch_level, nullptr);
  TensorBuilder builder;
  ir::Value position = builder.Wrap(call.operands.front());
  constexpr int64_t kStretch = int64_t{1} << 36;
  ir::Value distance = builder.Constant(kStretch);
  for (const auto& each : levels) {
    VmapLevel& level = AsVmapLevel(*each);
    const Tensor sample = level.Hide(builder.Unwrap(ir::Iota(position, level.size())));
    position = position + (builder.Wrap(sample) * distance);
    distance = distance * ir::SizeValue(position, level.size());
  }
  Tensors operands = call.operands;
  operands.front() = builder.Unwrap(position);
  return Apply(call.op, std::move(operands), call.attrs);
}

// The values of the results, in any layout and with any of the levels.
Tensors Compute(const OpCall& call, const BatchLevels& batched, const BatchLevels& drawn) {
  const OpForm& form = call.resolution->form;
  if (!drawn.empty()) {
    return call.op.is_random ? DrawForEachSample(call, drawn)
                             : ExpandOn(call.op, call.operands, form.attrs);
  }
  if (batched.empty()) return Apply(call.op, call.operands, call.attrs);
  if (ir::RunsAsParts(SignatureOf(form))) return ExpandOn(call.op, call.operands, form.attrs);
  return ApplyRule(form, call.operands, AsVmapLevel(*batched.back()));
}

}  // namespace

void BatchingLayer(OpCall& call) {
  Resolution& resolution = *call.resolution;
  if (!resolution.draws) resolution.draws = ir::Draws(SignatureOf(resolution.form));
  BatchLevels batched;
  for (const Tensor& operand : call.operands) AddLevels(batched, LevelsOf(*operand));
  const BatchLevels drawn = *resolution.draws ? LevelsOfDraw(call, batched) : BatchLevels{};
  BatchLevels levels = batched;
  AddLevels(levels, drawn);
  if (levels.empty() && !(call.out && call.out->storage->batch)) return call.PassOn();
  Require(!call.op.has_effect, ErrorKind::kRuntime, "vmap: ", call.op.name,
          " has an effect outside the process, so it cannot take a tensor of samples");

  Modes& modes = CurrentModes();
  const Override no_grad(modes.grad_enabled, false);
  const Override no_autocast(modes.autocast, {});
  const Override no_tangents(modes.dual_level, nullptr);
  const int64_t first_storage = Storage::NextSerial();
  Tensors values(call.results.size());
  if (SampleCount(levels) != 0) values = Compute(call, batched, drawn);

  for (const int64_t i : resolution.overwritten) {
    if (values[i]) GainLevels(call.results[i], LevelsOf(*values[i]));
  }
  for (size_t i = 0; i < values.size(); ++i) {
    Tensor& result = call.results[i];
    const Tensor& value = values[i];
    if (!result) {
      const ir::TensorType& type = resolution.form.result_types[i];
      const Geometry& geometry = resolution.result_geometries[i];
      const auto shares_memory = [&](const Tensor& other) {
        return other && &other->storage->memory() == &value->storage->memory();
      };
      if (value && IsLaidOut(*value, geometry, levels, first_storage) &&
          std::ranges::none_of(call.results, shares_memory)) {
        result = MakeTensor(value->storage, type.dtype, geometry);
        continue;
      }
      result = NewSamples(type.dtype, geometry, type.device.value_or(Device{}), levels);
    }
    if (value && value != result) CopySamples(result, value);
  }
}

}  // namespace lamina::frontend
