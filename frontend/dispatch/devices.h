// The layer of dispatch for operands on different devices.
#pragma once

#include "frontend/dispatch/layers.h"

namespace lamina::frontend {

// Replaces the operands that may travel by copies on the device of the data:
//   - a module's constants, which are copied once for each device and version;
//   - 0-d tensors on "cpu", as in PyTorch.
// Any other mismatch raises, naming the tensor and both devices. What is written never travels.
void DevicesLayer(OpCall& call);

}  // namespace lamina::frontend
