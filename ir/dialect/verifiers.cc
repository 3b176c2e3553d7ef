// The rules that each op and type of the dialect must obey. The types of results, and those that
// flow into and out of a body, are checked by MLIR, through the ops' interfaces.
#include "ir/dialect/conversions.h"
#include "ir/dialect/dialect.h"

namespace lamina::ir {
namespace {

// Exceptions must not unwind through MLIR, which is built without them.
template <typename Check>
mlir::LogicalResult Verify(mlir::Operation* op, const Check& check) {
  try {
    check();
    return mlir::success();
  } catch (const Error& error) {
    return op->emitOpError(error.what());
  }
}

bool IsSubscriptable(mlir::Type type) {
  return mlir::isa<mlir::RankedTensorType, ListType, mlir::TupleType, DictType, UnknownType>(type);
}

void RequireYield(mlir::Operation* op) {
  Require(mlir::isa<YieldOp>(op->getRegion(0).front().back()), ErrorKind::kValue,
          "must end its body with a lamina.yield");
}

void RequireControlledBody(mlir::Operation* op) {
  Require(op->getNumOperands() > 0, ErrorKind::kValue, "needs a condition");
  if (const mlir::Type type = op->getOperand(0).getType(); !IsUnknown(type)) {
    Require(
        IsTensor(type) && ImportType(type).rank() == 0 && ImportType(type).dtype == DType::kBool,
        ErrorKind::kValue, "needs a 0-d bool tensor as its condition");
  }
  RequireYield(op);
}

}  // namespace

// NOLINTNEXTLINE(readability-identifier-naming): TableGen names the parameter.
mlir::LogicalResult DictType::verify(llvm::function_ref<mlir::InFlightDiagnostic()> emitError,
                                     mlir::ArrayAttr keys, llvm::ArrayRef<mlir::Type> values) {
  if (keys.size() == values.size()) return mlir::success();
  return emitError() << "a dict has one value for each key, but got " << keys.size() << " keys and "
                     << values.size() << " values";
}

mlir::LogicalResult ApplyOp::verify() {
  return Verify(*this, [&] { ImportAttrs(getDef(), getSettingsAttr()); });
}

mlir::LogicalResult HostCallOp::verify() {
  if (llvm::any_of(getResultTypes(), IsUnknown)) {
    return emitOpError("needs known result types, so that the graph can go on after it");
  }
  llvm::SmallVector<mlir::Type> types(getOperandTypes());
  llvm::append_range(types, getResultTypes());
  for (const int64_t position : getPairs().value_or(llvm::ArrayRef<int64_t>())) {
    const auto type = position >= 0 && position < std::ssize(types)
                          ? mlir::dyn_cast<mlir::RankedTensorType>(types[position])
                          : nullptr;
    if (!type || type.getRank() == 0 || type.getShape().back() != 2 ||
        !(type.getElementType().isF32() || type.getElementType().isF64())) {
      return emitOpError("needs f32 or f64 pairs at position ") << position;
    }
  }
  return mlir::success();
}

mlir::LogicalResult FusionOp::verifyRegions() {
  return Verify(*this, [&] {
    RequireYield(*this);
    const Shape space = ImportSizes(getSpace());
    const Dims axes = DimRange(0, std::ssize(space));
    Require(!space.contains(1), ErrorKind::kValue, "must have no size of 1 in its space, but got ",
            space);
    Require(std::ranges::is_permutation(ImportInts(getOrder()), axes), ErrorKind::kValue,
            "must order each of its ", space.size(), " axes once");
    Require(std::ranges::includes(axes, ImportInts(getReduced())), ErrorKind::kValue,
            "must list the axes that it reduces in ascending order");
  });
}

mlir::LogicalResult IfOp::verifyRegions() {
  return Verify(*this, [&] { RequireControlledBody(*this); });
}

mlir::LogicalResult WhileOp::verifyRegions() {
  return Verify(*this, [&] {
    RequireControlledBody(*this);
    Require(getNumResults() > 0, ErrorKind::kValue, "must carry its condition");
  });
}

mlir::LogicalResult SafepointOp::verify() {
  return Verify(*this, [&] {
    Require(getOutputs().size() == getNumOperands() && getOrders().size() == getNumOperands(),
            ErrorKind::kValue, "needs an output and an order for each of its values");
    const int64_t output_count = (*this)->getParentOfType<mlir::func::FuncOp>().getNumResults();
    for (const auto [type, output, order] :
         llvm::zip_equal(getOperandTypes(), ImportInts(getOutputs()), getOrders())) {
      Require(output >= 0 && output < output_count, ErrorKind::kValue, "stores in output ", output,
              " of a graph that has ", output_count);
      Require(IsUnknown(type) || std::ranges::is_permutation(ImportInts(order),
                                                             DimRange(0, ImportType(type).rank())),
              ErrorKind::kValue, "must order each dimension of a value once");
    }
  });
}

mlir::LogicalResult ConstantOp::verify() {
  const mlir::Attribute value = getValue();
  const mlir::Type type = getType();
  bool matches = false;
  if (mlir::isa<mlir::IntegerAttr, mlir::FloatAttr>(value)) {
    matches = IsNumber(type) && mlir::cast<mlir::TypedAttr>(value).getType() == type;
  } else if (mlir::isa<mlir::StringAttr>(value)) {
    matches = mlir::isa<StringType>(type);
  } else if (mlir::isa<mlir::UnitAttr>(value)) {
    matches = mlir::isa<mlir::NoneType, EllipsisType>(type);
  }
  if (matches) return mlir::success();
  return emitOpError("cannot give ") << value << " the type " << type;
}

mlir::LogicalResult DictOp::verify() {
  const llvm::DenseSet<mlir::Attribute> distinct(getKeys().begin(), getKeys().end());
  if (getKeys().size() != getValues().size() || distinct.size() != getKeys().size()) {
    return emitOpError("needs one distinct key for each of its ")
           << getValues().size() << " values, but got " << getKeys();
  }
  return mlir::success();
}

mlir::LogicalResult SliceOp::verify() {
  if (getStep() == 0) return emitOpError("step cannot be zero");
  return mlir::success();
}

mlir::LogicalResult GetItemOp::verify() {
  if (IsSubscriptable(getContainer().getType())) return mlir::success();
  return emitOpError() << getContainer().getType() << " is not subscriptable";
}

mlir::LogicalResult SetItemOp::verify() {
  mlir::Type container = getContainer().getType();
  if (!IsSubscriptable(container) || mlir::isa<mlir::TupleType>(container)) {
    return emitOpError() << container << " does not support item assignment";
  }
  if (!IsUnknown(container) && !IsUnknown(getType()) &&
      container.getTypeID() != getType().getTypeID()) {
    return emitOpError("keeps the kind of its container, but turns ")
           << container << " into " << getType();
  }
  return mlir::success();
}

}  // namespace lamina::ir
