// Turns a `lamina.fusion` into a kernel, given where its operands and results lie in memory.
#pragma once

#include <span>
#include <variant>

#include "codegen/kernel/kernel.h"
#include "ir/dialect/dialect.h"
#include "runtime/plan.h"

namespace lamina::codegen {

// A kernel with its arguments. The step lacks only the compiled image.
struct KernelCall {
  Kernel kernel;
  runtime::KernelStep step;
};

// A tensor, or the position of a number among those of a run.
using Operand = std::variant<runtime::TensorRef, int>;

// The result of a contraction, as the dense matrix that its memory is.
struct ContractionResult {
  runtime::Address address;
  DType dtype = DType::kFloat32;
  Size rows;
  Size columns;
};

// The result of an update must already hold its base. The kernel is an epilogue of `contraction` if
// it can be.
KernelCall LowerFusion(ir::FusionOp fusion, std::span<const Operand> operands,
                       std::span<const runtime::TensorRef> results,
                       const std::optional<ContractionResult>& contraction = std::nullopt);

// Copies between two tensors of one shape and dtype, nesting the loops in `order`.
KernelCall LowerCopy(const runtime::TensorRef& to, const runtime::TensorRef& from,
                     const Dims& order);

}  // namespace lamina::codegen
