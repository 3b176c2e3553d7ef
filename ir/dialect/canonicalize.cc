// The folds and patterns of `lamina.apply`. None changes a single bit of a result. MLIR's
// `canonicalize` applies them as they are; `simplify` does so within the memory budget.
#include "ir/dialect/conversions.h"
#include "ir/dialect/ir_builder.h"
#include "ir/ops/creation.h"
#include "ir/ops/elementwise.h"
#include "ir/ops/gather.h"
#include "ir/ops/reductions.h"
#include "ir/ops/view_scatter.h"
#include "ir/ops/views.h"
#include "mlir/IR/PatternMatch.h"

namespace lamina::ir {
namespace {

bool IsEmpty(mlir::Value value) {
  const auto tensor = mlir::dyn_cast<mlir::RankedTensorType>(value.getType());
  return tensor && llvm::is_contained(tensor.getShape(), 0);
}

bool IsOne(mlir::Attribute constant) {
  if (const auto real = mlir::dyn_cast_if_present<mlir::FloatAttr>(constant))
    return real.getValueAsDouble() == 1;
  const auto whole = mlir::dyn_cast_if_present<mlir::IntegerAttr>(constant);
  return whole && whole.getValue().isOne();
}

ViewMap MapOf(ApplyOp op) { return ViewMap::FromAttrs(OpSignature(op)); }

bool IsIdentityView(ApplyOp op) { return MapOf(op).IsIdentity(TypeOf(op.getOperand(0)).shape); }

// An operand or a constant that is the op's one result, or null.
mlir::OpFoldResult Fold(ApplyOp op, llvm::ArrayRef<mlir::Attribute> constants) {
  const mlir::Type type = op.getResult(0).getType();
  const auto has_type = [&](unsigned i) { return op.getOperand(i).getType() == type; };
  const OpDef* def = &op.getDef();
  if (def == &kClone || def == &kCast || def == &kTransfer)
    return has_type(0) ? op.getOperand(0) : nullptr;
  if ((def == &kMul || def == &kDiv) && IsOne(constants[1]) && has_type(0)) return op.getOperand(0);
  if (def == &kMul && IsOne(constants[0]) && has_type(1)) return op.getOperand(1);
  if (def->kind == OpKind::kView && has_type(0) && IsIdentityView(op)) return op.getOperand(0);
  if (def->kind == OpKind::kSize) {
    const Size size = OpSignature(op)->Sizes("value").front();
    if (size.is_static()) return ExportNumber(op.getContext(), size.value());
  }
  return {};
}

// Each rule below builds a simpler value for the one result of an op, or builds and gives nothing.
using Rule = Value (*)(ApplyOp, IrBuilder&);

// Rearranging a tensor whose elements are all alike gives another such tensor.
Value RearrangeUniform(ApplyOp op, IrBuilder& builder) {
  auto source = op.getOperand(0).getDefiningOp<ApplyOp>();
  if (!source) return {};
  if (&source.getDef() == &kFull)
    return ConvertTo(builder.Wrap(source.getOperand(0)), TypeOf(op.getResult(0)));
  return source.getKind() == OpKind::kEmpty ? Empty(builder, TypeOf(op.getResult(0))) : Value();
}

// view(view(x)) => view(x)
Value MergeViews(ApplyOp op, IrBuilder& builder) {
  if (!op.getOperand(0).getDefiningOp<ApplyOp>() || IsIdentityView(op)) return {};
  if (ApplyOp inner = DefiningOp(op.getOperand(0), OpKind::kView)) {
    const ViewMap both = MapOf(inner).Then(MapOf(op));
    if (both.sizes == TypeOf(op.getResult(0)).shape)
      return View(builder.Wrap(inner.getOperand(0)), both);
  }
  return RearrangeUniform(op, builder);
}

bool IsSplit(mlir::Value value) {
  ApplyOp view = DefiningOp(value, OpKind::kView);
  return view && MapOf(view).IsSplit(TypeOf(view.getOperand(0)).shape);
}

// A view can be fused, whereas a reshape needs its operand in memory.
Value SimplifyReshape(ApplyOp op, IrBuilder& builder) {
  const mlir::Value input = op.getOperand(0);
  const Shape shape = TypeOf(op.getResult(0)).shape;
  if (const auto split = ViewMap::Split(TypeOf(input).shape, shape))
    return View(builder.Wrap(input), *split);
  if (DefiningOp(input, OpKind::kReshape) || IsSplit(input))
    return Reshape(builder.Wrap(input.getDefiningOp()->getOperand(0)), shape);
  return RearrangeUniform(op, builder);
}

// A reduction of no elements is its identity, and that of one element is the element.
Value DropTrivialReduction(ApplyOp op, IrBuilder& builder) {
  const OpSignature signature(op);
  const TensorType& input = signature->type(0);
  const TensorType type = TypeOf(op.getResult(0));
  if (input.is_empty()) return Full(builder, type, Identity(op.getDef().reduction, type.dtype));
  const Dims dims = ReducedDims(signature);
  if (!llvm::all_of(dims, [&](int64_t dim) { return input.shape[dim] == 1; })) return {};
  const Value converted = Cast(builder.Wrap(op.getOperand(0)), type.dtype);
  return signature->Flag("keepdim") ? converted : Squeeze(converted, dims);
}

Value DropEmptyUpdate(ApplyOp op, IrBuilder& builder) {
  return IsEmpty(op.getOperand(1)) ? builder.Wrap(op.getOperand(0)) : Value();
}

// An update of every element ignores its base.
Value DropOverwrittenBase(ApplyOp op, IrBuilder& builder) {
  const auto inverse = MapOf(op).Inverse(TypeOf(op.getResult(0)).shape);
  return inverse ? View(builder.Wrap(op.getOperand(1)), *inverse) : Value();
}

// If `whole` is a view itself, the two have been merged by now.
bool IsViewOf(mlir::Value value, mlir::Value whole, const ViewMap& map) {
  if (ApplyOp outer = DefiningOp(whole, OpKind::kView))
    return IsViewOf(value, outer.getOperand(0), MapOf(outer).Then(map));
  ApplyOp view = DefiningOp(value, OpKind::kView);
  return view && view.getOperand(0) == whole && MapOf(view) == map;
}

// view_update(x, scatter(view(x), ...)) => view_scatter(x, ...)
Value ScatterThroughView(ApplyOp op, IrBuilder& builder) {
  auto scatter = op.getOperand(1).getDefiningOp<ApplyOp>();
  if (!scatter || &scatter.getDef() != &kScatter || !scatter->hasOneUse()) return {};
  const ViewMap map = MapOf(op);
  if (!IsViewOf(scatter.getOperand(0), op.getOperand(0), map)) return {};
  Values operands = builder.Wrap(scatter.getOperands());
  operands.front() = builder.Wrap(op.getOperand(0));
  return Apply(kViewScatter, operands, ViewScatterAttrs(OpSignature(scatter), map));
}

// By kind, in the order in which they are tried.
constexpr std::pair<OpKind, Rule> kRules[] = {
    {OpKind::kView, MergeViews},
    {OpKind::kReshape, SimplifyReshape},
    {OpKind::kReduce, DropTrivialReduction},
    {OpKind::kScatter, DropEmptyUpdate},
    {OpKind::kViewUpdate, DropEmptyUpdate},
    {OpKind::kViewUpdate, DropOverwrittenBase},
    {OpKind::kViewUpdate, ScatterThroughView},
};

Value RuleForKind(ApplyOp op, IrBuilder& builder) {
  const OpKind own = op.getKind();
  for (const auto& [kind, rule] : kRules) {
    if (kind != own) continue;
    if (const Value simpler = rule(op, builder)) return simpler;
  }
  return {};
}

Value NoWork(ApplyOp op, IrBuilder& builder) {
  if (op.getKind() == OpKind::kEmpty || op.getDef().has_effect) return {};
  return Empty(builder, TypeOf(op.getResult(0)));
}

bool IsTyped(ApplyOp op) {
  return llvm::none_of(op.getOperandTypes(), IsUnknown) &&
         llvm::none_of(op.getResultTypes(), IsUnknown);
}

// An error, such as a size that overflows, must not unwind through MLIR. The op then stays.
mlir::LogicalResult Rewrite(ApplyOp op, Rule rule, mlir::PatternRewriter& rewriter) {
  if (!IsTyped(op)) return mlir::failure();
  IrBuilder builder(op, rewriter.getListener());
  mlir::Value replacement;
  try {
    const Value simpler = rule(op, builder);
    if (!simpler) return mlir::failure();
    replacement = builder.InPlaceOf(op.getResult(0), simpler);
  } catch (const Error& error) {
    return rewriter.notifyMatchFailure(op, error.what());
  }
  rewriter.replaceOp(op, replacement);
  return mlir::success();
}

mlir::LogicalResult DropCheckOfNothing(ApplyOp op, mlir::PatternRewriter& rewriter) {
  if (op.getNumResults() != 0 || op.getKind() != OpKind::kCheck || !IsEmpty(op.getOperand(0)))
    return mlir::failure();
  rewriter.eraseOp(op);
  return mlir::success();
}

mlir::LogicalResult DropWorkForEmptyResult(ApplyOp op, mlir::PatternRewriter& rewriter) {
  if (op.getNumResults() != 1 || !IsEmpty(op.getResult(0))) return mlir::failure();
  return Rewrite(op, NoWork, rewriter);
}

mlir::LogicalResult SimplifyByKind(ApplyOp op, mlir::PatternRewriter& rewriter) {
  if (op.getNumResults() != 1 || IsEmpty(op.getResult(0))) return mlir::failure();
  return Rewrite(op, RuleForKind, rewriter);
}

}  // namespace

mlir::OpFoldResult ConstantOp::fold(FoldAdaptor /*adaptor*/) { return getValue(); }

mlir::LogicalResult ApplyOp::fold(FoldAdaptor adaptor,
                                  llvm::SmallVectorImpl<mlir::OpFoldResult>& results) {
  // An empty result needs no operand at all, which is better still.
  if (getNumResults() != 1 || !IsTyped(*this) || IsEmpty(getResult(0))) return mlir::failure();
  try {
    if (const mlir::OpFoldResult folded = Fold(*this, adaptor.getInputs()))
      results.push_back(folded);
  } catch (const Error&) {
    return mlir::failure();
  }
  return mlir::success(!results.empty());
}

void ApplyOp::getCanonicalizationPatterns(mlir::RewritePatternSet& results,
                                          mlir::MLIRContext* /*context*/) {
  results.add(DropCheckOfNothing).add(DropWorkForEmptyResult).add(SimplifyByKind);
}

}  // namespace lamina::ir
