#include "ir/ops/softmax.h"

#include "ir/ops/creation.h"
#include "ir/ops/elementwise.h"
#include "ir/ops/reductions.h"

namespace lamina::ir {
namespace {

Dims SoftmaxDims(const Signature& op) {
  const int64_t dim = WrapDim(op.Int("dim"), op.type(0).rank());
  return op.type(0).rank() == 0 ? Dims{} : Dims{dim};
}

Types InferSoftmax(const Signature& op) {
  const TensorType& x = op.type(0);
  op.Require(IsFloat(x.dtype) && !x.is_number(),
             "the input must be a floating-point tensor, but got ", x);
  WrapDim(op.Int("dim"), x.rank());
  return {x};
}

// (gradient, output) {dim}
const OpDef& DefineGradient(std::string_view name, Values (*expand)(const Call&)) {
  return Define({.name = name, .operands = 2, .attrs = {kLaneDimAttr}, .expand = expand});
}

const OpDef& kSoftmaxGradient = DefineGradient("softmax_gradient", [](const Call& c) {
  return Values{Cast(SoftmaxPullback(c.input(0), c.input(1), SoftmaxDims(c)), c.type(0).dtype)};
});

const OpDef& kLogSoftmaxGradient = DefineGradient("log_softmax_gradient", [](const Call& c) {
  const Value grad = Widen(c.input(0));
  return Values{Cast(grad - (Exp(Widen(c.input(1))) * Sum(grad, SoftmaxDims(c))), c.type(0).dtype)};
});

}  // namespace

LogPartition LogPartition::Of(Value x, const Dims& dims) {
  const Value max = Amax(x, dims);
  return {max, Log(Sum(Exp(x - max), dims))};
}

Value LogPartition::LogProbability(Value x) const { return x - max - log_sum; }

Value SoftmaxPullback(Value grad, Value y, const Dims& dims) {
  return Widen(y) * (Widen(grad) - Sum(Widen(grad) * Widen(y), dims));
}

const OpDef& kSoftmax = Define({
    .name = "softmax",
    .attrs = {kLaneDimAttr},
    .autocast = Autocast::kToFloat32,
    .infer = InferSoftmax,
    .expand =
        [](const Call& c) {
          if (c.type(0).is_empty()) return Values{ZerosLike(c.input(0))};
          const Value x = Widen(c.input(0));
          const Dims dims = SoftmaxDims(c);
          const Value powers = Exp(x - Amax(x, dims));
          return Values{Cast(powers * (1 / Sum(powers, dims)), c.type(0).dtype)};
        },
    .gradient =
        [](const Backward& b) {
          return Values{Apply(kSoftmaxGradient, {b.grad(), b.output()}, b.attrs())};
        },
});

const OpDef& kLogSoftmax = Define({
    .name = "log_softmax",
    .attrs = {kLaneDimAttr},
    .autocast = Autocast::kToFloat32,
    .infer = InferSoftmax,
    .expand =
        [](const Call& c) {
          if (c.type(0).is_empty()) return Values{ZerosLike(c.input(0))};
          const Value x = Widen(c.input(0));
          return Values{
              Cast(LogPartition::Of(x, SoftmaxDims(c)).LogProbability(x), c.type(0).dtype)};
        },
    .gradient =
        [](const Backward& b) {
          return Values{Apply(kLogSoftmaxGradient, {b.grad(), b.output()}, b.attrs())};
        },
});

}  // namespace lamina::ir
