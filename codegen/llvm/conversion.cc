#include "codegen/llvm/conversion.h"

#include <cmath>
#include <limits>

#include "runtime/base/float8.h"

namespace lamina::codegen {
namespace {

constexpr int64_t kInfinityBits = 0x7f800000;
// Moves an exponent from the bias of f16 to that of f32.
constexpr int64_t kRebias = (127 - 15) << 23;
constexpr int kExtraMantissaBits = 13;

Value* FloatLike(const Value* like, double value) {
  return llvm::ConstantFP::get(like->getType(), value);
}

Value* AsBits(Builder& b, Value* x) {
  return b.CreateBitCast(x, b.TypeOf(DType::kInt32, WidthOf(x)));
}

Value* AsFloat(Builder& b, Value* bits) {
  return b.CreateBitCast(bits, b.TypeOf(DType::kFloat32, WidthOf(bits)));
}

// `bits >> count`, to nearest with ties to even.
Value* ShiftRounding(Builder& b, Value* bits, int count) {
  Value* odd = b.CreateAnd(b.CreateLShr(bits, count), 1);
  Value* below_half = IntLike(bits, (int64_t{1} << (count - 1)) - 1);
  return b.CreateLShr(b.CreateAdd(b.CreateAdd(bits, below_half), odd), count);
}

Value* Float16ToSingleByHand(Builder& b, Value* bits) {
  Value* magnitude = b.CreateAnd(bits, 0x7fff);
  Value* moved = b.CreateShl(magnitude, kExtraMantissaBits);
  Value* count = b.CreateSIToFP(magnitude, b.TypeOf(DType::kFloat32, WidthOf(bits)));
  Value* denormal = AsBits(b, b.CreateFMul(count, FloatLike(count, 0x1p-24)));
  Value* result = b.CreateSelect(b.CreateICmpSLT(magnitude, IntLike(bits, 0x400)), denormal,
                                 b.CreateAdd(moved, IntLike(bits, kRebias)));
  result = b.CreateSelect(b.CreateICmpSLT(magnitude, IntLike(bits, 0x7c00)), result,
                          b.CreateOr(moved, kInfinityBits));
  return AsFloat(b, b.CreateOr(result, b.CreateShl(b.CreateAnd(bits, 0x8000), 16)));
}

Value* SingleToFloat16ByHand(Builder& b, Value* x) {
  Value* bits = AsBits(b, x);
  Value* magnitude = b.CreateAnd(bits, 0x7fffffff);
  Value* normal =
      ShiftRounding(b, b.CreateSub(magnitude, IntLike(bits, kRebias)), kExtraMantissaBits);
  // The ulp of 0.5 is the least f16, so the addition does the rounding.
  Value* half = FloatLike(x, 0.5);
  Value* denormal =
      b.CreateSub(AsBits(b, b.CreateFAdd(AsFloat(b, magnitude), half)), AsBits(b, half));
  Value* result = b.CreateSelect(b.CreateFCmpOLT(AsFloat(b, magnitude), FloatLike(x, 0x1p-14)),
                                 denormal, b.Least(normal, IntLike(bits, 0x7c00)));
  result = b.CreateSelect(b.CreateFCmpUNO(x, x), IntLike(bits, 0x7e00), result);
  return b.CreateOr(result, b.CreateAnd(b.CreateLShr(bits, 16), 0x8000));
}

Value* HalfToSingle(Builder& b, Value* x, DType from) {
  const int width = WidthOf(x);
  if (from == DType::kFloat16 && b.target().converts_f16) {
    return b.CreateFPExt(b.CreateBitCast(x, WithWidth(b.getHalfTy(), width)),
                         b.TypeOf(DType::kFloat32, width));
  }
  Value* bits = b.CreateZExt(x, b.TypeOf(DType::kInt32, width));
  return from == DType::kFloat16 ? Float16ToSingleByHand(b, bits)
                                 : AsFloat(b, b.CreateShl(bits, 16));
}

Value* SingleToHalf(Builder& b, Value* x, DType to) {
  const int width = WidthOf(x);
  llvm::Type* result = b.TypeOf(to, width);
  const bool is_f16 = to == DType::kFloat16;
  if (is_f16 ? b.target().converts_f16 : b.target().converts_bf16) {
    llvm::Type* native = WithWidth(is_f16 ? b.getHalfTy() : b.getBFloatTy(), width);
    return b.CreateBitCast(b.CreateFPTrunc(x, native), result);
  }
  if (is_f16) return b.CreateTrunc(SingleToFloat16ByHand(b, x), result);
  Value* rounded = ShiftRounding(b, AsBits(b, x), 16);
  return b.CreateTrunc(b.CreateSelect(b.CreateFCmpUNO(x, x), IntLike(rounded, 0x7fc0), rounded),
                       result);
}

// Moves an exponent from the bias of a float8 type to that of f32.
int64_t RebiasOf(const DTypeTraits& traits) { return int64_t{127 - traits.exponent_bias} << 23; }

Value* Float8ToSingle(Builder& b, Value* x, DType from) {
  const DTypeTraits& traits = TraitsOf(from);
  Value* bits = b.CreateZExt(x, b.TypeOf(DType::kInt32, WidthOf(x)));
  const auto constant = [&](int64_t value) { return IntLike(bits, value); };
  Value* magnitude = b.CreateAnd(bits, 0x7f);
  Value* count = b.CreateSIToFP(magnitude, b.TypeOf(DType::kFloat32, WidthOf(x)));
  const double least = std::ldexp(1.0, 1 - traits.exponent_bias - traits.fraction_bits);
  Value* result = b.CreateSelect(
      b.CreateICmpSLT(magnitude, constant(1 << traits.fraction_bits)),
      AsBits(b, b.CreateFMul(count, FloatLike(count, least))),
      b.CreateAdd(b.CreateShl(magnitude, 23 - traits.fraction_bits), constant(RebiasOf(traits))));
  Value* is_special = traits.specials == Specials::kOneNan
                          ? b.CreateICmpEQ(bits, constant(NanFloat8(from)))
                          : b.CreateICmpSGT(magnitude, constant(GreatestFloat8(from)));
  Value* special = b.CreateSelect(b.CreateICmpEQ(magnitude, constant(OverflowedFloat8(from))),
                                  constant(kInfinityBits), constant(0x7fc00000));
  result = b.CreateSelect(is_special, special, result);
  return AsFloat(b, b.CreateOr(result, b.CreateShl(b.CreateAnd(bits, kFloat8Sign), 24)));
}

Value* SingleToFloat8(Builder& b, Value* x, DType to) {
  const DTypeTraits& traits = TraitsOf(to);
  Value* bits = AsBits(b, x);
  const auto constant = [&](int64_t value) { return IntLike(bits, value); };
  Value* magnitude = b.CreateAnd(bits, 0x7fffffff);
  Value* normal = ShiftRounding(b, b.CreateSub(magnitude, constant(RebiasOf(traits))),
                                23 - traits.fraction_bits);
  // The ulp of this number is the least float8, so the addition does the rounding.
  Value* large = FloatLike(x, std::ldexp(1.0, 24 - traits.exponent_bias - traits.fraction_bits));
  Value* denormal =
      b.CreateSub(AsBits(b, b.CreateFAdd(AsFloat(b, magnitude), large)), AsBits(b, large));
  Value* least_normal = FloatLike(x, std::ldexp(1.0, 1 - traits.exponent_bias));
  Value* rounded = b.CreateSelect(b.CreateFCmpOLT(AsFloat(b, magnitude), least_normal), denormal,
                                  b.Least(normal, constant(OverflowedFloat8(to))));
  Value* result = b.CreateOr(rounded, b.CreateAnd(b.CreateLShr(bits, 24), kFloat8Sign));
  if (traits.specials == Specials::kOneNan)
    result = b.CreateSelect(b.CreateIsNull(rounded), rounded, result);
  return b.CreateTrunc(b.CreateSelect(b.CreateFCmpUNO(x, x), constant(NanFloat8(to)), result),
                       b.TypeOf(to, WidthOf(x)));
}

// Unlike `llvm.fptosi.sat`, this stays in vector registers.
Value* SaturateToInt64(Builder& b, Value* x) {
  using Limits = std::numeric_limits<int64_t>;
  Value* result = b.CreateFPToSI(x, b.TypeOf(DType::kInt64, WidthOf(x)));
  result = b.CreateSelect(b.CreateFCmpOLT(x, FloatLike(x, 0x1p63)), result,
                          IntLike(result, Limits::max()));
  result = b.CreateSelect(b.CreateFCmpOGT(x, FloatLike(x, -0x1p63)), result,
                          IntLike(result, Limits::min()));
  return b.CreateSelect(b.CreateFCmpUNO(x, x), IntLike(result, 0), result);
}

// A float that is too large for an int64 may still fit.
Value* SaturateToUInt64(Builder& b, Value* x) {
  Value* half_range = FloatLike(x, 0x1p63);
  Value* is_large = b.CreateFCmpOGE(x, half_range);
  Value* rest = SaturateToInt64(b, b.CreateSelect(is_large, b.CreateFSub(x, half_range), x));
  return b.CreateSelect(is_large, b.CreateOr(rest, uint64_t{1} << 63), rest);
}

}  // namespace

Value* EmitConstant(Builder& b, Number value, DType dtype) {
  uint64_t bits = 0;
  value.Store(dtype, &bits);
  llvm::Type* type = b.TypeOf(dtype);
  return b.CreateBitCast(b.getIntN(type->getScalarSizeInBits(), bits), type);
}

Value* EmitCast(Builder& b, Value* x, DType from, DType to) {
  if (from == to) return x;
  if (IsHalf(from)) return EmitCast(b, HalfToSingle(b, x, from), DType::kFloat32, to);
  if (IsFloat8(from)) return EmitCast(b, Float8ToSingle(b, x, from), DType::kFloat32, to);
  if (IsHalf(to)) return SingleToHalf(b, EmitCast(b, x, from, DType::kFloat32), to);
  if (IsFloat8(to)) return SingleToFloat8(b, EmitCast(b, x, from, DType::kFloat32), to);
  if (to == DType::kBool) {
    return IsFloat(from) ? b.CreateFCmpUNE(x, FloatLike(x, 0)) : b.CreateIsNotNull(x);
  }
  llvm::Type* type = b.TypeOf(to, WidthOf(x));
  if (IsFloat(from)) {
    if (to == DType::kUInt64) return SaturateToUInt64(b, x);
    return IsFloat(to) ? b.CreateFPCast(x, type) : b.CreateTrunc(SaturateToInt64(b, x), type);
  }
  if (IsFloat(to)) return IsUnsigned(from) ? b.CreateUIToFP(x, type) : b.CreateSIToFP(x, type);
  return b.CreateIntCast(x, type, !IsUnsigned(from));
}

}  // namespace lamina::codegen
