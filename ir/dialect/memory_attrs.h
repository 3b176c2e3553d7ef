// What the IR says about memory. Ops compute values and never depend on it.
#pragma once

#include "ir/dialect/dialect.h"
#include "ir/ops/boundary.h"

namespace lamina::ir {

// These read the attributes `lamina.order`, `lamina.strides`, `lamina.any_order`,
// `lamina.overwrites` and `lamina.in_place_of` of an argument or a result.
BoundaryLayout ArgumentLayout(mlir::func::FuncOp graph, unsigned index);
BoundaryLayout OutputLayout(mlir::func::FuncOp graph, unsigned index);
std::optional<Overwrite> OutputOverwrite(mlir::func::FuncOp graph, unsigned index);

// Restates the layout of each complex argument and result as that of its pairs, which are about to
// take its place, and marks it with `lamina.complex`.
void MarkComplexBoundary(mlir::func::FuncOp graph);

// An argument or a result as the caller sees it: complex again, if it has that mark.
struct Boundary {
  mlir::Type type;
  BoundaryLayout layout;
};
Boundary CallersArgument(mlir::func::FuncOp graph, unsigned index);
Boundary CallersResult(mlir::func::FuncOp graph, unsigned index);

// A value that must be in the memory of an output by the time of `op`, which is a
// `lamina.safepoint` or the graph's return.
struct Store {
  mlir::Operation* op = nullptr;
  unsigned output = 0;
  mlir::Value value;
  BoundaryLayout layout;
  // The memory holds something that the caller may yet see: its own data, or an earlier store.
  bool replaces = false;
};
// In program order, and without those that would change nothing.
std::vector<Store> FindStores(mlir::func::FuncOp graph);

// The attributes of an argument or result that the functions above read.
mlir::DictionaryAttr ExportBoundary(mlir::MLIRContext* context, const BoundaryLayout& layout,
                                    const std::optional<Overwrite>& overwrite = std::nullopt);

// `lamina.order` on an op: the order in memory that suits its first result.
void SetPreferredOrder(mlir::Operation* op, const Dims& order);
Dims PreferredOrder(mlir::Value value);

// On a graph: every tensor that its caller knows of spans fewer than 2^31 elements.
inline constexpr llvm::StringLiteral kSmallTensorsAttr = "lamina.small_tensors";

}  // namespace lamina::ir
