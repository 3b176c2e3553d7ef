// Appends buffers and steps to a plan. Knows nothing of the IR.
#pragma once

#include "codegen/lowering/lower_fusion.h"
#include "codegen/plan/compiled_graph.h"

namespace lamina::codegen {

class PlanBuilder {
 public:
  explicit PlanBuilder(bool small_tensors) : small_tensors_(small_tensors) {}

  // All externals must be added before the first temporary.
  runtime::TensorRef AddExternal(const ir::TensorType& type, Shape strides);
  // `is_spare`: its memory is dense, and holds nothing until the plan writes there.
  runtime::Address AddOutput(const ir::TensorType& type, bool is_spare);
  void NoteOverwrite(const runtime::Address& output, std::vector<int> inputs);
  runtime::TensorRef AddTemporary(const ir::TensorType& type, const Dims& order);
  Device DeviceOf(const runtime::TensorRef& tensor) const;
  bool IsExternal(const runtime::TensorRef& tensor) const {
    return tensor.address.buffer < plan_.external_count;
  }

  // The user's line for the steps that follow.
  void set_location(std::string location) { location_ = std::move(location); }
  void AddStep(Device device, std::string name, decltype(runtime::Step::work) work);
  const runtime::Plan& plan() const { return plan_; }
  void AddKernel(Device device, std::string name, KernelCall call);
  // Between any two devices and layouts.
  void AddCopy(const runtime::TensorRef& to, const runtime::TensorRef& from);
  // A copy in a new temporary on the same device.
  runtime::TensorRef AddCopy(const runtime::TensorRef& from, const Dims& order);

  // A jump returns its own position. One forward goes to where `Land` is later called for it.
  int AddJumpUnless(const runtime::TensorRef& condition);
  void AddJumpBack(int target);
  void Land(int jump);

  // Each marks the next step; see `runtime::Plan`.
  void AddSafepoint() { plan_.safepoints.push_back(StepCount()); }
  void NoteEffect() { first_effect_ = first_effect_.value_or(StepCount()); }

  // Compiles the kernels.
  CompiledGraph Finish() &&;

 private:
  int StepCount() const { return static_cast<int>(plan_.steps.size()); }
  runtime::TensorRef AddBuffer(const ir::TensorType& type, Shape strides, Size bytes);
  ir::TensorType TypeOf(const runtime::TensorRef& tensor) const;

  bool small_tensors_;
  std::string location_;
  runtime::Plan plan_;
  std::optional<int> first_effect_;
  std::vector<Kernel> kernels_;
  std::vector<size_t> kernel_steps_;
};

}  // namespace lamina::codegen
