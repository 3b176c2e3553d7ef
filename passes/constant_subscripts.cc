// Rewrites a subscript of a list, tuple or dict whose index is constant. It costs the run nothing.
#include "ir/dialect/conversions.h"
#include "ir/dialect/ir_builder.h"
#include "ir/dialect/program_attrs.h"
#include "ir/ops/creation.h"
#include "ir/ops/elementwise.h"
#include "ir/ops/views.h"
#include "passes/containers.h"
#include "passes/subscripts.h"

namespace lamina::passes {
namespace {

using ValueList = llvm::SmallVector<mlir::Value>;

// A tensor whose length is dynamic, with the length that the run checks it to have.
ir::Value WithLength(ir::Value tensor, int64_t count) {
  const ir::Value length = ir::ConvertTo(ir::SizeValue(tensor, tensor.size(0)),
                                         {DType::kInt64, {}, tensor.type().device});
  ir::Check(ir::Eq(length, count), length, tensor.builder().Constant(count), ErrorKind::kValue,
            "a tensor of {value} rows is assigned to a slice, but the list's declared type has "
            "room for {limit}");
  Shape shape = tensor.shape();
  shape.front() = count;
  return AssumeShape(tensor, shape);
}

ValueList Rows(ir::IrBuilder& builder, ir::Value tensor) {
  ValueList rows;
  for (int64_t row = 0; row < tensor.size(0).value(); ++row) {
    const ir::SubscriptItem item = row;
    rows.push_back(
        builder.Unwrap(ir::View(tensor, ir::ParseSubscript(tensor.shape(), {&item, 1}).view)));
  }
  return rows;
}

// The keys of a dict, or the characters of a constant string.
std::optional<llvm::SmallVector<mlir::Attribute>> IteratedConstants(mlir::Value value) {
  if (const auto dict = mlir::dyn_cast<ir::DictType>(value.getType()))
    return llvm::to_vector(dict.getKeys());
  const auto text = mlir::dyn_cast_if_present<mlir::StringAttr>(ConstantKey(value));
  if (!text) return std::nullopt;
  const auto continues_utf8 = [](char byte) { return (byte & 0xC0) == 0x80; };
  llvm::SmallVector<mlir::Attribute> characters;
  for (llvm::StringRef rest = text.getValue(); !rest.empty();) {
    const size_t bytes = 1 + rest.drop_front().take_while(continues_utf8).size();
    characters.push_back(mlir::StringAttr::get(value.getContext(), rest.take_front(bytes)));
    rest = rest.drop_front(bytes);
  }
  return characters;
}

// What iterating over the value that `op` assigns to a slice gives, if that is known.
std::optional<ValueList> Iterate(ir::SetItemOp op, const Selection& selection) {
  const mlir::Value value = op.getValue();
  ir::IrBuilder builder(op);
  if (const auto constants = IteratedConstants(value)) {
    return llvm::map_to_vector(*constants, [&](mlir::Attribute constant) {
      return KeyValue(builder.mlir_builder(), op.getLoc(), constant);
    });
  }
  if (!ir::IsTensor(value.getType())) return ElementsOf(value);
  const ir::Value tensor = builder.Wrap(value);
  if (tensor.size(0).is_static()) return Rows(builder, tensor);
  const auto before = ir::ItemTypes(op.getContainer().getType());
  const auto after = ir::ItemTypes(op.getType());
  if (!before || !after) return std::nullopt;
  const int64_t count = std::ssize(*after) - std::ssize(*before) + std::ssize(selection.positions);
  return Rows(builder, WithLength(tensor, std::max<int64_t>(count, 0)));
}

}  // namespace

bool ResolveConstantSubscript(mlir::Operation* op) {
  const std::optional<mlir::ValueRange> elements = ElementsOf(op->getOperand(0));
  const std::optional<Selection> selection = Select(op->getOperand(0).getType(), op->getOperand(1));
  if (!elements || !selection) return false;

  mlir::OpBuilder builder(op);
  ValueList items;
  auto write = mlir::dyn_cast<ir::SetItemOp>(op);
  if (!write) {
    for (const int64_t position : selection->positions) items.push_back((*elements)[position]);
  } else if (!selection->is_slice) {
    items = Assign<mlir::Value>(*elements, *selection, {write.getValue()});
  } else {
    const std::optional<ValueList> assigned = Iterate(write, *selection);
    if (!assigned) return false;
    // The types of some items are known only now.
    write.getValueMutable().assign(BuildTuple(builder, op->getLoc(), *assigned));
    InferSubscript(op);
    items = Assign<mlir::Value>(*elements, *selection, *assigned);
  }
  op->getResult(0).replaceAllUsesWith(
      write || selection->is_slice ? Build(builder, op->getLoc(), op->getResult(0).getType(), items)
                                   : items.front());
  op->erase();
  return true;
}

}  // namespace lamina::passes
