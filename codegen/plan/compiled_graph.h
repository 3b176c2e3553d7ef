// What code generation gives back, and what it needs from its caller. Free of MLIR.
#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "codegen/kernel/kernel.h"
#include "ir/ops/op_def.h"
#include "runtime/plan.h"

namespace lamina::codegen {

struct CompiledGraph {
  // Its external buffers are the graph's tensor arguments and then its outputs. Its numbers are the
  // other arguments.
  std::shared_ptr<const runtime::Plan> plan;
  std::vector<Kernel> kernels;  // The distinct ones, for compiling them for another target.
};

// A library op on tensors in memory, the last of which are its results.
struct LibraryWork {
  const ir::OpDef* op = nullptr;
  ir::Attrs attrs;
  Device device;
  std::vector<runtime::TensorRef> tensors;
  int result_count = 1;
};

// Provides `runtime::LibraryStep::fallback`.
using FallbackCompiler = runtime::Plan (*)(const LibraryWork&);

}  // namespace lamina::codegen
