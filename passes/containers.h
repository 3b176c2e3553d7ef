// Building the lists, tuples and dicts of the dialect.
#pragma once

#include "mlir/IR/Builders.h"

namespace lamina::passes {

// Builds a value of `type`. `leaf` gives each part of it that is no container, from left to right.
mlir::Value Pack(mlir::OpBuilder& builder, mlir::Location location, mlir::Type type,
                 llvm::function_ref<mlir::Value(mlir::Type)> leaf);

}  // namespace lamina::passes
