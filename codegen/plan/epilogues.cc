#include "codegen/plan/epilogues.h"

#include "ir/dialect/aliases.h"
#include "ir/dialect/conversions.h"
#include "ir/ops/layout.h"

namespace lamina::codegen {

ir::ApplyOp ContractionBefore(mlir::Operation* op) {
  for (op = op->getPrevNode(); op != nullptr && op->getNumResults() == 1; op = op->getPrevNode()) {
    const mlir::Value result = op->getResult(0);
    if (ir::ViewedValue(result) || ir::DefiningOp(result, ir::OpKind::kEmpty)) continue;
    return ir::TypeOf(result).device.value_or(Device{}).is_cpu()
               ? ir::DefiningOp(result, ir::OpKind::kLibrary)
               : nullptr;
  }
  return nullptr;
}

std::optional<ContractionResult> ResultForEpilogue(const runtime::Plan& plan,
                                                   std::span<const runtime::TensorRef> results) {
  using enum runtime::LibraryOp;
  const auto* call = std::get_if<runtime::LibraryStep>(&plan.steps.back().work);
  if (call == nullptr || call->op == kConvolutionWeightGradient) return std::nullopt;
  // Other blocks of the contraction are still reading its operands.
  for (const runtime::TensorRef& operand : llvm::drop_end(call->tensors)) {
    const auto replaces = [&](const runtime::TensorRef& result) {
      return result.address.buffer == operand.address.buffer ||
             llvm::is_contained(plan.buffers[result.address.buffer].overlaps,
                                operand.address.buffer);
    };
    if (llvm::any_of(results, replaces)) return std::nullopt;
  }
  const auto& [address, dtype, sizes, strides] = call->tensors.back();
  const int64_t rank = std::ssize(sizes);
  const Dims order = call->op == kMatmul || call->op == kQuantizedMatmul
                         ? ir::DimRange(0, rank)
                         : ir::ChannelsLastOrder(rank);
  if (!ir::IsDense(sizes, strides, order)) return std::nullopt;
  Shape rows = sizes;
  rows[order.back()] = 1;
  return ContractionResult{address, dtype, Product(rows), sizes[order.back()]};
}

}  // namespace lamina::codegen
