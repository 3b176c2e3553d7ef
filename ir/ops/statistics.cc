// Reductions that are formulas over the primitive ones. Each has the attributes {dims, keepdim}.
#include <limits>

#include "ir/ops/complex.h"
#include "ir/ops/creation.h"
#include "ir/ops/elementwise.h"
#include "ir/ops/reductions.h"
#include "ir/ops/scalar_math.h"
#include "ir/ops/views.h"

namespace lamina::ir {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

const OpDef& DefineReduction(std::string_view name, int operands, Values (*expand)(const Call&),
                             Values (*gradient)(const Backward&) = nullptr,
                             ComplexRule complex = {}) {
  return Define({.name = name,
                 .operands = operands,
                 .attrs = {kReducedDimsAttr, {"keepdim"}},
                 .complex = complex,
                 .expand = expand,
                 .gradient = gradient});
}

// From and to the shape in which reduced dimensions have size 1.
Value Dropped(const Call& c, Value x) { return c.Flag("keepdim") ? x : Squeeze(x, ReducedDims(c)); }
Value Kept(const Call& c, Value x) { return c.Flag("keepdim") ? x : Unsqueeze(x, ReducedDims(c)); }

Value FloatInput(const Call& c) {
  c.Require(IsFloatOrComplex(c.type(0).dtype), "the input must be floating point, but got ",
            c.type(0));
  return Widen(c.input(0));
}

Values Rounded(const Call& c, Value kept) { return {Cast(Dropped(c, kept), c.type(0).dtype)}; }

// The greatest element, also where there is none.
Value AmaxOr(Value x, const Dims& dims, Number otherwise) {
  if (!x.type().is_empty()) return Amax(x, dims);
  return Full(x.builder(), Sum(x, dims).type().With(x.dtype()), otherwise);
}

Value Any(const Call& c, Value holds) { return Dropped(c, AmaxOr(holds, ReducedDims(c), false)); }

const OpDef& kAny = Define({
    .name = "any",
    .attrs = {kReducedDimsAttr, {"keepdim"}},
    .complex = kTakesComplex,
    .expand = [](const Call& c) { return Values{Any(c, Ne(c.input(0), 0))}; },
    .neutral = false,
});
const OpDef& kAll = Define({
    .name = "all",
    .attrs = {kReducedDimsAttr, {"keepdim"}},
    .complex = kTakesComplex,
    .expand = [](const Call& c) { return Values{~Any(c, Eq(c.input(0), 0))}; },
    .neutral = true,
});

const OpDef& kLogSumExp = DefineReduction(
    "logsumexp", 1,
    [](const Call& c) {
      const Value x = FloatInput(c);
      const Value largest = AmaxOr(Real(x), ReducedDims(c), 0);
      const Value shift = Where(Eq(Abs(largest), kInfinity), 0, largest);
      return Rounded(c, Log(Sum(Exp(x - shift), ReducedDims(c))) + shift);
    },
    [](const Backward& b) {
      const Value x = Widen(b.input(0));
      // A result that was rounded to a half type is too coarse for an exponent.
      const Value total =
          IsNarrowFloat(b.type(0).dtype) ? Apply(b.op(), {x}, b.attrs()) : b.output();
      return Values{Kept(b, b.grad()) * Exp(x - Kept(b, total))};
    },
    kHolomorphic);

// A square root whose slope at 0 counts as 0, as that of a distance does.
const OpDef& kRoot = Define({
    .name = "root",
    .infer = FloatsOnly,
    .element = [](Scalars in) { return Sqrt(in[0]); },
    .gradient =
        [](const Backward& b) {
          return Values{b.grad() / Where(Eq(b.output(), 0), kInfinity, 2 * b.output())};
        },
});

// The input relative to its norm; zero where that is.
Value Direction(const Backward& b) {
  const Value norm = Kept(b, Widen(b.output()));
  return Widen(b.input(0)) / Where(Eq(norm, 0), kInfinity, norm);
}

const OpDef& kEuclideanNorm = DefineReduction(
    "euclidean_norm", 1,
    [](const Call& c) {
      const Value x = FloatInput(c);
      return Rounded(c, Sqrt(Sum(x * x, ReducedDims(c))));
    },
    [](const Backward& b) { return Values{Kept(b, b.grad()) * Direction(b)}; });

// (input, p), for a finite p other than 0.
const OpDef& kPNorm = DefineReduction(
    "p_norm", 2,
    [](const Call& c) {
      const Value p = c.input(1);
      return Rounded(c, Pow(Sum(Pow(Abs(FloatInput(c)), p), ReducedDims(c)), 1 / p));
    },
    [](const Backward& b) {
      const Value direction = Direction(b);
      const Value magnitude = Where(Eq(direction, 0), 1, Abs(direction));
      return Values{Kept(b, b.grad()) * Sign(direction) * Pow(magnitude, b.input(1) - 1)};
    });

}  // namespace
}  // namespace lamina::ir
