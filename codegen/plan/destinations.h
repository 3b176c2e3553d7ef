// Lets values be computed right in the memory of the output that they are stored in, saving a copy.
#pragma once

#include <span>

#include "codegen/plan/lifetimes.h"
#include "runtime/plan.h"

namespace lamina::codegen {

struct Destinations {
  // A store whose value is missing here, or is placed in another output, has to copy it.
  llvm::DenseMap<mlir::Value, runtime::TensorRef> places;
  // For each store: the values, none of them an alias, that lie in its output's memory before it.
  std::vector<llvm::SmallVector<mlir::Value, 1>> replaced;
};

// `targets` says where the caller wants the value of each store.
Destinations FindDestinations(mlir::func::FuncOp graph, const Lifetimes& lifetimes,
                              std::span<const ir::Store> stores,
                              std::span<const runtime::TensorRef> targets);

}  // namespace lamina::codegen
