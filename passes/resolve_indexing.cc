#include "ir/dialect/conversions.h"
#include "mlir/IR/Builders.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"
#include "passes/control_flow.h"
#include "passes/passes.h"
#include "passes/subscripts.h"
#include "passes/walk.h"

namespace lamina::passes {
namespace {

bool IsSubscript(mlir::Operation* op) { return mlir::isa<ir::GetItemOp, ir::SetItemOp>(op); }

// If `source` is a constant, the users of `value` get a copy of it, which is put before `place`.
bool CopyConstant(mlir::Value source, mlir::Value value, mlir::Operation* place) {
  mlir::Operation* constant = source.getDefiningOp();
  if (!mlir::isa_and_present<ir::ConstantOp, ir::SliceOp>(constant) || value.use_empty())
    return false;
  value.replaceAllUsesWith(mlir::OpBuilder(place).clone(*constant)->getResult(0));
  return true;
}

// Lets a subscript see a constant index that comes from the other side of control flow.
bool ForwardConstants(mlir::Operation* op, mlir::Block& body) {
  const bool is_loop = mlir::isa<ir::WhileOp>(op);
  bool changed = false;
  for (unsigned i = is_loop ? op->getNumResults() : 0; i < op->getNumOperands(); ++i)
    changed |= CopyConstant(op->getOperand(i), body.getArgument(i), &body.front());
  for (unsigned i = 0; !is_loop && i < op->getNumResults(); ++i)
    changed |= CopyConstant(body.back().getOperand(i), op->getResult(i), op);
  return changed;
}

bool Resolve(mlir::Operation* op) {
  if (mlir::Block* body = ir::ControlledBlock(op)) return ForwardConstants(op, *body);
  if (!IsSubscript(op) || IsChoice(op) || llvm::any_of(op->getOperandTypes(), ir::IsUnknown))
    return false;
  // Its index may have become known since types were inferred.
  InferSubscript(op);
  const bool is_tensor = ir::IsTensor(op->getOperand(0).getType());
  return (is_tensor ? ResolveTensorSubscript(op) : ResolveConstantSubscript(op)) ||
         ResolveTracedSubscript(op);
}

// Whether anything has changed.
bool ResolveAll(mlir::Block& block) {
  UnpackCarriedContainers(block);
  bool changed = false;
  ForEachNestedOp(block, [&](mlir::Operation* op) { changed |= Resolve(op); });
  return changed;
}

bool IsComplete(mlir::func::FuncOp graph) {
  const auto stop_at_work = [](mlir::Operation* op) {
    return IsSubscript(op) || llvm::any_of(op->getResultTypes(), ir::IsUnknown)
               ? mlir::WalkResult::interrupt()
               : mlir::WalkResult::advance();
  };
  return !graph.walk(stop_at_work).wasInterrupted();
}

// A choice cannot raise, so it dies like a pure op.
void EraseUnusedChoices(mlir::Block& block) {
  for (mlir::Operation& op : llvm::make_early_inc_range(llvm::reverse(block))) {
    if (IsChoice(&op) ? op.use_empty() : mlir::isOpTriviallyDead(&op)) op.erase();
  }
}

void RequireResolved(mlir::Operation* op) {
  if (!IsSubscript(op)) return;
  const std::string name = op->getName().stripDialect().str();
  const mlir::Type result = op->getResult(0).getType();
  Require(!IsChoice(op), ErrorKind::kNotImplemented, name, ": a ", Describe(result),
          " that depends on data can serve only as an index, and in its own block");
  Require(!ir::IsUnknown(result), ErrorKind::kValue, name,
          ": the result's type depends on data; declare it, and the run will check it");
  Fail(ErrorKind::kNotImplemented, name, ": containers, strings and slices must be built in the ",
       "graph, but got ", Describe(op->getOperand(0).getType()), " under ",
       Describe(op->getOperand(1).getType()), " from an argument or a loop");
}

}  // namespace

// A trace takes one round. Another is needed only where one subscript gives the index of the next.
void ResolveIndexing(mlir::func::FuncOp graph) {
  bool is_complete = false;
  for (bool changed = true; changed && !is_complete;) {
    changed = ResolveAll(graph.front());
    is_complete = IsComplete(graph);
    if (changed && (!is_complete || llvm::any_of(graph.getResultTypes(), ir::IsUnknown)))
      InferTypes(graph);
  }
  if (!is_complete) {
    ForEachBlock(graph.front(), EraseUnusedChoices);
    ForEachNestedOp(graph.front(), RequireResolved);
  }
  EraseDeadOps(graph.front());
}

}  // namespace lamina::passes
