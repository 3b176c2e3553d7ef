// The layer of dispatch that casts operands as `OpDef::autocast` asks, where autocast is on.
#pragma once

#include "frontend/dispatch/layers.h"

namespace lamina::frontend {

void AutocastLayer(OpCall& call);

}  // namespace lamina::frontend
