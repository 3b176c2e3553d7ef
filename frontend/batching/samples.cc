#include "frontend/batching/samples.h"

#include "frontend/autograd/history.h"
#include "frontend/batching/layer.h"
#include "frontend/dispatch/dispatch.h"
#include "frontend/dispatch/views.h"
#include "frontend/forward_ad/tangents.h"
#include "frontend/modes.h"
#include "ir/ops/elementwise.h"
#include "ir/ops/reductions.h"
#include "runtime/base/size_oracle.h"

namespace lamina::frontend {
namespace {

// A gradient crosses the border of a level the other way.
class BorderNode : public Node {
 public:
  BorderNode(const Tensor& input, std::shared_ptr<VmapLevel> level, bool enters)
      : Node({GradientEdge(input)}), level_(std::move(level)), enters_(enters) {}
  std::string name() const override { return enters_ ? "VmapInputBackward" : "VmapOutputBackward"; }
  Tensors Backward(Tensors grads, const NeedsGrad& /*needs*/) override {
    return {enters_ ? level_->Leave(grads.front()) : level_->Enter(grads.front())};
  }
  bool is_predictable() const override { return true; }

 private:
  std::shared_ptr<VmapLevel> level_;
  bool enters_;
};

bool IsTracked(const Tensor& tensor) { return CurrentModes().grad_enabled && RequiresGrad(tensor); }

Tensor OnBatch(Batch batch, Size bytes, const TensorImpl& like, const Geometry& geometry) {
  std::shared_ptr<Storage> storage = batch.memory;
  if (!batch.levels.empty()) {
    storage = std::make_shared<Storage>(bytes, like.device());
    storage->is_reinterpreted = like.storage->is_reinterpreted;
    storage->batch = std::make_unique<Batch>(std::move(batch));
  }
  Tensor tensor = MakeTensor(std::move(storage), like.dtype(), geometry);
  tensor->hides_writes = like.hides_writes;
  return tensor;
}

// A tensor as the function that is mapped gets it.
struct Argument {
  Tensor sample;
  bool is_copy = false;
  int64_t epoch = 0;
  int64_t write_count = 0;

  // A write under another `vmap` is counted only on the memory, which an input may share.
  const Storage& watched() const {
    return is_copy ? *sample->storage->batch->memory : *sample->storage;
  }
};

}  // namespace

VmapLevel::VmapLevel(Size size, Randomness randomness)
    : size_(size), randomness_(randomness), outer_(CurrentModes().batch_level) {
  InstallLayer(Layer::kBatching, BatchingLayer);
}

bool VmapLevel::Batches(const TensorImpl& tensor) const {
  return std::ranges::any_of(LevelsOf(tensor),
                             [&](const auto& level) { return level.get() == this; });
}

bool VmapLevel::HasInputIn(const Storage& storage) const {
  return is_open_ && std::ranges::any_of(*inputs_, [&](const Tensor& input) {
           return input->storage.get() == &storage;
         });
}

Tensors VmapLevel::Map(const Tensors& inputs,
                       const std::function<Tensors(const Tensors&)>& function) {
  std::vector<Argument> arguments;
  Tensors samples;
  for (const Tensor& input : inputs) {
    // A choice moves to other memory when the graph runs, and its samples would stay behind.
    const Tensor source = input->storage->users ? Apply(ir::kClone, {input}).front() : input;
    Argument& argument = arguments.emplace_back(samples.emplace_back(Enter(source)));
    argument.is_copy = argument.sample->storage->batch->memory.get() != &input->storage->memory();
    argument.epoch = argument.sample->epoch;
    argument.write_count = argument.watched().write_count;
  }
  const Override given(inputs_, &inputs);
  const Override open(is_open_, true);
  const Override innermost(CurrentModes().batch_level, this);
  Tensors results = function(samples);
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Argument& argument = arguments[i];
    const Tensor& sample = argument.sample;
    if (!Batches(*sample) || argument.watched().write_count == argument.write_count) continue;
    const bool has_new_history = sample->epoch != argument.epoch;
    if (!argument.is_copy && !has_new_history && !HasTangent(*sample)) continue;
    const Override grad_mode(CurrentModes().grad_enabled, has_new_history);
    WriteBack(inputs[i], Leave(sample), argument.is_copy);
  }
  for (Tensor& result : results) result = Leave(result);
  return results;
}

Tensor VmapLevel::Enter(const Tensor& tensor) {
  Require(tensor->rank() > 0 && AreEqual(tensor->sizes().front(), size_) && !Batches(*tensor),
          ErrorKind::kRuntime, "vmap: expected a tensor with ", size_,
          " samples along its first dimension, but got ", tensor->type());
  const Tensor sample = Hide(tensor);
  sample->storage->batch->is_borrowed = true;
  if (IsTracked(tensor))
    SetHistory(sample, std::make_shared<BorderNode>(tensor, shared_from_this(), /*enters=*/true));
  return WithTangentsOf(tensor, sample, [&](const Tensor& tangent) { return Enter(tangent); });
}

Tensor VmapLevel::Leave(const Tensor& tensor) {
  if (!Batches(*tensor)) {
    Shape shape = tensor->sizes();
    shape.insert(shape.begin(), size_);
    return Expand(tensor, shape);
  }
  // A later write to the result would not reach the history or the tangent of the input.
  if (tensor->storage->batch->is_borrowed && (IsTracked(tensor) || HasTangent(*tensor)))
    return Leave(Apply(ir::kClone, {tensor}).front());
  const Tensor all = Show(tensor);
  if (IsTracked(tensor))
    SetHistory(all, std::make_shared<BorderNode>(tensor, shared_from_this(), /*enters=*/false));
  return WithTangentsOf(tensor, all, [&](const Tensor& tangent) { return Leave(tangent); });
}

Tensor VmapLevel::Hide(const Tensor& tensor) {
  const int64_t item_size = ItemSize(tensor->dtype());
  Batch batch = tensor->storage->batch ? *tensor->storage->batch : Batch{tensor->storage};
  Geometry geometry = tensor->geometry;
  batch.levels.push_back(shared_from_this());
  batch.strides.push_back(geometry.strides.front() * item_size);
  geometry.sizes.erase(geometry.sizes.begin());
  geometry.strides.erase(geometry.strides.begin());
  const Size bytes = (geometry.offset + geometry.span()) * item_size;
  return OnBatch(std::move(batch), bytes, *tensor, geometry);
}

Tensor VmapLevel::Show(const Tensor& tensor) const {
  Batch batch = *tensor->storage->batch;
  const auto level =
      std::ranges::find_if(batch.levels, [&](const auto& each) { return each.get() == this; });
  const Size* bytes = batch.strides.begin() + (level - batch.levels.begin());
  const std::optional<Size> stride = DivideEvenly(*bytes, ItemSize(tensor->dtype()));
  Require(stride.has_value(), ErrorKind::kRuntime, "vmap: samples that lie ", *bytes,
          " bytes apart cannot be seen as ", tensor->dtype());
  const Size size = tensor->storage->size() + (size_ == 0 ? 0 : (size_ - 1) * *bytes);
  batch.strides.erase(bytes);
  batch.levels.erase(level);
  Geometry geometry = tensor->geometry;
  geometry.sizes.insert(geometry.sizes.begin(), size_);
  geometry.strides.insert(geometry.strides.begin(), stride.value_or(0));
  return OnBatch(std::move(batch), size, *tensor, geometry);
}

Tensor VmapLevel::Sum(const Tensor& samples) {
  return Apply(ir::kSum, {Leave(samples)}, {Dims{0}, 0}).front();
}

Tensor VmapLevel::Repeat(const Tensor& value) { return Enter(Leave(value)); }

void WriteBack(const Tensor& target, const Tensor& source, bool is_copy) {
  const Override uncounted(target->hides_writes, target->hides_writes || !is_copy);
  CopyInto(target, source);
}

Tensor ShowAllSamples(Tensor tensor) {
  while (tensor->storage->batch) tensor = AsVmapLevel(*LevelsOf(*tensor).back()).Show(tensor);
  return tensor;
}

}  // namespace lamina::frontend
