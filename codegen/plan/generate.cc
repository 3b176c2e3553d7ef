#include "codegen/plan/generate.h"

#include "codegen/plan/collective_steps.h"
#include "codegen/plan/contract.h"
#include "codegen/plan/destinations.h"
#include "codegen/plan/epilogues.h"
#include "codegen/plan/foreign_steps.h"
#include "codegen/plan/plan_builder.h"
#include "ir/dialect/conversions.h"
#include "ir/ops/creation.h"
#include "ir/ops/layout.h"
#include "ir/ops/library.h"
#include "ir/ops/view_map.h"
#include "llvm/ADT/SetVector.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/TypeSwitch.h"
#include "runtime/interrupt.h"

namespace lamina::codegen {
namespace {

using ir::OpKind;
using runtime::TensorRef;

// The ops that do a step's work: those of a fusion that compute something, or else the op itself.
llvm::SmallVector<mlir::Operation*> WorkOf(mlir::Operation& step) {
  auto fusion = llvm::dyn_cast<ir::FusionOp>(step);
  if (!fusion) return {&step};
  llvm::SmallVector<mlir::Operation*> work;
  for (ir::ApplyOp op : fusion.getOps<ir::ApplyOp>()) {
    if (op.getKind() != OpKind::kView && op.getKind() != OpKind::kSize) work.push_back(op);
  }
  // Equal scalars of different layers are merged, so these would name the wrong one.
  const auto is_scalar = [](mlir::Operation* op) {
    return op->getNumResults() == 1 && ir::TypeOf(op->getResult(0)).shape.empty() &&
           llvm::cast<ir::ApplyOp>(op).getKind() != OpKind::kReduce;
  };
  if (!llvm::all_of(work, is_scalar)) llvm::erase_if(work, is_scalar);
  return work;
}

// Such as "batch_norm_relu". A location "op"("layer"(file:line)) tells what was lowered to an op.
std::string NameOf(ir::FusionOp fusion) {
  constexpr size_t kMostParts = 5;
  llvm::SmallSetVector<llvm::StringRef, 8> parts;
  for (mlir::Operation* op : WorkOf(*fusion)) {
    const auto origin = llvm::dyn_cast<mlir::NameLoc>(op->getLoc());
    parts.insert(origin ? origin.getName().getValue() : llvm::cast<ir::ApplyOp>(op).getCallee());
  }
  return parts.empty() ? "copy" : llvm::join(parts.getArrayRef().take_back(kMostParts), "_");
}

// Such as "net.py:12 in bn1 (BatchNorm2d), relu (ReLU)".
std::string PlaceOf(mlir::Operation& step) {
  constexpr size_t kMostLayers = 3;
  llvm::SmallSetVector<llvm::StringRef, 4> layers;
  for (mlir::Operation* op : WorkOf(step)) {
    const auto origin = llvm::dyn_cast<mlir::NameLoc>(op->getLoc());
    if (const auto layer = origin ? llvm::dyn_cast<mlir::NameLoc>(origin.getChildLoc()) : nullptr)
      layers.insert(layer.getName().getValue());
  }
  std::string line = ir::DescribeLocation(step.getLoc());
  if (line.empty() || layers.empty()) return line;
  return Str(line, " in ", llvm::join(layers.getArrayRef().take_back(kMostLayers), ", "));
}

// Walks the graph once, giving each value a place in memory and each op its steps.
class Planner {
 public:
  Planner(mlir::func::FuncOp graph, FallbackCompiler compile_fallback)
      : graph_(graph),
        compile_fallback_(compile_fallback),
        stores_(ir::FindStores(graph)),
        lifetimes_(graph, stores_),
        plan_(graph->hasAttr(ir::kSmallTensorsAttr)) {
    int number_count = 0;
    for (const mlir::BlockArgument argument : graph.getArguments()) {
      const ir::TensorType type = ir::TypeOf(argument);
      if (type.is_number()) {
        places_[argument] = number_count++;
      } else {
        places_[argument] = plan_.AddExternal(
            type, ir::ArgumentLayout(graph, argument.getArgNumber()).Strides(type.shape));
      }
    }
    std::vector<runtime::Address> outputs;
    for (const auto [index, result] : llvm::enumerate(graph.getResultTypes())) {
      const std::optional<ir::Overwrite> overwrite = ir::OutputOverwrite(graph, index);
      const bool is_spare = !overwrite && !ir::OutputLayout(graph, index).strides;
      outputs.push_back(plan_.AddOutput(ir::ImportType(result), is_spare));
      if (!overwrite) continue;
      std::vector<int> overlaps;
      for (const int64_t argument : overwrite->overlapping)
        overlaps.push_back(TensorOf(graph.getArgument(argument)).address.buffer);
      plan_.NoteOverwrite(outputs.back(), std::move(overlaps));
      overwriting_[outputs.back().buffer] =
          overwrite->same ? TensorOf(graph.getArgument(*overwrite->same)).address.buffer : -1;
    }
    for (const ir::Store& store : stores_) {
      const ir::TensorType type = ir::TypeOf(store.value);
      targets_.push_back(
          {outputs[store.output], type.dtype, type.shape, store.layout.Strides(type.shape)});
    }
    destinations_ = FindDestinations(graph, lifetimes_, stores_, targets_);
  }

  CompiledGraph Run() && {
    AddBlock(graph_.front());
    plan_.set_location("");
    collectives_.FinishAll();
    AddStores(graph_.front().getTerminator());
    return std::move(plan_).Finish();
  }

 private:
  TensorRef TensorOf(mlir::Value value) const { return std::get<TensorRef>(places_.at(value)); }

  std::vector<TensorRef> TensorsOf(mlir::ValueRange values) const {
    std::vector<TensorRef> tensors;
    for (const mlir::Value value : values) tensors.push_back(TensorOf(value));
    return tensors;
  }

  void AddBlock(mlir::Block& block) {
    for (mlir::Operation& op : block.without_terminator()) {
      plan_.set_location(PlaceOf(op));
      runtime::CheckInterrupt();
      FinishCollectivesBefore(op);
      llvm::TypeSwitch<mlir::Operation*>(&op)
          .Case([&](ir::FusionOp fusion) { AddFusion(fusion); })
          .Case([&](ir::HostCallOp call) { AddHostCall(call); })
          .Case([&](ir::IfOp branch) { AddIf(branch); })
          .Case([&](ir::WhileOp loop) { AddWhile(loop); })
          .Case([&](ir::SafepointOp safepoint) {
            AddStores(safepoint);
            plan_.AddSafepoint();
          })
          .Default([&](mlir::Operation* other) { AddApply(mlir::cast<ir::ApplyOp>(other)); });
    }
  }

  void SharePlaces(mlir::ValueRange values, mlir::ValueRange sources) {
    for (const auto [value, source] : llvm::zip(values, sources)) {
      Operand place = places_.at(source);
      places_[value] = std::move(place);
    }
  }

  void AddIf(ir::IfOp branch) {
    mlir::Block& body = *branch.getBody();
    const int skip = plan_.AddJumpUnless(TensorOf(branch.getOperand(0)));
    SharePlaces(body.getArguments(), branch.getInputs());
    AddBlock(body);
    SharePlaces(branch.getResults(), body.back().getOperands());
    plan_.Land(skip);
  }

  void AddWhile(ir::WhileOp loop) {
    mlir::Block& body = *loop.getBody();
    plan_.NoteEffect();
    const std::vector<TensorRef> carried = PlaceResults(loop);
    for (const auto [to, first] : llvm::zip(carried, loop.getInputs()))
      plan_.AddCopy(to, TensorOf(first));
    const int exit = plan_.AddJumpUnless(carried.front());
    SharePlaces(body.getArguments(), loop.getInputs());
    SharePlaces(body.getArguments(), loop.getResults());
    AddBlock(body);

    // The next values arrive all at once, so one that is in carried memory is set aside first.
    plan_.set_location(ir::DescribeLocation(loop.getLoc()));
    std::vector<std::pair<TensorRef, TensorRef>> moves;
    for (const auto [to, value] : llvm::zip(carried, body.back().getOperands())) {
      const TensorRef next = TensorOf(value);
      if (IsAlreadyThere(to, next)) continue;
      const bool is_at_risk = llvm::any_of(carried, [&](const TensorRef& each) {
        return each.address.buffer == next.address.buffer;
      });
      moves.emplace_back(to, is_at_risk ? plan_.AddCopy(next, ir::PreferredOrder(value)) : next);
    }
    for (const auto& [to, from] : moves) plan_.AddCopy(to, from);
    plan_.AddJumpBack(exit);
    plan_.Land(exit);
  }

  // An alias touches no memory.
  void FinishCollectivesBefore(mlir::Operation& op) {
    if (ir::ControlledBlock(&op) != nullptr) return collectives_.FinishAll();
    if (op.getNumResults() == 1 && AliasedValue(op.getResult(0))) return;
    for (const mlir::Value operand : op.getOperands()) {
      if (ir::IsTensor(operand.getType())) collectives_.FinishUsersOf(TensorOf(operand));
    }
  }

  std::vector<TensorRef> PlaceResults(mlir::Operation* op) {
    for (const mlir::Value result : op->getResults()) {
      TensorRef place = NewPlace(result);
      NoteWrite(place);
      places_[result] = std::move(place);
    }
    return TensorsOf(op->getResults());
  }

  // The memory of its output, or of an operand that is done with, or else a new temporary.
  TensorRef NewPlace(mlir::Value result) {
    if (const auto found = destinations_.places.find(result); found != destinations_.places.end())
      return found->second;
    const Dims order = ir::PreferredOrder(result);
    if (const mlir::Value donor = lifetimes_.DonorOf(result)) {
      TensorRef place = TensorOf(donor);
      if (ir::IsDense(place.sizes, place.strides, order)) return place;
    }
    return plan_.AddTemporary(ir::TypeOf(result), order);
  }

  void NoteWrite(const TensorRef& tensor) {
    if (overwriting_.contains(tensor.address.buffer)) plan_.NoteEffect();
  }

  void AddFusion(ir::FusionOp fusion) {
    const std::vector<TensorRef> results =
        UpdatedValue(fusion) ? PlaceUpdate(fusion) : PlaceResults(fusion);
    std::vector<Operand> operands;
    for (const mlir::Value operand : fusion.getOperands()) operands.push_back(places_.at(operand));
    const std::optional<ContractionResult> contraction =
        ContractionBefore(fusion) ? ResultForEpilogue(plan_.plan(), results) : std::nullopt;
    plan_.AddKernel(DeviceOf(fusion), NameOf(fusion),
                    LowerFusion(fusion, operands, results, contraction));
  }

  static Device DeviceOf(ir::FusionOp fusion) {
    mlir::Operation* last_root = fusion.getBody()->back().getPrevNode();
    const mlir::Value tensor =
        last_root->getNumResults() == 0 ? last_root->getOperand(0) : last_root->getResult(0);
    return ir::TypeOf(tensor).device.value_or(Device{});
  }

  // Makes the result of an update hold its base.
  std::vector<TensorRef> PlaceUpdate(ir::FusionOp update) {
    const TensorRef base = TensorOf(UpdatedValue(update));
    if (lifetimes_.MayReuseBase(update)) {
      places_[update.getResult(0)] = base;
      return {base};
    }
    std::vector<TensorRef> results = PlaceResults(update);
    if (!IsAlreadyThere(results.front(), base)) plan_.AddCopy(results.front(), base);
    return results;
  }

  bool IsAlreadyThere(const TensorRef& to, const TensorRef& from) const {
    const int buffer = from.address.buffer;
    return (to.address.buffer == buffer ||
            overwriting_.lookup_or(to.address.buffer, -1) == buffer) &&
           to.address.byte_offset == from.address.byte_offset &&
           ir::SameStrides(to.sizes, to.strides, from.strides);
  }

  void AddApply(ir::ApplyOp op) {
    const ir::OpSignature signature(op);
    const mlir::Value result = op.getResult(0);
    switch (op.getKind()) {
      case OpKind::kView:
      case OpKind::kReshape:
        places_[result] = destinations_.places.contains(result) ? destinations_.places.at(result)
                                                                : Alias(op, signature);
        break;
      case OpKind::kTransfer:
        if (&op.getDef() == &ir::kTransfer) {
          plan_.AddCopy(PlaceResults(op).front(), TensorOf(op.getOperand(0)));
        } else {
          AddGroupTransfer(op);
        }
        break;
      case OpKind::kLibrary: {
        LibraryWork work{&op.getDef(), signature->attrs(), signature->device().value_or(Device{}),
                         TensorsOf(op.getOperands()), static_cast<int>(op.getNumResults())};
        llvm::append_range(work.tensors, PlaceResults(op));
        plan_.AddStep(work.device, std::string(ir::PlainForm(op.getDef()).name),
                      MakeLibraryStep(work, compile_fallback_));
        break;
      }
      case OpKind::kCollective:
        plan_.NoteEffect();
        collectives_.Start(signature, TensorOf(op.getOperand(0)), PlaceResults(op).front(),
                           op.getNumOperands() > 1
                               ? std::optional(std::get<int>(places_.at(op.getOperand(1))))
                               : std::nullopt);
        break;
      default:
        PlaceResults(op);
    }
  }

  // Its results are dense, like those of every op but a fusion.
  void AddGroupTransfer(ir::ApplyOp op) {
    const TensorRef first = TensorOf(op.getOperand(0));
    runtime::GroupStep step = {.dtype = first.dtype, .count = first.sizes.front()};
    for (const TensorRef& source : TensorsOf(op.getOperands())) {
      const bool is_dense = ir::IsDense(source.sizes, source.strides, {0});
      step.sources.push_back((is_dense ? source : plan_.AddCopy(source, Dims{0})).address);
    }
    for (const TensorRef& target : PlaceResults(op)) step.targets.push_back(target.address);
    plan_.AddStep(plan_.DeviceOf(first), op.getCallee().str(), std::move(step));
  }

  TensorRef Alias(ir::ApplyOp op, const ir::Signature& signature) {
    TensorRef tensor = TensorOf(op.getOperand(0));
    const Shape sizes = ir::TypeOf(op.getResult(0)).shape;
    if (op.getKind() == OpKind::kView) {
      const ir::ViewMap map = ir::ViewMap::FromAttrs(signature);
      tensor.address.byte_offset += map.Offset(tensor.strides) * ItemSize(tensor.dtype);
      tensor.strides = map.Strides(tensor.strides);
    } else if (std::optional<Shape> strides =
                   ir::ReshapeStrides(tensor.sizes, tensor.strides, sizes)) {
      tensor.strides = std::move(*strides);
    } else {
      collectives_.FinishUsersOf(tensor);
      tensor = plan_.AddCopy(tensor, ir::DimRange(0, std::ssize(tensor.sizes)));
      tensor.strides = ir::DenseStrides(sizes, ir::DimRange(0, std::ssize(sizes)));
    }
    tensor.sizes = sizes;
    return tensor;
  }

  void AddHostCall(ir::HostCallOp call) {
    const ir::OpDef& def = *ir::FindOp(call.getCallee());
    std::vector<TensorRef> operands = TensorsOf(call.getOperands());
    const llvm::ArrayRef<int64_t> pairs = call.getPairs().value_or(llvm::ArrayRef<int64_t>());
    plan_.AddStep(plan_.DeviceOf(operands.front()), call.getCallee().str(),
                  MakeHostStep(def, ir::ImportAttrs(def, call.getSettingsAttr()),
                               Dims(pairs.begin(), pairs.end()), operands, PlaceResults(call)));
  }

  // Copies what has not been computed in its output. Stores that replace something go last, and
  // what they would destroy is set aside first if it is still needed.
  void AddStores(mlir::Operation* op) {
    std::vector<size_t> replacing;
    llvm::SmallSetVector<mlir::Value, 4> doomed;
    for (; next_store_ < stores_.size() && stores_[next_store_].op == op; ++next_store_) {
      const TensorRef source = TensorOf(stores_[next_store_].value);
      if (IsAlreadyThere(targets_[next_store_], source)) continue;
      if (stores_[next_store_].replaces) {
        replacing.push_back(next_store_);
        doomed.insert_range(destinations_.replaced[next_store_]);
      } else {
        plan_.AddCopy(targets_[next_store_], source);
      }
    }
    llvm::SmallSetVector<mlir::Value, 4> needed;
    for (const size_t store : replacing) {
      if (doomed.contains(MemoryOf(stores_[store].value))) needed.insert(stores_[store].value);
    }
    for (const mlir::Value memory : doomed)
      needed.insert_range(lifetimes_.AliasesUsedAfter(memory, op));
    for (const mlir::Value value : needed) {
      // An alias that is yet to be made will be one of a copy.
      if (places_.contains(value))
        places_[value] = plan_.AddCopy(TensorOf(value), ir::PreferredOrder(value));
    }
    for (const size_t store : replacing) {
      NoteWrite(targets_[store]);
      plan_.AddCopy(targets_[store], TensorOf(stores_[store].value));
    }
  }

  mlir::func::FuncOp graph_;
  FallbackCompiler compile_fallback_;
  std::vector<ir::Store> stores_;
  std::vector<TensorRef> targets_;  // One for each store.
  size_t next_store_ = 0;
  Lifetimes lifetimes_;
  PlanBuilder plan_;
  CollectiveScheduler collectives_{plan_};
  Destinations destinations_;
  llvm::DenseMap<mlir::Value, Operand> places_;
  // The buffers of outputs that existed before, each to that of an argument at its address, or -1.
  llvm::DenseMap<int, int> overwriting_;
};

}  // namespace

CompiledGraph Generate(mlir::func::FuncOp graph, FallbackCompiler compile_fallback) {
  VerifyContract(graph);
  return Planner(graph, compile_fallback).Run();
}

}  // namespace lamina::codegen
