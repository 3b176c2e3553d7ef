// Running sums, products and extremes along one dimension. Half types accumulate in f32, and f32
// in f64.
#include "ir/ops/complex.h"
#include "ir/ops/creation.h"
#include "ir/ops/elementwise.h"
#include "ir/ops/gather.h"
#include "ir/ops/host_array.h"
#include "ir/ops/reductions.h"
#include "runtime/cpu/routines/lanes.h"

namespace lamina::ir {
namespace {

Types InferScan(const Signature& op) {
  LaneDim(op);
  return {op.type(0)};
}

const OpDef& kCumsum = Define({
    .name = "cumsum",
    .kind = OpKind::kScan,
    .attrs = {kLaneDimAttr, {"reverse"}},
    .complex = kByPart,
    .infer = InferScan,
    .reduction = Reduction::kSum,
    .gradient =
        [](const Backward& b) {
          return Values{Apply(b.op(), {b.grad()}, {b.Int("dim"), !b.Flag("reverse")})};
        },
});

// Dividing the products by an element works up to the first zero, and after it all is zero.
Values CumprodGradient(const Backward& b) {
  const int64_t dim = b.Int("dim");
  const Value x = Widen(b.input(0));
  const Value is_zero = Eq(x, 0);
  const Value zeros_so_far = Apply(kCumsum, {Cast(is_zero, DType::kInt64)}, {dim, false});
  const Value is_first_zero = is_zero & Eq(zeros_so_far, 1);
  const auto weighted_tail = [&](Value factors) {
    return Apply(kCumsum, {Widen(b.grad()) * Apply(b.op(), {factors}, {dim})}, {dim, true});
  };
  return {Where(is_first_zero, weighted_tail(Where(is_first_zero, 1, x)),
                weighted_tail(x) / Where(is_zero, 1, x))};
}

// A kernel's scan carries only one real value, so this runs on the host.
const OpDef& kComplexCumprod = Define({
    .name = "complex_cumprod",
    .attrs = {kLaneDimAttr},
    .complex = kTakesComplex,
    .infer = InferScan,
    .host = [](const Signature& op,
               HostArrays arrays) { ForEachLane(arrays, LaneDim(op), runtime::RunningProduct); },
});

Values SplitCumprod(const Call& c) { return {Apply(kComplexCumprod, c.inputs(), c.attrs())}; }

void RunExtremes(const Signature& op, HostArrays arrays) {
  const runtime::Fold fold = op.Flag("largest") ? runtime::Fold::kMax : runtime::Fold::kMin;
  ForEachLane(arrays, LaneDim(op), [&](HostArrays lanes) { runtime::RunningExtreme(lanes, fold); });
}

// The greatest or least element so far, and its last position.
const OpDef& kRunningExtreme = Define({
    .name = "running_extreme",
    .attrs = {kLaneDimAttr, {"largest"}},
    .infer =
        [](const Signature& op) { return Types{InferScan(op)[0], op.type(0).With(DType::kInt64)}; },
    .host = RunExtremes,
    .gradient =
        [](const Backward& b) {
          const Value grad = Widen(b.grad());
          const Dims axes = IndexedAlong(LaneDim(b), grad.rank());
          return Values{ScatterAdd(ZerosLike(grad), grad, axes, {b.output(1)})};
        },
});

}  // namespace

const OpDef& kCumprod = Define({
    .name = "cumprod",
    .kind = OpKind::kScan,
    .attrs = {kLaneDimAttr},
    .complex = {true, true, SplitCumprod},
    .infer = InferScan,
    .reduction = Reduction::kProduct,
    .gradient = CumprodGradient,
});

}  // namespace lamina::ir
