#include "passes/memory/overwrites.h"

#include "ir/dialect/aliases.h"
#include "ir/dialect/memory_attrs.h"

namespace lamina::passes {
namespace {

// The first op of the chain of updates that leads from one of `old` to `value`.
mlir::Operation* FirstWriter(mlir::Value value, const llvm::DenseSet<mlir::Value>& old,
                             llvm::DenseSet<mlir::Operation*>& visited) {
  mlir::Operation* writer = ir::BehindRearrangements(value).getDefiningOp();
  while (ir::IsUpdate(mlir::dyn_cast_if_present<ir::ApplyOp>(writer)) &&
         visited.insert(writer).second) {
    const mlir::Value base = ir::BehindRearrangements(writer->getOperand(0));
    if (base.getDefiningOp() == nullptr || old.contains(base)) break;
    writer = base.getDefiningOp();
  }
  return writer;
}

void AddOutputs(mlir::func::FuncOp graph, Overwrites& overwrites) {
  std::vector<llvm::SmallVector<mlir::Value, 1>> contents(graph.getNumResults());
  for (unsigned output = 0; output < contents.size(); ++output) {
    for (const int64_t index :
         ir::OutputOverwrite(graph, output).value_or(ir::Overwrite{}).overlapping)
      contents[output].push_back(graph.getArgument(index));
  }
  llvm::DenseSet<mlir::Operation*> visited;
  for (const ir::Store& store : ir::FindStores(graph)) {
    auto& content = contents[store.output];
    if (mlir::Operation* writer =
            content.empty() ? nullptr
                            : FirstWriter(store.value, {content.begin(), content.end()}, visited)) {
      for (const mlir::Value old : content) {
        mlir::Operation* source = old.getDefiningOp();
        if (source == nullptr || source->isBeforeInBlock(writer)) overwrites.insert({old, writer});
      }
    }
    content = {ir::BehindViews(store.value)};
  }
}

}  // namespace

Overwrites FindOverwrites(mlir::Block& block) {
  Overwrites overwrites;
  for (ir::ApplyOp op : block.getOps<ir::ApplyOp>()) {
    if (!ir::IsUpdate(op)) continue;
    const mlir::Value base = ir::BehindRearrangements(op.getOperand(0));
    if (!ir::ViewedValue(base) && (base.getDefiningOp() != nullptr || ir::IsCarried(base)))
      overwrites[base] = op;
  }
  if (auto graph = mlir::dyn_cast<mlir::func::FuncOp>(block.getParentOp()))
    AddOutputs(graph, overwrites);
  return overwrites;
}

}  // namespace lamina::passes
