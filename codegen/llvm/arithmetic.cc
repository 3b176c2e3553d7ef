#include "codegen/llvm/arithmetic.h"

#include "llvm/IR/Module.h"
#include "runtime/base/error.h"

namespace lamina::codegen {
namespace {

using ir::ScalarOp;
using Operands = llvm::ArrayRef<Value*>;
namespace intrinsic = llvm::Intrinsic;

[[noreturn]] void FailUnknown(ScalarOp op, DType dtype) {
  Fail(ErrorKind::kInternal, "scalar ", op, " is not defined for ", dtype);
}

llvm::Function* DeclareLibraryFunction(Builder& b, std::string_view stem, DType dtype,
                                       size_t arity) {
  const std::string name =
      Str(b.target().gpu ? "__nv_" : "", stem, dtype == DType::kFloat32 ? "f" : "");
  const llvm::SmallVector<llvm::Type*> parameters(arity, b.TypeOf(dtype));
  auto* function = llvm::cast<llvm::Function>(
      b.GetInsertBlock()
          ->getModule()
          ->getOrInsertFunction(name, llvm::FunctionType::get(b.TypeOf(dtype), parameters, false))
          .getCallee());
  function->setDoesNotAccessMemory();
  function->setDoesNotThrow();
  function->setWillReturn();
  // LLVM would otherwise rewrite some calls, and the bits would depend on what is constant.
  function->addFnAttr(llvm::Attribute::NoBuiltin);
  return function;
}

Value* CallPerLane(Builder& b, std::string_view stem, DType dtype, Operands in) {
  llvm::Function* function = DeclareLibraryFunction(b, stem, dtype, in.size());
  const int width = WidthOf(in[0]);
  if (width == 1) return b.CreateCall(function, in);

  if (b.target().gpu) {
    Value* result = llvm::PoisonValue::get(in[0]->getType());
    for (int lane = 0; lane < width; ++lane) {
      llvm::SmallVector<Value*> arguments;
      for (Value* operand : in) arguments.push_back(b.Lane(operand, lane));
      result = b.CreateInsertElement(result, b.CreateCall(function, arguments), lane);
    }
    return result;
  }

  // A call clobbers every vector register, so the lanes might as well wait in memory.
  llvm::Type* element = b.TypeOf(dtype);
  llvm::SmallVector<Value*> arrays;
  for (Value* operand : in) {
    arrays.push_back(b.Stack(operand->getType()));
    b.CreateStore(operand, arrays.back());
  }
  b.For({b.getInt64(0), b.getInt64(width)}, 1, [&](Value* lane) {
    llvm::SmallVector<Value*> arguments;
    for (Value* array : arrays) {
      arguments.push_back(b.CreateLoad(element, b.CreateGEP(element, array, lane)));
    }
    b.CreateStore(b.CreateCall(function, arguments), b.CreateGEP(element, arrays[0], lane));
  });
  return b.CreateLoad(in[0]->getType(), arrays[0]);
}

Value* FloatExtreme(Builder& b, bool is_min, DType dtype, Value* x, Value* y) {
  if (b.target().converts_bf16 && dtype == DType::kFloat32) {
    // The GPUs that know bf16 also have `min.NaN`.
    return is_min ? b.CreateMinimum(x, y) : b.CreateMaximum(x, y);
  }
  // The inner select is x86's `min` or `max`, which gives `x` if either is NaN.
  Value* chosen = b.CreateSelect(is_min ? b.CreateFCmpOLT(y, x) : b.CreateFCmpOGT(y, x), y, x);
  return b.CreateSelect(b.CreateFCmpUNO(y, y), y, chosen);
}

Value* FloatOp(Builder& b, ScalarOp op, DType dtype, Operands in) {
  const auto builtin = [&](intrinsic::ID id) -> Value* {
    return b.CreateIntrinsic(id, {in[0]->getType()}, in);
  };
  switch (op) {
    case ScalarOp::kAdd:
      return b.CreateFAdd(in[0], in[1]);
    case ScalarOp::kSub:
      return b.CreateFSub(in[0], in[1]);
    case ScalarOp::kMul:
      return b.CreateFMul(in[0], in[1]);
    case ScalarOp::kDiv:
      return b.CreateFDiv(in[0], in[1]);
    case ScalarOp::kRem:
      return CallPerLane(b, "fmod", dtype, in);
    case ScalarOp::kNeg:
      return b.CreateFNeg(in[0]);
    case ScalarOp::kAbs:
      return builtin(intrinsic::fabs);
    case ScalarOp::kMin:
    case ScalarOp::kMax:
      return FloatExtreme(b, op == ScalarOp::kMin, dtype, in[0], in[1]);
    case ScalarOp::kEq:
      return b.CreateFCmpOEQ(in[0], in[1]);
    case ScalarOp::kNe:
      return b.CreateFCmpUNE(in[0], in[1]);
    case ScalarOp::kLt:
      return b.CreateFCmpOLT(in[0], in[1]);
    case ScalarOp::kLe:
      return b.CreateFCmpOLE(in[0], in[1]);
    case ScalarOp::kFma:
      return builtin(intrinsic::fma);
    case ScalarOp::kSqrt:
      return builtin(intrinsic::sqrt);
    case ScalarOp::kFloor:
      return builtin(intrinsic::floor);
    case ScalarOp::kCeil:
      return builtin(intrinsic::ceil);
    case ScalarOp::kRound:
      return builtin(intrinsic::rint);
    case ScalarOp::kTrunc:
      return builtin(intrinsic::trunc);
    default:
      if (op < ScalarOp::kExp || op > ScalarOp::kErf) FailUnknown(op, dtype);
      return CallPerLane(b, ToString(op), dtype, in);
  }
}

// The hardware traps on a divisor of 0 and on MIN / -1, so both divide by 1 instead.
Value* Divide(Builder& b, bool remainder, bool is_signed, Value* x, Value* y) {
  Value* by_zero = b.CreateIsNull(y);
  Value* by_minus_one = is_signed ? b.CreateICmpEQ(y, IntLike(y, -1)) : IntLike(by_zero, 0);
  Value* divisor = b.CreateSelect(b.CreateOr(by_zero, by_minus_one), IntLike(y, 1), y);
  if (remainder) return is_signed ? b.CreateSRem(x, divisor) : b.CreateURem(x, divisor);
  Value* quotient = is_signed ? b.CreateSDiv(x, divisor) : b.CreateUDiv(x, divisor);
  return b.CreateSelect(by_zero, IntLike(x, 0),
                        b.CreateSelect(by_minus_one, b.CreateNeg(x), quotient));
}

Value* Shift(Builder& b, bool left, bool is_signed, Value* x, Value* count) {
  Value* last = IntLike(x, x->getType()->getScalarSizeInBits() - 1);
  Value* in_range = b.CreateICmpULE(count, last);
  count = b.CreateSelect(in_range, count, last);
  if (!left && is_signed) return b.CreateAShr(x, count);
  return b.CreateSelect(in_range, left ? b.CreateShl(x, count) : b.CreateLShr(x, count),
                        IntLike(x, 0));
}

// Takes the unsigned form of the predicate.
Value* Compare(Builder& b, llvm::CmpInst::Predicate predicate, DType dtype, Value* x, Value* y) {
  if (IsUnsigned(dtype)) return b.CreateICmp(predicate, x, y);
  if (!b.target().gpu || ItemSize(dtype) > 2) {
    return b.CreateICmp(llvm::ICmpInst::getSignedPredicate(predicate), x, y);
  }
  // When LLVM 21's NVPTX back end compares two bytes that it took out of words, as i8s or i16s, it
  // forgets to extend their signs. With the sign bits flipped, an unsigned comparison does the job.
  Value* sign = IntLike(x, int64_t{1} << ((8 * ItemSize(dtype)) - 1));
  return b.CreateICmp(predicate, b.CreateXor(x, sign), b.CreateXor(y, sign));
}

Value* IntegerOp(Builder& b, ScalarOp op, DType dtype, Operands in) {
  const bool is_signed = !IsUnsigned(dtype);
  const bool is_bool = dtype == DType::kBool;
  const auto less = [&](Value* x, Value* y) {
    return Compare(b, llvm::CmpInst::ICMP_ULT, dtype, x, y);
  };
  switch (op) {
    case ScalarOp::kAdd:
      return is_bool ? b.CreateOr(in[0], in[1]) : b.CreateAdd(in[0], in[1]);
    case ScalarOp::kSub:
      return b.CreateSub(in[0], in[1]);
    case ScalarOp::kMul:
      return is_bool ? b.CreateAnd(in[0], in[1]) : b.CreateMul(in[0], in[1]);
    case ScalarOp::kDiv:
    case ScalarOp::kRem:
      return Divide(b, op == ScalarOp::kRem, is_signed, in[0], in[1]);
    case ScalarOp::kNeg:
      return b.CreateNeg(in[0]);
    case ScalarOp::kAbs:
      return is_signed ? b.CreateBinaryIntrinsic(intrinsic::abs, in[0], b.getFalse()) : in[0];
    case ScalarOp::kMin:
      return is_bool ? b.CreateAnd(in[0], in[1]) : b.CreateSelect(less(in[0], in[1]), in[0], in[1]);
    case ScalarOp::kMax:
      return is_bool ? b.CreateOr(in[0], in[1]) : b.CreateSelect(less(in[0], in[1]), in[1], in[0]);
    case ScalarOp::kEq:
      return b.CreateICmpEQ(in[0], in[1]);
    case ScalarOp::kNe:
      return b.CreateICmpNE(in[0], in[1]);
    case ScalarOp::kLt:
      return less(in[0], in[1]);
    case ScalarOp::kLe:
      return Compare(b, llvm::CmpInst::ICMP_ULE, dtype, in[0], in[1]);
    case ScalarOp::kAnd:
      return b.CreateAnd(in[0], in[1]);
    case ScalarOp::kOr:
      return b.CreateOr(in[0], in[1]);
    case ScalarOp::kXor:
      return b.CreateXor(in[0], in[1]);
    case ScalarOp::kNot:
      return b.CreateNot(in[0]);
    case ScalarOp::kShiftLeft:
    case ScalarOp::kShiftRight:
      return Shift(b, op == ScalarOp::kShiftLeft, is_signed, in[0], in[1]);
    default:
      FailUnknown(op, dtype);
  }
}

}  // namespace

Value* EmitArithmetic(Builder& b, ScalarOp op, DType dtype, Operands operands) {
  if (IsNarrowFloat(dtype)) FailUnknown(op, dtype);
  return IsFloat(dtype) ? FloatOp(b, op, dtype, operands) : IntegerOp(b, op, dtype, operands);
}

}  // namespace lamina::codegen
