#include "ir/ops/matrices.h"

#include "ir/ops/creation.h"
#include "ir/ops/elementwise.h"

namespace lamina::ir {

Matrices Matrices::Of(const Signature& op, size_t operand) {
  const TensorType& type = op.type(operand);
  op.Require(IsFloatOrComplex(type.dtype) && type.rank() >= 2,
             "expected floating-point matrices, but got ", type);
  const auto* last_two = type.shape.end() - 2;
  return {type.With(Shape(type.shape.begin(), last_two)), last_two[0], last_two[1]};
}

Matrices Matrices::Square(const Signature& op) {
  const Matrices a = Of(op);
  op.Require(MayEqual(a.rows, a.columns), "expected square matrices, but got ", op.type(0));
  return a;
}

TensorType Matrices::With(const Shape& sizes) const {
  TensorType type = batch;
  type.shape.append(sizes.begin(), sizes.end());
  return type;
}

void ForEachMatrix(HostArrays arrays, const std::function<void(HostArrays)>& routine) {
  ForEachSlice(arrays, DimRange(0, std::ssize(arrays[0].sizes) - 2), routine);
}

decltype(OpDef::host) OnEachMatrix(void (*routine)(HostArrays)) {
  return [routine](const Signature& /*op*/, HostArrays arrays) { ForEachMatrix(arrays, routine); };
}

Value AboveDiagonal(Value x) { return Iota(x, x.size(-1), 1, 2) - Iota(x, x.size(-2), 0, 2); }

Value IdentityLike(Value x) { return ConvertTo(Eq(AboveDiagonal(x), 0), x.type()); }

Value MirroredLower(Value x) {
  const Value mirrored = Where(AboveDiagonal(x) > 0, Adjoint(x), x);
  return IsComplex(x.dtype()) ? Where(Eq(AboveDiagonal(x), 0), Real(x), mirrored) : mirrored;
}

std::pair<Value, Value> InOneBatch(const Signature& op, Value a, Value b) {
  op.Require(a.rank() >= 2 && b.rank() >= 2, "expected matrices, but got ", a.type(), " and ",
             b.type());
  const auto batch_of = [](Value x) { return Shape(x.shape().begin(), x.shape().end() - 2); };
  const std::optional<Shape> batch = Broadcast(batch_of(a), batch_of(b));
  op.Require(batch.has_value(), "batch sizes must be equal or 1, but got ", a.type(), " and ",
             b.type());
  const auto batched = [&](Value x) {
    Shape shape = batch.value_or(Shape{});
    shape.append(x.shape().end() - 2, x.shape().end());
    return BroadcastTo(x, shape);
  };
  return {batched(a), batched(b)};
}

}  // namespace lamina::ir
