// A fusion that reads the result of the contraction just before it, element for element, becomes
// that contraction's *epilogue*: it is run on each block of the result while that is in the cache.
// One that reduces over the rows, as a batch norm's statistics do, is run on each piece of them.
// It stays a kernel and a step of its own, so it means the same whether or not that happens.
#pragma once

#include "codegen/lowering/lower_fusion.h"

namespace lamina::codegen {

// The library op on the CPU that comes just before `op`, but for ops that do nothing when the plan
// runs.
ir::ApplyOp ContractionBefore(mlir::Operation* op);

// The result of the plan's last step, if a kernel that writes `results` may be its epilogue.
std::optional<ContractionResult> ResultForEpilogue(const runtime::Plan& plan,
                                                   std::span<const runtime::TensorRef> results);

}  // namespace lamina::codegen
