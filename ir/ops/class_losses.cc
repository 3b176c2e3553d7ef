// Losses whose target is a class index. Their operands begin with (input [batch, class, ...],
// target [batch, ...], each class's weight or the number 1, the index to ignore).
#include "ir/ops/creation.h"
#include "ir/ops/gather.h"
#include "ir/ops/loss_reduction.h"
#include "ir/ops/softmax.h"
#include "ir/ops/views.h"

namespace lamina::ir {
namespace {

constexpr int kWeight = 2;
constexpr int kIgnored = 3;
constexpr int kSmoothing = 4;

TensorType LossType(const Signature& op) {
  const TensorType& x = op.type(0);
  const TensorType& target = op.type(1);
  const TensorType& weight = op.type(kWeight);
  op.Require(IsFloat(x.dtype) && x.rank() >= 2 && x.shape[1] != 0,
             "the input must be floating point, [batch, class, ...], but got ", x);
  op.Require(target.dtype == DType::kInt64 || target.dtype == DType::kUInt8,
             "class indices must be i64 or u8, but got ", target);
  Require(target.rank() == 0 || MayEqual(target.shape[0], x.shape[0]), ErrorKind::kValue, op.name(),
          ": input and target must have one batch size, but got ", x, " and ", target);
  Shape samples = x.shape;
  samples.erase(samples.begin() + 1);
  op.Require(MayEqual(target.shape, samples), "for an input of ", x,
             ", the target must have shape ", samples, ", but got ", target);
  op.Require(weight.is_number() || (MayEqual(weight.shape, {x.shape[1]}) &&
                                    ComputeType(weight.dtype) == ComputeType(x.dtype)),
             "for an input of ", x, ", the weight must be ", x.With(Shape{x.shape[1]}),
             ", but got ", weight);
  return x.With(LossReductionOf(op) == LossReduction::kNone ? samples : Shape{});
}

// The targets of a loss. Values for each sample have the input's rank, and one class.
class Targets {
 public:
  explicit Targets(const Call& c)
      : call_(c),
        x_(c.input(0)),
        given_(Unsqueeze(Cast(c.input(1), DType::kInt64), {1})),
        counts_(Ne(given_, c.input(kIgnored))),
        is_class_((given_ >= 0) & (given_ < ClassCount())),
        index_(Where(is_class_, given_, 0)) {}

  void CheckRange() const {
    Check(is_class_ | ~counts_, given_, ClassCount(), ErrorKind::kIndex,
          "Target {value} is out of bounds for {limit} classes");
  }

  Value ClassCount() const { return SizeValue(x_, x_.size(1)); }
  Value ClassWeights() const { return AlongDim(Widen(call_.input(kWeight)), 1, x_.rank()); }
  Value Weight() const {
    const Value weights = Widen(call_.input(kWeight));
    if (weights.type().is_number()) return weights;
    return Gather(weights, {kIndexed}, {index_}, index_.shape());
  }
  // The input at each target.
  Value Picked() const {
    return Widen(Gather(x_, IndexedAlong(1, x_.rank()), {index_}, index_.shape()));
  }
  Value IsTarget() const { return Eq(Iota(x_, x_.size(1), 1, x_.rank()), given_); }
  Value UnlessIgnored(Value value) const { return Where(counts_, value, 0); }

  // None unless the loss is a mean.
  Value Divisor() const {
    return LossReductionOf(call_) == LossReduction::kMean ? TotalWeight() : Value();
  }

  Value Reduce(Value losses, Value divisor) const {
    const Value counted = UnlessIgnored(losses);
    const LossReduction reduction = LossReductionOf(call_);
    if (reduction == LossReduction::kNone) return Cast(Squeeze(counted, {1}), x_.dtype());
    const Value total = SumOfAll(counted);
    return Cast(divisor ? total / divisor : total, x_.dtype());
  }

  // The gradient of each sample's loss, from that of the reduced one.
  Value Spread(Value grad) const {
    const LossReduction reduction = LossReductionOf(call_);
    if (reduction == LossReduction::kNone) return Unsqueeze(Widen(grad), {1});
    return reduction == LossReduction::kSum ? Widen(grad) : Widen(grad) / TotalWeight();
  }

 private:
  Value TotalWeight() const { return SumOfAll(Cast(counts_, ComputeType(x_.dtype())) * Weight()); }

  const Call& call_;
  Value x_;
  Value given_;
  Value counts_;
  Value is_class_;
  Value index_;
};

void RequireConstantWeight(const Backward& b) {
  b.Require(!b.needs(kWeight), "class weights have no gradient, so they must not require one");
}

// The operands of `nll_loss`, and then the gradient.
const OpDef& kNllLossGradient = Define({
    .name = "nll_loss_gradient",
    .operands = 5,
    .attrs = {kLossReductionAttr},
    .expand =
        [](const Call& c) {
          const Targets targets(c);
          const Value slope = targets.UnlessIgnored(-targets.Spread(c.input(4)) * targets.Weight());
          return Values{Where(targets.IsTarget(), Cast(slope, c.type(0).dtype), 0)};
        },
});

// The operands of `cross_entropy`, then the gradient and the two terms of the log partition.
const OpDef& kCrossEntropyGradient = Define({
    .name = "cross_entropy_gradient",
    .operands = 8,
    .attrs = {kLossReductionAttr, {"smooths"}},
    .infer = [](const Signature& op) { return Types{op.type(0)}; },
    .expand =
        [](const Call& c) {
          const Targets targets(c);
          const Value x = Widen(c.input(0));
          const Value probability = Exp(LogPartition{c.input(6), c.input(7)}.LogProbability(x));
          Value slope = (probability - Cast(targets.IsTarget(), x.dtype())) * targets.Weight();
          if (c.Flag("smooths")) {
            const Value smoothing = c.input(kSmoothing);
            const Value weights = targets.ClassWeights();
            const Value mean_weight = weights.type().is_number() ? weights : Mean(weights, {1});
            const Value uniform = (probability * mean_weight) - (weights / targets.ClassCount());
            slope = (slope * (1 - smoothing)) + (uniform * smoothing);
          }
          return Values{
              Cast(slope * targets.UnlessIgnored(targets.Spread(c.input(5))), c.type(0).dtype)};
        },
});

}  // namespace

const OpDef& kNllLoss = Define({
    .name = "nll_loss",
    .operands = 4,
    .attrs = {kLossReductionAttr},
    .autocast = Autocast::kToFloat32,
    .infer = [](const Signature& op) { return Types{LossType(op)}; },
    .expand =
        [](const Call& c) {
          const Targets targets(c);
          targets.CheckRange();
          return Values{targets.Reduce(-targets.Picked() * targets.Weight(), targets.Divisor())};
        },
    .gradient =
        [](const Backward& b) {
          RequireConstantWeight(b);
          Values operands = b.inputs();
          operands.push_back(b.grad());
          return Values{Apply(kNllLossGradient, operands, b.attrs())};
        },
    .ignored_target = kIgnored,
});

// Also takes the label smoothing, which counts only if `smooths`: a masked class has an infinite
// loss, which a factor of zero would not remove. The by-products are the log partition's terms.
const OpDef& kCrossEntropy = Define({
    .name = "cross_entropy",
    .operands = 5,
    .attrs = {kLossReductionAttr, {"smooths"}},
    .autocast = Autocast::kToFloat32,
    .infer =
        [](const Signature& op) {
          const TensorType loss = LossType(op);
          TensorType term = op.type(0).With(ComputeType(loss.dtype));
          term.shape[1] = 1;
          return Types{loss, term, term};
        },
    .expand =
        [](const Call& c) {
          const Targets targets(c);
          targets.CheckRange();
          // Ahead of the pass over the classes, so that the gradient's can join that one.
          const Value divisor = targets.Divisor();
          const Value x = Widen(c.input(0));
          const LogPartition partition = LogPartition::Of(x, {1});
          Value likelihood = partition.LogProbability(targets.Picked()) * targets.Weight();
          if (c.Flag("smooths")) {
            const Value smoothing = c.input(kSmoothing);
            const Value uniform = Mean(partition.LogProbability(x) * targets.ClassWeights(), {1});
            likelihood = (likelihood * (1 - smoothing)) + (uniform * smoothing);
          }
          return Values{targets.Reduce(-likelihood, divisor), partition.max, partition.log_sum};
        },
    .gradient =
        [](const Backward& b) {
          RequireConstantWeight(b);
          const LogPartition partition = b.is_differentiated()
                                             ? LogPartition::Of(Widen(b.input(0)), {1})
                                             : LogPartition{b.output(1), b.output(2)};
          Values operands = b.inputs();
          for (const Value more : {b.grad(), partition.max, partition.log_sum}) {
            operands.push_back(more);
          }
          return Values{Apply(kCrossEntropyGradient, operands, b.attrs())};
        },
    .ignored_target = kIgnored,
});

}  // namespace lamina::ir
