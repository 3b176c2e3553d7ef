// Building the Python values of the dialect: lists, tuples, dicts and their keys.
#pragma once

#include "mlir/IR/Builders.h"
#include "runtime/base/device.h"

namespace lamina::passes {

// The list, tuple or dict of `type` that holds `items`.
mlir::Value Build(mlir::OpBuilder& builder, mlir::Location location, mlir::Type type,
                  mlir::ValueRange items);
mlir::Value BuildTuple(mlir::OpBuilder& builder, mlir::Location location, mlir::ValueRange items);

// Builds a value of `type`. `leaf` gives each part of it that is no container, from left to right.
mlir::Value Pack(mlir::OpBuilder& builder, mlir::Location location, mlir::Type type,
                 llvm::function_ref<mlir::Value(mlir::Type)> leaf);

// A dict's key as a value.
mlir::Value KeyValue(mlir::OpBuilder& builder, mlir::Location location, mlir::Attribute key);

// Where a number goes when it must become a tensor: the device of the block's first tensor.
Device DeviceOf(mlir::Block& block);

}  // namespace lamina::passes
