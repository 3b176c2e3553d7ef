#include "passes/containers.h"

#include "ir/dialect/dialect.h"
#include "ir/dialect/program_attrs.h"

namespace lamina::passes {

mlir::Value Pack(mlir::OpBuilder& builder, mlir::Location location, mlir::Type type,
                 llvm::function_ref<mlir::Value(mlir::Type)> leaf) {
  const auto item_types = ir::ItemTypes(type);
  if (!item_types) return leaf(type);
  llvm::SmallVector<mlir::Value> items;
  for (const mlir::Type item : *item_types) items.push_back(Pack(builder, location, item, leaf));
  if (const auto dict = mlir::dyn_cast<ir::DictType>(type))
    return builder.create<ir::DictOp>(location, type, dict.getKeys(), items);
  if (mlir::isa<ir::ListType>(type)) return builder.create<ir::ListOp>(location, type, items);
  return builder.create<ir::TupleOp>(location, type, items);
}

}  // namespace lamina::passes
