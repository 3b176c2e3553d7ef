#include "python/bindings/autograd.h"

#include <pybind11/functional.h>

#include "frontend/autograd/engine.h"
#include "frontend/autograd/history.h"
#include "frontend/capture/choices.h"
#include "frontend/capture/tape.h"
#include "python/bindings/bindings.h"
#include "python/bindings/staging.h"
#include "python/bindings/tensor_object.h"

namespace lamina::python {
namespace {

using frontend::CurrentModes;
using frontend::Tensors;

// The node of an `autograd.Function`.
class FunctionNode : public frontend::Node {
 public:
  FunctionNode(std::string name, const Tensors& inputs, py::function backward)
      : Node(frontend::GradientEdges(inputs)),
        name_(std::move(name)),
        backward_(std::move(backward)) {}

  void AddOutput(const Tensor& output) {
    if (output) {
      frontend::SetHistory(output, shared_from_this());
    } else {
      outputs().emplace_back();
    }
  }

  // After the outputs, since it may be one of them.
  void Save(const Tensor& tensor) {
    Saved& saved = saved_.emplace_back();
    if (!tensor) return;
    saved.tensor = {tensor, frontend::SavedTensor::Layout::kAsGiven};
    saved.history = frontend::GradientEdge(tensor);
    saved.is_output = saved.history.node.get() == this;
    if (saved.is_output) saved.history.node = nullptr;  // Or the node would keep itself alive.
    if (!saved.is_output && !CurrentModes().saved_tensor_hooks && HasOwnState(*tensor))
      saved.original = tensor;
  }

  std::string name() const override { return name_; }
  bool is_reentrant() const override { return true; }
  const py::function& function() const { return backward_; }

  Tensors Backward(Tensors grads, const frontend::NeedsGrad& /*needs*/) override {
    if (is_released_) frontend::FailReleased(*this);
    Tensors tensors;
    for (const auto& [tensor, history, is_output, original] : saved_) {
      const frontend::Edge edge{is_output ? shared_from_this() : history.node, history.output};
      const Tensor unpacked = tensor ? tensor.Unpack(*this, edge) : nullptr;
      tensors.push_back(original && original->storage == unpacked->storage ? original : unpacked);
    }
    Tensors results = OrNull(backward_(grads, tensors).cast<std::vector<OptionalTensor>>());
    Require(results.size() == inputs().size(), ErrorKind::kRuntime, "function ", name_,
            " returned an incorrect number of gradients (expected ", inputs().size(), ", got ",
            results.size(), ")");
    return results;
  }

  void Release() override {
    is_released_ = !saved_.empty();
    saved_.clear();
  }

 private:
  struct Saved {
    frontend::SavedTensor tensor;
    frontend::Edge history;
    bool is_output = false;
    Tensor original;  // If `backward` could tell it from an alias, by its class or attributes.
  };

  std::string name_;
  py::function backward_;
  std::vector<Saved> saved_;
  bool is_released_ = false;
};

void RecordFunction(std::string name, const std::vector<OptionalTensor>& inputs,
                    const std::vector<OptionalTensor>& outputs,
                    const std::vector<OptionalTensor>& saved, py::function backward) {
  const auto node =
      std::make_shared<FunctionNode>(std::move(name), OrNull(inputs), std::move(backward));
  for (const Tensor& output : OrNull(outputs)) {
    if (output) frontend::RequireWritable(output);
    node->AddOutput(output);
  }
  for (const Tensor& tensor : OrNull(saved)) node->Save(tensor);
}

// Holds a function that takes a tensor, and gives the function that gets it back.
class PackFunction : public frontend::SavedTensorHooks {
 public:
  explicit PackFunction(py::function pack) : pack_(std::move(pack)) {}
  const py::function& function() const { return pack_; }

  std::function<Tensor()> Pack(const Tensor& tensor) override {
    const py::function pack = pack_;
    const frontend::Override no_hooks(CurrentModes().saved_tensor_hooks, nullptr);
    const frontend::Override no_grad(CurrentModes().grad_enabled, false);
    // A hook may want to tell parameters apart. A result that it held would hold its own node.
    const bool matters = tensor->wants_grad || HasOwnState(*tensor);
    return [unpack = pack(matters ? tensor : frontend::Detach(tensor))] {
      return unpack().cast<Tensor>();
    };
  }

 private:
  py::function pack_;
};

// The thread's modes own the hooks.
py::object SwapSavedTensorHooks(std::optional<py::function> pack) {
  const std::unique_ptr<frontend::SavedTensorHooks> old(std::exchange(
      CurrentModes().saved_tensor_hooks, pack ? new PackFunction(*std::move(pack)) : nullptr));
  return old ? py::object(dynamic_cast<PackFunction&>(*old).function()) : py::none();
}

// A named type, so that the garbage collector can find the function in a `std::function`.
struct GradientHook {
  py::function function;
  bool may_replace = true;

  Tensor operator()(const Tensor& tensor) const {
    const py::object result = function(tensor);
    Require(may_replace || result.is_none(), ErrorKind::kRuntime,
            "Tensor post accumulate grad hooks should return None.");
    return result.cast<OptionalTensor>().value_or(nullptr);
  }
};

int Traverse(const std::shared_ptr<frontend::GradientHooks>& hooks, visitproc visit, void* arg) {
  if (hooks.use_count() != 1) return 0;
  for (const auto& [key, hook] : *hooks) {
    if (const auto* python = hook.target<GradientHook>()) Py_VISIT(python->function.ptr());
  }
  return 0;
}

frontend::BackwardPass& CurrentPass() {
  frontend::BackwardPass* pass = frontend::BackwardPass::Current();
  Require(pass != nullptr, ErrorKind::kRuntime, "this can be called only during backward()");
  return *pass;
}

void BindBackwardPass(py::module_ module) {
  module.def("id", [] { return frontend::BackwardPass::Current() ? CurrentPass().id() : 0; });
  module.def("is_complete", [] { return CurrentPass().is_complete(); });
  module.def("reaches", [](const Tensor& leaf) { return CurrentPass().Reaches(leaf); });
  module.def("may_nest", [] { return CurrentPass().may_nest(); });
  module.def("has_nested", [] { return CurrentPass().has_nested(); });
  module.def("at_end", [](py::function action) {
    CurrentPass().AtEnd([action = std::move(action)] { action(); });
  });
}

}  // namespace

int TraverseHooks(const frontend::TensorImpl& tensor, visitproc visit, void* arg) {
  if (const int result = Traverse(tensor.leaf_hooks, visit, arg)) return result;
  if (const int result = Traverse(tensor.accumulation_hooks, visit, arg)) return result;
  // Earlier nodes are not followed: each collection would then walk the whole graph.
  const std::shared_ptr<frontend::Node>& node = tensor.history.node;
  if (node.use_count() != 1) return 0;
  if (const auto* custom = dynamic_cast<const FunctionNode*>(node.get()))
    Py_VISIT(custom->function().ptr());
  for (const frontend::Node::Output& output : node->outputs()) {
    if (const int result = Traverse(output.hooks, visit, arg)) return result;
  }
  return 0;
}

void BindAutograd(py::module_& module) {
  py::class_<frontend::Node, std::shared_ptr<frontend::Node>>(module, "Node", MadeOnlyByTheCore())
      .def("name", [](const frontend::Node& node) { return node.name(); })
      .def("__repr__", [](const frontend::Node& node) { return Str("<", node.name(), ">"); });

  module.def("is_grad_enabled", [] { return CurrentModes().grad_enabled; });
  module.def("set_grad_enabled", [](bool enabled) { CurrentModes().grad_enabled = enabled; });
  module.def("is_anomaly_enabled", [] { return CurrentModes().detect_anomaly; });
  module.def("set_detect_anomaly", [](bool enabled) { CurrentModes().detect_anomaly = enabled; });
  module.def("backward", [](Tensors roots, const std::vector<OptionalTensor>& grads, Tensors inputs,
                            bool retain_graph, bool create_graph, bool accumulate) {
    for (Tensor& input : inputs) input = frontend::Chosen(input);
    return frontend::RunBackward({std::move(roots), OrNull(grads), std::move(inputs), retain_graph,
                                  create_graph, accumulate});
  });
  module.def("add_hook", [](const Tensor& tensor, py::function hook) {
    return frontend::AddHook(Changeable(tensor), GradientHook{std::move(hook)});
  });
  module.def("add_accumulation_hook", [](const Tensor& leaf, py::function hook) {
    return frontend::AddAccumulationHook(Changeable(leaf),
                                         GradientHook{std::move(hook), /*may_replace=*/false});
  });
  BindBackwardPass(module.def_submodule("backward_pass"));
  module.def("record_function", RecordFunction);
  module.def("swap_saved_tensor_hooks", SwapSavedTensorHooks);
  module.def("has_saved_tensor_hooks", [] { return CurrentModes().saved_tensor_hooks != nullptr; });
  module.def("refuse_staging", [](const std::string& reason) {
    frontend::Tape* tape = CurrentModes().tape;
    if (tape != nullptr && tape->InSpeculativeTrace()) tape->Break(reason);
  });
}

}  // namespace lamina::python
