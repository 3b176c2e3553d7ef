#include "frontend/dispatch/shared_writes.h"

#include "frontend/capture/tape.h"
#include "frontend/dispatch/dispatch.h"
#include "frontend/tensor/shared_memory.h"

namespace lamina::frontend {

bool WritesSharedMemory(const ir::OpDef& op, const Tensors& operands, const Tensor& out) {
  const auto is_shared = [](const Tensor& tensor) {
    return tensor && !tensor->is_number() && SharedDescriptor(*tensor->storage) >= 0;
  };
  return is_shared(out) || std::ranges::any_of(op.updates, [&](ir::Update update) {
           return update.operand < std::ssize(operands) && is_shared(operands[update.operand]);
         });
}

Tensors ApplyAtOnce(const ir::OpDef& op, Tensors operands, const ir::Attrs& attrs,
                    const Tensor& out) {
  CurrentModes().tape->Break("it writes to a tensor in shared memory, which other processes use");
  const Override no_tape(CurrentModes().tape, nullptr);
  return Apply(op, std::move(operands), attrs, out);
}

}  // namespace lamina::frontend
