#include "ir/dialect/conversions.h"
#include "ir/dialect/ir_builder.h"
#include "ir/dialect/program_attrs.h"
#include "ir/ops/creation.h"
#include "mlir/IR/Builders.h"
#include "passes/containers.h"
#include "passes/flatten.h"
#include "passes/subscripts.h"
#include "passes/walk.h"

namespace lamina::passes {
namespace {

bool IsComputedNumber(mlir::Value value) {
  return ir::IsNumber(value.getType()) && value.getDefiningOp<ir::ApplyOp>();
}

mlir::Type WithItems(mlir::Type container, llvm::ArrayRef<mlir::Type> items) {
  mlir::MLIRContext* context = container.getContext();
  if (const auto dict = mlir::dyn_cast<ir::DictType>(container))
    return ir::DictType::get(context, dict.getKeys(), items);
  if (mlir::isa<ir::ListType>(container)) return ir::ListType::get(context, items);
  return mlir::TupleType::get(context, items);
}

struct Flattener {
  // Gives the type that the caller sees.
  mlir::Type Add(mlir::Value value, mlir::DictionaryAttr own_attrs) {
    if (IsComputedNumber(value)) value = AsTensor(value);
    if (auto constant = value.getDefiningOp<ir::ConstantOp>()) {
      leaves.push_back(constant.getValue());
    } else if (const std::optional<mlir::ValueRange> elements = ElementsOf(value)) {
      llvm::SmallVector<mlir::Type> types;
      for (const mlir::Value element : *elements) types.push_back(Add(element, nullptr));
      return WithItems(value.getType(), types);
    } else if (const auto argument = mlir::dyn_cast<mlir::BlockArgument>(value);
               argument && !own_attrs &&
               !graph.getArgAttr(argument.getArgNumber(), ir::kWeightAttr)) {
      leaves.push_back(builder.getI64IntegerAttr(argument.getArgNumber()));
    } else {
      leaves.push_back(builder.getUnitAttr());
      Keep(value, own_attrs);
    }
    return value.getType();
  }

  // A number has no memory that it could be returned in.
  mlir::Value AsTensor(mlir::Value number) {
    ir::IrBuilder tensors(graph.front().getTerminator());
    const ir::TensorType type = {ir::TypeOf(number).dtype, {}, DeviceOf(graph.front())};
    return tensors.Unwrap(ir::ConvertTo(tensors.Wrap(number), type));
  }

  void Keep(mlir::Value value, mlir::DictionaryAttr own_attrs) {
    values.push_back(value);
    attrs.push_back(own_attrs ? own_attrs : builder.getDictionaryAttr({}));
  }

  mlir::func::FuncOp graph;
  mlir::Builder builder{graph.getContext()};
  llvm::SmallVector<mlir::Attribute> leaves;
  llvm::SmallVector<mlir::Value> values;
  llvm::SmallVector<mlir::DictionaryAttr> attrs;
};

bool IsPythonValue(mlir::Value value) {
  return ElementsOf(value) || value.getDefiningOp<ir::ConstantOp>() || IsComputedNumber(value);
}

}  // namespace

void FlattenResults(mlir::func::FuncOp graph) {
  mlir::Operation* terminator = graph.front().getTerminator();
  mlir::OperandRange nested = terminator->getOperands();
  while (!nested.empty() && !IsPythonValue(nested.back())) nested = nested.drop_back();
  if (nested.empty()) return;

  Flattener flat{graph};
  llvm::SmallVector<mlir::Type> types;
  for (const auto [i, value] : llvm::enumerate(terminator->getOperands())) {
    const mlir::DictionaryAttr attrs = graph.getResultAttrDict(i);
    i < nested.size() ? types.push_back(flat.Add(value, attrs && !attrs.empty() ? attrs : nullptr))
                      : flat.Keep(value, attrs);
  }
  graph->setAttr(ir::kResultsAttr, flat.builder.getTypeArrayAttr(types));
  graph->setAttr(ir::kLeavesAttr, flat.builder.getArrayAttr(flat.leaves));
  terminator->setOperands(flat.values);
  graph.setType(
      flat.builder.getFunctionType(graph.getArgumentTypes(), terminator->getOperandTypes()));
  graph.setAllResultAttrs(flat.attrs);
  EraseDeadOps(graph.front());
}

}  // namespace lamina::passes
