#include "mlir/IR/Builders.h"
#include "passes/memory/budget.h"
#include "passes/passes.h"
#include "passes/walk.h"

namespace lamina::passes {

void LimitMemory(mlir::func::FuncOp graph) {
  constexpr int64_t kMiB = 1 << 20;
  if (graph->hasAttr(kMemoryLimitAttr)) return;
  int64_t peak = 0;
  ForEachBlock(graph.front(),
               [&](mlir::Block& block) { peak = std::max(peak, MemoryBudget(block).EagerPeak()); });
  // A small graph is better off fast than lean, so its part is larger.
  const int64_t limit = peak + std::max(peak / 20, std::clamp(peak / 7, kMiB, 4 * kMiB));
  graph->setAttr(kMemoryLimitAttr, mlir::Builder(graph.getContext()).getI64IntegerAttr(limit));
}

}  // namespace lamina::passes
