#include "passes/control_flow.h"

#include "ir/dialect/control_flow.h"
#include "ir/dialect/conversions.h"
#include "ir/dialect/program_attrs.h"
#include "mlir/IR/Builders.h"
#include "passes/containers.h"
#include "passes/walk.h"

namespace lamina::passes {
namespace {

using ValueList = llvm::SmallVector<mlir::Value>;

// The same op with other inputs and results. The body moves to it as it is.
mlir::Operation* Rebuild(mlir::Operation* op, mlir::ValueRange inputs, mlir::TypeRange results) {
  mlir::OperationState state(op->getLoc(), op->getName(), inputs, results);
  state.addRegion()->takeBody(op->getRegion(0));
  return mlir::OpBuilder(op).create(state);
}

// Appends what the value holds, at any depth, as subscripts of it.
void Unpack(mlir::OpBuilder& builder, mlir::Value value, ValueList& leaves) {
  const auto elements = ir::ItemTypes(value.getType());
  if (!elements) return leaves.push_back(value);
  const auto dict = mlir::dyn_cast<ir::DictType>(value.getType());
  for (const auto [i, type] : llvm::enumerate(*elements)) {
    const mlir::Value index =
        KeyValue(builder, value.getLoc(),
                 dict ? dict.getKeys()[i] : builder.getI64IntegerAttr(static_cast<int64_t>(i)));
    Unpack(builder, builder.create<ir::GetItemOp>(value.getLoc(), type, value, index), leaves);
  }
}

ValueList Unpack(mlir::Operation* user) {
  mlir::OpBuilder builder(user);
  ValueList leaves;
  for (const mlir::Value operand : user->getOperands()) Unpack(builder, operand, leaves);
  return leaves;
}

void ReplaceByPacked(mlir::OpBuilder builder, mlir::ValueRange old, mlir::ValueRange leaves) {
  const auto take = [&](mlir::Type) { return std::exchange(leaves, leaves.drop_front()).front(); };
  for (mlir::Value value : old)
    value.replaceAllUsesWith(Pack(builder, value.getLoc(), value.getType(), take));
}

void UnpackBoundary(mlir::Operation* op, mlir::Block& body) {
  const auto is_container = [](mlir::Type type) { return ir::ItemTypes(type).has_value(); };
  if (llvm::none_of(op->getOperandTypes(), is_container) &&
      llvm::none_of(op->getResultTypes(), is_container)) {
    return;
  }
  const ValueList inputs = Unpack(op);
  const unsigned old_count = body.getNumArguments();
  for (const mlir::Value input : inputs) body.addArgument(input.getType(), op->getLoc());
  ReplaceByPacked(mlir::OpBuilder::atBlockBegin(&body), body.getArguments().take_front(old_count),
                  body.getArguments().drop_front(old_count));
  body.eraseArguments(0, old_count);
  body.back().setOperands(Unpack(&body.back()));

  mlir::Operation* unpacked = Rebuild(op, inputs, body.back().getOperandTypes());
  ReplaceByPacked(mlir::OpBuilder(op), op->getResults(), unpacked->getResults());
  op->erase();
}

bool IsCheap(mlir::Block& body) {
  constexpr int kMostOps = 8;
  int count = 0;
  for (mlir::Operation& op : body.without_terminator()) {
    auto apply = mlir::dyn_cast<ir::ApplyOp>(op);
    if (mlir::isa<ir::ConstantOp>(op) || (apply && apply.getKind() == ir::OpKind::kView)) continue;
    if (!apply || apply.getKind() != ir::OpKind::kElementwise || ++count > kMostOps) return false;
  }
  return true;
}

void Dissolve(ir::IfOp op, mlir::RewriterBase& rewriter) {
  mlir::Operation* yield = op.getBody()->getTerminator();
  rewriter.inlineBlockBefore(op.getBody(), op, op.getInputs());
  rewriter.replaceOp(op, yield->getOperands());
  rewriter.eraseOp(yield);
}

}  // namespace

void UnpackCarriedContainers(mlir::Block& block) {
  ForEachNestedOp(block, [](mlir::Operation* op) {
    if (mlir::Block* body = ir::ControlledBlock(op)) UnpackBoundary(op, *body);
  });
}

// Backwards, so that what is dropped leaves its own inputs unused.
void SimplifyControlFlow(mlir::Block& block) {
  mlir::IRRewriter rewriter(block.back().getContext());
  for (mlir::Operation* previous = &block.back(); previous != nullptr;) {
    mlir::Operation* op = std::exchange(previous, previous->getPrevNode());
    if (mlir::isOpTriviallyDead(op)) {
      op->erase();
    } else if (mlir::Block* body = ir::ControlledBlock(op)) {
      auto branch = mlir::dyn_cast<ir::IfOp>(op);
      if (const ir::IfOp smaller = branch ? ir::DropUnusedResults(branch, rewriter) : nullptr)
        op = branch = smaller;
      SimplifyControlFlow(*body);
      if (branch && IsCheap(*body)) {
        Dissolve(branch, rewriter);
      } else {
        std::ignore = ir::DropUnusedInputs(op, rewriter);
      }
    }
  }
}

}  // namespace lamina::passes
