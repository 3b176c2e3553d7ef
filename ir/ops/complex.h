// Complex numbers in the rules of ops.
//
// No kernel computes on a complex type. `decompose` replaces each primitive that does by its
// `ComplexRule::split`, which takes values apart with `real` and `imag` and joins the results with
// `complex`. `lower-complex` then removes those three, and stores what is left as pairs.
#pragma once

#include "ir/ops/op_def.h"

namespace lamina::ir {

extern const OpDef &kReal, &kImag, &kComplex, &kConj, &kSgn;
// Between [...] complex and [..., 2] real. Like a reshape, they are views where strides allow.
extern const OpDef &kViewAsReal, &kViewAsComplex;

// These two leave a real value as it is.
inline Value Real(Value z) { return IsComplex(z.dtype()) ? Apply(kReal, {z}) : z; }
inline Value Conj(Value z) { return IsComplex(z.dtype()) ? Apply(kConj, {z}) : z; }
inline Value Imag(Value z) { return Apply(kImag, {z}); }
inline Value Complex(Value real, Value imag) { return Apply(kComplex, {real, imag}); }
inline Value ViewAsReal(Value z) { return Apply(kViewAsReal, {z}); }
inline Value ViewAsComplex(Value pairs) { return Apply(kViewAsComplex, {pairs}); }

// The type of `ViewAsReal`.
TensorType PairsType(const TensorType& type);
// Whether an operand is complex, or a dtype that the op is asked for.
bool InvolvesComplex(const Signature& op);

// Applies the op's gradient rule. As in PyTorch, the gradient of a real loss L by z is
// dL/d(real) + i dL/d(imag), so a holomorphic op multiplies by the conjugate of its derivative.
Values Gradients(const Backward& backward);

// A complex value as two real ones of one type.
struct Parts {
  Value real;
  Value imag;
};
using Complexes = std::span<const Parts>;

// The operands of an op after its conditions, promoted to one complex type.
std::vector<Parts> PartsOfOperands(const Call& c);
// The op's one result, converted to the type that its rule gives.
Values AsResult(const Call& c, Parts result);
Values AsResult(const Call& c, Value result);

// For an op that converts its one operand to the dtype of its result.
Values SplitConversion(const Call& c);
Values SplitByPart(const Call& c);
Values SplitBilinear(const Call& c);

// For a primitive that does to each part what it does to a real tensor, as a sum does.
inline constexpr ComplexRule kByPart = {.is_supported = true, .split = SplitByPart};
// For a product of the first two operands, to which a third may be added.
inline constexpr ComplexRule kBilinear = {true, true, SplitBilinear};
// For a composite or a host op that holds for complex, and whose gradient lacks only conjugations.
inline constexpr ComplexRule kHolomorphic = {.is_supported = true, .is_holomorphic = true};

// For an elementwise op. `Formula` is a lambda from `Complexes` to `Parts`, or to a real `Value`.
template <typename Formula>
constexpr ComplexRule OnParts(Formula /*formula*/) {
  return {.is_supported = true,
          .split = [](const Call& c) { return AsResult(c, Formula{}(PartsOfOperands(c))); }};
}

template <typename Formula>
constexpr ComplexRule Holomorphic(Formula formula) {
  return {.is_supported = true, .is_holomorphic = true, .split = OnParts(formula).split};
}

// The same, for a function of complex_math.h.
template <Parts (*kFunction)(Parts)>
constexpr ComplexRule Holomorphic() {
  return Holomorphic([](Complexes in) { return kFunction(in[0]); });
}

}  // namespace lamina::ir
