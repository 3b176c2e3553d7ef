#include "frontend/autograd/node.h"

#include "frontend/capture/tape.h"
#include "frontend/dispatch/dispatch.h"
#include "runtime/profiler.h"

namespace lamina::frontend {

Node::Node(std::vector<Edge> inputs) : inputs_(std::move(inputs)) {
  static constinit int64_t node_count = 0;
  sequence_ = ++node_count;
  const Modes& modes = CurrentModes();
  if (modes.tape != nullptr) capture_ = modes.tape->capture();
  if (modes.tape != nullptr || modes.detect_anomaly || runtime::IsProfiling()) {
    line_ = CurrentLineInLayer();
  }
}

// A long chain is freed in a loop, since recursion would overflow the stack.
Node::~Node() {
  std::vector<Edge> doomed = std::move(inputs_);
  while (!doomed.empty()) {
    const std::shared_ptr<Node> node = std::move(doomed.back().node);
    doomed.pop_back();
    if (node.use_count() != 1 || node->inputs_.empty()) continue;
    std::ranges::move(node->inputs_, std::back_inserter(doomed));
    node->inputs_.clear();
  }
}

SavedTensor::SavedTensor(const Tensor& tensor, Layout layout) {
  if (tensor->is_number()) {
    alias_ = tensor;
    return;
  }
  if (SavedTensorHooks* hooks = CurrentModes().saved_tensor_hooks) {
    unpack_ = hooks->Pack(tensor);
    return;
  }
  alias_ = Detach(tensor);
  Storage& storage = *tensor->storage;
  version_ = storage.TotalVersion();
  ++storage.saved_count;
  // A choice's copy is as good for a gradient, so the alias does not move to the chosen memory.
  if (storage.users) storage.users->tensors.pop_back();
  if (layout == Layout::kAsGiven || storage.pending.tape == nullptr || storage.batch) return;
  if (!storage.saves) storage.saves = std::make_unique<Storage::Saves>(0, tensor->geometry);
  is_counted_ = storage.saves->geometry.SameElements(tensor->geometry);
  if (is_counted_) ++storage.saves->count;
}

SavedTensor& SavedTensor::operator=(SavedTensor&& other) noexcept {
  std::swap(alias_, other.alias_);
  std::swap(unpack_, other.unpack_);
  std::swap(version_, other.version_);
  std::swap(is_counted_, other.is_counted_);
  return *this;
}

SavedTensor::~SavedTensor() {
  if (!alias_ || alias_->is_number()) return;
  --alias_->storage->saved_count;
  if (is_counted_) --alias_->storage->saves->count;
}

Tensor SavedTensor::Unpack(const Node& owner, const Edge& history) const {
  if (alias_ && alias_->is_number()) return alias_;
  // On a copy, since what it runs may release the owner.
  Tensor tensor = unpack_ ? Detach(std::function(unpack_)()) : UnpackAlias(owner);
  if (CurrentModes().grad_enabled) tensor->history = history;
  return tensor;
}

Tensor SavedTensor::UnpackAlias(const Node& owner) const {
  const Storage& storage = *alias_->storage;
  const auto original = storage.original ? storage.original->storage.lock() : nullptr;
  const int64_t version =
      storage.TotalVersion() + (original ? original->version - storage.original->version : 0);
  if (version != version_) {
    Fail(ErrorKind::kRuntime,
         "one of the variables needed for gradient computation has been modified by an inplace "
         "operation: ",
         alias_->type(), ", saved by ", owner.name(), At(owner.line()), ", is at version ", version,
         "; expected version ", version_);
  }
  Tensor tensor = Detach(alias_);
  if (is_counted_ && storage.saves->actual_strides) {
    // Gradients take their strides from this tensor, so it must show those of eager mode. The copy
    // is on a tape, as the pass through any compiled call is, and the compiler removes it.
    tensor->geometry.strides = *storage.saves->actual_strides;
    const Tensor as_saved = NewTensor(alias_->dtype(), alias_->geometry, alias_->device());
    CopyInto(as_saved, std::exchange(tensor, as_saved));
  }
  return tensor;
}

void FailReleased(const Node& node) {
  Fail(ErrorKind::kRuntime, "Trying to backward through the graph a second time, but what ",
       node.name(), At(node.line()),
       " saved has been freed. Pass retain_graph=True to the first backward pass.");
}

}  // namespace lamina::frontend
