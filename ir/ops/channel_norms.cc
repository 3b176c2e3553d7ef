// Batch, group and instance normalization of [batch, channel, ...].
//
// Each pass over the elements either sums them for each channel or applies factors that are
// constant within a channel. All other arithmetic is done on those few sums. The mean is always
// subtracted first, rather than folded into the shift, which would cancel when it is large.
#include "ir/ops/creation.h"
#include "ir/ops/elementwise.h"
#include "ir/ops/norms.h"
#include "ir/ops/reductions.h"
#include "ir/ops/views.h"

namespace lamina::ir {
namespace {

// The operands that follow those of every norm.
constexpr int kRunningMean = 4;
constexpr int kRunningVariance = 5;
constexpr int kMomentum = 6;

// Values of `groups` that are not a number of groups.
constexpr int64_t kAcrossBatch = 0;
constexpr int64_t kEachChannel = -1;

// The elements that share their statistics. Statistics have the input's rank and all its channels.
class Population {
 public:
  Population(const Shape& shape, int64_t groups)
      : shape_(shape), groups_(groups), dims_(DimRange(2, std::ssize(shape))) {
    if (groups == kAcrossBatch) dims_.insert(dims_.begin(), 0);
  }

  Shape StatisticsShape() const {
    Shape shape = shape_;
    for (const int64_t dim : dims_) shape[dim] = 1;
    return shape;
  }

  // At least 1, so that an empty input has finite statistics and zero gradients.
  Value Count(Value like) const {
    Size count = groups_ > 0 ? GroupSize() : 1;
    for (const int64_t dim : dims_) count *= shape_[dim];
    return SizeValue(like, Max(count, 1));
  }

  Value Totals(Value x) const { return dims_.empty() ? x : Sum(x, dims_); }

  // The population's mean, from each channel's total.
  Value Average(Value totals) const {
    if (groups_ <= 0) return totals / Count(totals);
    const Shape grouped = {shape_[0], groups_, GroupSize()};
    const Value average = Sum(Reshape(totals, grouped), {2}) / Count(totals);
    return Reshape(BroadcastTo(average, grouped), totals.shape());
  }

  Moments Measure(Value x, Value eps) const {
    // One pass, which can then follow the convolution. In float64, the difference loses fewer
    // digits than the elements have.
    if (x.dtype() == DType::kFloat32) {
      const Value wide = Cast(x, DType::kFloat64);
      const Value mean = Average(Totals(wide));
      const Value variance =
          Cast(Maximum(Average(Totals(wide * wide)) - (mean * mean), 0), x.dtype());
      return {Cast(mean, x.dtype()), variance, Rsqrt(variance + eps)};
    }
    const Value mean = Average(Totals(x));
    const Value centered = x - mean;
    const Value variance = Average(Totals(centered * centered));
    return {mean, variance, Rsqrt(variance + eps)};
  }

 private:
  Size GroupSize() const { return FloorDiv(shape_[1], groups_); }

  Shape shape_;
  int64_t groups_;
  Dims dims_;
};

Value PerChannel(Value vector, Value x) { return AlongDim(Widen(vector), 1, x.rank()); }

// Statistics, summed over the batch, as a vector.
Value ChannelVector(Value statistics) {
  const Value total = statistics.size(0) == 1 ? statistics : Sum(statistics, {0});
  return Permute(total, {1});
}

void CheckOperands(const Signature& op) {
  const TensorType& x = op.type(0);
  op.Require(x.rank() >= 2, "the input must have at least 2 dimensions, but got ", x);
  CheckNormOperands(op, {x.shape[1]});
  if (op.count() > kRunningVariance) {
    CheckNormParameter(op, kRunningMean, "running_mean", {x.shape[1]});
    CheckNormParameter(op, kRunningVariance, "running_var", {x.shape[1]});
  }
}

// The first operand is the gradient of the output, which has the shape of operand `input`.
void CheckGradient(const Signature& op, size_t input) {
  op.Require(op.type(0).rank() >= 2 && MayEqual(op.type(0).shape, op.type(input).shape),
             "the gradient must have the input's shape, of at least 2 dimensions, but got ",
             op.type(0), " for ", op.type(input));
}

// The output, the mean and the inverse standard deviation.
Types InferNorm(const Signature& op, int64_t groups) {
  CheckOperands(op);
  const TensorType& x = op.type(0);
  const TensorType statistics{ComputeType(x.dtype), Population(x.shape, groups).StatisticsShape(),
                              x.device};
  return {x, statistics, statistics};
}

Value Normalize(const Call& c, const Moments& moments) {
  const Value x = c.input(0);
  const Value scale = moments.inverse_std * PerChannel(c.input(kNormWeight), x);
  return Cast(((Widen(x) - moments.mean) * scale) + PerChannel(c.input(kNormBias), x), x.dtype());
}

Values ExpandNorm(const Call& c, int64_t groups) {
  const Moments moments =
      Population(c.type(0).shape, groups).Measure(Widen(c.input(0)), c.input(kNormEps));
  return {Normalize(c, moments), moments.mean, moments.inverse_std};
}

// (gradient, input, weight, mean, inverse std) {groups}: the gradients of input, weight and bias.
const OpDef& kChannelNormGradient = Define({
    .name = "channel_norm_gradient",
    .operands = 5,
    .attrs = {{"groups"}},
    .layout = ResultLayout::kLikeImages,
    .infer =
        [](const Signature& op) {
          CheckGradient(op, 1);
          const TensorType vector = op.type(3).With(Shape{op.type(1).shape[1]});
          return Types{op.type(1), vector, vector};
        },
    .expand =
        [](const Call& c) {
          const Value x = c.input(1);
          const Population population(x.shape(), c.Int("groups"));
          const Value grad = Widen(c.input(0));
          const Value centered = Widen(x) - c.input(3);
          const Value inverse_std = c.input(4);
          const Value weight = PerChannel(c.input(2), x);

          const Value bias_grad = population.Totals(grad);
          const Value weight_grad = population.Totals(grad * centered) * inverse_std;
          const Value shift = population.Average(bias_grad * weight) * inverse_std;
          const Value slope = population.Average(weight_grad * weight) * inverse_std * inverse_std;
          const Value x_grad = (grad * (inverse_std * weight)) - ((centered * slope) + shift);
          return Values{Cast(x_grad, x.dtype()), ChannelVector(weight_grad),
                        ChannelVector(bias_grad)};
        },
});

Values NormGradient(const Backward& b, int64_t groups) {
  const Value x = b.input(0);
  const Moments moments = b.is_differentiated()
                              ? Population(x.shape(), groups).Measure(Widen(x), b.input(kNormEps))
                              : Moments{.mean = b.output(1), .inverse_std = b.output(2)};
  return NeededOnly(
      b, b.builder().Apply(kChannelNormGradient,
                           {b.grad(), x, b.input(kNormWeight), moments.mean, moments.inverse_std},
                           {groups}));
}

Moments RunningMoments(Value x, Value mean, Value variance, Value eps) {
  return {.mean = PerChannel(mean, x), .inverse_std = Rsqrt(PerChannel(variance, x) + eps)};
}

// (gradient, weight, running variance, eps)
const OpDef& kFrozenInputGradient = Define({
    .name = "frozen_batch_norm_input_gradient",
    .operands = 4,
    .layout = ResultLayout::kLikeImages,
    .expand =
        [](const Call& c) {
          CheckGradient(c, 0);
          const Value grad = c.input(0);
          const Value scale = Rsqrt(Widen(c.input(2)) + c.input(3)) * Widen(c.input(1));
          return Values{Cast(Widen(grad) * PerChannel(scale, grad), grad.dtype())};
        },
});

// (gradient, input, running mean, running variance, eps): the gradients of weight and bias.
const OpDef& kFrozenAffineGradient = Define({
    .name = "frozen_batch_norm_affine_gradient",
    .operands = 5,
    .expand =
        [](const Call& c) {
          CheckGradient(c, 1);
          const Value grad = Widen(c.input(0));
          const Value x = Widen(c.input(1));
          const Population population(x.shape(), kAcrossBatch);
          const Moments moments = RunningMoments(x, c.input(2), c.input(3), c.input(4));
          return Values{
              ChannelVector(population.Totals(grad * (x - moments.mean)) * moments.inverse_std),
              ChannelVector(population.Totals(grad))};
        },
});

Values FrozenGradient(const Backward& b) {
  b.Require(!b.needs(kRunningMean) && !b.needs(kRunningVariance),
            "running statistics have no gradient, so they must not require one");
  const Value variance = b.input(kRunningVariance);
  const Value eps = b.input(kNormEps);
  Values grads(3);
  if (b.needs(0)) {
    grads[0] = Apply(kFrozenInputGradient, {b.grad(), b.input(kNormWeight), variance, eps});
  }
  if (b.needs(kNormWeight) || b.needs(kNormBias)) {
    const Values affine = b.builder().Apply(
        kFrozenAffineGradient, {b.grad(), b.input(0), b.input(kRunningMean), variance, eps});
    grads[kNormWeight] = affine[0];
    grads[kNormBias] = affine[1];
  }
  return NeededOnly(b, grads);
}

Value MovingAverage(const Call& c, int operand, Value observed) {
  const Value running = c.input(operand);
  const Value momentum = c.input(kMomentum);
  return Cast((Widen(running) * (1 - momentum)) + (ChannelVector(observed) * momentum),
              running.dtype());
}

}  // namespace

// (input, weight, bias, eps)
const OpDef& kBatchNorm = Define({
    .name = "batch_norm",
    .operands = 4,
    .layout = ResultLayout::kLikeImages,
    .infer = [](const Signature& op) { return InferNorm(op, kAcrossBatch); },
    .expand = [](const Call& c) { return ExpandNorm(c, kAcrossBatch); },
    .gradient = [](const Backward& b) { return NormGradient(b, kAcrossBatch); },
});

// (input, weight, bias, eps, running mean, running variance, momentum)
const OpDef& kTrackedBatchNorm = Define({
    .name = "tracked_batch_norm",
    .operands = 7,
    .layout = ResultLayout::kLikeImages,
    .updates = {{3, kRunningMean}, {4, kRunningVariance}},
    .infer =
        [](const Signature& op) {
          Types types = InferNorm(op, kAcrossBatch);
          op.Require(!op.type(kRunningMean).is_number() && !op.type(kRunningVariance).is_number() &&
                         op.type(kMomentum).rank() == 0,
                     "running statistics must be tensors, and the momentum a single value");
          types.push_back(op.type(kRunningMean));
          types.push_back(op.type(kRunningVariance));
          return types;
        },
    .expand =
        [](const Call& c) {
          const Value x = c.input(0);
          const Population population(x.shape(), kAcrossBatch);
          const Moments moments = population.Measure(Widen(x), c.input(kNormEps));
          const Value count = population.Count(x);
          return Values{
              Normalize(c, moments), moments.mean, moments.inverse_std,
              MovingAverage(c, kRunningMean, moments.mean),
              MovingAverage(c, kRunningVariance, moments.variance * (count / (count - 1)))};
        },
    .gradient = [](const Backward& b) { return NormGradient(b, kAcrossBatch); },
});

// (input, weight, bias, eps, running mean, running variance)
const OpDef& kFrozenBatchNorm = Define({
    .name = "frozen_batch_norm",
    .operands = 6,
    .layout = ResultLayout::kLikeImages,
    .infer =
        [](const Signature& op) {
          CheckOperands(op);
          return Types{op.type(0)};
        },
    .expand =
        [](const Call& c) {
          return Values{Normalize(c, RunningMoments(c.input(0), c.input(kRunningMean),
                                                    c.input(kRunningVariance), c.input(kNormEps)))};
        },
    .gradient = FrozenGradient,
});

// (input, weight, bias, eps)
const OpDef& kInstanceNorm = Define({
    .name = "instance_norm",
    .operands = 4,
    .infer = [](const Signature& op) { return InferNorm(op, kEachChannel); },
    .expand = [](const Call& c) { return ExpandNorm(c, kEachChannel); },
    .gradient = [](const Backward& b) { return NormGradient(b, kEachChannel); },
});

// (input, weight, bias, eps) {groups}
const OpDef& kGroupNorm = Define({
    .name = "group_norm",
    .operands = 4,
    .attrs = {{"groups"}},
    .layout = ResultLayout::kLikeImages,
    .autocast = Autocast::kToFloat32,
    .infer =
        [](const Signature& op) {
          const int64_t groups = op.Int("groups");
          Types types = InferNorm(op, groups);
          const Size channels = op.type(0).shape[1];
          op.Require(groups > 0 && MayEqual(FloorDiv(channels, groups) * groups, channels),
                     "the number of groups must divide the ", channels, " channels, but is ",
                     groups);
          return types;
        },
    .expand = [](const Call& c) { return ExpandNorm(c, c.Int("groups")); },
    .gradient = [](const Backward& b) { return NormGradient(b, b.Int("groups")); },
});

}  // namespace lamina::ir
