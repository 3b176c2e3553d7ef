// The `lamina` MLIR dialect; see dialect.td and ops.td.
#pragma once

#include "ir/ops/op_def.h"
#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/BuiltinTypes.h"
#include "mlir/IR/Dialect.h"
#include "mlir/IR/OpDefinition.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

// The generated code needs the headers above.
#pragma clang diagnostic push
#pragma clang diagnostic ignored "-Wunused-parameter"
#include "ir/dialect/dialect.h.inc"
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

}  // namespace lamina::ir
