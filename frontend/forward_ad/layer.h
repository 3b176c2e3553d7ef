// The layer of dispatch that gives results their tangents, under `jvp`.
//
// No op states a forward rule. One that is linear is applied to the tangents, one with a gradient
// has that transposed, and any other composite runs as its parts.
#pragma once

#include "frontend/dispatch/layers.h"

namespace lamina::frontend {

void ForwardAdLayer(OpCall& call);

}  // namespace lamina::frontend
