#include "ir/dialect/dialect.h"
#include "mlir/IR/Builders.h"
#include "passes/passes.h"
#include "passes/walk.h"

namespace lamina::passes {

void InsertFallback(mlir::func::FuncOp graph) {
  ForEachNestedOp(graph.front(), [](mlir::Operation* op) {
    auto apply = mlir::dyn_cast<ir::ApplyOp>(op);
    if (!apply || apply.getKind() != ir::OpKind::kHost) return;
    op->replaceAllUsesWith(mlir::OpBuilder(op).create<ir::HostCallOp>(
        op->getLoc(), op->getResultTypes(), apply.getCallee(), op->getOperands(),
        apply.getSettingsAttr(), "the op has no kernel", /*pairs=*/nullptr));
    op->erase();
  });
}

}  // namespace lamina::passes
