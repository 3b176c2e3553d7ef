#include "frontend/autograd/engine.h"

#include <ranges>
#include <unordered_map>
#include <unordered_set>

#include "frontend/autograd/gradient_predicate.h"
#include "frontend/autograd/history.h"
#include "frontend/autograd/op_node.h"
#include "frontend/capture/host_access.h"
#include "frontend/dispatch/dispatch.h"
#include "frontend/dispatch/predicate.h"
#include "frontend/dispatch/tensor_builder.h"
#include "ir/ops/creation.h"
#include "ir/ops/elementwise.h"
#include "ir/ops/reductions.h"

namespace lamina::frontend {
namespace {

constexpr std::string_view kGradientDependsOnData =
    "whether a tensor gets a gradient depends on a staged condition or index; "
    "call backward() outside, or use zero_grad(set_to_none=False)";

// Whether nothing else can see the tensor's memory, so that it may become a `.grad` as it is.
bool IsExclusive(const Tensor& tensor) {
  if (const auto& batch = tensor->storage->batch;
      batch && (batch->is_borrowed || batch->memory.use_count() > 1)) {
    return false;
  }
  const bool owns_base = tensor->base.use_count() == 1;
  return tensor.use_count() == 1 && tensor->storage.use_count() == (owns_base ? 2 : 1) &&
         !tensor->storage->IsShared() &&
         tensor->storage->CountOf(tensor->dtype()) == tensor->geometry.count();
}

// `is_last_use` is false while the gradient has further to flow.
void AccumulateGrad(const Tensor& tensor, const Tensor& grad, bool is_last_use) {
  Require(LevelsOf(*grad).size() <= LevelsOf(*tensor).size(), ErrorKind::kRuntime,
          "backward() called inside vmap cannot put a gradient for each sample into one `.grad`; "
          "use lamina.func.grad");
  if (tensor->grad && CurrentModes().grad_enabled)
    return SetGrad(tensor, Apply(ir::kAdd, {tensor->grad, grad}).front());
  if (tensor->grad) {
    Apply(ir::kAdd, {tensor->grad, grad}, {}, tensor->grad);
    return;
  }
  // A gradient is laid out like its tensor, so that an optimizer walks both in step.
  Geometry wanted = Geometry::Dense(tensor->sizes(), tensor->geometry.order());
  if (is_last_use && IsExclusive(grad) && grad->geometry.SameElements(wanted) &&
      !RequiresGrad(grad) && !grad->storage->tangents) {
    return SetGrad(tensor, MakeTensor(grad->storage, grad->dtype(), wanted));
  }
  const Tensor copy = NewTensor(tensor->dtype(), wanted, tensor->device());
  CopyInto(copy, grad);
  SetGrad(tensor, copy);
}

ir::TensorType GradientType(const Edge& edge) {
  const Tensor leaf = edge.node->leaf();
  return leaf ? leaf->type() : edge.node->outputs()[edge.output].type;
}

Tensor Conform(Tensor grad, const ir::TensorType& type, const Node* source) {
  if (grad->type() == type) return grad;
  if (!ir::BroadcastsTo(type.shape, ToShape(grad->sizes())) || grad->is_number()) {
    Fail(ErrorKind::kRuntime, source != nullptr ? source->name() : "backward",
         " gave a gradient of ", grad->type(), " for a tensor of ", type);
  }
  TensorBuilder builder;
  return builder.Unwrap(ConformGradient(builder.Wrap(std::move(grad)), type));
}

// In a `vmap` that has returned, the samples that shared a tensor add up their gradients.
// In one that is still running, each sample has a backward pass of its own.
Tensor ConformSamples(Tensor grad, const Edge& edge) {
  const Tensor leaf = edge.node->leaf();
  const BatchLevels& wanted = leaf ? LevelsOf(*leaf) : edge.node->outputs()[edge.output].levels;
  const BatchLevels given = LevelsOf(*grad);
  for (const std::shared_ptr<BatchLevel>& level : given) {
    if (!level->is_open() && std::ranges::count(wanted, level) == 0) grad = level->Sum(grad);
  }
  for (const std::shared_ptr<BatchLevel>& level : wanted) {
    if (!level->is_open() && std::ranges::count(given, level) == 0) grad = level->Repeat(grad);
  }
  return grad;
}

constinit thread_local BackwardPass* current_pass = nullptr;

class Engine final : public BackwardPass {
 public:
  explicit Engine(const BackwardRequest& request)
      : request_(request), results_(request.inputs.size()) {
    Require(request.grads.size() == request.roots.size(), ErrorKind::kRuntime, "got ",
            request.grads.size(), " gradients for ", request.roots.size(), " tensors");
    for (const Tensor& root : request.roots) {
      Require(RequiresGrad(root), ErrorKind::kRuntime, "element ", roots_.size(),
              " of tensors does not require grad and does not have a grad_fn");
      roots_.push_back(GradientEdge(root));
    }
    FindNodes();
    MarkNeeded();
  }

  // That of the latest node which a compiled call recorded.
  std::shared_ptr<Capture> capture() const {
    for (const Task& task : tasks_) {
      if (task.runs && task.node->capture()) return task.node->capture();
    }
    return nullptr;
  }

  Tensors Run() {
    if (request_.accumulate && current_pass != nullptr)
      static_cast<Engine*>(current_pass)->has_nested_ = true;
    const Override pass(current_pass,
                        request_.accumulate && current_pass == nullptr ? this : current_pass);
    for (size_t i = 0; i < roots_.size(); ++i) Send(roots_[i], Seed(i), nullptr, {});
    for (Task& task : tasks_) {
      if (!task.grads.empty()) Visit(task);
    }
    // NOLINTNEXTLINE(modernize-loop-convert): the list may grow.
    for (size_t i = 0; i < at_end_.size(); ++i) std::exchange(at_end_[i], nullptr)();
    return std::move(results_);
  }

  int64_t id() const override { return id_; }
  bool is_complete() const override { return request_.inputs.empty(); }
  bool Reaches(const Tensor& leaf) const override {
    const auto found = positions_.find(leaf->accumulator);
    return found != positions_.end() && tasks_[found->second].is_needed;
  }
  bool may_nest() const override {
    return std::ranges::any_of(tasks_, [](const Task& task) { return task.node->is_reentrant(); });
  }
  bool has_nested() const override { return has_nested_; }
  void AtEnd(std::function<void()> action) override { at_end_.push_back(std::move(action)); }

 private:
  struct Task {
    std::shared_ptr<Node> node;
    Tensors grads;  // Empty until the first one arrives.
    GradientPredicate predicate;
    std::vector<std::pair<int, size_t>>
        wanted;         // An output, and the input of the request that it is.
    bool runs = false;  // Whether a gradient that is wanted lies behind the node.
    bool is_needed = false;
  };

  Task& TaskOf(const Node* node) { return tasks_[positions_.at(node)]; }

  // Latest first, which puts every node before those that it sends gradients to.
  void FindNodes() {
    const auto add = [&](const Edge& edge) {
      if (edge.node && positions_.emplace(edge.node.get(), 0).second) tasks_.push_back({edge.node});
    };
    std::ranges::for_each(roots_, add);
    // NOLINTNEXTLINE(modernize-loop-convert): the list grows.
    for (size_t i = 0; i < tasks_.size(); ++i) std::ranges::for_each(tasks_[i].node->inputs(), add);
    std::ranges::sort(tasks_, std::greater(),
                      [](const Task& task) { return task.node->sequence(); });
    for (size_t i = 0; i < tasks_.size(); ++i) positions_[tasks_[i].node.get()] = i;
  }

  void MarkNeeded() {
    for (size_t i = 0; i < request_.inputs.size(); ++i) {
      const Edge edge = GradientEdge(request_.inputs[i]);
      Require(edge.node != nullptr, ErrorKind::kRuntime,
              "One of the differentiated Tensors does not require grad");
      if (positions_.contains(edge.node.get()))
        TaskOf(edge.node.get()).wanted.emplace_back(edge.output, i);
    }
    for (Task& task : tasks_ | std::views::reverse) {
      task.runs = NeedsOf(*task.node).contains(true);
      task.is_needed = task.runs || !task.wanted.empty() || request_.inputs.empty();
    }
  }

  NeedsGrad NeedsOf(const Node& node) {
    NeedsGrad needs;
    for (const Edge& edge : node.inputs())
      needs.push_back(edge.node && TaskOf(edge.node.get()).is_needed);
    return needs;
  }

  Tensor Seed(size_t position) const {
    const Tensor& root = request_.roots[position];
    if (const Tensor& given = request_.grads[position]) {
      Require(AreEqual(given->sizes(), root->sizes()), ErrorKind::kRuntime,
              "Mismatch in shape: gradient ", position, " has shape ", given->sizes(),
              " and its tensor has ", root->sizes());
      Require(IsComplex(given->dtype()) == IsComplex(root->dtype()), ErrorKind::kRuntime,
              "gradient ", position,
              " and its tensor must both be complex or both be real, but got ", given->dtype(),
              " and ", root->dtype());
      return given;
    }
    Require(root->geometry.count() == 1, ErrorKind::kRuntime,
            "grad can be implicitly created only for scalar outputs, but got shape ",
            root->sizes());
    Require(!IsComplex(root->dtype()), ErrorKind::kRuntime,
            "grad can be implicitly created only for real scalar outputs, but got ", root->dtype());
    TensorBuilder builder;
    return builder.Unwrap(ir::Full(builder, root->type(), 1));
  }

  // The gradient exists only if `predicate` holds.
  void Send(const Edge& edge, Tensor grad, const Node* source, GradientPredicate predicate) {
    Task& task = TaskOf(edge.node.get());
    grad = ConformSamples(Conform(std::move(grad), GradientType(edge), source), edge);
    // A second derivative's graph cannot hold the predicate, so it is read now.
    if (!predicate.IsAlways() && (request_.create_graph || predicate.IsUnwieldy())) {
      if (!std::exchange(predicate, {}).Read(kGradientDependsOnData)) return;
    }
    // A node's outputs share one predicate. If theirs differ, both are read now.
    if (task.grads.size() > 1 && predicate != task.predicate && !HasOnly(task, edge.output)) {
      if (!std::exchange(task.predicate, {}).Read(kGradientDependsOnData)) task.grads.clear();
      if (!std::exchange(predicate, {}).Read(kGradientDependsOnData)) return;
    }
    task.grads.resize(edge.node->outputs().size());
    Tensor& sum = task.grads[edge.output];
    if (!sum) {
      sum = std::move(grad);
      task.predicate = std::move(predicate);
    } else if (predicate == task.predicate) {
      const auto scope = ScopeFor(task.predicate);
      sum = Apply(ir::kAdd, {sum, grad}).front();
    } else {
      const PredicateScope always(*CurrentModes().tape, nullptr);
      sum = Apply(ir::kAdd, {OrZero(sum, task.predicate), OrZero(grad, predicate)}).front();
      task.predicate = task.predicate.Or(predicate);
    }
  }

  // Whether no other output has a gradient so far.
  static bool HasOnly(const Task& task, int output) {
    return task.grads[output] &&
           std::ranges::count(task.grads, nullptr) + 1 == std::ssize(task.grads);
  }

  static Tensor OrZero(const Tensor& grad, const GradientPredicate& predicate) {
    if (predicate.IsAlways()) return grad;
    return Apply(ir::kWhere, {MoveTo(predicate.Flag(), grad->device()), grad, WrapNumber(0, true)})
        .front();
  }

  // Makes the ops that follow run only if the gradient is there.
  static std::optional<PredicateScope> ScopeFor(const GradientPredicate& predicate) {
    Tape* tape = CurrentModes().tape;
    if (tape == nullptr || (predicate.IsAlways() && !tape->scope().predicate)) return std::nullopt;
    return std::optional<PredicateScope>(std::in_place, *tape, predicate.Flag());
  }

  // Whether visiting the task would do nothing that Python could notice.
  bool IsQuiet(const Task& task) const {
    Node& node = *task.node;
    if (!task.wanted.empty() || CurrentModes().detect_anomaly) return false;
    const auto is_empty = [](const auto& hooks) { return !hooks || hooks->empty(); };
    if (const Tensor leaf = node.leaf())
      return leaf->grad && is_empty(leaf->leaf_hooks) && is_empty(leaf->accumulation_hooks);
    return node.is_predictable() &&
           std::ranges::all_of(node.outputs(), [&](const Node::Output& output) {
             return is_empty(output.hooks) && output.retained_by.expired();
           });
  }

  static void RunHooks(const std::shared_ptr<GradientHooks>& hooks, Tensor& grad) {
    if (!hooks) return;
    // On a copy, since a hook may remove itself.
    for (const auto& [key, hook] : GradientHooks(*hooks)) {
      const Tensor replacement = hook(grad);
      if (!replacement) continue;
      Require(replacement->type() == grad->type(), ErrorKind::kRuntime,
              "a hook has changed a gradient from ", grad->type(), " to ", replacement->type());
      grad = replacement;
    }
  }

  void Visit(Task& task) {
    const Override line(CurrentModes().line, task.node->line());
    if (!task.predicate.IsAlways() && !IsQuiet(task)) {
      if (!std::exchange(task.predicate, {}).Read(kGradientDependsOnData)) return;
    }
    try {
      const auto scope = ScopeFor(task.predicate);
      Deliver(task);
    } catch (const DeferredError&) {
      throw;
    } catch (const Error&) {
      // Eager mode may never have come here.
      if (task.predicate.Read(kGradientDependsOnData)) throw;
    }
  }

  void Deliver(Task& task) {
    Node& node = *task.node;
    Tensors grads = std::move(task.grads);
    const Tensor leaf = node.leaf();
    for (int output = 0; output < std::ssize(grads); ++output) {
      Tensor& grad = grads[output];
      if (!grad) continue;
      RunHooks(leaf ? leaf->leaf_hooks : node.outputs()[output].hooks, grad);
      Tensor keeper = request_.inputs.empty() && leaf && leaf->wants_grad
                          ? leaf
                          : node.outputs()[output].retained_by.lock();
      for (const auto& [wanted_output, input] : task.wanted) {
        if (wanted_output != output) continue;
        keeper = request_.inputs[input];
        if (!request_.accumulate) results_[input] = grad;
      }
      if (!keeper || !request_.accumulate) continue;
      AccumulateGrad(keeper, grad, leaf != nullptr);
      if (!leaf || !keeper->accumulation_hooks) continue;
      for (const auto& [key, hook] : GradientHooks(*keeper->accumulation_hooks)) hook(keeper);
    }
    if (task.runs) Propagate(node, std::move(grads), task.predicate);
  }

  // Adds the gradient of a slice right into the sum for the whole, if there is one. BoundedDim each
  // with zeros would make the T steps of a sequence cost T times the sequence.
  bool AddIntoSlice(const Node& node, const Tensor& grad) {
    const std::optional<ir::ViewMap> map = node.view_map();
    if (!map || IsDifferentiating() || CurrentModes().detect_anomaly) return false;
    const Edge& edge = node.inputs().front();
    const Tensors& sums = TaskOf(edge.node.get()).grads;
    if (sums.empty() || !TaskOf(edge.node.get()).predicate.IsAlways()) return false;
    const Tensor& sum = sums[edge.output];
    if (!sum || !IsExclusive(sum) || !sum->geometry.is_dense() || sum->dtype() != grad->dtype() ||
        sum->device() != grad->device() || grad->geometry.count() >= sum->geometry.count() ||
        !map->Fits(ToShape(sum->sizes()))) {
      return false;
    }
    const Tensor slice = MakeTensor(sum->storage, sum->dtype(), sum->geometry.View(*map));
    if (slice->geometry.MayOverlapItself()) return false;
    Apply(ir::kAdd, {slice, grad}, {}, slice);
    return true;
  }

  void SendToChosen(const Node& node, const Tensor& grad, const GradientPredicate& predicate) {
    const NeedsGrad needs = NeedsOf(node);
    for (int64_t i = 0; i < std::ssize(needs); ++i) {
      const std::optional<GradientPredicate> chosen =
          predicate.If(node.selector(), i, std::ssize(needs));
      if (needs[i] && chosen) Send(node.inputs()[i], grad, &node, *chosen);
    }
  }

  void Propagate(Node& node, Tensors grads, const GradientPredicate& predicate) {
    if (node.selector()) return SendToChosen(node, grads.front(), predicate);
    if (predicate.IsAlways() && AddIntoSlice(node, grads.front())) return;
    const NeedsGrad needs = NeedsOf(node);
    Tensors input_grads = node.Backward(std::move(grads), needs);
    if (!request_.retain_graph) node.Release();
    for (size_t i = 0; i < input_grads.size(); ++i) {
      if (!needs[i] || !input_grads[i]) continue;
      if (CurrentModes().detect_anomaly) RequireNoNan(input_grads[i], node, i);
      Send(node.inputs()[i], std::move(input_grads[i]), &node, predicate);
    }
  }

  static void RequireNoNan(const Tensor& grad, const Node& node, size_t position) {
    TensorBuilder builder;
    const ir::Value is_nan = ir::IsNan(builder.Wrap(grad));
    const Tensor count = builder.Unwrap(ir::Sum(is_nan, ir::DimRange(0, is_nan.rank())));
    Require(!Item(count).ToBool(), ErrorKind::kRuntime, "Function '", node.name(),
            "' returned nan values in its output ", position,
            node.line() != nullptr ? "; the forward op ran" : "", At(node.line()));
  }

  const BackwardRequest& request_;
  std::vector<Edge> roots_;
  std::vector<Task> tasks_;
  std::unordered_map<const Node*, size_t> positions_;
  Tensors results_;

  static inline int64_t pass_count = 0;
  int64_t id_ = ++pass_count;
  bool has_nested_ = false;
  std::vector<std::function<void()>> at_end_;
};

}  // namespace

bool DependsOnOtherLeaves(const Tensors& roots, const Tensors& leaves) {
  std::unordered_set<const Node*> seen;
  for (const Tensor& leaf : leaves) seen.insert(leaf->accumulator);
  std::vector<Edge> edges = GradientEdges(roots);
  while (!edges.empty()) {
    const std::shared_ptr<Node> node = std::move(edges.back().node);
    edges.pop_back();
    if (!node || !seen.insert(node.get()).second) continue;
    if (const Tensor leaf = node->leaf(); leaf && leaf->wants_grad) return true;
    edges.insert(edges.end(), node->inputs().begin(), node->inputs().end());
  }
  return false;
}

BackwardPass* BackwardPass::Current() { return current_pass; }

Tensors RunBackward(const BackwardRequest& request) {
  Modes& modes = CurrentModes();
  if (modes.tape != nullptr && modes.tape->InSpeculativeTrace())
    modes.tape->Break("it runs a backward pass");
  const Override grad_mode(modes.grad_enabled, request.create_graph);
  const Override autocast(modes.autocast, {});
  Engine engine(request);
  const std::shared_ptr<Capture> capture = engine.capture();
  if (!capture) return engine.Run();
  Tensors results;
  Tape::Run(capture, /*fullgraph=*/false, [&] { results = engine.Run(); }, /*is_backward=*/true);
  return results;
}

}  // namespace lamina::frontend
