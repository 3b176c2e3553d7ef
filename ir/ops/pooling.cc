// Maximum and average pooling over the last dimensions.
//
// Each op has the attributes of sliding windows and then {counts}. Where `counts` is not empty, it
// asks for adaptive windows instead.
#include "ir/ops/batching.h"
#include "ir/ops/creation.h"
#include "ir/ops/elementwise.h"
#include "ir/ops/reductions.h"
#include "ir/ops/scalar_math.h"
#include "ir/ops/views.h"
#include "ir/ops/windows.h"

namespace lamina::ir {
namespace {

std::vector<AttrSpec> PoolSpecs(std::initializer_list<AttrSpec> more = {}) {
  std::vector<AttrSpec> specs = Windows::SlidingSpecs();
  specs.push_back({"counts", AttrKind::kSizes});
  specs.insert(specs.end(), more);
  return specs;
}

Windows WindowsOf(const Signature& op, const Shape& input) {
  if (!op.Sizes("counts").empty()) return Windows::Adaptive(op, input, op.Sizes("counts"));
  Windows windows = Windows::Sliding(op, input);
  const Dims& kernel = op.Ints("kernel");
  for (size_t i = 0; i < kernel.size(); ++i) {
    op.Require(op.Ints("padding")[i] <= kernel[i] / 2,
               "padding must be at most half of the kernel size, but got ", op.Ints("padding"),
               " for ", kernel);
  }
  return windows;
}

Types InferPool(const Signature& op) {
  const TensorType& x = op.type(0);
  op.Require(x.dtype != DType::kBool, "bool tensors are not supported");
  return {x.With(WindowsOf(op, x.shape).OutputShape())};
}

Value Maxima(const Windows& windows, Value x) {
  const Value values = windows.Read(x, /*may_repeat=*/true).ValuesOr(Lowest(x.dtype()));
  return Amax(values, windows.AddedDims(), Reduced::kDrop);
}

// (element, maximum). NaN counts as the greatest. As one op it reads the element once, so the taps,
// which outnumber the input, are never stored.
const OpDef& kIsMaximum = Define({
    .name = "is_maximum",
    .operands = 2,
    .infer = Predicate,
    .element = [](Scalars in) { return Eq(in[0], in[1]) | IsNan(in[0]); },
});

// For each window, the least `label` among its greatest taps.
Value FirstMaximum(const Windows& windows, Value x, const Windows::Taps& taps, Value label) {
  const Value best = Unsqueeze(Maxima(windows, x), windows.AddedDims());
  Value is_best = Apply(kIsMaximum, {taps.values, best});
  if (taps.is_inside) is_best = is_best & taps.is_inside;
  return Amin(Where(is_best, label, Highest(label.dtype())), windows.AddedDims(), Reduced::kDrop);
}

// (gradient, input). It finds the maxima again, so that the forward pass stores no indices.
const OpDef& kMaxPoolGradient = Define({
    .name = "max_pool_gradient",
    .operands = 2,
    .attrs = PoolSpecs(),
    .layout = ResultLayout::kLikeImages,
    .expand =
        [](const Call& c) {
          const Value x = c.input(1);
          const Windows windows = WindowsOf(c, x.shape());
          const Windows::Taps taps = windows.Read(x);
          // As wide as f32, so that both fill a vector alike.
          const Value chosen = FirstMaximum(windows, x, taps, Cast(taps.number, DType::kInt32));
          const Windows::Covers covers = windows.FindCovers(x);
          const Value tap = Cast(Where(covers.is_cover, covers.number, -1), DType::kInt32);
          const Value terms = Where(Eq(covers.Read(chosen), tap), covers.Read(c.input(0)), 0);
          return Values{Sum(terms, windows.AddedDims(), Reduced::kDrop)};
        },
    .batch = BatchAsLeadingDim,
});

// A `divisor` of 0 stands for the window's area.
constexpr AttrSpec kCountsPadding = {"counts_padding"};
constexpr AttrSpec kDivisor = {"divisor"};

Value Divisor(const Call& c, const Windows& windows) {
  if (c.Int("divisor") != 0) return c.builder().Constant(c.Int("divisor"));
  return windows.Areas(c.input(0), c.Flag("counts_padding"));
}

const OpDef& kAvgPoolGradient = Define({
    .name = "avg_pool_gradient",
    .attrs = PoolSpecs({kCountsPadding, kDivisor, {"shape", AttrKind::kSizes}}),
    .layout = ResultLayout::kLikeImages,
    .expand =
        [](const Call& c) {
          const Value grad = c.input(0);
          const Windows windows = WindowsOf(c, c.Sizes("shape"));
          const Windows::Covers covers = windows.FindCovers(grad);
          const Value terms =
              Where(covers.is_cover, covers.Read(Widen(grad) / Divisor(c, windows)), 0);
          return Values{Cast(Sum(terms, windows.AddedDims(), Reduced::kDrop), grad.dtype())};
        },
});

}  // namespace

const OpDef& kMaxPool = Define({
    .name = "max_pool",
    .attrs = PoolSpecs(),
    .layout = ResultLayout::kLikeImages,
    .infer = InferPool,
    .expand =
        [](const Call& c) { return Values{Maxima(WindowsOf(c, c.type(0).shape), c.input(0))}; },
    .gradient =
        [](const Backward& b) {
          return Values{Apply(kMaxPoolGradient, {b.grad(), b.input(0)}, b.attrs())};
        },
    .batch = BatchAsLeadingDim,
});

// Where each maximum lies in the pooled dimensions, in row-major order.
const OpDef& kMaxPoolIndices = Define({
    .name = "max_pool_indices",
    .attrs = PoolSpecs(),
    .layout = ResultLayout::kLikeImages,
    .infer = [](const Signature& op) { return Types{InferPool(op)[0].With(DType::kInt64)}; },
    .expand =
        [](const Call& c) {
          const Windows windows = WindowsOf(c, c.type(0).shape);
          const Windows::Taps taps = windows.Read(c.input(0));
          return Values{FirstMaximum(windows, c.input(0), taps, taps.position)};
        },
    .batch = BatchAsLeadingDim,
});

const OpDef& kAvgPool = Define({
    .name = "avg_pool",
    .attrs = PoolSpecs({kCountsPadding, kDivisor}),
    .layout = ResultLayout::kLikeImages,
    .infer = InferPool,
    .expand =
        [](const Call& c) {
          const Value x = c.input(0);
          const Windows windows = WindowsOf(c, x.shape());
          const Value totals =
              Sum(Widen(windows.Read(x).ValuesOr(0)), windows.AddedDims(), Reduced::kDrop);
          const Value divisor = Divisor(c, windows);
          return Values{
              Cast(IsFloat(x.dtype()) ? totals / divisor : Quotient(totals, divisor), x.dtype())};
        },
    .gradient =
        [](const Backward& b) {
          Attrs attrs = b.attrs();
          attrs.emplace_back(b.type(0).shape);
          return Values{Apply(kAvgPoolGradient, {b.grad()}, attrs)};
        },
    .batch = BatchAsLeadingDim,
});

}  // namespace lamina::ir
