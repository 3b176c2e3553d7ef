#include "mlir/IR/Builders.h"
#include "passes/memory/budget.h"
#include "passes/passes.h"
#include "passes/walk.h"

namespace lamina::passes {

void LimitMemory(mlir::func::FuncOp graph) {
  // A small graph is better off fast than lean.
  constexpr int64_t kLeastAllowance = int64_t{4} << 20;
  if (graph->hasAttr(kMemoryLimitAttr)) return;
  int64_t peak = 0;
  ForEachBlock(graph.front(),
               [&](mlir::Block& block) { peak = std::max(peak, MemoryBudget(block).EagerPeak()); });
  const int64_t limit = peak + std::max(peak / 20, kLeastAllowance);
  graph->setAttr(kMemoryLimitAttr, mlir::Builder(graph.getContext()).getI64IntegerAttr(limit));
}

}  // namespace lamina::passes
