// `InferTypeOpInterface`: the builders, the verifier and `infer-types` get result types from here.
#include "ir/dialect/conversions.h"

// NOLINTBEGIN(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)
namespace lamina::ir {
namespace {

using TypeList = llvm::SmallVectorImpl<mlir::Type>;
using OptionalLocation = std::optional<mlir::Location>;

template <typename Work>
mlir::LogicalResult Reporting(OptionalLocation location, const Work& work) {
  try {
    work();
    return mlir::success();
  } catch (const Error& error) {
    return Report(location, error);
  }
}

Types ApplyTypeRule(ApplyOp::Adaptor op) {
  const OpDef* def = FindOp(op.getCallee());
  Require(def != nullptr, ErrorKind::kValue, "there is no op named '", op.getCallee().str(), "'");
  return Infer(OpSignature(*def, op.getInputs().getTypes(), op.getSettingsAttr()));
}

// A container has exactly the types of what it is built from.
mlir::LogicalResult RefineBuilt(OptionalLocation location, mlir::Type built, TypeList& types) {
  if (!IsUnknown(types.front()) && types.front() != built) {
    return mlir::emitOptionalError(location, "the op builds ", built, ", but its result is ",
                                   types.front());
  }
  types.front() = built;
  return mlir::success();
}

mlir::Type ListOf(mlir::MLIRContext* context, mlir::ValueRange elements) {
  return ListType::get(context, llvm::to_vector(elements.getTypes()));
}

mlir::Type DictOf(mlir::MLIRContext* context, DictOp::Adaptor op) {
  return DictType::get(context, op.getKeys(), llvm::to_vector(op.getValues().getTypes()));
}

}  // namespace

// Fails if an operand is unknown, since not even the number of results is known then.
mlir::LogicalResult ApplyOp::inferReturnTypes(mlir::MLIRContext* context, OptionalLocation location,
                                              mlir::ValueRange operands,
                                              mlir::DictionaryAttr attributes,
                                              mlir::OpaqueProperties properties,
                                              mlir::RegionRange regions, TypeList& types) {
  return Reporting(location, [&] {
    for (const TensorType& type : ApplyTypeRule({operands, attributes, properties, regions}))
      types.push_back(ExportType(context, type));
  });
}

// A declared type is kept. The tape may know more than the type rule: that two sizes are always
// equal, or that one is always 1.
mlir::LogicalResult ApplyOp::refineReturnTypes(mlir::MLIRContext* context,
                                               OptionalLocation location, mlir::ValueRange operands,
                                               mlir::DictionaryAttr attributes,
                                               mlir::OpaqueProperties properties,
                                               mlir::RegionRange regions, TypeList& types) {
  if (llvm::any_of(operands.getTypes(), IsUnknown)) return mlir::success();
  return Reporting(location, [&] {
    Adaptor op(operands, attributes, properties, regions);
    const Types inferred = ApplyTypeRule(op);
    const std::string_view name = op.getCallee();
    Require(inferred.size() == types.size(), ErrorKind::kValue, name, " gives ", inferred.size(),
            " results, but has ", types.size());
    for (const auto [expected, type] : llvm::zip(inferred, types)) {
      if (IsUnknown(type)) {
        type = ExportType(context, expected);
      } else {
        const TensorType declared = ImportType(type);
        Require(MayEqual(expected, declared), ErrorKind::kValue, name, " gives ", expected,
                ", but its result is ", declared);
      }
    }
  });
}

mlir::LogicalResult ListOp::inferReturnTypes(mlir::MLIRContext* context, OptionalLocation,
                                             mlir::ValueRange operands, mlir::DictionaryAttr,
                                             mlir::OpaqueProperties, mlir::RegionRange,
                                             TypeList& types) {
  types.push_back(ListOf(context, operands));
  return mlir::success();
}

mlir::LogicalResult ListOp::refineReturnTypes(mlir::MLIRContext* context, OptionalLocation location,
                                              mlir::ValueRange operands, mlir::DictionaryAttr,
                                              mlir::OpaqueProperties, mlir::RegionRange,
                                              TypeList& types) {
  return RefineBuilt(location, ListOf(context, operands), types);
}

mlir::LogicalResult TupleOp::inferReturnTypes(mlir::MLIRContext* context, OptionalLocation,
                                              mlir::ValueRange operands, mlir::DictionaryAttr,
                                              mlir::OpaqueProperties, mlir::RegionRange,
                                              TypeList& types) {
  types.push_back(mlir::TupleType::get(context, operands.getTypes()));
  return mlir::success();
}

mlir::LogicalResult TupleOp::refineReturnTypes(mlir::MLIRContext* context,
                                               OptionalLocation location, mlir::ValueRange operands,
                                               mlir::DictionaryAttr, mlir::OpaqueProperties,
                                               mlir::RegionRange, TypeList& types) {
  return RefineBuilt(location, mlir::TupleType::get(context, operands.getTypes()), types);
}

mlir::LogicalResult DictOp::inferReturnTypes(mlir::MLIRContext* context, OptionalLocation,
                                             mlir::ValueRange operands,
                                             mlir::DictionaryAttr attributes,
                                             mlir::OpaqueProperties properties,
                                             mlir::RegionRange regions, TypeList& types) {
  types.push_back(DictOf(context, {operands, attributes, properties, regions}));
  return mlir::success();
}

mlir::LogicalResult DictOp::refineReturnTypes(mlir::MLIRContext* context, OptionalLocation location,
                                              mlir::ValueRange operands,
                                              mlir::DictionaryAttr attributes,
                                              mlir::OpaqueProperties properties,
                                              mlir::RegionRange regions, TypeList& types) {
  return RefineBuilt(location, DictOf(context, {operands, attributes, properties, regions}), types);
}

}  // namespace lamina::ir
// NOLINTEND(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)
