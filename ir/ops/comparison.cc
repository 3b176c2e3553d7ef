// Comparisons, logic, and the ops that choose between their operands.
#include <limits>

#include "ir/ops/complex_math.h"
#include "ir/ops/elementwise.h"
#include "ir/ops/scalar_math.h"

namespace lamina::ir {
namespace {

const OpDef& DefineBinary(std::string_view name, Types (*infer)(const Signature&),
                          Scalar (*element)(Scalars), ComplexRule complex = {}) {
  return Define(
      {.name = name, .operands = 2, .complex = complex, .infer = infer, .element = element});
}

Scalar Truth(Scalar x) { return Cast(x, DType::kBool); }

Types ShiftOperands(const Signature& op) {
  Integral(op);
  return Numeric(op);
}

// A tie shares the gradient evenly. `loses` tells where its first operand is not the result.
Values ExtremumGradient(const Backward& b, const OpDef& loses) {
  const auto share = [&](Value own, Value other) {
    return Where(Apply(loses, {own, other}), 0, Where(Eq(own, other), b.grad() / 2, b.grad()));
  };
  return b.Each([&] { return share(b.input(0), b.input(1)); },
                [&] { return share(b.input(1), b.input(0)); });
}

// At the bound itself, the whole gradient goes to the input.
Values ClampGradient(const Backward& b, const OpDef& inside, const OpDef& outside) {
  return b.Each([&] { return Where(Apply(inside, b.inputs()), b.grad(), 0); },
                [&] { return Where(Apply(outside, b.inputs()), b.grad(), 0); });
}

}  // namespace

const OpDef& kEq = DefineBinary(
    "eq", Predicate, [](Scalars in) { return Eq(in[0], in[1]); },
    OnParts([](Complexes in) { return Eq(in[0], in[1]); }));
const OpDef& kNe = DefineBinary(
    "ne", Predicate, [](Scalars in) { return Ne(in[0], in[1]); },
    OnParts([](Complexes in) { return ~Eq(in[0], in[1]); }));
const OpDef& kLt = DefineBinary("lt", Predicate, [](Scalars in) { return in[0] < in[1]; });
const OpDef& kLe = DefineBinary("le", Predicate, [](Scalars in) { return in[0] <= in[1]; });
const OpDef& kGt = DefineBinary("gt", Predicate, [](Scalars in) { return in[0] > in[1]; });
const OpDef& kGe = DefineBinary("ge", Predicate, [](Scalars in) { return in[0] >= in[1]; });

const OpDef& kAnd = DefineBinary("bitwise_and", Integral, [](Scalars in) { return in[0] & in[1]; });
const OpDef& kOr = DefineBinary("bitwise_or", Integral, [](Scalars in) { return in[0] | in[1]; });
const OpDef& kXor = DefineBinary("bitwise_xor", Integral, [](Scalars in) { return in[0] ^ in[1]; });
const OpDef& kShiftLeft =
    DefineBinary("bitwise_left_shift", ShiftOperands, [](Scalars in) { return in[0] << in[1]; });
const OpDef& kShiftRight =
    DefineBinary("bitwise_right_shift", ShiftOperands, [](Scalars in) { return in[0] >> in[1]; });
const OpDef& kNot = Define(
    {.name = "bitwise_not", .infer = Integral, .element = [](Scalars in) { return ~in[0]; }});

const OpDef& kLogicalAnd = DefineBinary(
    "logical_and", Predicate, [](Scalars in) { return Truth(in[0]) & Truth(in[1]); },
    OnParts([](Complexes in) { return IsNonzero(in[0]) & IsNonzero(in[1]); }));
const OpDef& kLogicalOr = DefineBinary(
    "logical_or", Predicate, [](Scalars in) { return Truth(in[0]) | Truth(in[1]); },
    OnParts([](Complexes in) { return IsNonzero(in[0]) | IsNonzero(in[1]); }));
const OpDef& kLogicalXor = DefineBinary(
    "logical_xor", Predicate, [](Scalars in) { return Truth(in[0]) ^ Truth(in[1]); },
    OnParts([](Complexes in) { return Ne(IsNonzero(in[0]), IsNonzero(in[1])); }));
const OpDef& kLogicalNot =
    Define({.name = "logical_not",
            .complex = OnParts([](Complexes in) { return ~IsNonzero(in[0]); }),
            .infer = Predicate,
            .element = [](Scalars in) { return ~Truth(in[0]); }});

const OpDef& kIsNan =
    Define({.name = "isnan",
            .complex = OnParts([](Complexes in) { return IsNan(in[0].real) | IsNan(in[0].imag); }),
            .infer = Predicate,
            .element = [](Scalars in) { return IsNan(in[0]); }});

const OpDef& kIsInf = Define({
    .name = "isinf",
    .complex = OnParts(
        [](Complexes in) { return Apply(kIsInf, {in[0].real}) | Apply(kIsInf, {in[0].imag}); }),
    .infer = Predicate,
    .element =
        [](Scalars in) {
          return Eq(Abs(Cast(in[0], IsFloat(in[0].dtype()) ? in[0].dtype() : DType::kFloat32)),
                    std::numeric_limits<double>::infinity());
        },
});

const OpDef& kIsFinite = Define({
    .name = "isfinite",
    .complex = OnParts([](Complexes in) {
      return Apply(kIsFinite, {in[0].real}) & Apply(kIsFinite, {in[0].imag});
    }),
    .infer = Predicate,
    // Infinity minus itself is NaN.
    .element =
        [](Scalars in) { return IsFloat(in[0].dtype()) ? Eq(in[0] - in[0], 0) : Eq(in[0], in[0]); },
});

const OpDef& kMaximum = Define({
    .name = "maximum",
    .operands = 2,
    .infer = Promoted,
    .element = [](Scalars in) { return Maximum(in[0], in[1]); },
    .gradient = [](const Backward& b) { return ExtremumGradient(b, kLt); },
});

const OpDef& kMinimum = Define({
    .name = "minimum",
    .operands = 2,
    .infer = Promoted,
    .element = [](Scalars in) { return Minimum(in[0], in[1]); },
    .gradient = [](const Backward& b) { return ExtremumGradient(b, kGt); },
});

const OpDef& kClampMin = Define({
    .name = "clamp_min",
    .operands = 2,
    .infer = Promoted,
    .element = [](Scalars in) { return Maximum(in[0], in[1]); },
    .gradient = [](const Backward& b) { return ClampGradient(b, kGe, kLt); },
});

const OpDef& kClampMax = Define({
    .name = "clamp_max",
    .operands = 2,
    .infer = Promoted,
    .element = [](Scalars in) { return Minimum(in[0], in[1]); },
    .gradient = [](const Backward& b) { return ClampGradient(b, kLe, kGt); },
});

// (input, min, max)
const OpDef& kClamp = Define({
    .name = "clamp",
    .operands = 3,
    .layout = ResultLayout::kLikeOperands,
    .infer = Promoted,
    .expand =
        [](const Call& c) {
          const Value x = Cast(c.input(0), Promoted(c)[0].dtype);
          return Values{
              Cast(Apply(kClampMax, {Apply(kClampMin, {x, c.input(1)}), c.input(2)}), x.dtype())};
        },
});

}  // namespace lamina::ir
