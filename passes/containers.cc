#include "passes/containers.h"

#include "ir/dialect/conversions.h"
#include "ir/dialect/program_attrs.h"

namespace lamina::passes {

mlir::Value Build(mlir::OpBuilder& builder, mlir::Location location, mlir::Type type,
                  mlir::ValueRange items) {
  if (const auto dict = mlir::dyn_cast<ir::DictType>(type))
    return builder.create<ir::DictOp>(location, type, dict.getKeys(), items);
  if (mlir::isa<ir::ListType>(type)) return builder.create<ir::ListOp>(location, type, items);
  return builder.create<ir::TupleOp>(location, type, items);
}

mlir::Value BuildTuple(mlir::OpBuilder& builder, mlir::Location location, mlir::ValueRange items) {
  return Build(builder, location, builder.getTupleType(items.getTypes()), items);
}

mlir::Value Pack(mlir::OpBuilder& builder, mlir::Location location, mlir::Type type,
                 llvm::function_ref<mlir::Value(mlir::Type)> leaf) {
  const auto item_types = ir::ItemTypes(type);
  if (!item_types) return leaf(type);
  llvm::SmallVector<mlir::Value> items;
  for (const mlir::Type item : *item_types) items.push_back(Pack(builder, location, item, leaf));
  return Build(builder, location, type, items);
}

mlir::Value KeyValue(mlir::OpBuilder& builder, mlir::Location location, mlir::Attribute key) {
  if (const auto parts = mlir::dyn_cast<mlir::ArrayAttr>(key)) {
    llvm::SmallVector<mlir::Value> values;
    for (const mlir::Attribute part : parts) values.push_back(KeyValue(builder, location, part));
    return BuildTuple(builder, location, values);
  }
  mlir::Type type = builder.getNoneType();
  if (mlir::isa<mlir::StringAttr>(key)) {
    type = ir::StringType::get(builder.getContext());
  } else if (const auto number = mlir::dyn_cast<mlir::TypedAttr>(key)) {
    type = number.getType();
  }
  return builder.create<ir::ConstantOp>(location, type, key);
}

Device DeviceOf(mlir::Block& block) {
  const auto tensor = llvm::find_if(block.getArgumentTypes(), ir::IsTensor);
  return tensor == block.getArgumentTypes().end()
             ? Device{}
             : ir::ImportType(*tensor).device.value_or(Device{});
}

}  // namespace lamina::passes
