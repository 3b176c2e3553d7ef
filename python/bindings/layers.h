// Names the layer that is running, for profiles and `explain`. It reads the modules from Python's
// frames and runs no Python, so calling a module costs nothing until an op asks.
#pragma once

#include "frontend/host.h"
#include "python/bindings/bindings.h"

namespace lamina::python {

// Says which class the layers derive from: `nn.Module`.
void SetLayerType(py::type type);

// `line`, in the innermost module that has a method on this thread's stack, if there is one.
const frontend::SourceLine* InRunningLayer(const frontend::SourceLine* line);

}  // namespace lamina::python
