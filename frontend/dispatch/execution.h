// The last layer of dispatch, and the only one in which the two modes differ: it makes the new
// results, and then the op goes on the tape or runs at once.
#pragma once

#include "frontend/dispatch/layers.h"

namespace lamina::frontend {

void ExecutionLayer(OpCall& call);

}  // namespace lamina::frontend
