// The steps that run no generated code: vendors' libraries, host functions and collectives.
#pragma once

#include "codegen/plan/compiled_graph.h"

namespace lamina::codegen {

runtime::LibraryStep MakeLibraryStep(const LibraryWork& work, FallbackCompiler compile_fallback);

// `pairs` is that of `lamina.host_call`.
runtime::HostStep MakeHostStep(const ir::OpDef& op, ir::Attrs attrs, Dims pairs,
                               std::vector<runtime::TensorRef> operands,
                               std::vector<runtime::TensorRef> results);

// All of the step but its buffers and numbers.
runtime::CollectiveStep MakeCollectiveStep(const ir::Signature& op);

}  // namespace lamina::codegen
