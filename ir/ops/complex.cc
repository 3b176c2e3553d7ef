// The ops that make complex values and take them apart, and the common ways to split an op.
#include "ir/ops/complex.h"

#include <numbers>

#include "ir/ops/complex_math.h"
#include "ir/ops/creation.h"
#include "ir/ops/elementwise.h"
#include "ir/ops/scalar_math.h"

namespace lamina::ir {
namespace {

Types OfParts(Types types) { return {types.front().With(PartType(types.front().dtype))}; }

Types InferComplex(const Signature& op) {
  const DType dtype = op.type(0).dtype;
  op.Require(op.type(1).dtype == dtype && dtype == PartType(ComplexType(dtype)) &&
                 op.type(0).is_number() == op.type(1).is_number(),
             "both operands must be float32 or both float64, but got ", op.type(0), " and ",
             op.type(1));
  return {Promoted(op)[0].With(ComplexType(dtype))};
}

Value Converted(Value x, const TensorType& type) {
  if (!type.is_number()) return ConvertTo(x, type);
  return x.dtype() == type.dtype ? x : x * 1.0;
}

// The magnitude, as a divisor that makes the quotient 0 where it is.
Value MagnitudeOrInfinity(Value z) {
  const Value magnitude = Abs(z);
  return Where(Eq(magnitude, 0), Highest(DType::kFloat64), magnitude);
}

const OpDef& kAngle = Define({
    .name = "angle",
    .complex = OnParts([](Complexes in) { return Angle(in[0]); }),
    .infer = [](const Signature& op) { return OfParts(Floating(op)); },
    .element =
        [](Scalars in) {
          return Select(IsNan(in[0]), in[0], Select(in[0] < 0, std::numbers::pi, in[0].Like(0)));
        },
    .gradient =
        [](const Backward& b) {
          const Value z = b.input(0);
          if (!IsComplex(z.dtype())) return ZeroGradient(b);
          const Value magnitude = MagnitudeOrInfinity(z);
          return Values{b.grad() / magnitude * Complex(-Imag(z) / magnitude, Real(z) / magnitude)};
        },
});

// (magnitude, angle)
const OpDef& kPolar = Define({
    .name = "polar",
    .operands = 2,
    .layout = ResultLayout::kLikeOperands,
    .complex = kTakesComplex,
    .infer = InferComplex,
    .expand =
        [](const Call& c) {
          return Values{Complex(c.input(0) * Cos(c.input(1)), c.input(0) * Sin(c.input(1)))};
        },
});

}  // namespace

const OpDef& kReal = Define({
    .name = "real",
    .complex = kTakesComplex,
    .infer = [](const Signature& op) { return OfParts(Promoted(op)); },
    .element = [](Scalars in) { return in[0]; },
    .gradient = [](const Backward& b) { return Values{b.grad()}; },
});

const OpDef& kImag = Define({
    .name = "imag",
    .complex = kTakesComplex,
    .infer = [](const Signature& op) { return OfParts(Promoted(op)); },
    .element = [](Scalars in) { return in[0].Like(0); },
    .gradient =
        [](const Backward& b) {
          if (!IsComplex(b.type(0).dtype)) return ZeroGradient(b);
          return Values{Complex(ZerosLike(b.grad()), b.grad())};
        },
});

const OpDef& kComplex = Define({
    .name = "complex",
    .kind = OpKind::kElementwise,
    .operands = 2,
    .layout = ResultLayout::kLikeOperands,
    .complex = kTakesComplex,
    .infer = InferComplex,
    .gradient =
        [](const Backward& b) {
          return b.Each([&] { return Real(b.grad()); }, [&] { return Imag(b.grad()); });
        },
});

const OpDef& kConj = Define({
    .name = "conj",
    .complex = OnParts([](Complexes in) { return Parts{in[0].real, -in[0].imag}; }),
    .infer = Promoted,
    .element = [](Scalars in) { return in[0]; },
    .gradient = [](const Backward& b) { return Values{Conj(b.grad())}; },
});

// z / |z|, or 0.
const OpDef& kSgn = Define({
    .name = "sgn",
    .complex = OnParts([](Complexes in) {
      const Value magnitude = Abs(in[0]);
      return in[0] / Where(Eq(magnitude, 0), 1, magnitude);
    }),
    .infer = Promoted,
    .element = [](Scalars in) { return kSign.element(in); },
    .gradient =
        [](const Backward& b) {
          if (!IsComplex(b.type(0).dtype)) return ZeroGradient(b);
          // Only the part of the gradient that is tangent to the unit circle counts.
          const Value radial = Real(b.grad() * Conj(b.output())) * b.output();
          return Values{(b.grad() - radial) * (1 / MagnitudeOrInfinity(b.input(0)))};
        },
});

const OpDef& kViewAsReal = Define({
    .name = "view_as_real",
    .kind = OpKind::kReshape,
    .complex = kTakesComplex,
    .infer =
        [](const Signature& op) {
          op.Require(IsComplex(op.type(0).dtype) && !op.type(0).is_number(),
                     "expected a complex tensor, but got ", op.type(0));
          return Types{PairsType(op.type(0))};
        },
    .gradient = [](const Backward& b) { return Values{ViewAsComplex(b.grad())}; },
});

const OpDef& kViewAsComplex = Define({
    .name = "view_as_complex",
    .kind = OpKind::kReshape,
    .complex = kTakesComplex,
    .infer =
        [](const Signature& op) {
          TensorType type = op.type(0);
          op.Require(type.dtype == PartType(ComplexType(type.dtype)) && type.rank() > 0 &&
                         MayEqual(type.shape.back(), 2),
                     "expected float32 or float64 with a last size of 2, but got ", type);
          type.shape.pop_back();
          return Types{type.With(ComplexType(type.dtype))};
        },
    .gradient = [](const Backward& b) { return Values{ViewAsReal(b.grad())}; },
});

TensorType PairsType(const TensorType& type) {
  TensorType pairs = type.With(PartType(type.dtype));
  pairs.shape.push_back(2);
  return pairs;
}

bool InvolvesComplex(const Signature& op) {
  return std::ranges::any_of(op.types(), IsComplex, &TensorType::dtype) ||
         std::ranges::any_of(op.attrs(), [](const Attr& attr) {
           return std::holds_alternative<DType>(attr) && IsComplex(std::get<DType>(attr));
         });
}

Values Gradients(const Backward& backward) {
  const OpDef& op = backward.op();
  if (!op.complex.is_holomorphic || !IsComplex(backward.output().dtype()))
    return op.gradient(backward);
  Backward::Context context{backward.outputs(), {}, {}, backward.is_differentiated()};
  for (size_t i = 0; i < backward.grad_count(); ++i)
    context.grads.push_back(backward.has_grad(i) ? Conj(backward.grad(i)) : Value());
  for (size_t i = 0; i < backward.count(); ++i) context.needs.push_back(backward.needs(i));
  Values grads = op.gradient({backward, std::move(context)});
  for (Value& grad : grads) grad = grad ? Conj(grad) : grad;
  return grads;
}

std::vector<Parts> PartsOfOperands(const Call& c) {
  const auto first = static_cast<size_t>(c.op().conditions);
  const TensorType result = Infer(c).front();
  const DType common =
      IsComplex(result.dtype) ? result.dtype : Promote(std::span(c.types()).subspan(first));
  std::vector<Parts> operands;
  for (const Value x : std::span(c.inputs()).subspan(first)) {
    // A number becomes a 0-d tensor, so that whatever is computed from it has the parts' dtype.
    const TensorType type{PartType(common), x.shape(), result.device};
    const Value imag = IsComplex(x.dtype()) ? Imag(x) : c.builder().Constant(0.0);
    operands.push_back({Converted(Real(x), type), Converted(imag, type)});
  }
  return operands;
}

Values AsResult(const Call& c, Parts result) {
  const TensorType type = OfParts(Infer(c)).front();
  return {Complex(Converted(result.real, type), Converted(result.imag, type))};
}

Values AsResult(const Call& c, Value result) { return {Converted(result, Infer(c).front())}; }

Values SplitConversion(const Call& c) {
  const Parts z = PartsOfOperands(c).front();
  if (IsComplex(c.DTypeAttr())) return AsResult(c, z);
  return AsResult(c, c.DTypeAttr() == DType::kBool ? IsNonzero(z) : z.real);
}

Values SplitByPart(const Call& c) {
  Values reals(c.inputs().begin(), c.inputs().begin() + c.op().conditions);
  Values imags = reals;
  for (const auto& [real, imag] : PartsOfOperands(c)) {
    reals.push_back(real);
    imags.push_back(imag);
  }
  return AsResult(c, {Apply(c.op(), reals, c.attrs()), Apply(c.op(), imags, c.attrs())});
}

Values SplitBilinear(const Call& c) {
  const std::vector<Parts> in = PartsOfOperands(c);
  const auto product = [&](Value a, Value b, Value addend = {}) {
    return Apply(c.op(), addend ? Values{a, b, addend} : Values{a, b}, c.attrs());
  };
  const Parts bias = in.size() > 2 ? in[2] : Parts{};
  return AsResult(c,
                  {product(in[0].real, in[1].real, bias.real) - product(in[0].imag, in[1].imag),
                   product(in[0].real, in[1].imag, bias.imag) + product(in[0].imag, in[1].real)});
}

}  // namespace lamina::ir
