// Sums, products, quotients and powers.
#include "ir/ops/complex.h"
#include "ir/ops/complex_math.h"
#include "ir/ops/creation.h"
#include "ir/ops/elementwise.h"
#include "ir/ops/scalar_math.h"

namespace lamina::ir {
namespace {

// Whether a truncated remainder lies on the wrong side of zero for Python's division.
Scalar NeedsCorrection(Scalar remainder, Scalar divisor) {
  return Ne(remainder, 0) & Ne(remainder < 0, divisor < 0);
}

Scalar FlooredQuotientOf(Scalars in) {
  const Scalar remainder = in[0] % in[1];
  const Scalar correction = Cast(NeedsCorrection(remainder, in[1]), in[0].dtype());
  if (!IsFloat(in[0].dtype())) return (in[0] / in[1]) - correction;
  // Taking the remainder off first makes 1 // 0.1 give 9, as in Python.
  return Select(Eq(in[1], 0), in[0] / in[1], Round((in[0] - remainder) / in[1]) - correction);
}

const OpDef& kFlooredQuotient = Define({
    .name = "floored_quotient",
    .operands = 2,
    .infer = Numeric,
    .element = FlooredQuotientOf,
    .gradient = ZeroGradient,
});

const OpDef& kFlooredRemainder = Define({
    .name = "floored_remainder",
    .operands = 2,
    .infer = Numeric,
    .element =
        [](Scalars in) {
          const Scalar remainder = in[0] % in[1];
          return Select(NeedsCorrection(remainder, in[1]), remainder + in[1], remainder);
        },
    .gradient =
        [](const Backward& b) {
          return b.Each([&] { return b.grad(); },
                        [&] { return -b.grad() * Apply(kFlooredQuotient, b.inputs()); });
        },
});

// Raises if an integer divisor is zero, then divides.
Values DivideChecked(const OpDef& division, const Call& c) {
  const Value result = Apply(division, c.inputs());
  if (!IsFloat(result.dtype()) && !result.type().is_empty()) {
    const Value divisor = ConvertTo(c.input(1), result.type().With(c.type(1).shape));
    Check(Ne(divisor, 0), divisor, divisor, ErrorKind::kRuntime,
          "ZeroDivisionError: integer division or modulo by zero");
  }
  return {result};
}

OpDef CheckedDivision(std::string_view name, Values (*expand)(const Call&)) {
  return {.name = name,
          .operands = 2,
          .layout = ResultLayout::kLikeOperands,
          .infer = Numeric,
          .expand = expand};
}

// Integer powers by squaring. A negative exponent gives 0, unless the base is 1 or -1.
Scalar IntegerPower(Scalar base, Scalar exponent) {
  const Scalar odd = Ne(exponent & 1, 0);
  Scalar power = base.Like(1);
  Scalar square = base;
  for (int bit = 0; bit < 8 * ItemSize(base.dtype()); ++bit) {
    power = Select(Ne((exponent >> bit) & 1, 0), power * square, power);
    square = square * square;
  }
  return Select(exponent < 0, Select(Eq(Abs(base), 1), Select(odd, base, 1), 0), power);
}

}  // namespace

const OpDef& kAdd = Define({
    .name = "add",
    .operands = 2,
    .complex = kByPart,
    .infer = Promoted,
    .element = [](Scalars in) { return in[0] + in[1]; },
    .gradient = [](const Backward& b) { return Values{b.grad(), b.grad()}; },
});

const OpDef& kSub = Define({
    .name = "sub",
    .operands = 2,
    .complex = kByPart,
    .infer = Numeric,
    .element = [](Scalars in) { return in[0] - in[1]; },
    .gradient =
        [](const Backward& b) {
          return b.Each([&] { return b.grad(); }, [&] { return -b.grad(); });
        },
});

const OpDef& kMul = Define({
    .name = "mul",
    .operands = 2,
    .complex = Holomorphic([](Complexes in) { return in[0] * in[1]; }),
    .infer = Promoted,
    .element = [](Scalars in) { return in[0] * in[1]; },
    .gradient =
        [](const Backward& b) {
          return b.Each([&] { return b.grad() * b.input(1); },
                        [&] { return b.grad() * b.input(0); });
        },
});

const OpDef& kDiv = Define({
    .name = "div",
    .operands = 2,
    .complex = Holomorphic([](Complexes in) { return in[0] / in[1]; }),
    .infer = Floating,
    .element = [](Scalars in) { return in[0] / in[1]; },
    .gradient =
        [](const Backward& b) {
          return b.Each([&] { return b.grad() / b.input(1); },
                        [&] { return -b.grad() * (b.input(0) / b.input(1) / b.input(1)); });
        },
});

const OpDef& kNeg = Define({
    .name = "neg",
    .complex = kByPart,
    .infer = Numeric,
    .element = [](Scalars in) { return -in[0]; },
    .gradient = [](const Backward& b) { return Values{-b.grad()}; },
});

const OpDef& kAbs = Define({
    .name = "abs",
    .complex = OnParts([](Complexes in) { return Abs(in[0]); }),
    .infer =
        [](const Signature& op) {
          const TensorType type = Numeric(op).front();
          return Types{type.With(PartType(type.dtype))};
        },
    .element = [](Scalars in) { return Abs(in[0]); },
    .gradient = [](const Backward& b) { return Values{b.grad() * Apply(kSgn, {b.input(0)})}; },
});

const OpDef& kSign = Define({
    .name = "sign",
    .infer = Promoted,
    .element =
        [](Scalars in) {
          const DType dtype = in[0].dtype();
          return dtype == DType::kBool ? in[0] : Cast(in[0] > 0, dtype) - Cast(in[0] < 0, dtype);
        },
    .gradient = ZeroGradient,
});

const OpDef& kReciprocal = Define({
    .name = "reciprocal",
    .complex = Holomorphic<Reciprocal>(),
    .infer = Floating,
    .element = [](Scalars in) { return 1 / in[0]; },
    .gradient = [](const Backward& b) { return Values{-b.grad() * (b.output() * b.output())}; },
});

const OpDef& kPow = Define({
    .name = "pow",
    .operands = 2,
    .complex = Holomorphic([](Complexes in) { return Pow(in[0], in[1]); }),
    .infer = Numeric,
    .element =
        [](Scalars in) {
          return IsFloat(in[0].dtype()) ? Pow(in[0], in[1]) : IntegerPower(in[0], in[1]);
        },
    .gradient =
        [](const Backward& b) {
          const Value x = b.input(0);
          const Value y = b.input(1);
          // The limits where the formulas would give 0 * inf.
          return b.Each([&] { return Where(Eq(y, 0), 0, b.grad() * (y * Pow(x, y - 1))); },
                        [&] {
                          const TensorType& type = b.output().type();
                          // A negative Python number has a logarithm only as a complex one.
                          const Value base =
                              IsComplex(type.dtype) ? ConvertTo(x, type) : Cast(x, type.dtype);
                          const Value slope = b.output() * Log(base);
                          return b.grad() * Where(Eq(x, 0) & (Real(y) >= 0), 0, slope);
                        });
        },
});

const OpDef& kQuotient = Define({
    .name = "quotient",
    .operands = 2,
    .infer = Numeric,
    .element =
        [](Scalars in) { return IsFloat(in[0].dtype()) ? Trunc(in[0] / in[1]) : in[0] / in[1]; },
    .gradient = ZeroGradient,
});

const OpDef& kTruncatedRemainder = Define({
    .name = "truncated_remainder",
    .operands = 2,
    .infer = Numeric,
    .element = [](Scalars in) { return in[0] % in[1]; },
    .gradient =
        [](const Backward& b) {
          return b.Each([&] { return b.grad(); },
                        [&] { return -b.grad() * Quotient(b.input(0), b.input(1)); });
        },
});

const OpDef& kFloorDivide = Define(CheckedDivision(
    "floor_divide", [](const Call& c) { return DivideChecked(kFlooredQuotient, c); }));
const OpDef& kTruncDivide = Define(
    CheckedDivision("trunc_divide", [](const Call& c) { return DivideChecked(kQuotient, c); }));
const OpDef& kRemainder = Define(CheckedDivision(
    "remainder", [](const Call& c) { return DivideChecked(kFlooredRemainder, c); }));
const OpDef& kFmod = Define(
    CheckedDivision("fmod", [](const Call& c) { return DivideChecked(kTruncatedRemainder, c); }));

// (start, end, weight)
const OpDef& kLerp = Define({
    .name = "lerp",
    .operands = 3,
    .complex = Holomorphic([](Complexes in) { return in[0] + (in[2] * (in[1] - in[0])); }),
    .infer = FloatsOnly,
    // Stepping from the nearer end is exact at both.
    .element =
        [](Scalars in) {
          const Scalar gap = in[1] - in[0];
          return Select(Abs(in[2]) < 0.5, in[0] + (in[2] * gap), in[1] - (gap * (1 - in[2])));
        },
    .gradient =
        [](const Backward& b) {
          return b.Each([&] { return b.grad() * (1 - b.input(2)); },
                        [&] { return b.grad() * b.input(2); },
                        [&] { return b.grad() * (b.input(1) - b.input(0)); });
        },
});

}  // namespace lamina::ir
