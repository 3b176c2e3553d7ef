#include "codegen/plan/destinations.h"

#include "ir/dialect/conversions.h"
#include "ir/ops/layout.h"
#include "ir/ops/view_map.h"

namespace lamina::codegen {
namespace {

using runtime::TensorRef;

// What lies in the memory of an output at some point of the plan.
struct Content {
  llvm::SmallVector<mlir::Value, 1> values;
  mlir::Value aligned;  // One of them that starts where the output does.
  Shape strides;        // Those of `aligned`.
};

// The strides of an alias's operand, if the alias shows all of it and has these strides.
std::optional<Shape> SourceStrides(ir::ApplyOp alias, const TensorRef& tensor) {
  const ir::OpSignature signature(alias);
  const Shape& source = signature->type(0).shape;
  if (alias.getKind() == ir::OpKind::kView) {
    const ir::ViewMap map = ir::ViewMap::FromAttrs(signature);
    if (const auto inverse = map.Inverse(source)) return inverse->Strides(tensor.strides);
    if (!map.IsSplit(source)) return std::nullopt;
  }
  return ir::ReshapeStrides(tensor.sizes, tensor.strides, source);
}

// Steps from an alias that is `tensor` to its operand, if that can have the same memory.
bool StepToSource(mlir::Value& value, TensorRef& tensor) {
  auto alias = value.getDefiningOp<ir::ApplyOp>();
  const mlir::Value source = alias ? AliasedValue(value) : nullptr;
  std::optional<Shape> strides = source ? SourceStrides(alias, tensor) : std::nullopt;
  if (!strides) return false;
  tensor.sizes = ir::TypeOf(source).shape;
  tensor.strides = std::move(*strides);
  value = source;
  return true;
}

Content InitialContent(mlir::func::FuncOp graph, unsigned output) {
  Content content;
  const ir::Overwrite overwrite = ir::OutputOverwrite(graph, output).value_or(ir::Overwrite{});
  for (const int64_t index : overwrite.overlapping)
    content.values.push_back(graph.getArgument(index));
  if (overwrite.same) {
    content.aligned = graph.getArgument(*overwrite.same);
    content.strides =
        ir::ArgumentLayout(graph, *overwrite.same).Strides(ir::TypeOf(content.aligned).shape);
  }
  return content;
}

// Whether a writer whose result is `tensor` puts each element where it has read the old one.
bool WritesInPlace(mlir::Operation* writer, TensorRef tensor, const Content& content) {
  if (mlir::Value base = UpdatedValue(writer)) {
    while (base != content.aligned) {
      if (!StepToSource(base, tensor)) return false;
    }
  }
  return tensor.sizes == ir::TypeOf(content.aligned).shape &&
         ir::SameStrides(tensor.sizes, tensor.strides, content.strides) &&
         MayWriteInPlace(writer, content.aligned);
}

class Claimer {
 public:
  Claimer(const Lifetimes& lifetimes, llvm::DenseMap<mlir::Value, TensorRef>& places)
      : lifetimes_(lifetimes), places_(places) {}

  // Returns whether the stored value may be computed in its output. So then are as many as may be
  // of the values that hand their memory on to it.
  bool Claim(const ir::Store& store, TensorRef tensor, const Content& content) {
    mlir::Value value = store.value;
    if (!ClaimBackToWriter(value, tensor, store, content)) return false;
    do {
      value = lifetimes_.DonorOf(value);
    } while (value && ir::IsDense(tensor.sizes, tensor.strides, ir::PreferredOrder(value)) &&
             ClaimBackToWriter(value, tensor, store, content));
    return true;
  }

 private:
  // Follows a value back through the aliases and updates that share its memory, and leaves it at
  // the op that writes there first. Returns whether that may write to the output.
  bool ClaimBackToWriter(mlir::Value& value, TensorRef& tensor, const ir::Store& store,
                         const Content& content) {
    llvm::SmallVector<std::pair<mlir::Value, TensorRef>, 1> chain;
    while (true) {
      if (value.getDefiningOp() == nullptr || places_.contains(value)) return false;
      chain.emplace_back(value, tensor);
      if (value.getDefiningOp<ir::IfOp>()) {
        if (store.replaces) return false;
        value = AliasedValue(value);
      } else if (AliasedValue(value)) {
        if (!StepToSource(value, tensor)) return false;
      } else if (UpdatedValue(value.getDefiningOp()) &&
                 lifetimes_.MayReuseBase(value.getDefiningOp())) {
        value = UpdatedValue(value.getDefiningOp());
      } else {
        break;
      }
    }
    mlir::Operation* writer = value.getDefiningOp();
    // Only generated kernels write with gaps.
    if (!mlir::isa<ir::FusionOp>(writer) && !ir::DenseOrder(tensor.sizes, tensor.strides))
      return false;
    if (store.replaces && !MayReplace(content, writer, tensor, store.op)) return false;
    places_.insert(chain.begin(), chain.end());
    return true;
  }

  // The old content must outlast its last read, and every point at which the caller may see it.
  bool MayReplace(const Content& content, mlir::Operation* writer, const TensorRef& tensor,
                  mlir::Operation* store) const {
    return !lifetimes_.MayStopBetween(writer, store) &&
           llvm::all_of(content.values, [&](mlir::Value old) {
             return !lifetimes_.IsReadFrom(old, writer) ||
                    (old == content.aligned && !lifetimes_.IsReadAfter(old, writer) &&
                     WritesInPlace(writer, tensor, content));
           });
  }

  const Lifetimes& lifetimes_;
  llvm::DenseMap<mlir::Value, TensorRef>& places_;
};

}  // namespace

Destinations FindDestinations(mlir::func::FuncOp graph, const Lifetimes& lifetimes,
                              std::span<const ir::Store> stores,
                              std::span<const TensorRef> targets) {
  Destinations destinations;
  Claimer claimer(lifetimes, destinations.places);
  std::vector<Content> contents(graph.getNumResults());
  for (unsigned output = 0; output < contents.size(); ++output)
    contents[output] = InitialContent(graph, output);
  for (const auto& [store, target] : llvm::zip_equal(stores, targets)) {
    Content& content = contents[store.output];
    destinations.replaced.push_back(content.values);
    const mlir::Value memory = MemoryOf(store.value);
    if (claimer.Claim(store, target, content)) {
      content = {{memory}, memory, destinations.places.at(memory).strides};
    } else if (memory != content.aligned) {
      content = {};
    }
  }
  return destinations;
}

}  // namespace lamina::codegen
