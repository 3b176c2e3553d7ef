#include "codegen/plan/plan_builder.h"

#include <map>

#include "codegen/kernel_compiler.h"
#include "codegen/plan/target.h"
#include "ir/ops/layout.h"

namespace lamina::codegen {

using runtime::TensorRef;

TensorRef PlanBuilder::AddBuffer(const ir::TensorType& type, Shape strides, Size bytes) {
  plan_.buffers.push_back({type.device.value_or(Device{}), bytes});
  return {{static_cast<int>(plan_.buffers.size() - 1)}, type.dtype, type.shape, std::move(strides)};
}

TensorRef PlanBuilder::AddExternal(const ir::TensorType& type, Shape strides) {
  ++plan_.external_count;
  return AddBuffer(type, std::move(strides), 0);
}

runtime::Address PlanBuilder::AddOutput(const ir::TensorType& type, bool is_spare) {
  ++plan_.external_count;
  return AddBuffer(type, {}, is_spare ? Product(type.shape) * ItemSize(type.dtype) : 0).address;
}

void PlanBuilder::NoteOverwrite(const runtime::Address& output, std::vector<int> inputs) {
  plan_.buffers[output.buffer].overwrites = true;
  plan_.buffers[output.buffer].overlaps = std::move(inputs);
}

TensorRef PlanBuilder::AddTemporary(const ir::TensorType& type, const Dims& order) {
  const Size count = Product(type.shape);
  if (count.is_static() && count.value() > std::numeric_limits<int32_t>::max())
    small_tensors_ = false;
  return AddBuffer(type, ir::DenseStrides(type.shape, order), count * ItemSize(type.dtype));
}

Device PlanBuilder::DeviceOf(const TensorRef& tensor) const {
  return plan_.buffers[tensor.address.buffer].device;
}

ir::TensorType PlanBuilder::TypeOf(const TensorRef& tensor) const {
  return {tensor.dtype, tensor.sizes, DeviceOf(tensor)};
}

void PlanBuilder::AddStep(Device device, std::string name, decltype(runtime::Step::work) work) {
  plan_.steps.push_back({device, std::move(work), std::move(name), location_});
}

void PlanBuilder::AddKernel(Device device, std::string name, KernelCall call) {
  kernel_steps_.push_back(plan_.steps.size());
  kernels_.push_back(std::move(call.kernel));
  AddStep(device, std::move(name), std::move(call.step));
}

void PlanBuilder::AddCopy(const TensorRef& to, const TensorRef& from) {
  if (to.sizes.contains(0)) return;
  const std::optional<Dims> dense_order = ir::DenseOrder(to.sizes, to.strides);
  const Dims order = dense_order.value_or(ir::DimRange(0, std::ssize(to.sizes)));
  if (dense_order && ir::IsDense(from.sizes, from.strides, order)) {
    AddStep(DeviceOf(to), "copy",
            runtime::CopyStep{to.address, from.address, Product(to.sizes) * ItemSize(to.dtype)});
  } else if (DeviceOf(to) == DeviceOf(from)) {
    AddKernel(DeviceOf(to), "copy", LowerCopy(to, from, order));
  } else if (dense_order) {
    // Only plain bytes travel between devices.
    AddCopy(to, AddCopy(from, order));
  } else {
    const TensorRef arrived = AddTemporary(TypeOf(to), order);
    AddCopy(arrived, from);
    AddCopy(to, arrived);
  }
}

TensorRef PlanBuilder::AddCopy(const TensorRef& from, const Dims& order) {
  TensorRef copy = AddTemporary(TypeOf(from), order);
  AddCopy(copy, from);
  return copy;
}

int PlanBuilder::AddJumpUnless(const TensorRef& condition) {
  AddStep(Device{}, "skip_unless", runtime::JumpStep{condition.address});
  return StepCount() - 1;
}

void PlanBuilder::AddJumpBack(int target) {
  AddStep(Device{}, "repeat", runtime::JumpStep{.target = target});
}

void PlanBuilder::Land(int jump) {
  std::get<runtime::JumpStep>(plan_.steps[jump].work).target = StepCount();
}

CompiledGraph PlanBuilder::Finish() && {
  std::map<std::string, std::vector<size_t>> by_architecture;
  for (size_t i = 0; i < kernels_.size(); ++i) {
    const Device device = plan_.steps[kernel_steps_[i]].device;
    kernels_[i].small_buffers = small_tensors_ && device.is_cuda();
    by_architecture[ArchitectureFor(device)].push_back(i);
  }
  CompiledGraph graph;
  for (const auto& [architecture, members] : by_architecture) {
    std::vector<Kernel> batch;
    for (const size_t i : members) batch.push_back(std::move(kernels_[i]));
    const auto images = CompileKernels(batch, architecture);
    llvm::DenseSet<const runtime::KernelImage*> distinct;
    for (size_t i = 0; i < batch.size(); ++i) {
      std::get<runtime::KernelStep>(plan_.steps[kernel_steps_[members[i]]].work).image = images[i];
      batch[i].small_buffers = small_tensors_;
      if (distinct.insert(images[i].get()).second) graph.kernels.push_back(std::move(batch[i]));
    }
  }
  plan_.first_effect = first_effect_.value_or(StepCount());
  graph.plan = std::make_shared<runtime::Plan>(std::move(plan_));
  return graph;
}

}  // namespace lamina::codegen
