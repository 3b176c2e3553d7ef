// Writes a trace as a function of the dialect, with the types that the tape has found.
#include "frontend/graph/compile_steps.h"
#include "ir/dialect/conversions.h"
#include "ir/dialect/memory_attrs.h"
#include "ir/ops/subscript.h"
#include "mlir/IR/Builders.h"

namespace lamina::frontend {
namespace {

using ValueList = llvm::SmallVector<mlir::Value>;

// For each value, the position of the last op that reads it. An output is read after them all.
std::vector<size_t> LastReads(const Trace& trace) {
  std::vector<size_t> last_reads(trace.types.size());
  for (const auto [position, op] : llvm::enumerate(trace.ops)) {
    for (const ValueId operand : op.operands) last_reads[operand] = position;
    if (op.predicate != kAlways) last_reads[op.predicate] = position;
  }
  for (const Trace::Safepoint& safepoint : trace.safepoints) {
    for (const Trace::Safepoint::Store& store : safepoint.stores)
      last_reads[store.value] = std::max(last_reads[store.value], safepoint.op);
  }
  for (const Trace::Output& output : trace.outputs) last_reads[output.value] = trace.ops.size();
  return last_reads;
}

class Translator {
 public:
  Translator(const Trace& trace, mlir::ModuleOp module)
      : trace_(trace),
        builder_(module.getBodyRegion()),
        context_(module.getContext()),
        last_reads_(LastReads(trace)) {}

  mlir::func::FuncOp Translate() {
    const mlir::Location nowhere = builder_.getUnknownLoc();
    llvm::SmallVector<mlir::Type> argument_types;
    llvm::SmallVector<mlir::DictionaryAttr> layouts;
    for (const Trace::Input& input : trace_.inputs) {
      argument_types.push_back(ir::ExportType(context_, trace_.types[input.value]));
      layouts.push_back(ir::ExportBoundary(context_, input.layout));
    }
    auto graph = builder_.create<mlir::func::FuncOp>(nowhere, "graph",
                                                     builder_.getFunctionType(argument_types, {}));
    graph.setAllArgAttrs(layouts);
    Scope scope{.block = graph.addEntryBlock()};
    builder_.setInsertionPointToStart(scope.block);
    for (const auto& [input, argument] : llvm::zip(trace_.inputs, graph.getArguments())) {
      scope.values[input.value] = argument;
    }
    EmitUntilLoopEnd(scope);

    ValueList outputs;
    layouts.clear();
    for (const Trace::Output& output : trace_.outputs) {
      outputs.push_back(Find(scope, output.value));
      layouts.push_back(ir::ExportBoundary(context_, output.layout, output.overwrite));
    }
    builder_.create<mlir::func::ReturnOp>(nowhere, outputs);
    graph.setType(builder_.getFunctionType(argument_types, mlir::ValueRange(outputs).getTypes()));
    graph.setAllResultAttrs(layouts);
    return graph;
  }

 private:
  // A block. That of control flow gets an argument for each value that it needs from outside.
  struct Scope {
    mlir::Block* block = nullptr;
    Scope* outer = nullptr;
    ValueList inputs;
    llvm::DenseMap<ValueId, mlir::Value> values{0};

    mlir::Value Pass(mlir::Value input) {
      inputs.push_back(input);
      return block->addArgument(input.getType(), input.getLoc());
    }
  };

  mlir::Value Find(Scope& scope, ValueId id) {
    if (const mlir::Value known = scope.values.lookup(id)) return known;
    const auto [kind, position] = trace_.origins[id];
    if (kind != Trace::Origin::Kind::kLiteral) {
      Require(scope.outer != nullptr, ErrorKind::kInternal, "a value has escaped from a loop");
      const mlir::Value argument = scope.Pass(Find(*scope.outer, id));
      return scope.values[id] = argument;
    }
    const mlir::TypedAttr number = ir::ExportNumber(context_, trace_.literals[position].number);
    return scope.values[id] =
               builder_.create<ir::ConstantOp>(builder_.getUnknownLoc(), number.getType(), number);
  }

  ValueList Find(Scope& scope, const ValueIds& ids) {
    return llvm::map_to_vector(ids, [&](ValueId id) { return Find(scope, id); });
  }

  static void Define(Scope& scope, const ValueIds& ids, mlir::ValueRange values) {
    for (const auto& [id, value] : llvm::zip(ids, values)) scope.values[id] = value;
  }

  // "op"("layer"(file:line)). What the op is lowered to inherits it, and so a kernel can be named
  // after the ops and layers that the user wrote.
  mlir::Location LocationOf(const Trace::Op& op) {
    mlir::Location place = builder_.getUnknownLoc();
    if (op.line != nullptr) {
      place = mlir::FileLineColLoc::get(context_, op.line->file, op.line->line, 0);
      if (!op.line->layer.empty())
        place = mlir::NameLoc::get(builder_.getStringAttr(op.line->layer), place);
    }
    return mlir::NameLoc::get(builder_.getStringAttr(op.def->name), place);
  }

  void EmitUntilLoopEnd(Scope& scope) {
    while (next_ < trace_.ops.size() && trace_.ops[next_].def != &kLoopEnd) {
      const Trace::Op& op = trace_.ops[next_];
      if (IsAtSafepoint()) EmitSafepoint(scope);
      if (op.def == &kLoopStart) {
        EmitWhile(scope);
      } else if (op.predicate != kAlways) {
        EmitIf(scope);
      } else {
        EmitNext(scope);
      }
    }
  }

  bool IsAtSafepoint() const {
    return next_safepoint_ < trace_.safepoints.size() &&
           trace_.safepoints[next_safepoint_].op == next_;
  }

  void EmitSafepoint(Scope& scope) {
    ValueList values;
    Dims outputs;
    llvm::SmallVector<mlir::Attribute> orders;
    for (const auto& [output, value, order] : trace_.safepoints[next_safepoint_++].stores) {
      values.push_back(Find(scope, value));
      outputs.push_back(output);
      orders.push_back(ir::ExportInts(context_, order));
    }
    builder_.create<ir::SafepointOp>(LocationOf(trace_.ops[next_]), values,
                                     ir::ExportInts(context_, outputs),
                                     builder_.getArrayAttr(orders));
  }

  // `fill` emits the body, and gives the values to yield and the ids that the results have.
  template <typename ControlOp, typename Fill>
  void EmitControlFlow(Scope& outer, const Fill& fill) {
    const mlir::Location location = LocationOf(trace_.ops[next_]);
    mlir::Region body;
    Scope scope{.block = &body.emplaceBlock(), .outer = &outer};
    builder_.setInsertionPointToStart(scope.block);
    const auto [yielded, results] = fill(scope);
    const ValueList values = Find(scope, yielded);
    builder_.create<ir::YieldOp>(location, values);

    builder_.setInsertionPointToEnd(outer.block);
    // A loop's results keep the types that they start with.
    const mlir::ValueRange like = std::same_as<ControlOp, ir::WhileOp> ? scope.inputs : values;
    auto op = builder_.create<ControlOp>(location, like.take_front(results.size()).getTypes(),
                                         scope.inputs);
    op.getRegion().takeBody(body);
    Define(outer, results, op.getResults());
  }

  // Takes all the ops in a row that have one predicate, up to the next safepoint.
  void EmitIf(Scope& outer) {
    EmitControlFlow<ir::IfOp>(outer, [&](Scope& scope) {
      const ValueId predicate = trace_.ops[next_].predicate;
      Find(scope, predicate);
      const size_t first = next_;
      while (next_ < trace_.ops.size() && trace_.ops[next_].predicate == predicate &&
             !IsAtSafepoint())
        EmitNext(scope);
      ValueIds results;
      for (size_t position = first; position < next_; ++position) {
        for (const ValueId result : trace_.ops[position].results) {
          if (last_reads_[result] >= next_) results.push_back(result);
        }
      }
      return std::pair(results, results);
    });
  }

  void EmitWhile(Scope& outer) {
    const Trace::Op& start = trace_.ops[next_];
    const ValueList initial = Find(outer, start.operands);
    EmitControlFlow<ir::WhileOp>(outer, [&](Scope& scope) {
      for (const auto& [id, value] : llvm::zip(start.results, initial))
        scope.values[id] = scope.Pass(value);
      ++next_;
      EmitUntilLoopEnd(scope);
      const Trace::Op& end = trace_.ops.at(next_++);
      return std::pair(end.operands, end.results);
    });
  }

  void EmitNext(Scope& scope) {
    const Trace::Op& op = trace_.ops[next_++];
    if (op.checks_hold && op.def->kind == ir::OpKind::kCheck) return;
    mlir::Operation* emitted = Emit(op, Find(scope, op.operands));
    if (op.checks_hold) emitted->setDiscardableAttr(ir::kChecksHoldAttr, builder_.getUnitAttr());
    Define(scope, op.results, emitted->getResults());
  }

  mlir::Operation* Emit(const Trace::Op& op, mlir::ValueRange operands) {
    const mlir::Location location = LocationOf(op);
    const llvm::SmallVector<mlir::Type> results = llvm::map_to_vector(
        op.results, [&](ValueId id) { return ir::ExportType(context_, trace_.types[id]); });
    if (op.def == &ir::kGetItem) {
      return builder_.create<ir::GetItemOp>(location, results, operands[0],
                                            Index(op, operands.drop_front(), location));
    }
    if (op.def == &ir::kSetItem) {
      return builder_.create<ir::SetItemOp>(
          location, results, operands[0], Index(op, operands.drop_front(2), location), operands[1]);
    }
    if (op.def == &ir::kPick) {
      const mlir::Value list = builder_.create<ir::ListOp>(location, operands.drop_front());
      return builder_.create<ir::GetItemOp>(location, results, list, operands[0]);
    }
    return builder_.create<ir::ApplyOp>(location, results, llvm::StringRef(op.def->name), operands,
                                        ir::ExportAttrs(context_, *op.def, op.attrs));
  }

  // The tuple in `x[:, rows, :, columns]`.
  mlir::Value Index(const Trace::Op& op, mlir::ValueRange indices, mlir::Location location) {
    ValueList parts;
    for (const auto& [dim, index] : llvm::zip(std::get<Dims>(op.attrs.front()), indices)) {
      while (std::ssize(parts) < dim) {
        parts.push_back(builder_.create<ir::SliceOp>(location, ir::SliceType::get(context_),
                                                     nullptr, nullptr, nullptr));
      }
      parts.push_back(index);
    }
    return builder_.create<ir::TupleOp>(location, mlir::ValueRange(parts));
  }

  const Trace& trace_;
  mlir::OpBuilder builder_;
  mlir::MLIRContext* context_;
  std::vector<size_t> last_reads_;
  size_t next_ = 0;  // The op to emit.
  size_t next_safepoint_ = 0;
};

}  // namespace

mlir::func::FuncOp Translate(const Trace& trace, mlir::ModuleOp module) {
  return Translator(trace, module).Translate();
}

}  // namespace lamina::frontend
