// Makes one kernel from another.
#pragma once

#include <functional>

#include "codegen/kernel/kernel.h"

namespace lamina::codegen {

// Gets each node with its operands already moved into `program`, and returns its replacement.
using NodeRewriter = std::function<ir::Scalar(ir::ScalarProgram& program, const ir::ScalarNode&)>;

// Stores and checks follow their nodes. Nodes that fall out of use stay, and are never emitted.
Kernel RewriteNodes(Kernel kernel, const NodeRewriter& rewrite);

// Adds a parallel axis before the others, along which nothing varies yet.
Kernel WithOuterAxis(Kernel kernel, Size extent);

}  // namespace lamina::codegen
