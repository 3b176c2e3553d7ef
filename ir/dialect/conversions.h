// Between the plain types and attributes of `ir/ops` and their MLIR forms. Importing throws on
// anything that exporting cannot have produced.
#pragma once

#include "ir/dialect/dialect.h"

namespace lamina::ir {

inline bool IsUnknown(mlir::Type type) { return mlir::isa<UnknownType>(type); }
inline bool IsTensor(mlir::Type type) { return mlir::isa<mlir::RankedTensorType>(type); }
inline bool HoldsComplex(mlir::Type type) {
  const auto tensor = mlir::dyn_cast<mlir::RankedTensorType>(type);
  return mlir::isa<mlir::ComplexType>(tensor ? tensor.getElementType() : type);
}
inline bool TouchesComplex(mlir::Operation* op) {
  return llvm::any_of(op->getOperandTypes(), HoldsComplex) ||
         llvm::any_of(op->getResultTypes(), HoldsComplex);
}
inline bool IsNumber(mlir::Type type) {
  return type.isSignlessInteger(1) || type.isSignlessInteger(64) || type.isF64() ||
         type.isUnsignedInteger(64) ||
         (mlir::isa<mlir::ComplexType>(type) &&
          mlir::cast<mlir::ComplexType>(type).getElementType().isF64());
}

// Null for a static tensor on "cpu", so that equal tensors have one type.
EncodingAttr Encode(mlir::MLIRContext* context, Device device, llvm::ArrayRef<Size> sizes);

// For tensors and numbers.
mlir::Type ExportType(mlir::MLIRContext* context, const TensorType& type);
TensorType ImportType(mlir::Type type);
inline TensorType TypeOf(mlir::Value value) { return ImportType(value.getType()); }

// The same dtype and device, and sizes that may be equal.
bool MayEqual(const TensorType& a, const TensorType& b);
// Whether a value of one type may stand for the other: they are the same but for the spelling of
// dynamic sizes, or one is unknown. Never throws.
bool AreCompatible(mlir::Type a, mlir::Type b);

mlir::ArrayAttr ExportInts(mlir::MLIRContext* context, const Dims& ints);
Dims ImportInts(mlir::Attribute attribute);
// A symbolic size is a string.
mlir::ArrayAttr ExportSizes(mlir::MLIRContext* context, const Shape& sizes);
Shape ImportSizes(mlir::Attribute attribute);

// Null for an op without attributes.
mlir::DictionaryAttr ExportAttrs(mlir::MLIRContext* context, const OpDef& op, const Attrs& attrs);
Attrs ImportAttrs(const OpDef& op, mlir::DictionaryAttr settings);

mlir::TypedAttr ExportNumber(mlir::MLIRContext* context, Number number);
// The value of a `lamina.constant` number.
std::optional<Number> ConstantNumber(mlir::Value value);

// The signature of an op in the IR, with the types and attributes that it refers to.
class OpSignature {
 public:
  OpSignature(const OpDef& op, mlir::TypeRange operands, mlir::DictionaryAttr settings);
  explicit OpSignature(ApplyOp op)
      : OpSignature(op.getDef(), op.getOperandTypes(), op.getSettingsAttr()) {}
  OpSignature(const OpSignature&) = delete;
  OpSignature& operator=(const OpSignature&) = delete;

  operator const Signature&() const { return signature_; }
  const Signature* operator->() const { return &signature_; }

 private:
  Types types_;
  Attrs attrs_;
  Signature signature_;
};

}  // namespace lamina::ir
