#include "codegen/plan/contract.h"

#include "ir/dialect/conversions.h"

namespace lamina::codegen {
namespace {

using ir::OpKind;

// Handwritten IR can break these two rules, which no pass is there to establish.
constexpr std::string_view kHasNoPlace =
    "passes something other than tensors and the graph's arguments";
constexpr std::string_view kHasNoHostFunction = "has no definition on the host";

// What is wrong with the op, or nothing.
std::string_view Breach(mlir::Operation* op) {
  if (llvm::any_of(op->getResultTypes(), ir::IsUnknown))
    return "has no type; infer-types gives it one";
  if (mlir::isa<ir::GetItemOp, ir::SetItemOp>(op))
    return "is a subscript; resolve-indexing removes it";
  if (mlir::isa<ir::FusionOp>(op)) return "";
  if (ir::ControlledBlock(op) != nullptr) {
    // A number has no memory, so it can only be handed down from the graph's arguments.
    const auto has_place = [](mlir::Value input) {
      return ir::IsTensor(input.getType()) ||
             (ir::IsNumber(input.getType()) && mlir::isa<mlir::BlockArgument>(input));
    };
    return llvm::all_of(op->getOperands(), has_place) &&
                   llvm::all_of(op->getResultTypes(), ir::IsTensor)
               ? ""
               : kHasNoPlace;
  }
  if (auto call = mlir::dyn_cast<ir::HostCallOp>(op)) {
    const ir::OpDef* def = ir::FindOp(call.getCallee());
    if (def == nullptr || def->host == nullptr) return kHasNoHostFunction;
  } else if (auto apply = mlir::dyn_cast<ir::ApplyOp>(op)) {
    const OpKind kind = apply.getKind();
    if (kind == OpKind::kComposite) return "is a composite; decompose expands it";
    if (kind == OpKind::kCollective) {
      if (ir::ControlledBlock(op->getParentOp()) != nullptr) return "depends on a condition";
      return op->getNumOperands() == 1 || mlir::isa<mlir::BlockArgument>(op->getOperand(1))
                 ? ""
                 : "has a step that is no argument of the graph";
    }
    if (kind == OpKind::kHost) return "has no kernel; insert-fallback moves it to the host";
    if (!llvm::is_contained(
            {OpKind::kView, OpKind::kReshape, OpKind::kEmpty, OpKind::kTransfer, OpKind::kLibrary},
            kind)) {
      return "is a loop outside a fusion; fuse groups it";
    }
  } else if (!mlir::isa<mlir::func::ReturnOp, ir::YieldOp, ir::SafepointOp>(op)) {
    // Whatever uses the container is at fault, and comes later.
    return op->use_empty() ? "builds a Python value that nothing uses; simplify removes it" : "";
  }
  return llvm::all_of(op->getOperandTypes(), ir::IsTensor) ? ""
                                                           : "takes something other than tensors";
}

void VerifyBlock(mlir::Block& block) {
  for (mlir::Operation& op : block) {
    if (mlir::Block* body = ir::ControlledBlock(&op)) VerifyBlock(*body);
    const std::string_view breach = Breach(&op);
    if (breach.empty()) continue;
    const auto callee = op.getAttrOfType<mlir::StringAttr>("callee");
    const std::string location = ir::DescribeLocation(op.getLoc());
    const bool is_authors = breach == kHasNoPlace || breach == kHasNoHostFunction;
    Fail(is_authors ? ErrorKind::kValue : ErrorKind::kInternal,
         "cannot generate code: ", op.getName().getStringRef().str(), " ",
         callee ? Str(callee.str(), " ") : "", breach,
         location.empty() ? "" : Str(" (at ", location, ")"));
  }
}

}  // namespace

void VerifyContract(mlir::func::FuncOp graph) {
  for (const mlir::Type type : graph.getArgumentTypes()) ir::ImportType(type);
  VerifyBlock(graph.front());
}

}  // namespace lamina::codegen
