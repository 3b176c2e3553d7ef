#include "ir/ops/evaluate.h"

#include <cmath>

#include "ir/ops/complex.h"

namespace lamina::ir {
namespace {

Number OnFloats(ScalarOp op, double a, double b, double c) {
  // clang-format off
  switch (op) {
    case ScalarOp::kAdd: return a + b;
    case ScalarOp::kSub: return a - b;
    case ScalarOp::kMul: return a * b;
    case ScalarOp::kDiv: return a / b;
    case ScalarOp::kRem: return std::fmod(a, b);
    case ScalarOp::kNeg: return -a;
    case ScalarOp::kAbs: return std::abs(a);
    case ScalarOp::kMin: return a < b || std::isnan(a) ? a : b;
    case ScalarOp::kMax: return a > b || std::isnan(a) ? a : b;
    case ScalarOp::kEq: return a == b;
    case ScalarOp::kNe: return a != b;
    case ScalarOp::kLt: return a < b;
    case ScalarOp::kLe: return a <= b;
    case ScalarOp::kFma: return std::fma(a, b, c);
    case ScalarOp::kSqrt: return std::sqrt(a);
    case ScalarOp::kFloor: return std::floor(a);
    case ScalarOp::kCeil: return std::ceil(a);
    case ScalarOp::kRound: return std::nearbyint(a);
    case ScalarOp::kTrunc: return std::trunc(a);
    case ScalarOp::kExp: return std::exp(a);
    case ScalarOp::kExpm1: return std::expm1(a);
    case ScalarOp::kLog: return std::log(a);
    case ScalarOp::kLog1p: return std::log1p(a);
    case ScalarOp::kPow: return std::pow(a, b);
    case ScalarOp::kSin: return std::sin(a);
    case ScalarOp::kCos: return std::cos(a);
    case ScalarOp::kTan: return std::tan(a);
    case ScalarOp::kAsin: return std::asin(a);
    case ScalarOp::kAcos: return std::acos(a);
    case ScalarOp::kAtan2: return std::atan2(a, b);
    case ScalarOp::kTanh: return std::tanh(a);
    case ScalarOp::kErf: return std::erf(a);
    default: Fail(ErrorKind::kType, "scalar ", op, " cannot be applied to Python floats");
  }
  // clang-format on
}

// Bools are 0 and 1. Sums and products wrap, so they are done unsigned.
Number OnIntegers(ScalarOp op, int64_t a, int64_t b) {
  const auto x = static_cast<uint64_t>(a);
  const auto y = static_cast<uint64_t>(b);
  // clang-format off
  switch (op) {
    case ScalarOp::kAdd: return x + y;
    case ScalarOp::kSub: return x - y;
    case ScalarOp::kMul: return x * y;
    case ScalarOp::kDiv: return b == 0 || b == -1 ? Number(x * y) : Number(a / b);
    case ScalarOp::kRem: return b == 0 || b == -1 ? 0 : a % b;
    case ScalarOp::kNeg: return -x;
    case ScalarOp::kAbs: return a < 0 ? -x : x;
    case ScalarOp::kMin: return std::min(a, b);
    case ScalarOp::kMax: return std::max(a, b);
    case ScalarOp::kEq: return a == b;
    case ScalarOp::kNe: return a != b;
    case ScalarOp::kLt: return a < b;
    case ScalarOp::kLe: return a <= b;
    case ScalarOp::kAnd: return a & b;
    case ScalarOp::kOr: return a | b;
    case ScalarOp::kXor: return a ^ b;
    case ScalarOp::kNot: return ~a;
    case ScalarOp::kShiftLeft: return y < 64 ? x << y : 0;
    case ScalarOp::kShiftRight: return a >> std::min<uint64_t>(y, 63);
    default: Fail(ErrorKind::kType, "scalar ", op, " cannot be applied to Python ints");
  }
  // clang-format on
}

Number Step(const ScalarNode& node, const std::vector<Number>& values) {
  const auto operand = [&](size_t i) {
    return node.operands[i] == kNoNode ? Number() : values[node.operands[i]];
  };
  if (node.op == ScalarOp::kConstant) return node.constant();
  if (node.op == ScalarOp::kCast) return operand(0);
  if (node.op == ScalarOp::kSelect) return operand(operand(0).ToBool() ? 1 : 2);
  if (node.op == ScalarOp::kNot && node.dtype == DType::kBool) return !operand(0).ToBool();
  if (!operand(0).is_float()) return OnIntegers(node.op, operand(0).ToInt(), operand(1).ToInt());
  return OnFloats(node.op, operand(0).ToDouble(), operand(1).ToDouble(), operand(2).ToDouble());
}

// Computes each op as it is applied.
class NumberBuilder : public Builder {
 public:
  Value Constant(Number value) override {
    numbers_.push_back(value);
    return NewValue(TensorType::OfNumber(value.dtype()));
  }

  Values Apply(const OpDef& op, const Values& operands, const Attrs& attrs) override {
    std::vector<Number> numbers;
    for (const Value operand : operands) numbers.push_back(NumberOf(operand));
    return {Constant(EvaluateOnNumbers(Call(*this, op, operands, attrs), numbers))};
  }

  Number NumberOf(Value value) const { return numbers_[value.id()]; }

 private:
  std::vector<Number> numbers_;
};

Number OnComplexNumbers(const Signature& signature, std::span<const Number> operands) {
  const OpDef& op = signature.op();
  if (&op == &kComplex) return Number::Complex(operands[0].ToDouble(), operands[1].ToDouble());
  if (&op == &kReal) return operands[0].ToDouble();
  if (&op == &kImag) return operands[0].imag();
  NumberBuilder builder;
  Values inputs;
  for (const Number number : operands) inputs.push_back(builder.Constant(number));
  return builder.NumberOf(op.complex.split(Call(builder, op, inputs, signature.attrs())).front());
}

}  // namespace

Number EvaluateOnNumbers(const Signature& signature, std::span<const Number> operands) {
  if (&signature.op() == &kComplex || InvolvesComplex(signature))
    return OnComplexNumbers(signature, operands);
  ScalarProgram program;
  std::vector<Scalar> constants;
  for (const Number number : operands)
    constants.push_back(program.Constant(number, number.dtype()));
  const Scalar result = ComputeElement(signature, Infer(signature).front().dtype, constants);
  std::vector<Number> values;
  for (const ScalarNode& node : program.nodes())
    values.push_back(Step(node, values).RoundedTo(node.dtype));
  return values[result.id()];
}

}  // namespace lamina::ir
