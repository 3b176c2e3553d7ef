#include "frontend/dispatch/dispatch.h"

#include "frontend/capture/open_tapes.h"
#include "frontend/dispatch/autocast.h"
#include "frontend/dispatch/devices.h"
#include "frontend/dispatch/execution.h"
#include "frontend/dispatch/results.h"
#include "frontend/dispatch/shared_writes.h"
#include "frontend/dispatch/views.h"
#include "ir/ops/creation.h"
#include "ir/ops/elementwise.h"
#include "runtime/backend.h"

namespace lamina::frontend {
namespace {

void ClaimOperands(const OpCall& call) {
  for (const Tensor& operand : call.operands) OpenTapes::Claim(*operand, Access::kRead);
  if (call.out) OpenTapes::Claim(*call.out, Access::kReadAndWrite);
  for (const auto& [result, operand] : call.op.updates) {
    if (operand < std::ssize(call.operands))
      OpenTapes::Claim(*call.operands[operand], Access::kReadAndWrite);
  }
}

// Every op pays for this, so it only looks whether slots are in use. Each layer decides for itself.
void ChooseLayers(OpCall& call, const Modes& modes) {
  const Storage* first = nullptr;
  const auto look_at = [&](const TensorImpl& tensor) {
    const Storage* storage = tensor.storage.get();
    if (storage == nullptr) return;
    if (first == nullptr) first = storage;
    if (tensor.bounded && !modes.ignores_bounded_sizes) call.Visit(Layer::kBoundedSizes);
    if (storage->device() != first->device()) call.Visit(Layer::kDevices);
    if (storage->tangents && modes.dual_level != nullptr) call.Visit(Layer::kForwardAd);
    if (modes.grad_enabled && (tensor.wants_grad || tensor.history.node || tensor.base))
      call.Visit(Layer::kAutograd);
    if (storage->batch) call.Visit(Layer::kBatching);
  };
  for (const Tensor& operand : call.operands) look_at(*operand);
  if (call.out) {
    look_at(*call.out);
    if (modes.grad_enabled && call.out->storage && call.out->storage->may_be_frozen())
      call.Visit(Layer::kAutograd);
  }
  if (call.op.autocast != ir::Autocast::kKeep && !call.out) call.Visit(Layer::kAutocast);
  if (modes.batch_level != nullptr) call.Visit(Layer::kBatching);  // The op may be random.
  call.Visit(Layer::kResults);
  call.Visit(Layer::kExecution);
}

}  // namespace

constinit std::array<LayerFunction, kLayerCount> layer_functions = [] {
  std::array<LayerFunction, kLayerCount> functions{};
  functions[static_cast<size_t>(Layer::kViews)] = ViewsLayer;
  functions[static_cast<size_t>(Layer::kAutocast)] = AutocastLayer;
  functions[static_cast<size_t>(Layer::kDevices)] = DevicesLayer;
  functions[static_cast<size_t>(Layer::kResults)] = ResultsLayer;
  functions[static_cast<size_t>(Layer::kExecution)] = ExecutionLayer;
  return functions;
}();

Tensors Apply(const ir::OpDef& op, Tensors operands, const ir::Attrs& attrs, const Tensor& out) {
  OpCall call{op, operands, attrs, out};
  const Modes& modes = CurrentModes();
  if (op.kind == ir::OpKind::kView || op.kind == ir::OpKind::kReshape) {
    call.Visit(Layer::kViews);
  } else {
    if (OpenTapes::HasOthers()) [[unlikely]]
      ClaimOperands(call);
    if (modes.tape != nullptr) {
      modes.tape->AwaitOutsiders();
      if (WritesSharedMemory(op, operands, out))
        return ApplyAtOnce(op, std::move(operands), attrs, out);
    }
  }
  ChooseLayers(call, modes);
  call.PassOn();
  return std::move(call.results);
}

Tensor NewTensor(DType dtype, const Geometry& geometry, Device device) {
  Tape* tape = CurrentModes().tape;
  if (tape == nullptr || device.is_meta()) return Allocate(dtype, geometry, device);
  runtime::GetBackend(device);  // Raises at the user's line if there is no such device.
  return tape->NewTensor(dtype, geometry, device);
}

Tensor Empty(DType dtype, const Geometry& geometry, Device device) {
  Tensor tensor = NewTensor(dtype, geometry, device);
  const Storage& storage = *tensor->storage;
  // No op may ever write it, so there is none that could fail in its place.
  constexpr int64_t kAlwaysFits = 1 << 20;
  if (storage.has_memory() || storage.pending.bytes <= kAlwaysFits ||
      HasRoom(device, storage.pending.bytes)) {
    return tensor;
  }
  return Allocate(dtype, tensor->geometry, device);
}

void CopyInto(const Tensor& target, Tensor source) {
  if (!source->is_number()) source = MoveTo(std::move(source), target->device());
  Apply(ir::kAssign, {target, std::move(source)}, {}, target);
}

Tensor MoveTo(Tensor tensor, Device device) {
  if (tensor->device() == device) return tensor;
  return Apply(ir::kTransfer, {std::move(tensor)}, {device}).front();
}

}  // namespace lamina::frontend
