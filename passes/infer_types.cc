#include "ir/dialect/conversions.h"
#include "ir/dialect/program_attrs.h"
#include "passes/passes.h"
#include "passes/subscripts.h"
#include "passes/walk.h"

namespace lamina::passes {
namespace {

using TypeList = llvm::SmallVector<mlir::Type>;

constexpr std::string_view kDiffers = "the declared type of a result differs from the inferred one";

TypeList ElementTypes(mlir::Type container) {
  const auto items = ir::ItemTypes(container);
  if (!items)
    Fail(ErrorKind::kType, "a value that is no tensor, list, tuple or dict is not subscriptable");
  return TypeList(*items);
}

// What iterating over a value gives; absent if the length is not known.
std::optional<TypeList> IteratedTypes(mlir::Type type) {
  if (mlir::isa<ir::ListType, mlir::TupleType>(type)) return ElementTypes(type);
  if (mlir::isa<ir::DictType, ir::StringType>(type)) return std::nullopt;
  Require(ir::IsTensor(type) && ir::ImportType(type).rank() > 0, ErrorKind::kType,
          "can only assign an iterable to a slice of a list");
  ir::TensorType row = ir::ImportType(type);
  const Size length = row.shape.front();
  if (!length.is_static()) return std::nullopt;
  row.shape.erase(row.shape.begin());
  return TypeList(length.value(), ir::ExportType(type.getContext(), row));
}

mlir::Type TensorItemType(ir::GetItemOp op) {
  const ir::TensorType tensor = ir::TypeOf(op.getContainer());
  const std::optional<TensorSubscript> subscript = ReadTensorSubscript(tensor, op.getIndex());
  const std::optional<Size> length = subscript ? subscript->KnownLength() : std::nullopt;
  if (!subscript || !length) return nullptr;
  return ir::ExportType(op.getContext(), subscript->SelectedType(*length));
}

// Each of these gives null for a type that depends on data.
mlir::Type ResultType(ir::GetItemOp op) {
  const mlir::Type container = op.getContainer().getType();
  if (ir::IsTensor(container)) return TensorItemType(op);
  const TypeList elements = ElementTypes(container);
  const std::optional<Selection> selection = Select(container, op.getIndex());
  if (!selection) {
    const bool is_one_element = !mlir::isa<ir::SliceType>(op.getIndex().getType());
    return is_one_element && !elements.empty() && llvm::all_equal(elements) ? elements.front()
                                                                            : nullptr;
  }
  if (!selection->is_slice) {
    Require(!selection->positions.empty(), ErrorKind::kValue, "the dict has no such key");
    return elements[selection->positions.front()];
  }
  TypeList picked;
  for (const int64_t position : selection->positions) picked.push_back(elements[position]);
  if (mlir::isa<ir::ListType>(container)) return ir::ListType::get(op.getContext(), picked);
  return mlir::TupleType::get(op.getContext(), picked);
}

mlir::Type ResultType(ir::SetItemOp op) {
  const mlir::Type container = op.getContainer().getType();
  const mlir::Type value = op.getValue().getType();
  if (ir::IsTensor(container)) return container;
  Require(!mlir::isa<mlir::TupleType>(container), ErrorKind::kType,
          "'tuple' object does not support item assignment");
  const TypeList elements = ElementTypes(container);
  const auto dict = mlir::dyn_cast<ir::DictType>(container);
  const std::optional<Selection> selection = Select(container, op.getIndex());
  if (!selection) {
    const bool keeps_type = !dict && !mlir::isa<ir::SliceType>(op.getIndex().getType()) &&
                            llvm::count(elements, value) == std::ssize(elements);
    return keeps_type ? container : nullptr;
  }
  const std::optional<TypeList> assigned =
      selection->is_slice ? IteratedTypes(value) : TypeList{value};
  if (!assigned) return nullptr;
  const TypeList after = Assign<mlir::Type>(elements, *selection, *assigned);
  if (dict) return ir::DictType::get(op.getContext(), KeysAfter(dict, *selection), after);
  return ir::ListType::get(op.getContext(), after);
}

void Settle(mlir::ValueRange values, mlir::TypeRange inferred, std::string_view what) {
  for (auto [value, type] : llvm::zip(values, inferred)) {
    if (!type || ir::IsUnknown(type)) continue;
    if (ir::IsUnknown(value.getType())) mlir::Value(value).setType(type);
    if (!ir::AreCompatible(value.getType(), type))
      Fail(ErrorKind::kValue, what, ": got ", Describe(value.getType()), " and ", Describe(type));
  }
}

void Refine(mlir::InferTypeOpInterface op) {
  TypeList types(op->getResultTypes());
  if (mlir::failed(op.refineReturnTypes(op->getContext(), op->getLoc(), op->getOperands(),
                                        op->getRawDictionaryAttrs(), op->getPropertiesStorage(),
                                        op->getRegions(), types))) {
    throw AlreadyReported();
  }
  for (auto [result, type] : llvm::zip(op->getResults(), types)) result.setType(type);
}

void InferBlock(mlir::Block& block);

// Types never widen, so a loop is at its fixed point after one iteration, or has none.
void InferAlongEdges(mlir::RegionBranchOpInterface op) {
  llvm::SmallVector<mlir::RegionSuccessor, 2> successors;
  op.getSuccessorRegions(mlir::RegionBranchPoint::parent(), successors);
  for (const mlir::RegionSuccessor& next : successors)
    Settle(next.getSuccessorInputs(), op.getEntrySuccessorOperands(next).getTypes(), kDiffers);
  const std::string_view what =
      op.hasLoop() ? "an iteration changes the type of what the loop carries" : kDiffers;
  for (mlir::Region& region : op->getRegions()) {
    InferBlock(region.front());
    successors.clear();
    op.getSuccessorRegions(region, successors);
    for (const mlir::RegionSuccessor& next : successors)
      Settle(next.getSuccessorInputs(), region.front().back().getOperandTypes(), what);
  }
}

void InferBlock(mlir::Block& block) {
  ForEachOp(block, [](mlir::Operation* op) {
    if (llvm::any_of(op->getOperandTypes(), ir::IsUnknown)) return;
    if (auto typed = mlir::dyn_cast<mlir::InferTypeOpInterface>(op)) return Refine(typed);
    if (auto branch = mlir::dyn_cast<mlir::RegionBranchOpInterface>(op))
      return InferAlongEdges(branch);
    if (mlir::isa<ir::GetItemOp, ir::SetItemOp>(op)) InferSubscript(op);
  });
}

bool HasUnknownType(mlir::Block& block) {
  return llvm::any_of(block.getArgumentTypes(), ir::IsUnknown) ||
         llvm::any_of(block, [](mlir::Operation& op) {
           return llvm::any_of(op.getResultTypes(), ir::IsUnknown) ||
                  (op.getNumRegions() > 0 && HasUnknownType(op.getRegion(0).front()));
         });
}

}  // namespace

void InferSubscript(mlir::Operation* op) {
  auto read = mlir::dyn_cast<ir::GetItemOp>(op);
  const mlir::Type type = read ? ResultType(read) : ResultType(mlir::cast<ir::SetItemOp>(op));
  Settle(op->getResults(), TypeList{type}, kDiffers);
}

void InferTypes(mlir::func::FuncOp graph) {
  // Complete types come from the tape, or have been checked by the verifier.
  if (HasUnknownType(graph.front())) InferBlock(graph.front());
  graph.setType(mlir::FunctionType::get(graph.getContext(), graph.getArgumentTypes(),
                                        graph.front().getTerminator()->getOperandTypes()));
}

}  // namespace lamina::passes
