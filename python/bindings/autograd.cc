#include <pybind11/functional.h>

#include "frontend/autograd/engine.h"
#include "frontend/autograd/history.h"
#include "frontend/modes.h"
#include "frontend/staging/choices.h"
#include "python/bindings/bindings.h"
#include "python/bindings/staging.h"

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
  }

  std::string name() const override { return name_; }
  bool is_opaque() const override { return true; }

  Tensors Backward(Tensors grads, const frontend::NeedsGrad& /*needs*/) override {
    if (is_released_) frontend::FailReleased(*this);
    Tensors tensors;
    for (const auto& [tensor, history, is_output] : saved_) {
      tensors.push_back(tensor
                            ? tensor.Unpack(*this, {is_output ? shared_from_this() : history.node,
                                                    history.output})
                            : nullptr);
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

class FunctionKeeper : public frontend::SavedTensorHooks {
 public:
  explicit FunctionKeeper(py::function keep) : keep_(std::move(keep)) {}

  std::function<Tensor()> Pack(const Tensor& tensor) override {
    return [fetch = keep_(tensor)] { return fetch().cast<Tensor>(); };
  }

 private:
  py::function keep_;
};

py::object CallWithKeeper(py::function keep, const py::function& function) {
  FunctionKeeper keeper(std::move(keep));
  const frontend::Override active(CurrentModes().saved_tensor_hooks, &keeper);
  return function();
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
    return frontend::AddHook(Changeable(tensor), [hook = std::move(hook)](const Tensor& grad) {
      return hook(grad).cast<OptionalTensor>().value_or(nullptr);
    });
  });
  module.def("add_accumulation_hook", [](const Tensor& leaf, py::function hook) {
    return frontend::AddAccumulationHook(
        Changeable(leaf), [hook = std::move(hook)](const Tensor& tensor) {
          Require(hook(tensor).is_none(), ErrorKind::kRuntime,
                  "Tensor post accumulate grad hooks should return None.");
          return nullptr;
        });
  });
  BindBackwardPass(module.def_submodule("backward_pass"));
  module.def("record_function", RecordFunction);
  module.def("call_with_keeper", CallWithKeeper);
}

}  // namespace lamina::python
