// The ops that take bounded tensors without knowing their count.
#include "frontend/autograd/history.h"
#include "frontend/bounded/bounded_size.h"
#include "frontend/dispatch/tensor_builder.h"
#include "frontend/modes.h"
#include "ir/ops/analysis.h"
#include "ir/ops/elementwise.h"
#include "ir/ops/reductions.h"

namespace lamina::frontend {
namespace {

// An op and its operands, whose pending sizes are all the same.
class BoundedCall {
 public:
  BoundedCall(const ir::OpDef& op, Tensors operands, ir::Attrs attrs,
              std::shared_ptr<const BoundedSize> bounded_size)
      : op_(op),
        operands_(std::move(operands)),
        attrs_(std::move(attrs)),
        bounded_size_(std::move(bounded_size)) {
    for (const Tensor& operand : operands_) types_.push_back(operand->type());
  }

  std::optional<Tensors> Run(const Tensor& out) {
    if (!op_.updates.empty() || op_.has_effect) return std::nullopt;
    if (out) return Pointwise(out);
    if (op_.ignored_target) return ClassLoss(*op_.ignored_target);
    if (const std::optional<size_t> reduction = ir::FindAttr(op_, ir::AttrRole::kLossReduction))
      return Loss(*reduction);
    if (ir::FindAttr(op_, ir::AttrRole::kReducedDims)) return Reduction();
    const std::optional<size_t> lane_dim = ir::FindAttr(op_, ir::AttrRole::kLaneDim);
    return lane_dim ? AlongLanes(*lane_dim) : Pointwise(nullptr);
  }

 private:
  ir::Signature signature() const { return {op_, ir::RefsTo(types_), attrs_}; }

  // The dimension of a result of `rank` that has the padding, if the operands agree on one and the
  // others are broadcast along it.
  std::optional<int64_t> BoundedDimOf(int64_t rank) const {
    std::optional<int64_t> dim;
    for (const Tensor& operand : operands_) {
      if (!operand->bounded) continue;
      const int64_t own = rank - operand->rank() + operand->bounded->dim;
      if (dim.value_or(own) != own) return std::nullopt;
      dim = own;
    }
    const auto varies = [&](const Tensor& operand) {
      const int64_t own = dim.value_or(0) - (rank - operand->rank());
      return !operand->bounded && own >= 0 && operand->sizes()[own] != 1;
    };
    return std::ranges::any_of(operands_, varies) ? std::nullopt : dim;
  }

  std::optional<Tensors> Pointwise(const Tensor& out) {
    int64_t rank = 0;
    for (const Tensor& operand : operands_) rank = std::max(rank, operand->rank());
    const std::optional<int64_t> dim = BoundedDimOf(rank);
    if (!dim || (out && (!out->bounded || out->rank() != rank || out->bounded->dim != dim)))
      return std::nullopt;
    ir::Types results;
    try {
      results = ir::Infer(signature());
      if (!ir::IsPointwise(signature())) return std::nullopt;
    } catch (const Error&) {
      return std::nullopt;  // The message should show the true sizes.
    }
    const std::optional<ir::FailureCause> failure_cause = ir::FindFailureCause(signature());
    // 1 passes the check of a division, and is true.
    if (failure_cause && op_.kind != ir::OpKind::kCheck && !IsInteger(results.at(0).dtype))
      return std::nullopt;
    for (int64_t i = 0; i < std::ssize(operands_); ++i) {
      Tensor& operand = operands_[i];
      if (operand->is_number()) continue;
      const bool is_checked = failure_cause && failure_cause->checked_operands.contains(i);
      const bool takes_gradient = !operand->bounded && CurrentModes().grad_enabled &&
                                  RequiresGrad(operand) && IsFloatOrComplex(results.at(0).dtype);
      if (!is_checked && !takes_gradient) continue;
      // With dimensions, it would have more say in the result's dtype.
      if (operand->rank() == 0 && !results.empty() && operand->dtype() != results.front().dtype)
        operand = Apply(ir::kCast, {operand}, {results.front().dtype}).front();
      operand = Filled(operand, *bounded_size_, *dim, rank, 1);
    }
    return AllBounded(Apply(op_, operands_, attrs_, out), *dim);
  }

  Tensors AllBounded(Tensors results, int64_t dim) const {
    for (Tensor& result : results) result = WithBoundedSize(std::move(result), bounded_size_, dim);
    return results;
  }

  std::optional<Tensors> AlongLanes(size_t attr) {
    const Tensor& x = operands_.front();
    if (operands_.size() > 1 ||
        ir::WrapDim(std::get<int64_t>(attrs_[attr]), x->rank()) == x->bounded->dim) {
      return std::nullopt;
    }
    return AllBounded(Apply(op_, operands_, attrs_), x->bounded->dim);
  }

  std::optional<Tensors> Reduction() {
    const Tensor x = operands_.front();
    if (!x->bounded || std::ranges::count(operands_, false, &TensorImpl::is_number) > 1)
      return std::nullopt;
    const int64_t dim = x->bounded->dim;
    const Dims dims = ir::ReducedDims(signature());
    if (!dims.contains(dim)) {
      const int64_t dropped = std::ranges::lower_bound(dims, dim) - dims.begin();
      return AllBounded(Apply(op_, operands_, attrs_),
                        signature().Flag("keepdim") ? dim : dim - dropped);
    }
    if (&op_ == &ir::kMean && IsFloat(x->dtype())) return Tensors{MeanOf(x, attrs_)};
    const bool is_primitive = op_.kind == ir::OpKind::kReduce;
    if (!is_primitive && !op_.neutral) return std::nullopt;
    const Number filler = is_primitive ? ir::Identity(op_.reduction, x->dtype()) : *op_.neutral;
    if (is_primitive &&
        (op_.reduction == ir::Reduction::kMax || op_.reduction == ir::Reduction::kMin)) {
      TensorBuilder builder;
      const ir::Value count = builder.Wrap(bounded_size_->count);
      const bool is_whole = std::ssize(dims) == x->rank();
      ir::Check(count > 0, count, count, is_whole ? ErrorKind::kRuntime : ErrorKind::kIndex,
                Str(op_.name, ": a mask has selected no elements, so there is no extreme"));
    }
    return Apply(op_, {Filled(x, *bounded_size_, dim, x->rank(), filler)}, attrs_);
  }

  // `attrs` are those of a reduction over the bounded dimension, among others.
  Tensor MeanOf(const Tensor& x, const ir::Attrs& attrs) const {
    TensorBuilder builder;
    const int64_t dim = x->bounded->dim;
    const ir::Value filled = builder.Wrap(Filled(x, *bounded_size_, dim, x->rank(), 0));
    Dims others = ir::ReducedDims({ir::kSum, {&filled.type()}, attrs});
    others.erase(std::ranges::find(others, dim));
    const ir::Value total = ir::Apply(ir::kSum, {ir::Widen(filled)}, attrs);
    const ir::Value count = builder.Wrap(bounded_size_->count) * ir::ReducedCount(filled, others);
    return builder.Unwrap(ir::Cast(total / ir::Cast(count, total.dtype()), x->dtype()));
  }

  std::optional<Tensors> Loss(size_t attr) {
    const ir::Attr reduction = std::exchange(attrs_[attr], std::string("none"));
    const auto* name = std::get_if<std::string>(&reduction);
    if (name == nullptr || (*name != "none" && *name != "mean" && *name != "sum"))
      return std::nullopt;
    std::optional<Tensors> losses = Pointwise(nullptr);
    if (!losses || *name == "none") return losses;
    const Tensor each = losses->front();
    const ir::Attrs over_all = {ir::DimRange(0, each->rank()), 0};
    if (*name == "mean") return Tensors{MeanOf(each, over_all)};
    return Apply(ir::kSum, {Filled(each, *bounded_size_, each->bounded->dim, each->rank(), 0)},
                 over_all);
  }

  // Padding gets the target that is ignored.
  std::optional<Tensors> ClassLoss(int ignored) {
    const auto is_by_rows = [](const Tensor& each) {
      return each->bounded && each->bounded->dim == 0;
    };
    const Tensor scores = operands_[0];
    const Tensor target = operands_[1];
    if (!is_by_rows(scores) || !is_by_rows(target) || operands_[2]->bounded ||
        !operands_[ignored]->is_number() || operands_[ignored]->formula ||
        target->dtype() != DType::kInt64) {
      return std::nullopt;
    }
    operands_[0] = Filled(scores, *bounded_size_, 0, scores->rank(), 0);
    operands_[1] = Filled(target, *bounded_size_, 0, target->rank(), operands_[ignored]->number);
    Tensors results = Apply(op_, operands_, attrs_);
    for (Tensor& result : results) {
      if (result->rank() > 0) result = WithBoundedSize(std::move(result), bounded_size_, 0);
    }
    return results;
  }

  const ir::OpDef& op_;
  Tensors operands_;
  ir::Attrs attrs_;
  ir::Types types_;
  std::shared_ptr<const BoundedSize> bounded_size_;
};

}  // namespace

std::optional<Tensors> ApplyToBounded(const ir::OpDef& op, const Tensors& operands,
                                      const ir::Attrs& attrs, const Tensor& out) {
  std::shared_ptr<const BoundedSize> bounded_size;
  const auto agrees = [&](const Tensor& tensor) {
    if (!tensor || !tensor->bounded) return true;
    if (!bounded_size) bounded_size = tensor->bounded->bounded_size;
    return HasPendingSize(*tensor) && AreSame(*bounded_size, *tensor->bounded->bounded_size);
  };
  const bool is_complete = std::cmp_greater_equal(operands.size(), op.operands.least);
  if (!is_complete || !std::ranges::all_of(operands, agrees) || !bounded_size || !agrees(out))
    return std::nullopt;
  const Override as_they_are(CurrentModes().ignores_bounded_sizes, true);
  return BoundedCall(op, operands, attrs, bounded_size).Run(out);
}

void BoundedSizesLayer(OpCall& call) {
  std::optional<Tensors> results = ApplyToBounded(call.op, call.operands, call.attrs, call.out);
  if (!results) {
    for (Tensor& operand : call.operands) operand = Resolved(operand);
    results = Apply(call.op, std::move(call.operands), call.attrs,
                    call.out ? Resolved(call.out) : nullptr);
  }
  call.results = *std::move(results);
}

}  // namespace lamina::frontend
