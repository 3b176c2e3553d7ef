// Writes one variant of a program as a function that takes and gives what the user's function does.
#pragma once

#include "frontend/program/source.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/BuiltinOps.h"

namespace lamina::frontend {

using WeightNamer = std::function<std::string(const TracedWeight&)>;

// Adds it to the start of `module`.
mlir::func::FuncOp WriteFunction(const TracedVariant& variant, const WeightNamer& name_of,
                                 mlir::ModuleOp module);

}  // namespace lamina::frontend
