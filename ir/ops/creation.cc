#include "ir/ops/creation.h"

#include "ir/ops/complex.h"
#include "ir/ops/elementwise.h"
#include "ir/ops/views.h"

namespace lamina::ir {
namespace {

const Shape& CheckedShape(const Signature& op) {
  const Shape& shape = op.Sizes("shape");
  for (const Size size : shape) {
    op.Require(MayBeAtMost(0, size), "sizes must not be negative, but got ", shape);
  }
  return shape;
}

Device DeviceOf(const TensorType& type) { return type.device.value_or(Device{}); }

}  // namespace

std::vector<AttrSpec> TypeAttrSpecs() {
  return {{"shape", AttrKind::kSizes}, {"dtype", AttrKind::kDType}, {"device", AttrKind::kDevice}};
}

Attrs TypeAttrs(const TensorType& type) { return {type.shape, type.dtype, DeviceOf(type)}; }

TensorType TypeFromAttrs(const Signature& op) {
  return {op.DTypeAttr(), CheckedShape(op), op.DeviceAttr()};
}

const OpDef& kEmpty = Define({
    .name = "empty",
    .kind = OpKind::kEmpty,
    .operands = 0,
    .attrs = TypeAttrSpecs(),
    .complex = kTakesComplex,
    .infer = [](const Signature& op) { return Types{TypeFromAttrs(op)}; },
});

const OpDef& kFull = Define({
    .name = "full",
    .attrs = TypeAttrSpecs(),
    .complex = {.is_supported = true, .split = SplitConversion},
    .infer =
        [](const Signature& op) {
          op.Require(op.type(0).is_number(), "the value must be a number, but got ", op.type(0));
          return Types{TypeFromAttrs(op)};
        },
    .element = [](Scalars in) { return in[0]; },
});

const OpDef& kIota = Define({
    .name = "iota",
    .kind = OpKind::kIota,
    .operands = 0,
    .attrs = {{"shape", AttrKind::kSizes}, {"dim"}, {"device", AttrKind::kDevice}},
    .infer =
        [](const Signature& op) {
          const TensorType type{DType::kInt64, CheckedShape(op), op.DeviceAttr()};
          op.Require(op.Int("dim") >= 0 && op.Int("dim") < type.rank(), type, " has no dimension ",
                     op.Int("dim"));
          return Types{type};
        },
});

const OpDef& kSize = Define({
    .name = "size",
    .kind = OpKind::kSize,
    .operands = 0,
    .attrs = {{.name = "value", .kind = AttrKind::kSizes, .holds_offsets = true}},
    .infer =
        [](const Signature& op) {
          op.Require(op.Sizes("value").size() == 1, "takes one size, but got ", op.Sizes("value"));
          return Types{TensorType::OfNumber(DType::kInt64)};
        },
});

// (start, step) {shape, dtype, device}, with one size in `shape`.
const OpDef& kArange = Define({
    .name = "arange",
    .operands = 2,
    .attrs = TypeAttrSpecs(),
    .expand =
        [](const Call& c) {
          const TensorType type = TypeFromAttrs(c);
          Value steps = c.builder().Apply(kIota, {}, {type.shape, 0, c.DeviceAttr()}).front();
          if (IsFloat(Promote(c.types()))) steps = Cast(steps, DType::kFloat64);
          return Values{Cast(c.input(0) + (steps * c.input(1)), type.dtype)};
        },
});

const OpDef& kTransfer = Define({
    .name = "transfer",
    .kind = OpKind::kTransfer,
    .attrs = {{"device", AttrKind::kDevice}},
    .layout = ResultLayout::kLikeOperands,
    .complex = kTakesComplex,
    .infer =
        [](const Signature& op) {
          op.Require(!op.type(0).is_number(), "the operand must be a tensor");
          return Types{{op.type(0).dtype, op.type(0).shape, op.DeviceAttr()}};
        },
    .gradient =
        [](const Backward& b) {
          return Values{Apply(kTransfer, {b.grad()}, {DeviceOf(b.type(0))})};
        },
});

Value Empty(Builder& builder, const TensorType& type) {
  return builder.Apply(kEmpty, {}, TypeAttrs(type)).front();
}

Value Full(Builder& builder, const TensorType& type, Number value) {
  return Apply(kFull, {builder.Constant(value)}, TypeAttrs(type));
}

Value ConvertTo(Value x, const TensorType& type) {
  if (x.type().is_number()) return Apply(kFull, {x}, TypeAttrs(type));
  return BroadcastTo(Cast(x, type.dtype), type.shape);
}

Value Iota(Value like, Size size, int64_t dim, int64_t rank) {
  Shape shape(rank, 1);
  shape[dim] = size;
  return like.builder().Apply(kIota, {}, {shape, dim, DeviceOf(like.type())}).front();
}

Value SizeValue(Value like, Size size) {
  return like.builder().Apply(kSize, {}, {Shape{size}}).front();
}

}  // namespace lamina::ir
