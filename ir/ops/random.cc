#include "ir/ops/random.h"

#include <cmath>
#include <numbers>

#include "ir/ops/complex.h"
#include "ir/ops/creation.h"
#include "ir/ops/elementwise.h"
#include "ir/ops/scalar_math.h"

namespace lamina::ir {
namespace {

// Philox works on 32-bit words. Each is kept in an i64, so that a product has room.
Scalar LowWord(Scalar x) { return x & int64_t{0xffffffff}; }
Scalar HighWord(Scalar x) { return LowWord(x >> 32); }

// The first two words of Philox4x32-10 (Salmon et al., "Parallel random numbers: as easy as 1, 2,
// 3"), with the position and the offset as its counter and the seed as its key.
Scalar Philox(Scalars in) {
  constexpr int kRounds = 10;
  constexpr int64_t kMultipliers[] = {0xD2511F53, 0xCD9E8D57};
  constexpr int64_t kKeySteps[] = {0x9E3779B9, 0xBB67AE85};
  std::array counter = {LowWord(in[0]), HighWord(in[0]), LowWord(in[2]), HighWord(in[2])};
  std::array key = {LowWord(in[1]), HighWord(in[1])};
  for (int round = 0; round < kRounds; ++round) {
    const Scalar first = counter[0] * kMultipliers[0];
    const Scalar second = counter[2] * kMultipliers[1];
    counter = {HighWord(second) ^ counter[1] ^ key[0], LowWord(second),
               HighWord(first) ^ counter[3] ^ key[1], LowWord(first)};
    key = {LowWord(key[0] + kKeySteps[0]), LowWord(key[1] + kKeySteps[1])};
  }
  return counter[0] | (counter[1] << 32);
}

// (position, seed, offset)
const OpDef& kPhilox = Define(
    {.name = "philox", .operands = 3, .infer = Integral, .element = Philox, .is_random = true});

Value RowMajorPositions(Builder& builder, const TensorType& type) {
  Value position = Full(builder, {DType::kInt64, {}, type.device}, 0);
  for (int64_t dim = 0; dim < type.rank(); ++dim) {
    const Size size = type.shape[dim];
    position = (position * SizeValue(position, size)) + Iota(position, size, dim, type.rank());
  }
  return position;
}

// On [0, 1), from as many of the lowest bits as `dtype` holds exactly.
Value Fraction(Value bits, DType dtype) {
  const int count = TraitsOf(dtype).fraction_bits + 1;
  const Value integer = bits & ((int64_t{1} << count) - 1);
  // Vector units convert 32-bit integers to floats, but few convert 64-bit ones.
  const Value narrow = count < 32 ? Cast(integer, DType::kInt32) : integer;
  return Cast(Cast(narrow, ComputeType(dtype)) * std::ldexp(1.0, -count), dtype);
}

Draw DrawOf(const Call& c) { return {c.input(0), c.input(1)}; }

Types FloatDraw(const Signature& op) {
  op.Require(IsFloatOrComplex(op.DTypeAttr()), "the dtype must be floating point, but got ",
             op.DTypeAttr());
  return {TypeFromAttrs(op)};
}

// Each of these takes (seed, offset, two more numbers) {shape, dtype, device}.
const OpDef& DefineDraw(std::string_view name, Types (*infer)(const Signature&),
                        Values (*expand)(const Call&), ComplexRule complex = {}) {
  return Define({.name = name,
                 .operands = 4,
                 .attrs = TypeAttrSpecs(),
                 .complex = complex,
                 .infer = infer,
                 .expand = expand});
}

// Draws each part by itself, with this in place of the last operand.
Values DrawPairs(const Call& c, Value last) {
  return {ViewAsComplex(Apply(c.op(), {c.input(0), c.input(1), c.input(2), last},
                              TypeAttrs(PairsType(TypeFromAttrs(c)))))};
}

// On [low, high).
const OpDef& kUniform = DefineDraw(
    "uniform", FloatDraw,
    [](const Call& c) {
      const TensorType type = TypeFromAttrs(c);
      if (IsComplex(type.dtype)) return DrawPairs(c, c.input(3));
      const Value low = c.input(2);
      const Value high = c.input(3);
      const Value result = Cast(low + (Widen(Uniform(DrawOf(c), type)) * (high - low)), type.dtype);
      // Rounding may reach the open end.
      return Values{Where(Eq(result, high), low, result)};
    },
    kTakesComplex);

// With a mean and a standard deviation.
const OpDef& kNormal = DefineDraw(
    "normal", FloatDraw,
    [](const Call& c) {
      const TensorType type = TypeFromAttrs(c);
      // The two parts share the variance.
      if (IsComplex(type.dtype)) return DrawPairs(c, c.input(3) / std::numbers::sqrt2);
      const Value standard = Normal(DrawOf(c), type.With(ComputeType(type.dtype)));
      return Values{Cast(c.input(2) + (standard * c.input(3)), type.dtype)};
    },
    kTakesComplex);

// From the lowest to the highest, both included. They differ by less than 2^63.
const OpDef& kRandomIntegers = DefineDraw(
    "random_integers", [](const Signature& op) { return Types{TypeFromAttrs(op)}; },
    [](const Call& c) {
      const TensorType type = TypeFromAttrs(c);
      const Value bits = RandomBits(DrawOf(c), type) & Highest(DType::kInt64);
      return Values{Cast(c.input(2) + (bits % (c.input(3) - c.input(2) + 1)), type.dtype)};
    });

}  // namespace

Value RandomBits(const Draw& draw, const TensorType& type) {
  return Apply(kPhilox, {RowMajorPositions(draw.seed.builder(), type), draw.seed, draw.offset});
}

Value Uniform(const Draw& draw, const TensorType& type) {
  return Fraction(RandomBits(draw, type), type.dtype);
}

// The Box-Muller transform.
Value Normal(const Draw& draw, const TensorType& type) {
  const DType dtype = ComputeType(type.dtype);
  const Value bits = RandomBits(draw, type);
  // Two f64 fractions need more than 64 bits. No generator reaches the negative offsets.
  const Value more_bits = dtype == DType::kFloat64
                              ? RandomBits({draw.seed, -1 - draw.offset}, type)
                              : Quotient(bits & Highest(DType::kInt64), int64_t{1} << 32);
  const Value radius = Sqrt(-2 * Log(1 - Fraction(bits, dtype)));
  return Cast(radius * Cos(2 * std::numbers::pi * Fraction(more_bits, dtype)), type.dtype);
}

}  // namespace lamina::ir
