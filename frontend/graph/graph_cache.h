// Finds or compiles the executable for a trace.
//
// Traces of one structure form a family. Where two of them differ in a size, the next graph that is
// compiled takes that size at run time, and sizes that have always been equal share a symbol. Each
// compilation only splits such groups further, so a family stops compiling after a few.
#pragma once

#include "frontend/graph/compile.h"
#include "runtime/executable.h"

namespace lamina::frontend {

// Which sizes become symbols.
enum class Dynamism : uint8_t { kWhenTheyChange, kAll, kNone };

struct CompiledTrace {
  std::shared_ptr<const Graph> graph;
  std::shared_ptr<const runtime::Executable> executable;
  bool was_compiled = false;
};

// The trace must be concrete. It is left as it was.
CompiledTrace FindOrCompile(Trace& trace, Dynamism dynamism);

}  // namespace lamina::frontend
