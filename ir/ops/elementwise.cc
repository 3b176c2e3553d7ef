// Type rules of elementwise ops, and the ops that only move or convert elements.
#include "ir/ops/elementwise.h"

#include "ir/ops/complex.h"
#include "ir/ops/creation.h"
#include "ir/ops/views.h"

namespace lamina::ir {
namespace {

Shape BroadcastOperands(const Signature& op) {
  Shape shape;
  for (const TensorType* type : op.types()) {
    std::optional<Shape> both = Broadcast(shape, type->shape);
    op.Require(both.has_value(), "sizes must be equal or 1, counted from the last, but got ", shape,
               " and ", type->shape);
    shape = std::move(both).value_or(shape);
  }
  return shape;
}

Types Result(const Signature& op, DType dtype) {
  return {{dtype, BroadcastOperands(op), op.device()}};
}

DType PromoteOperands(const Signature& op) {
  return Promote(std::span(op.types()).subspan(op.op().conditions));
}

Values PassGradient(const Backward& b) { return {b.grad()}; }

}  // namespace

Types Promoted(const Signature& op) { return Result(op, PromoteOperands(op)); }

Types Numeric(const Signature& op) {
  const DType dtype = PromoteOperands(op);
  op.Require(dtype != DType::kBool, "bool tensors are not supported; use ~, &, | or ^, or cast");
  return Result(op, dtype);
}

Types Integral(const Signature& op) {
  const DType dtype = PromoteOperands(op);
  op.Require(!IsFloat(dtype), "operands must be integers or bools, but got ", dtype);
  return Result(op, dtype);
}

Types Floating(const Signature& op) {
  const DType dtype = PromoteOperands(op);
  if (IsFloatOrComplex(dtype)) return Result(op, dtype);
  return Result(op, op.device() ? DefaultFloat() : DType::kFloat64);
}

Types FloatsOnly(const Signature& op) {
  const DType dtype = PromoteOperands(op);
  op.Require(IsFloatOrComplex(dtype), "operands must be floating point, but got ", dtype);
  return Result(op, dtype);
}

Types Predicate(const Signature& op) { return Result(op, DType::kBool); }

Values ZeroGradient(const Backward& b) {
  Values grads;
  for (size_t i = 0; i < b.count(); ++i) {
    grads.push_back(b.needs(i) ? ZerosLike(b.input(i)) : Value());
  }
  return grads;
}

const OpDef& kCast = Define({
    .name = "cast",
    .attrs = {{"dtype", AttrKind::kDType}},
    .complex = {.is_supported = true, .split = SplitConversion},
    .infer =
        [](const Signature& op) {
          op.Require(!op.type(0).is_number(), "the operand must be a tensor");
          return Types{op.type(0).With(op.DTypeAttr())};
        },
    .element = [](Scalars in) { return in[0]; },
    .gradient = PassGradient,
});

const OpDef& kClone = Define({
    .name = "clone",
    .complex = kByPart,
    .infer = Promoted,
    .element = [](Scalars in) { return in[0]; },
    .gradient = PassGradient,
});

const OpDef& kAssign = Define({
    .name = "assign",
    .operands = 2,
    .layout = ResultLayout::kLikeOperands,
    .complex = kTakesComplex,
    .infer =
        [](const Signature& op) {
          op.Require(BroadcastsTo(op.type(1).shape, op.type(0).shape), "a source of shape ",
                     op.type(1).shape, " cannot be broadcast to ", op.type(0).shape);
          return Types{op.type(0)};
        },
    .expand = [](const Call& c) { return Values{ConvertTo(c.input(1), c.type(0))}; },
    .gradient =
        [](const Backward& b) {
          return b.Each([&] { return ZerosLike(b.input(0)); }, [&] { return b.grad(); });
        },
    .linear_operands = 2,
});

const OpDef& kWhere = Define({
    .name = "where",
    .operands = 3,
    .complex = kByPart,
    .infer =
        [](const Signature& op) {
          op.Require(op.type(0).dtype == DType::kBool, "the condition must be bool, but got ",
                     op.type(0));
          Types result = Promoted(op);
          const bool only_numbers = op.type(1).is_number() && op.type(2).is_number();
          if (only_numbers && op.device()) result[0].dtype = DefaultFor(result[0].dtype);
          return result;
        },
    .element = [](Scalars in) { return Select(in[0], in[1], in[2]); },
    .conditions = 1,
    .gradient =
        [](const Backward& b) {
          return b.Each([] { return Value(); }, [&] { return Where(b.input(0), b.grad(), 0); },
                        [&] { return Where(b.input(0), 0, b.grad()); });
        },
});

const OpDef& kCheck = Define({
    .name = "check",
    .kind = OpKind::kCheck,
    .operands = 3,
    .attrs = {{"kind"}, {"message", AttrKind::kText}},
    .infer =
        [](const Signature& op) {
          const TensorType& holds = op.type(0);
          op.Require(holds.dtype == DType::kBool && !holds.is_number() &&
                         MayEqual(BroadcastOperands(op), holds.shape),
                     "the condition must be a bool tensor of the full shape, but got ", holds);
          return Types{};
        },
});

void Check(Value holds, Value value, Value limit, ErrorKind kind, std::string message) {
  holds.builder().Apply(kCheck, {holds, value, limit},
                        {static_cast<int64_t>(kind), std::move(message)});
}

}  // namespace lamina::ir
