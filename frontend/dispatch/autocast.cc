#include "frontend/dispatch/autocast.h"

#include "frontend/dispatch/dispatch.h"
#include "frontend/modes.h"
#include "ir/ops/elementwise.h"

namespace lamina::frontend {

void AutocastLayer(OpCall& call) {
  for (Tensor& operand : call.operands) {
    if (operand->is_number() || !IsFloat(operand->dtype()) || operand->dtype() == DType::kFloat64)
      continue;
    const std::optional<DType> half =
        CurrentModes().autocast[static_cast<size_t>(operand->device().kind)];
    if (!half) continue;
    const DType dtype = call.op.autocast == ir::Autocast::kToHalf ? *half : DType::kFloat32;
    if (operand->dtype() != dtype) operand = Apply(ir::kCast, {operand}, {dtype}).front();
  }
  call.PassOn();
}

}  // namespace lamina::frontend
