// `RegionBranchOpInterface` for the ops with a body, and their canonical form.
#include "ir/dialect/control_flow.h"

#include "ir/dialect/conversions.h"

namespace lamina::ir {

using Successors = llvm::SmallVectorImpl<mlir::RegionSuccessor>;

mlir::OperandRange FusionOp::getEntrySuccessorOperands(mlir::RegionBranchPoint /*point*/) {
  return getInputs();
}

void FusionOp::getSuccessorRegions(mlir::RegionBranchPoint point, Successors& regions) {
  if (point.isParent()) {
    regions.emplace_back(&getRegion(), getBody()->getArguments());
  } else {
    regions.emplace_back(getResults());
  }
}

// If the body is skipped, nothing flows to the results.
mlir::OperandRange IfOp::getEntrySuccessorOperands(mlir::RegionBranchPoint point) {
  return point.isParent() ? getInputs().take_front(0) : getInputs();
}

void IfOp::getSuccessorRegions(mlir::RegionBranchPoint point, Successors& regions) {
  if (point.isParent()) regions.emplace_back(&getRegion(), getBody()->getArguments());
  regions.emplace_back(getResults().take_front(point.isParent() ? 0 : getNumResults()));
}

bool IfOp::areTypesCompatible(mlir::Type lhs, mlir::Type rhs) { return AreCompatible(lhs, rhs); }

mlir::OperandRange WhileOp::getEntrySuccessorOperands(mlir::RegionBranchPoint point) {
  return point.isParent() ? getInputs().take_front(getNumResults()) : getInputs();
}

// Only the carried values flow along the back edge.
void WhileOp::getSuccessorRegions(mlir::RegionBranchPoint point, Successors& regions) {
  const mlir::Block::BlockArgListType arguments = getBody()->getArguments();
  regions.emplace_back(&getRegion(),
                       point.isParent() ? arguments : arguments.take_front(getNumResults()));
  regions.emplace_back(getResults());
}

bool WhileOp::areTypesCompatible(mlir::Type lhs, mlir::Type rhs) { return AreCompatible(lhs, rhs); }

IfOp DropUnusedResults(IfOp op, mlir::RewriterBase& rewriter) {
  mlir::Operation* yield = op.getBody()->getTerminator();
  llvm::BitVector unused(op.getNumResults());
  llvm::SmallVector<mlir::Value> used;
  for (const mlir::OpResult result : op.getResults()) {
    unused[result.getResultNumber()] = result.use_empty();
    if (!result.use_empty()) used.push_back(result);
  }
  if (unused.none()) return nullptr;
  rewriter.modifyOpInPlace(yield, [&] { yield->eraseOperands(unused); });
  rewriter.setInsertionPoint(op);
  auto smaller =
      rewriter.create<IfOp>(op.getLoc(), mlir::ValueRange(used).getTypes(), op.getInputs());
  rewriter.inlineRegionBefore(op.getRegion(), smaller.getRegion(), smaller.getRegion().end());
  rewriter.replaceAllUsesWith(used, smaller.getResults());
  rewriter.eraseOp(op);
  return smaller;
}

mlir::LogicalResult DropUnusedInputs(mlir::Operation* op, mlir::RewriterBase& rewriter) {
  mlir::Block& body = *ControlledBlock(op);
  const unsigned first = mlir::isa<WhileOp>(op) ? op->getNumResults() : 1;
  llvm::BitVector unused(op->getNumOperands());
  for (unsigned i = first; i < unused.size(); ++i) unused[i] = body.getArgument(i).use_empty();
  if (unused.none()) return mlir::failure();
  rewriter.modifyOpInPlace(op, [&] {
    op->eraseOperands(unused);
    body.eraseArguments(unused);
  });
  return mlir::success();
}

mlir::LogicalResult IfOp::canonicalize(IfOp op, mlir::PatternRewriter& rewriter) {
  return DropUnusedResults(op, rewriter) ? mlir::success() : DropUnusedInputs(op, rewriter);
}

mlir::LogicalResult WhileOp::canonicalize(WhileOp op, mlir::PatternRewriter& rewriter) {
  return DropUnusedInputs(op, rewriter);
}

}  // namespace lamina::ir
