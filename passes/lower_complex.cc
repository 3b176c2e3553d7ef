// See `LowerComplex` in passes.h.
#include "ir/dialect/conversions.h"
#include "ir/dialect/ir_builder.h"
#include "ir/dialect/memory_attrs.h"
#include "ir/ops/complex.h"
#include "ir/ops/creation.h"
#include "ir/ops/views.h"
#include "passes/passes.h"
#include "passes/walk.h"

namespace lamina::passes {
namespace {

using ir::HoldsComplex;
using ir::OpKind;
using ir::TouchesComplex;

// Gives a block's argument or an op's result the type of pairs. Its users, from `next` on, get it
// back as complex.
void ReceiveAsPairs(mlir::Value value, mlir::Operation* next) {
  if (!HoldsComplex(value.getType())) return;
  const ir::TensorType type = ir::TypeOf(value);
  Require(!type.is_number(), ErrorKind::kType, "a complex number must be passed as its two parts");
  value.setType(ir::ExportType(value.getContext(), ir::PairsType(type)));
  ir::IrBuilder builder(next);
  const mlir::Value joined = builder.Unwrap(ir::ViewAsComplex(builder.Wrap(value)));
  value.replaceAllUsesExcept(joined, joined.getDefiningOp());
}

// For control flow, terminators and safepoints, which only hand values on.
void PassAsPairs(mlir::Operation* op) {
  if (auto safepoint = mlir::dyn_cast<ir::SafepointOp>(op)) {
    llvm::SmallVector<mlir::Attribute> orders;
    for (const auto [value, given] : llvm::zip(safepoint.getValues(), safepoint.getOrders())) {
      Dims order = ir::ImportInts(given);
      if (HoldsComplex(value.getType())) order.push_back(std::ssize(order));
      orders.push_back(ir::ExportInts(op->getContext(), order));
    }
    safepoint.setOrdersAttr(mlir::ArrayAttr::get(op->getContext(), orders));
  }
  ir::IrBuilder builder(op);
  for (mlir::OpOperand& operand : op->getOpOperands()) {
    if (HoldsComplex(operand.get().getType()))
      operand.set(builder.Unwrap(ir::ViewAsReal(builder.Wrap(operand.get()))));
  }
  for (const mlir::Value result : op->getResults()) ReceiveAsPairs(result, op->getNextNode());
}

// The function of a host op takes complex tensors, and the call says which pairs they are.
void CallOnPairs(ir::ApplyOp op) {
  llvm::SmallVector<int64_t> pairs;
  for (const auto [position, type] : llvm::enumerate(op.getOperandTypes()))
    if (HoldsComplex(type)) pairs.push_back(static_cast<int64_t>(position));
  for (const auto [position, type] : llvm::enumerate(op.getResultTypes()))
    if (HoldsComplex(type)) pairs.push_back(static_cast<int64_t>(op.getNumOperands() + position));
  mlir::OpBuilder builder(op);
  const auto call = builder.create<ir::HostCallOp>(
      op.getLoc(), op.getResultTypes(), op.getCallee(), op.getOperands(), op.getSettingsAttr(),
      "the op has no kernel", builder.getDenseI64ArrayAttr(pairs));
  op->replaceAllUsesWith(call);
  op->erase();
  PassAsPairs(call);
}

// The same view of pairs: of both parts, or of the one at this position.
ir::ViewMap OnPairs(ir::ViewMap map, std::optional<int64_t> part = std::nullopt) {
  if (!part) map.Append(2, std::ssize(map.offsets), 1);
  map.offsets.push_back(part.value_or(0));
  return map;
}

// What stands for a complex value: its two parts, its pairs, or both.
struct Lowered {
  std::array<mlir::Value, 2> parts;
  mlir::Value pairs;
  bool is_stored = false;  // The pairs came first, so the parts are views of them.
};

// Values stay as separate parts, which fuse like any real tensor, until memory needs their pairs.
class BlockLowering {
 public:
  void Run(mlir::Block& block) {
    ForEachOp(block, [&](mlir::Operation* op) {
      auto apply = mlir::dyn_cast<ir::ApplyOp>(op);
      if (!apply) return;
      ir::IrBuilder builder(op);
      builder_ = &builder;
      if (TouchesComplex(op)) return Lower(apply);
      if (apply.getKind() == OpKind::kView) ReadPartDirectly(apply);
    });
    for (mlir::Operation* op : llvm::reverse(replaced_)) op->erase();
    EraseDeadOps(block);
  }

 private:
  ir::Value Part(mlir::Value z, int64_t part) {
    Lowered& lowered = lowered_[z];
    if (!lowered.parts[part]) {
      const ir::ViewMap map = OnPairs(ir::ViewMap::Identity(ir::TypeOf(z).shape), part);
      lowered.parts[part] = builder_->Unwrap(ir::View(builder_->Wrap(lowered.pairs), map));
    }
    return builder_->Wrap(lowered.parts[part]);
  }

  ir::Value Pairs(mlir::Value z) {
    if (!lowered_[z].pairs) {
      const ir::TensorType type = ir::TypeOf(z);
      const ir::Value pairs =
          Written(ir::Empty(*builder_, ir::PairsType(type)), z, ir::ViewMap::Identity(type.shape));
      lowered_[z].pairs = builder_->Unwrap(pairs);
      sources_[builder_->Unwrap(pairs)] = z;
    }
    return builder_->Wrap(lowered_[z].pairs);
  }

  // `pairs`, with `z` where the view shows.
  ir::Value Written(ir::Value pairs, mlir::Value z, const ir::ViewMap& map) {
    if (lowered_[z].is_stored) return ir::ViewUpdate(pairs, Pairs(z), OnPairs(map));
    for (const int64_t part : {0, 1})
      pairs = ir::ViewUpdate(pairs, Part(z, part), OnPairs(map, part));
    return pairs;
  }

  // The users of a value keep the spelling of dynamic sizes that they had.
  mlir::Value Respelled(ir::Value value, const Shape& shape) {
    return builder_->Unwrap(value.shape() == shape ? value
                                                   : ir::View(value, ir::ViewMap::Identity(shape)));
  }

  void SetPairs(mlir::Value z, ir::Value pairs) {
    lowered_[z] = {.pairs = Respelled(pairs, ir::PairsType(ir::TypeOf(z)).shape),
                   .is_stored = true};
  }

  void SetParts(mlir::Value z, llvm::function_ref<ir::Value(int64_t)> part) {
    const Shape shape = ir::TypeOf(z).shape;
    const std::array parts = {Respelled(part(0), shape), Respelled(part(1), shape)};
    lowered_[z] = {.parts = parts};
  }

  void Lower(ir::ApplyOp op) {
    const ir::OpDef* def = &op.getDef();
    if (def == &ir::kReal || def == &ir::kImag)
      return builder_->Replace(op, {Part(op.getOperand(0), def == &ir::kImag ? 1 : 0)});
    if (def == &ir::kViewAsReal) return builder_->Replace(op, {Pairs(op.getOperand(0))});

    replaced_.push_back(op);
    const mlir::Value result = op.getResult(0);
    if (def == &ir::kViewAsComplex) return SetPairs(result, builder_->Wrap(op.getOperand(0)));
    if (def != &ir::kComplex) return LowerMove(op);
    SetParts(result, [&](int64_t part) {
      const ir::Value given = builder_->Wrap(op.getOperand(part));
      return given.type().is_number() ? given : ir::BroadcastTo(given, ir::TypeOf(result).shape);
    });
  }

  // An op that only moves elements.
  void LowerMove(ir::ApplyOp op) {
    const ir::OpSignature signature(op);
    const mlir::Value result = op.getResult(0);
    const ir::TensorType pairs_type = ir::PairsType(ir::TypeOf(result));
    if (op.getKind() == OpKind::kEmpty) return SetPairs(result, ir::Empty(*builder_, pairs_type));

    const mlir::Value source = op.getOperand(0);
    const bool is_stored = lowered_[source].is_stored;
    ir::Values operands = builder_->Wrap(op.getOperands());
    ir::Attrs attrs = signature->attrs();
    switch (op.getKind()) {
      case OpKind::kView:
        if (!is_stored) break;
        return SetPairs(result,
                        ir::View(Pairs(source), OnPairs(ir::ViewMap::FromAttrs(signature))));
      case OpKind::kReshape:
        if (!is_stored) break;
        return SetPairs(result, ir::Reshape(Pairs(source), pairs_type.shape));
      case OpKind::kGather:
        break;
      case OpKind::kViewUpdate:
        return SetPairs(
            result, Written(Pairs(source), op.getOperand(1), ir::ViewMap::FromAttrs(signature)));
      case OpKind::kScatter:
        // The pairs are one more dimension of the space, along which the indices do not vary.
        std::get<Dims>(attrs.front()).push_back(signature->type(1).rank());
        operands[1] = Pairs(op.getOperand(1));
        for (ir::Value& index : llvm::drop_begin(operands, 2)) {
          if (!index.type().is_number()) index = ir::Unsqueeze(index, {index.rank()});
        }
        [[fallthrough]];
      case OpKind::kTransfer:
        operands[0] = Pairs(source);
        return SetPairs(result, ir::Apply(op.getDef(), operands, attrs));
      default:
        Fail(ErrorKind::kInternal, signature->name(), " on complex values was not decomposed");
    }
    SetParts(result, [&](int64_t part) {
      operands[0] = Part(source, part);
      return ir::Apply(op.getDef(), operands, attrs);
    });
  }

  // view(pairs(real, imag))[..., 0] => view(real), so that `z.real` stores nothing.
  void ReadPartDirectly(ir::ApplyOp view) {
    const mlir::Value z = sources_.lookup(view.getOperand(0));
    if (!z) return;
    ir::ViewMap map = ir::ViewMap::FromAttrs(ir::OpSignature(view));
    const Size part = map.offsets.back();
    map.offsets.pop_back();
    if (map.axes.contains(std::ssize(map.offsets)) || (part != 0 && part != 1)) return;
    builder_->Replace(view, {ir::View(Part(z, part.value()), map)});
  }

  ir::IrBuilder* builder_ = nullptr;  // Inserts before the op that is being visited.
  llvm::DenseMap<mlir::Value, Lowered> lowered_;
  llvm::DenseMap<mlir::Value, mlir::Value> sources_;  // Of the pairs that were made from parts.
  std::vector<mlir::Operation*> replaced_;
};

}  // namespace

void LowerComplex(mlir::func::FuncOp graph) {
  const auto stop_at_complex = [](mlir::Operation* op) {
    return TouchesComplex(op) ? mlir::WalkResult::interrupt() : mlir::WalkResult::advance();
  };
  if (llvm::none_of(graph.getArgumentTypes(), HoldsComplex) &&
      !graph.walk(stop_at_complex).wasInterrupted()) {
    return;
  }
  ir::MarkComplexBoundary(graph);
  ForEachBlock(graph.front(), [](mlir::Block& block) {
    for (const mlir::Value argument : block.getArguments())
      ReceiveAsPairs(argument, &block.front());
    ForEachOp(block, [](mlir::Operation* op) {
      if (!TouchesComplex(op)) return;
      auto apply = mlir::dyn_cast<ir::ApplyOp>(op);
      if (!apply) return PassAsPairs(op);
      if (apply.getKind() == OpKind::kHost) CallOnPairs(apply);
    });
    BlockLowering().Run(block);
  });
  graph.setType(mlir::FunctionType::get(graph.getContext(), graph.front().getArgumentTypes(),
                                        graph.front().getTerminator()->getOperandTypes()));
}

}  // namespace lamina::passes
