#include "frontend/autograd/history.h"

#include "frontend/autograd/view_nodes.h"
#include "frontend/capture/tape.h"

namespace lamina::frontend {
namespace {

// Receives a leaf's gradient, which the engine then stores or returns.
class LeafNode : public Node {
 public:
  explicit LeafNode(Tensor leaf) : Node({}), leaf_(std::move(leaf)) {
    outputs().emplace_back();
    leaf_->accumulator = this;
  }
  ~LeafNode() override { leaf_->accumulator = nullptr; }
  std::string name() const override { return "AccumulateGrad"; }
  Tensors Backward(Tensors /*grads*/, const NeedsGrad& /*needs*/) override { return {}; }
  Tensor leaf() const override { return leaf_; }

 private:
  Tensor leaf_;
};

// The engine sends the gradient on, since it must note when each input gets it.
class FanOutNode : public Node {
 public:
  FanOutNode(Tensor selector, std::vector<Edge> inputs)
      : Node(std::move(inputs)), selector_(std::move(selector)) {}
  std::string name() const override { return "ChoiceBackward"; }
  Tensors Backward(Tensors /*grads*/, const NeedsGrad& /*needs*/) override { return {}; }
  Tensor selector() const override { return selector_; }
  bool is_predictable() const override { return true; }

 private:
  Tensor selector_;
};

void Attach(const Tensor& tensor, const std::shared_ptr<Node>& node) {
  if (const Edge& old = tensor->history; old.node && tensor->retains_grad) {
    old.node->outputs()[old.output].retained_by.reset();
  }
  Node::Output& output = node->outputs().emplace_back(tensor->type());
  if (tensor->retains_grad) output.retained_by = tensor;
  if (tensor->storage->batch) output.levels = LevelsOf(*tensor);
  tensor->history = {node, static_cast<int>(node->outputs().size() - 1)};
}

// Whether an op that may yet raise lies between the making of `tensor` and a change to its hooks.
bool MayBeTakenBack(const Tensor& tensor) {
  const Tape* tape = CurrentModes().tape;
  return tape != nullptr && tape->IsBeforeFallibleOp(*tensor->storage) &&
         !tape->InSpeculativeTrace();
}

std::function<void()> Register(const Tensor& tensor, std::shared_ptr<GradientHooks>& hooks,
                               GradientHooks::mapped_type hook) {
  if (!hooks) hooks = std::make_shared<GradientHooks>();
  static constinit int64_t hook_count = 0;
  hooks->emplace(++hook_count, std::move(hook));
  if (MayBeTakenBack(tensor)) {
    const auto swap = [weak = std::weak_ptr(hooks), key = hook_count,
                       saved = std::make_shared<GradientHooks::node_type>()] {
      const auto alive = weak.lock();
      if (alive) alive->insert(std::exchange(*saved, alive->extract(key)));
    };
    CurrentModes().tape->OnRollback({.swap = swap});
  }
  return [weak = std::weak_ptr(hooks), key = hook_count] {
    if (const auto alive = weak.lock()) alive->erase(key);
  };
}

void ReplaceHistory(const Tensor& tensor, const std::shared_ptr<Node>& node) {
  Attach(tensor, node);
  if (!FollowsBase(*tensor)) {
    tensor->base = nullptr;
    ++tensor->epoch;
    return;
  }
  const Tensor& base = tensor->base;
  Attach(base,
         std::make_shared<ViewWriteNode>(GradientEdge(base), tensor->history,
                                         StridedPart(*base, tensor->dtype(), tensor->geometry)));
  ++base->epoch;
}

// A write in an arm of a staged `if` changes the history only if the arm runs.
void ReplaceHistoryIfTaken(Tape& tape, const Tensor& tensor, const std::shared_ptr<Node>& node) {
  const Tensor root = FollowsBase(*tensor) ? tensor->base : tensor;
  const Edge before = root->history;
  if (!before.node || root->retains_grad || !tape.scope().predicate ||
      tape.IsBeforeLoop(*root->storage)) {
    tape.Break(
        "it writes a value that needs a gradient into a tensor from outside it; "
        "assign a new tensor instead");
  }
  tape.OnRewind([root, before] {
    root->history = before;
    ++root->epoch;
  });
  ReplaceHistory(tensor, node);
  ReplaceHistory(root, ChoiceNode(tape.scope().predicate, {before, root->history}));
}

}  // namespace

std::shared_ptr<Node> ChoiceNode(Tensor selector, std::vector<Edge> inputs) {
  return std::make_shared<FanOutNode>(std::move(selector), std::move(inputs));
}

const Edge& HistoryOf(const Tensor& tensor) {
  if (FollowsBase(*tensor) && tensor->epoch != tensor->base->epoch) {
    tensor->epoch = tensor->base->epoch;
    // The base may have been detached since it was written to.
    if (RequiresGrad(tensor->base))
      Attach(tensor, StridedViewNode(tensor->base, tensor->dtype(), tensor->geometry));
  }
  return tensor->history;
}

void SetRequiresGrad(const Tensor& tensor, bool requires_grad) {
  if (HistoryOf(tensor).node) {
    Require(requires_grad, ErrorKind::kRuntime,
            "you can only change requires_grad flags of leaf variables; use detach() on this one");
    return;
  }
  Require(!requires_grad || IsFloatOrComplex(tensor->dtype()), ErrorKind::kRuntime,
          "only tensors of floating point and complex dtype can require gradients, but got ",
          tensor->dtype());
  tensor->wants_grad = requires_grad;
  // A leaf is the root of its own views.
  if (requires_grad) tensor->base = nullptr;
}

Edge GradientEdge(const Tensor& tensor) {
  if (!tensor || !RequiresGrad(tensor)) return {};
  if (const Edge& history = HistoryOf(tensor); history.node) return history;
  if (tensor->accumulator != nullptr) return {tensor->accumulator->shared_from_this()};
  return {std::make_shared<LeafNode>(tensor)};
}

std::vector<Edge> GradientEdges(std::span<const Tensor> tensors) {
  std::vector<Edge> edges;
  edges.reserve(tensors.size());
  for (const Tensor& tensor : tensors) edges.push_back(GradientEdge(tensor));
  return edges;
}

void SetHistory(const Tensor& tensor, const std::shared_ptr<Node>& node) {
  Tape* tape = CurrentModes().tape;
  if (tape != nullptr) tape->NoteChange(tensor);
  if (tape != nullptr && FollowsBase(*tensor)) tape->NoteChange(tensor->base);
  if (tape != nullptr && tape->InSpeculativeTrace() && tape->IsBeforeScope(*tensor->storage))
    return ReplaceHistoryIfTaken(*tape, tensor, node);
  ReplaceHistory(tensor, node);
}

void SetViewHistory(const Tensor& view, const std::shared_ptr<Node>& node) { Attach(view, node); }

void BecomeView(const Tensor& tensor, const Tensor& view) {
  Require(view->storage == tensor->storage && view->dtype() == tensor->dtype(), ErrorKind::kRuntime,
          "the new shape must be a view of the tensor");
  if (CurrentModes().grad_enabled && RequiresGrad(tensor)) {
    RequireWritable(tensor);
    if (const Edge& old = HistoryOf(tensor); old.node && tensor->retains_grad) {
      old.node->outputs()[old.output].retained_by.reset();
    }
    tensor->history = HistoryOf(view);
    if (tensor->retains_grad) RetainGrad(tensor);
  }
  tensor->geometry = view->geometry;
}

std::shared_ptr<Node> StridedViewNode(const Tensor& source, DType dtype, const Geometry& view) {
  return std::make_shared<StridedReadNode>(GradientEdge(source), StridedPart(*source, dtype, view));
}

void DropHistory(const Tensor& tensor) {
  tensor->history = {};
  tensor->base = nullptr;
  tensor->wants_grad = false;
}

void RequireWritable(const Tensor& tensor) {
  Require(!tensor->wants_grad, ErrorKind::kRuntime,
          "a leaf Variable that requires grad is being used in an in-place operation");
  if (!tensor->base || tensor->base->storage != tensor->storage) return;
  Require(
      !tensor->is_frozen_view, ErrorKind::kRuntime,
      "a view that was created in no_grad mode is being modified in place with grad mode enabled; "
      "do both inside the no_grad block, or both outside it");
  Require(!tensor->base->wants_grad, ErrorKind::kRuntime,
          "a view of a leaf Variable that requires grad is being used in an in-place operation");
}

void SetGrad(const Tensor& tensor, Tensor grad) {
  Tape* tape = CurrentModes().tape;
  // A graph may fail to compile, and a first gradient costs nothing to undo.
  if (tape != nullptr && (tape->MayRollBack() || !tensor->grad)) {
    tape->OnRollback({[weak = std::weak_ptr(tensor), other = tensor->grad]() mutable {
      if (const Tensor owner = weak.lock()) std::swap(owner->grad, other);
    }});
  }
  tensor->grad = std::move(grad);
}

void RetainGrad(const Tensor& tensor) {
  Require(RequiresGrad(tensor), ErrorKind::kRuntime,
          "can't retain_grad on a tensor that has requires_grad=False");
  if (MayBeTakenBack(tensor)) CurrentModes().tape->BeforeIrreversible("retains a gradient");
  const Edge& history = HistoryOf(tensor);
  tensor->retains_grad = history.node != nullptr;
  if (history.node) history.node->outputs()[history.output].retained_by = tensor;
}

std::function<void()> AddHook(const Tensor& tensor, GradientHooks::mapped_type hook) {
  Require(RequiresGrad(tensor), ErrorKind::kRuntime,
          "cannot register a hook on a tensor that doesn't require gradient");
  const Edge& history = HistoryOf(tensor);
  return Register(tensor,
                  history.node ? history.node->outputs()[history.output].hooks : tensor->leaf_hooks,
                  std::move(hook));
}

std::function<void()> AddAccumulationHook(const Tensor& leaf, GradientHooks::mapped_type hook) {
  Require(HistoryOf(leaf).node == nullptr, ErrorKind::kRuntime,
          "post accumulate grad hooks cannot be registered on non-leaf tensors");
  return Register(leaf, leaf->accumulation_hooks, std::move(hook));
}

}  // namespace lamina::frontend
