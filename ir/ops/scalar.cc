#include "ir/ops/scalar.h"

#include <bit>

#include "runtime/base/error.h"

namespace lamina::ir {
namespace {

bool IsComparison(ScalarOp op) { return op >= ScalarOp::kEq && op <= ScalarOp::kLe; }

// Arithmetic on bools is logic, as in PyTorch: True + True is True.
ScalarOp ForBools(ScalarOp op) {
  if (op == ScalarOp::kAdd) return ScalarOp::kOr;
  return op == ScalarOp::kMul ? ScalarOp::kAnd : op;
}

}  // namespace

std::string_view ToString(ScalarOp op) {
  static constexpr std::string_view kNames[] = {
      "constant", "cast", "bitcast", "select", "add",    "sub",   "mul",  "div",   "rem",   "neg",
      "abs",      "min",  "max",     "eq",     "ne",     "lt",    "le",   "and",   "or",    "xor",
      "not",      "shl",  "shr",     "fma",    "sqrt",   "floor", "ceil", "round", "trunc", "exp",
      "expm1",    "log",  "log1p",   "pow",    "sin",    "cos",   "tan",  "asin",  "acos",  "atan2",
      "tanh",     "erf",  "load",    "index",  "number", "reduce"};
  static_assert(std::size(kNames) == static_cast<size_t>(ScalarOp::kReduce) + 1);
  return kNames[static_cast<size_t>(op)];
}

Number Identity(Reduction reduction, DType dtype) {
  if (reduction == Reduction::kMin) return Highest(dtype);
  if (reduction == Reduction::kMax) return Lowest(dtype);
  return Number(reduction == Reduction::kSum ? 0 : 1).RoundedTo(dtype);
}

ScalarOp Combiner(Reduction reduction) {
  constexpr ScalarOp kCombiners[] = {ScalarOp::kAdd, ScalarOp::kMul, ScalarOp::kMin,
                                     ScalarOp::kMax};
  return kCombiners[static_cast<size_t>(reduction)];
}

Number ScalarNode::constant() const {
  if (IsFloat(dtype)) return std::bit_cast<double>(immediate);
  return Number(immediate).RoundedTo(dtype);
}

DType Scalar::dtype() const { return program_->nodes()[id_].dtype; }

Scalar Scalar::Like(Number value) const { return program_->Constant(value, dtype()); }

Scalar ScalarProgram::Add(const ScalarNode& node) {
  const auto [entry, is_new] = ids_.try_emplace(node, static_cast<NodeId>(nodes_.size()));
  if (is_new) nodes_.push_back(node);
  return {this, entry->second};
}

Scalar ScalarProgram::Constant(Number value, DType dtype) {
  return Add({.op = ScalarOp::kConstant,
              .dtype = dtype,
              .immediate = static_cast<int64_t>(value.RoundedTo(dtype).bits())});
}

Scalar Compute(ScalarOp op, std::initializer_list<Scalar> operands) {
  const Scalar first = *operands.begin();
  const DType dtype = first.dtype();
  ScalarNode node{.op = dtype == DType::kBool ? ForBools(op) : op,
                  .dtype = IsComparison(op) ? DType::kBool : dtype};
  size_t position = 0;
  for (const Scalar operand : operands) {
    Require(operand.dtype() == dtype && !IsNarrowFloat(dtype) && !IsComplex(dtype),
            ErrorKind::kInternal, "scalar ", op, " cannot take ", dtype, " and ", operand.dtype());
    node.operands.at(position++) = operand.id();
  }
  return first.program().Add(node);
}

Scalar Cast(Scalar x, DType dtype) {
  const ScalarNode source = x.program().nodes()[x.id()];
  if (source.dtype == dtype) return x;
  if (source.op == ScalarOp::kConstant) return x.program().Constant(source.constant(), dtype);
  // So that a copy of a half type keeps the bits of a NaN.
  if (source.op == ScalarOp::kCast && x.dtype() == ComputeType(dtype) &&
      x.program().nodes()[source.operands[0]].dtype == dtype) {
    return {&x.program(), source.operands[0]};
  }
  return x.program().Add({ScalarOp::kCast, dtype, {x.id(), kNoNode, kNoNode}});
}

Scalar Bitcast(Scalar x, DType dtype) {
  return x.program().Add({ScalarOp::kBitcast, dtype, {x.id(), kNoNode, kNoNode}});
}

Scalar Select(Scalar condition, Scalar if_true, Scalar if_false) {
  Require(condition.dtype() == DType::kBool && if_true.dtype() == if_false.dtype(),
          ErrorKind::kInternal, "scalar select cannot take ", condition.dtype(), ", ",
          if_true.dtype(), " and ", if_false.dtype());
  return condition.program().Add(
      {ScalarOp::kSelect, if_true.dtype(), {condition.id(), if_true.id(), if_false.id()}});
}

}  // namespace lamina::ir
