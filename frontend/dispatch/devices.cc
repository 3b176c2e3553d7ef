#include "frontend/dispatch/devices.h"

#include "frontend/capture/tape.h"
#include "frontend/dispatch/dispatch.h"
#include "runtime/backend.h"

namespace lamina::frontend {
namespace {

bool IsConstant(const Tensor& tensor) {
  return tensor->storage->follows_data && !RequiresGrad(tensor);
}

bool IsHostScalar(const Tensor& tensor) {
  return tensor->rank() == 0 && tensor->device() == Device{};
}

Tensor ReplicaOn(const Tensor& constant, Device device) {
  Storage& storage = *constant->storage;
  const Tape* tape = CurrentModes().tape;
  // A copy is kept only of memory that is current, and whose changes are all counted.
  if (device.is_meta() || storage.IsShared() || storage.has_shrunk ||
      (tape != nullptr && tape->Writes(storage)))
    return MoveTo(constant, device);
  std::erase_if(storage.replicas, [&](const Storage::Replica& replica) {
    return replica.write_count != storage.write_count;
  });
  for (const Storage::Replica& replica : storage.replicas) {
    if (replica.storage->device() == device)
      return MakeTensor(replica.storage, constant->dtype(), constant->geometry);
  }
  auto copy = std::make_shared<Storage>(storage.size(), device);
  const std::byte* const source = storage.data();
  copy->Allocate();
  runtime::Copy(copy->data(), device, source, storage.device(), storage.bytes());
  // Other threads may use the copy on streams of their own.
  runtime::GetBackend(device).CurrentStream().Record()->Synchronize();
  storage.replicas.push_back({storage.write_count, copy});
  return MakeTensor(std::move(copy), constant->dtype(), constant->geometry);
}

std::string Describe(const Tensor& tensor) {
  const std::string name = GetHost().NameOf(tensor);
  return Str(name.empty() ? Str("a tensor ", tensor->dtype(), tensor->sizes()) : name, " is on ",
             tensor->device() == Device{} ? "cpu:0" : ToString(tensor->device()));
}

void BringToOneDevice(const ir::OpDef& op, Tensors& operands, const Tensor& out) {
  // How firmly a tensor stays where it is. The firmest decides the device.
  enum Firmness : uint8_t { kHostScalar, kConstantOnHost, kConstant, kFixed };
  const auto firmness_of = [&](size_t i) {
    const Tensor& operand = operands[i];
    const bool is_written =
        operand == out || std::ranges::any_of(op.updates, [&](ir::Update update) {
          return std::cmp_equal(update.operand, i);
        });
    if (is_written) return kFixed;
    if (IsConstant(operand)) return operand->device() == Device{} ? kConstantOnHost : kConstant;
    return IsHostScalar(operand) ? kHostScalar : kFixed;
  };
  Tensor anchor = out;
  Firmness anchor_firmness = kFixed;
  for (size_t i = 0; i < operands.size(); ++i) {
    if (operands[i]->is_number() || (anchor && firmness_of(i) <= anchor_firmness)) continue;
    anchor = operands[i];
    anchor_firmness = firmness_of(i);
  }
  for (size_t i = 0; i < operands.size(); ++i) {
    Tensor& operand = operands[i];
    if (operand->is_number() || operand->device() == anchor->device()) continue;
    if (firmness_of(i) == kFixed) {
      Fail(ErrorKind::kRuntime, op.name, ": Expected all tensors to be on the same device, but ",
           Describe(operand), " and ", Describe(anchor));
    }
    operand = IsConstant(operand) ? ReplicaOn(operand, anchor->device())
                                  : MoveTo(operand, anchor->device());
  }
}

}  // namespace

void DevicesLayer(OpCall& call) {
  if (call.op.kind != ir::OpKind::kTransfer) BringToOneDevice(call.op, call.operands, call.out);
  call.PassOn();
}

}  // namespace lamina::frontend
