#include "ir/dialect/memory_attrs.h"

#include "ir/dialect/conversions.h"
#include "mlir/IR/Builders.h"

namespace lamina::ir {
namespace {

constexpr llvm::StringLiteral kOrder = "lamina.order";
constexpr llvm::StringLiteral kStrides = "lamina.strides";
constexpr llvm::StringLiteral kAnyOrder = "lamina.any_order";
constexpr llvm::StringLiteral kOverwrites = "lamina.overwrites";
constexpr llvm::StringLiteral kInPlaceOf = "lamina.in_place_of";
constexpr llvm::StringLiteral kComplexMark = "lamina.complex";

Dims ImportOrder(mlir::Attribute attribute, mlir::Type type) {
  const auto tensor = mlir::dyn_cast<mlir::RankedTensorType>(type);
  Dims row_major = DimRange(0, tensor ? tensor.getRank() : 0);
  if (!attribute) return row_major;
  Dims order = ImportInts(attribute);
  Require(std::ranges::is_permutation(order, row_major), ErrorKind::kValue, "the order ", order,
          " must list each of ", row_major.size(), " dimensions once");
  return order;
}

BoundaryLayout ImportLayout(mlir::DictionaryAttr attrs, mlir::Type type) {
  if (!attrs) return {ImportOrder(nullptr, type)};
  const mlir::Attribute strides = attrs.get(kStrides);
  return {ImportOrder(attrs.get(kOrder), type),
          strides ? std::optional(ImportSizes(strides)) : std::nullopt, attrs.contains(kAnyOrder)};
}

mlir::DictionaryAttr ForPairs(mlir::DictionaryAttr given, mlir::Type type) {
  mlir::MLIRContext* context = type.getContext();
  BoundaryLayout layout = ImportLayout(given, type);
  layout.order.push_back(std::ssize(layout.order));
  mlir::NamedAttrList attrs(given);
  attrs.set(kComplexMark, mlir::UnitAttr::get(context));
  attrs.erase(kAnyOrder);  // The two parts must stay side by side.
  if (!std::ranges::is_sorted(layout.order))
    attrs.set(kOrder, ExportInts(context, layout.order));
  else
    attrs.erase(kOrder);
  if (layout.strides) {
    for (Size& stride : *layout.strides) stride *= 2;
    layout.strides->push_back(1);
    attrs.set(kStrides, ExportSizes(context, *layout.strides));
  }
  return attrs.getDictionary(context);
}

Boundary AsCallerSees(mlir::DictionaryAttr attrs, mlir::Type type) {
  BoundaryLayout layout = ImportLayout(attrs, type);
  if (!attrs || !attrs.contains(kComplexMark)) return {type, layout};
  TensorType pairs = ImportType(type);
  const DType dtype = ComplexType(pairs.dtype);
  Require(pairs.dtype == PartType(dtype) && pairs.rank() > 0 && pairs.shape.back() == 2 &&
              layout.order.back() == pairs.rank() - 1 &&
              (!layout.strides ||
               (std::ssize(*layout.strides) == pairs.rank() && layout.strides->back() == 1)),
          ErrorKind::kValue, kComplexMark.data(), " needs pairs that lie side by side, but got ",
          pairs);
  pairs.shape.pop_back();
  layout.order.pop_back();
  if (layout.strides) {
    layout.strides->pop_back();
    for (Size& stride : *layout.strides) stride = CeilDiv(stride, 2);
  }
  return {ExportType(type.getContext(), pairs.With(dtype)), layout};
}

}  // namespace

void MarkComplexBoundary(mlir::func::FuncOp graph) {
  for (const auto [i, type] : llvm::enumerate(graph.getArgumentTypes())) {
    if (HoldsComplex(type)) graph.setArgAttrs(i, ForPairs(graph.getArgAttrDict(i), type));
  }
  for (const auto [i, type] : llvm::enumerate(graph.getResultTypes())) {
    if (HoldsComplex(type)) graph.setResultAttrs(i, ForPairs(graph.getResultAttrDict(i), type));
  }
}

Boundary CallersArgument(mlir::func::FuncOp graph, unsigned index) {
  return AsCallerSees(graph.getArgAttrDict(index), graph.getArgumentTypes()[index]);
}

Boundary CallersResult(mlir::func::FuncOp graph, unsigned index) {
  return AsCallerSees(graph.getResultAttrDict(index), graph.getResultTypes()[index]);
}

BoundaryLayout ArgumentLayout(mlir::func::FuncOp graph, unsigned index) {
  return ImportLayout(graph.getArgAttrDict(index), graph.getArgumentTypes()[index]);
}

BoundaryLayout OutputLayout(mlir::func::FuncOp graph, unsigned index) {
  return ImportLayout(graph.getResultAttrDict(index), graph.getResultTypes()[index]);
}

std::optional<Overwrite> OutputOverwrite(mlir::func::FuncOp graph, unsigned index) {
  const mlir::Attribute overlapping = graph.getResultAttr(index, kOverwrites);
  if (!overlapping) return std::nullopt;
  const auto same = graph.getResultAttrOfType<mlir::IntegerAttr>(index, kInPlaceOf);
  return Overwrite{ImportInts(overlapping), same ? std::optional(same.getInt()) : std::nullopt};
}

std::vector<Store> FindStores(mlir::func::FuncOp graph) {
  std::vector<Store> stores;
  llvm::DenseMap<unsigned, size_t> latest;  // By output.
  const auto add = [&](mlir::Operation* op, unsigned output, mlir::Value value,
                       BoundaryLayout layout) {
    const auto [entry, is_first] = latest.try_emplace(output, stores.size());
    if (!is_first) {
      const Store& earlier = stores[entry->second];
      if (earlier.value == value && earlier.layout.order == layout.order) return;
      entry->second = stores.size();
    }
    stores.push_back({op, output, value, std::move(layout),
                      !is_first || graph.getResultAttr(output, kOverwrites) != nullptr});
  };
  for (SafepointOp safepoint : graph.getOps<SafepointOp>()) {
    for (const auto [value, output, order] : llvm::zip_equal(
             safepoint.getValues(), ImportInts(safepoint.getOutputs()), safepoint.getOrders())) {
      add(safepoint, output, value, {ImportInts(order)});
    }
  }
  mlir::Operation* end = graph.front().getTerminator();
  for (const auto [output, value] : llvm::enumerate(end->getOperands()))
    add(end, output, value, OutputLayout(graph, output));
  return stores;
}

mlir::DictionaryAttr ExportBoundary(mlir::MLIRContext* context, const BoundaryLayout& layout,
                                    const std::optional<Overwrite>& overwrite) {
  mlir::NamedAttrList attrs;
  if (!std::ranges::is_sorted(layout.order)) attrs.set(kOrder, ExportInts(context, layout.order));
  if (layout.strides) attrs.set(kStrides, ExportSizes(context, *layout.strides));
  if (layout.any_order) attrs.set(kAnyOrder, mlir::UnitAttr::get(context));
  if (overwrite) attrs.set(kOverwrites, ExportInts(context, overwrite->overlapping));
  if (overwrite && overwrite->same) {
    attrs.set(kInPlaceOf, mlir::Builder(context).getI64IntegerAttr(*overwrite->same));
  }
  return attrs.getDictionary(context);
}

void SetPreferredOrder(mlir::Operation* op, const Dims& order) {
  if (std::ranges::is_sorted(order)) {
    op->removeDiscardableAttr(kOrder);
  } else {
    op->setDiscardableAttr(kOrder, ExportInts(op->getContext(), order));
  }
}

Dims PreferredOrder(mlir::Value value) {
  if (const auto argument = mlir::dyn_cast<mlir::BlockArgument>(value)) {
    mlir::Operation* owner = argument.getOwner()->getParentOp();
    if (auto graph = mlir::dyn_cast<mlir::func::FuncOp>(owner)) {
      return ArgumentLayout(graph, argument.getArgNumber()).order;
    }
    return PreferredOrder(owner->getOperand(argument.getArgNumber()));
  }
  const auto result = mlir::cast<mlir::OpResult>(value);
  mlir::Operation* op = result.getOwner();
  if (mlir::isa<WhileOp>(op)) return PreferredOrder(op->getOperand(result.getResultNumber()));
  if (mlir::isa<FusionOp, IfOp>(op)) {
    return PreferredOrder(op->getRegion(0).front().back().getOperand(result.getResultNumber()));
  }
  // The results of a library call all have one rank, and share an order.
  const bool has_order = result.getResultNumber() == 0 || DefiningOp(value, OpKind::kLibrary);
  return ImportOrder(has_order ? op->getDiscardableAttr(kOrder) : nullptr, value.getType());
}

}  // namespace lamina::ir
