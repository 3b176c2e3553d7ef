// Short formulas of the tensor API that should be one kernel in eager mode.
#include <limits>

#include "ir/ops/complex_math.h"
#include "ir/ops/creation.h"
#include "ir/ops/elementwise.h"
#include "ir/ops/gather.h"
#include "ir/ops/scalar_math.h"

namespace lamina::ir {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

const OpDef& kSquare = Define({
    .name = "square",
    .complex = Holomorphic([](Complexes in) { return in[0] * in[0]; }),
    .infer = Promoted,
    .element = [](Scalars in) { return in[0] * in[0]; },
    .gradient = [](const Backward& b) { return Values{b.grad() * (2 * b.input(0))}; },
});

const OpDef& kCube = Define({
    .name = "cube",
    .complex = Holomorphic([](Complexes in) { return in[0] * in[0] * in[0]; }),
    .infer = Numeric,
    .element = [](Scalars in) { return in[0] * in[0] * in[0]; },
    .gradient = [](const Backward& b) { return Values{b.grad() * (3 * b.input(0) * b.input(0))}; },
});

// x log(y), with 0 log(0) = 0.
const OpDef& kXLogY = Define({
    .name = "xlogy",
    .operands = 2,
    .infer = Floating,
    .element =
        [](Scalars in) { return Select(Eq(in[0], 0) & ~IsNan(in[1]), 0, in[0] * Log(in[1])); },
    .gradient =
        [](const Backward& b) {
          const Value x = b.input(0);
          const Value y = b.input(1);
          return b.Each([&] { return Where(Eq(x, 0) & (y <= 0), 0, Apply(b.op(), {b.grad(), y})); },
                        [&] { return b.grad() * x / y; });
        },
});

// The last operand is a factor, which must not change the kind of the others.
Types ScaledSum(const Signature& op) {
  const DType dtype = Promote(std::span(op.types()).first(op.count() - 1));
  const TensorType& factor = op.type(op.count() - 1);
  op.Require(IsComplex(dtype) || !IsComplex(factor.dtype), "the factor for tensors of ", dtype,
             " must not be complex");
  op.Require(IsFloatOrComplex(dtype) || !IsFloat(factor.dtype), "the factor for tensors of ", dtype,
             " must not be floating point");
  return {Promoted(op)[0].With(dtype)};
}

// (a, b, alpha): a + alpha * b
const OpDef& kAddScaled = Define({
    .name = "add_scaled",
    .operands = 3,
    .complex = Holomorphic([](Complexes in) { return in[0] + (in[2] * in[1]); }),
    .infer = ScaledSum,
    .element = [](Scalars in) { return in[0] + (in[2] * in[1]); },
    .gradient =
        [](const Backward& b) {
          return b.Each([&] { return b.grad(); }, [&] { return b.grad() * b.input(2); },
                        [&] { return b.grad() * b.input(1); });
        },
});

// (a, b, c, value): a + value * b * c
const OpDef& kAddcmul = Define({
    .name = "addcmul",
    .operands = 4,
    .complex = Holomorphic([](Complexes in) { return in[0] + (in[3] * in[1] * in[2]); }),
    .infer = ScaledSum,
    .element = [](Scalars in) { return in[0] + (in[3] * in[1] * in[2]); },
    .gradient =
        [](const Backward& b) {
          return b.Each([&] { return b.grad(); },
                        [&] { return b.grad() * b.input(3) * b.input(2); },
                        [&] { return b.grad() * b.input(3) * b.input(1); },
                        [&] { return b.grad() * b.input(1) * b.input(2); });
        },
});

// (a, b, c, value): a + value * b / c
const OpDef& kAddcdiv = Define({
    .name = "addcdiv",
    .operands = 4,
    .complex = Holomorphic([](Complexes in) { return in[0] + (in[3] * in[1] / in[2]); }),
    .infer =
        [](const Signature& op) {
          op.Require(IsFloatOrComplex(op.type(1).dtype) || IsFloatOrComplex(op.type(2).dtype),
                     "integer division is not supported, but got ", op.type(1), " and ",
                     op.type(2));
          return ScaledSum(op);
        },
    .element = [](Scalars in) { return in[0] + (in[3] * in[1] / in[2]); },
    .gradient =
        [](const Backward& b) {
          const auto slope = [&] { return b.grad() * b.input(3) / b.input(2); };
          return b.Each([&] { return b.grad(); }, slope,
                        [&] { return -slope() * (b.input(1) / b.input(2)); },
                        [&] { return b.grad() * b.input(1) / b.input(2); });
        },
});

// (input, what replaces NaN, infinity and minus infinity)
const OpDef& kNanToNum = Define({
    .name = "nan_to_num",
    .operands = 4,
    .infer = FloatsOnly,
    .element =
        [](Scalars in) {
          const Scalar x = in[0];
          return Select(IsNan(x), in[1],
                        Select(Eq(x, kInfinity), in[2], Select(Eq(x, -kInfinity), in[3], x)));
        },
    .gradient =
        [](const Backward& b) { return Values{Where(Abs(b.input(0)) < kInfinity, b.grad(), 0)}; },
});

Scalar SignBit(Scalar x) {
  if (!IsFloat(x.dtype())) return x < 0;
  return Bitcast(x, x.dtype() == DType::kFloat64 ? DType::kInt64 : DType::kInt32) < 0;
}

const OpDef& kSignBit = Define(
    {.name = "signbit", .infer = Predicate, .element = [](Scalars in) { return SignBit(in[0]); }});

// (matrices, diagonal) {upper}: zero on the other side of that diagonal.
const OpDef& kTriangle = Define({
    .name = "triangle",
    .operands = 2,
    .attrs = {{"upper"}},
    .complex = kTakesComplex,
    .expand =
        [](const Call& c) {
          const Value x = c.input(0);
          c.Require(x.rank() >= 2, "the input must have at least 2 dimensions, but got ", x.type());
          const Value diagonal = Iota(x, x.size(-1), 1, 2) - Iota(x, x.size(-2), 0, 2);
          return Values{
              Where(c.Flag("upper") ? diagonal >= c.input(1) : diagonal <= c.input(1), x, false)};
        },
    .gradient =
        [](const Backward& b) { return Values{Apply(b.op(), {b.grad(), b.input(1)}, b.attrs())}; },
});

// (input, shift) {dim}
const OpDef& kRoll = Define({
    .name = "roll",
    .operands = 2,
    .attrs = {{"dim"}},
    .complex = kTakesComplex,
    .expand =
        [](const Call& c) {
          const Value x = c.input(0);
          c.Require(x.rank() > 0 && IsInteger(c.type(1).dtype), "cannot shift ", x.type(), " by ",
                    c.type(1));
          const int64_t dim = WrapDim(c.Int("dim"), x.rank());
          const Value size = SizeValue(x, x.size(dim));
          const Value from = Iota(x, x.size(dim), dim, x.rank()) - (c.input(1) % size);
          const Value wrapped =
              Where(from < 0, from + size, Where(from >= size, from - size, from));
          return Values{Gather(x, IndexedAlong(dim, x.rank()), {wrapped}, x.shape())};
        },
    .gradient =
        [](const Backward& b) { return Values{Apply(b.op(), {b.grad(), -b.input(1)}, b.attrs())}; },
});

// (start, end) {shape, dtype, device}, with one size in `shape`.
const OpDef& kLinspace = Define({
    .name = "linspace",
    .operands = 2,
    .attrs = TypeAttrSpecs(),
    .complex = kTakesComplex,
    .expand =
        [](const Call& c) {
          const TensorType type = TypeFromAttrs(c);
          c.Require(type.rank() == 1, "takes one size, but got ", type.shape);
          const Value position =
              Cast(c.builder().Apply(kIota, {}, {type.shape, 0, c.DeviceAttr()}).front(),
                   DType::kFloat64);
          const Value last = SizeValue(position, type.shape[0] - 1);
          const Value step = (c.input(1) - c.input(0)) / Maximum(last, 1);
          // Stepping from the nearer end is exact at both.
          return Values{Cast(Where(position * 2 <= last, c.input(0) + (position * step),
                                   c.input(1) - ((last - position) * step)),
                             type.dtype)};
        },
});

}  // namespace

// (magnitude, sign)
const OpDef& kCopySign = Define({
    .name = "copysign",
    .operands = 2,
    .infer = Floating,
    .element = [](Scalars in) { return Select(SignBit(in[1]), -Abs(in[0]), Abs(in[0])); },
    .gradient =
        [](const Backward& b) {
          return b.Each([&] { return b.grad() * Sign(b.input(0)) * Sign(b.output()); },
                        [&] { return ZerosLike(b.input(1)); });
        },
});

}  // namespace lamina::ir
