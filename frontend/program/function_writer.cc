#include "frontend/program/function_writer.h"

#include "frontend/graph/compile_steps.h"
#include "frontend/program/bounds.h"
#include "frontend/program/difference.h"
#include "frontend/program/python_values.h"
#include "ir/dialect/conversions.h"
#include "ir/dialect/ir_builder.h"
#include "ir/dialect/memory_attrs.h"
#include "ir/dialect/program_attrs.h"
#include "ir/ops/elementwise.h"

namespace lamina::frontend {
namespace {

using Source = TracedCall::Source;
using Step = TracedCall::Step;

// A number that an op computes has no place in memory, so control flow cannot be passed one. Gives
// the same number inside `control`, computed again by `builder`.
mlir::Value ComputeInside(mlir::Operation* control, mlir::Value number, mlir::OpBuilder& builder) {
  mlir::Operation* op = number.getDefiningOp();
  if (op == nullptr) {
    control->insertOperands(control->getNumOperands(), number);
    return builder.getBlock()->addArgument(number.getType(), number.getLoc());
  }
  const auto operands = llvm::map_to_vector(op->getOperands(), [&](mlir::Value operand) {
    return ComputeInside(control, operand, builder);
  });
  mlir::Operation* copy = builder.clone(*op);
  copy->setOperands(operands);
  return copy->getResult(0);
}

void SinkNumbers(mlir::Block& block) {
  for (mlir::Operation& control : block) {
    mlir::Block* body = ir::ControlledBlock(&control);
    if (body == nullptr) continue;
    auto builder = mlir::OpBuilder::atBlockBegin(body);
    for (unsigned i = control.getNumOperands(); i-- > 0;) {
      const mlir::Value input = control.getOperand(i);
      if (!ir::IsNumber(input.getType()) || input.getDefiningOp() == nullptr) continue;
      const mlir::Value inside = ComputeInside(&control, input, builder);
      body->getArgument(i).replaceAllUsesWith(inside);
      body->eraseArgument(i);
      control.eraseOperand(i);
    }
    SinkNumbers(*body);
  }
}

// Whether its tensors are small throughout the ranges.
bool HasSmallTensors(Trace trace, Ranges ranges) {
  constexpr long double kLimit = std::numeric_limits<int32_t>::max();
  for (const ir::TensorType& type : trace.types) {
    long double count = 1;
    for (const Size size : type.shape) count *= BoundsOf(size, ranges).most;
    if (count >= kLimit) return false;
  }
  trace.ForEachSize([&](Size& size) {
    size = static_cast<int64_t>(std::clamp<long double>(BoundsOf(size, ranges).most, 0, kLimit));
  });
  return trace.HasSmallTensors();
}

// Starts from the trace as graph mode translates it, with an argument for every tensor and number
// that it reads. New arguments are added after those, and take over their uses.
class FunctionWriter {
 public:
  FunctionWriter(const TracedVariant& variant, const WeightNamer& name_of, mlir::ModuleOp module)
      : variant_(variant),
        call_(*variant.call),
        name_of_(name_of),
        function_(Translate(call_.trace, module)),
        body_(function_.front()),
        prologue_(&body_.front()),
        builder_(prologue_.mlir_builder()),
        nowhere_(builder_.getUnknownLoc()),
        positions_(call_.sources.size()) {}

  mlir::func::FuncOp Write() && {
    AddCallersArguments();
    AddWeights();
    for (const auto [input, source] : llvm::enumerate(call_.sources)) {
      if (source.kind != Source::Kind::kNumber) continue;
      const std::optional<RandomNumber> random = AsRandomNumber(call_, *variant_.repeated, input);
      const ir::Value number = random ? Compute(*random) : prologue_.Constant(source.number);
      body_.getArgument(input).replaceAllUsesWith(prologue_.Unwrap(number));
    }
    SinkNumbers(body_);
    ReplaceResults();
    body_.eraseArguments(0, call_.sources.size());
    function_.setType(
        builder_.getFunctionType(body_.getArgumentTypes(), body_.back().getOperandTypes()));
    function_.setAllArgAttrs(argument_attrs_);
    function_.setAllResultAttrs(result_attrs_);
    Describe();
    return function_;
  }

 private:
  mlir::Value AddArgument(mlir::Type type, llvm::ArrayRef<mlir::NamedAttribute> attrs = {}) {
    argument_attrs_.push_back(builder_.getDictionaryAttr(attrs));
    return body_.addArgument(type, nowhere_);
  }

  void AddCallersArguments() {
    llvm::SmallVector<mlir::Value> tensors;
    for (const auto [input, source] : llvm::enumerate(call_.sources)) {
      if (source.kind != Source::Kind::kInput) continue;
      positions_[input] = tensor_count_++;
      tensors.push_back(body_.getArgument(input));
    }
    llvm::ArrayRef<mlir::Value> remaining = tensors;
    for (const runtime::Signature::Argument& argument : call_.arguments) {
      llvm::ArrayRef<mlir::Value> own = remaining;
      arguments_.push_back(AddArgument(TypeOf(argument.structure, remaining, builder_)));
      Unpack(arguments_.back(), argument.structure, own);
    }
  }

  // Takes each tensor out of an argument, to stand for the next of `tensors`.
  void Unpack(mlir::Value value, const runtime::Structure& structure,
              llvm::ArrayRef<mlir::Value>& tensors) {
    if (!structure.is_container()) {
      mlir::Value(tensors.front()).replaceAllUsesWith(value);
      tensors = tensors.drop_front();
    }
    for (const auto [i, item] : llvm::enumerate(structure.items)) {
      const mlir::Value key = WriteConstant(
          structure.keys.empty() ? runtime::Structure{runtime::Structure::Kind::kNumber, i}
                                 : structure.keys[i],
          builder_, nowhere_);
      const mlir::Type type = (*ir::ItemTypes(value.getType()))[i];
      Unpack(builder_.create<ir::GetItemOp>(nowhere_, type, value, key), item, tensors);
    }
  }

  void AddWeights() {
    for (const auto [input, source] : llvm::enumerate(call_.sources)) {
      if (source.kind != Source::Kind::kWeight) continue;
      mlir::NamedAttrList attrs(function_.getArgAttrDict(input));
      attrs.set(ir::kWeightAttr, builder_.getStringAttr(name_of_(call_.weights[source.index])));
      if (source.offset != 0) {
        attrs.set(ir::kOffsetAttr, ir::ExportSizes(builder_.getContext(), {source.offset}));
      }
      positions_[input] = tensor_count_++;
      mlir::Value old = body_.getArgument(input);
      old.replaceAllUsesWith(AddArgument(old.getType(), attrs));
    }
  }

  ir::Value Compute(RandomNumber number) {
    ir::Value& base = random_[static_cast<size_t>(number.base)];
    if (!base) {
      const bool is_seed = number.base == runtime::RunNumber::kRandomSeed;
      base = prologue_.Wrap(
          AddArgument(builder_.getI64Type(),
                      builder_.getNamedAttr(ir::kRandomAttr,
                                            builder_.getStringAttr(is_seed ? "seed" : "offset"))));
    }
    return number.shift == 0 ? base : base + number.shift;
  }

  void ReplaceResults() {
    mlir::Operation* terminator = body_.getTerminator();
    llvm::SmallVector<mlir::Value> steps;
    for (const Step& step : call_.steps) steps.push_back(WriteStep(step, steps));
    auto results = llvm::map_to_vector(call_.results, [&](int step) { return steps[step]; });
    result_attrs_.assign(results.size(), builder_.getDictionaryAttr({}));

    size_t output = call_.trace.outputs.size() - call_.written.size();
    for (const Source& target : call_.written) {
      const mlir::Value value = terminator->getOperand(output);
      const Trace::Output& write = call_.trace.outputs[output++];
      const bool is_weight = target.kind == Source::Kind::kWeight;
      // Python makes this tensor anew in each call, so the next run must find it unchanged.
      if (is_weight && call_.weights[target.index] != variant_.repeated->weights[target.index])
        continue;
      ir::Overwrite overwrite = *write.overwrite;
      for (int64_t& input : overwrite.overlapping) input = positions_[input];
      if (overwrite.same) overwrite.same = positions_[*overwrite.same];
      mlir::NamedAttrList attrs(ir::ExportBoundary(builder_.getContext(), write.layout, overwrite));
      if (is_weight) {
        attrs.set(ir::kWeightAttr, builder_.getStringAttr(name_of_(call_.weights[target.index])));
      }
      results.push_back(value);
      result_attrs_.push_back(attrs.getDictionary(builder_.getContext()));
    }
    terminator->setOperands(results);
  }

  mlir::Value WriteStep(const Step& step, llvm::ArrayRef<mlir::Value> earlier) {
    if (step.kind == Step::Kind::kArgument) return arguments_[step.index];
    if (step.kind == Step::Kind::kTensor) return body_.back().getOperand(step.index);
    const auto operands = llvm::map_to_vector(step.operands, [&](int i) { return earlier[i]; });
    // The line that computed an item stands for the line that stored it.
    const mlir::Location location =
        step.kind == Step::Kind::kSetItem ? operands.back().getLoc() : nowhere_;
    mlir::OpBuilder builder(body_.getTerminator());
    if (step.kind == Step::Kind::kConstant) return WriteConstant(step.value, builder, location);
    if (step.kind == Step::Kind::kBuild)
      return WriteContainer(step.value, operands, builder, location);

    // As early as its operands allow, which is about where Python ran it.
    mlir::Operation* latest = nullptr;
    for (const mlir::Value operand : operands) {
      mlir::Operation* op = operand.getDefiningOp();
      if (op != nullptr && (latest == nullptr || latest->isBeforeInBlock(op))) latest = op;
    }
    if (latest != nullptr) builder.setInsertionPointAfter(latest);
    const mlir::Value key = WriteConstant(step.value, builder, location);
    const mlir::Type unknown = ir::UnknownType::get(builder.getContext());
    if (step.kind == Step::Kind::kGetItem)
      return builder.create<ir::GetItemOp>(location, unknown, operands[0], key);
    return builder.create<ir::SetItemOp>(location, unknown, operands[0], key, operands[1]);
  }

  void Describe() {
    mlir::MLIRContext* context = builder_.getContext();
    llvm::SmallVector<mlir::Attribute> names;
    for (const auto& argument : call_.arguments)
      names.push_back(builder_.getStringAttr(argument.name));
    function_->setAttr(ir::kNamesAttr, builder_.getArrayAttr(names));
    llvm::SmallVector<mlir::Attribute> ranges;
    for (const auto [least, most] : variant_.region.ranges)
      ranges.push_back(ir::ExportInts(context, {least, most}));
    if (!ranges.empty()) function_->setAttr(ir::kRangesAttr, builder_.getArrayAttr(ranges));
    llvm::SmallVector<mlir::Attribute> conditions;
    for (const runtime::Condition& condition : variant_.region.conditions)
      conditions.push_back(builder_.getStringAttr(ToString(condition)));
    if (!conditions.empty())
      function_->setAttr(ir::kConditionsAttr, builder_.getArrayAttr(conditions));
    if (!call_.updated.empty())
      function_->setAttr(ir::kUpdatesAttr, ir::ExportInts(context, call_.updated));
    if (call_.draws != 0)
      function_->setAttr(ir::kDrawsAttr, builder_.getI64IntegerAttr(call_.draws));
    if (HasSmallTensors(call_.trace, variant_.region.ranges))
      function_->setAttr(ir::kSmallTensorsAttr, builder_.getUnitAttr());
  }

  const TracedVariant& variant_;
  const TracedCall& call_;
  const WeightNamer& name_of_;
  mlir::func::FuncOp function_;
  mlir::Block& body_;
  ir::IrBuilder prologue_;  // Writes before the ops of the trace.
  mlir::OpBuilder& builder_;
  mlir::Location nowhere_;

  llvm::SmallVector<mlir::Value> arguments_;  // The caller's.
  std::array<ir::Value, 2> random_;           // By `RunNumber`.
  Dims positions_;  // For each tensor among the trace's inputs: its number among the new ones.
  int64_t tensor_count_ = 0;
  llvm::SmallVector<mlir::DictionaryAttr> argument_attrs_;
  llvm::SmallVector<mlir::DictionaryAttr> result_attrs_;
};

}  // namespace

mlir::func::FuncOp WriteFunction(const TracedVariant& variant, const WeightNamer& name_of,
                                 mlir::ModuleOp module) {
  return FunctionWriter(variant, name_of, module).Write();
}

}  // namespace lamina::frontend
