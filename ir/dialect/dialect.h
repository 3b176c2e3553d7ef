// The `lamina` MLIR dialect; see dialect.td and ops.td.
#pragma once

#include "ir/ops/op_def.h"
#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/BuiltinTypes.h"
#include "mlir/IR/Dialect.h"
#include "mlir/IR/OpDefinition.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/IR/TensorEncoding.h"
#include "mlir/Interfaces/ControlFlowInterfaces.h"
#include "mlir/Interfaces/InferTypeOpInterface.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

namespace lamina {

// NOLINTBEGIN(readability-identifier-naming): MLIR hashes an attribute's fields by this name.
inline llvm::hash_code hash_value(Device device) { return llvm::hash_value(device.ordinal()); }
inline llvm::hash_code hash_value(Size size) { return llvm::hash_value(size.bits()); }
// NOLINTEND(readability-identifier-naming)

}  // namespace lamina

// The generated code needs the headers above.
#pragma clang diagnostic push
#pragma clang diagnostic ignored "-Wunused-parameter"
#include "ir/dialect/dialect.h.inc"
#define GET_ATTRDEF_CLASSES
#include "ir/dialect/attrs.h.inc"
#define GET_TYPEDEF_CLASSES
#include "ir/dialect/types.h.inc"
#define GET_OP_CLASSES
#include "ir/dialect/ops.h.inc"
#pragma clang diagnostic pop

namespace lamina::ir {

// The `lamina.apply` of this kind that defines `value`, or null.
inline ApplyOp DefiningOp(mlir::Value value, OpKind kind) {
  auto op = value.getDefiningOp<ApplyOp>();
  return op && op.getKind() == kind ? op : nullptr;
}

// Whether `op` writes into a copy of its first operand: a `view_update` or a `scatter`.
inline bool IsUpdate(ApplyOp op) {
  return op && (op.getKind() == OpKind::kViewUpdate || op.getKind() == OpKind::kScatter);
}

// The body of a `lamina.if` or `lamina.while`, or null for any other op.
inline mlir::Block* ControlledBlock(mlir::Operation* op) {
  return mlir::isa_and_present<IfOp, WhileOp>(op) ? &op->getRegion(0).front() : nullptr;
}

// On an op that is yet to be expanded: its checks are known to hold, and are left out.
inline constexpr llvm::StringLiteral kChecksHoldAttr = "lamina.checks_hold";

// "file:line", or empty if the location is unknown.
std::string DescribeLocation(mlir::Location location);

// Exceptions must not unwind through MLIR, which is built without them. So an error crosses it as a
// diagnostic, which keeps its kind: a mistake in handwritten IR is no internal error.
mlir::LogicalResult Report(std::optional<mlir::Location> location, const Error& error);
std::optional<ErrorKind> ReportedKind(mlir::Diagnostic& diagnostic);

}  // namespace lamina::ir
