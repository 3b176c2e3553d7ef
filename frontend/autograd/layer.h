// The layer of dispatch that gives results their history, while grad mode is on.
#pragma once

#include "frontend/dispatch/layers.h"

namespace lamina::frontend {

void AutogradLayer(OpCall& call);

}  // namespace lamina::frontend
