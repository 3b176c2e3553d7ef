#include "ir/ops/bitcast.h"

#include "ir/ops/complex.h"
#include "ir/ops/creation.h"
#include "ir/ops/elementwise.h"
#include "ir/ops/views.h"

namespace lamina::ir {

extern const OpDef &kShiftLeft, &kShiftRight;

namespace {

int64_t BitsIn(DType dtype) { return 8 * ItemSize(dtype); }

DType IntegerOfSameWidth(DType dtype) {
  for (const DType integer : {DType::kUInt8, DType::kInt16, DType::kInt32}) {
    if (ItemSize(integer) == ItemSize(dtype)) return integer;
  }
  return DType::kInt64;
}

Value SameBits(Value x, DType dtype) {
  if (x.dtype() == dtype) return x;
  if (x.dtype() == DType::kBool || dtype == DType::kBool) return Cast(x, dtype);
  return Apply(kSameBits, {x}, {dtype});
}

// Every supported machine has the lowest part first in memory.
Value Split(Value bits, Size count, DType part) {
  const Value position = Iota(bits, count, bits.rank(), bits.rank() + 1);
  const Value distance = Cast(position * BitsIn(part), bits.dtype());
  return Cast(Apply(kShiftRight, {Unsqueeze(bits, {bits.rank()}), distance}), part);
}

Value Join(Value parts, DType whole) {
  const int64_t last = parts.rank() - 1;
  const int64_t width = BitsIn(parts.dtype());
  Value bits;
  for (int64_t i = 0; i < BitsIn(whole) / width; ++i) {
    const Value widened = Cast(Squeeze(Slice(parts, last, i, 1), {last}), whole);
    const Value part = widened & ((int64_t{1} << width) - 1);
    bits = i == 0 ? part : bits | Apply(kShiftLeft, {part, part.builder().Constant(i * width)});
  }
  return bits;
}

Types InferBitcast(const Signature& op) {
  const TensorType& from = op.type(0);
  const TensorType to{op.DTypeAttr(), op.Sizes("shape"), from.device};
  const bool narrows = ItemSize(to.dtype) < ItemSize(from.dtype);
  const TensorType& wide = narrows ? from : to;
  const TensorType& narrow = narrows ? to : from;
  Shape expected = wide.shape;
  const int64_t parts = ItemSize(wide.dtype) / ItemSize(narrow.dtype);
  if (parts > 1) expected.push_back(parts);
  op.Require(!from.is_number() && MayEqual(narrow.shape, expected), "the bits of ", from,
             " do not make ", to);
  return {to};
}

// A complex number's bits are those of its two parts.
Value BitcastOfPairs(Value x, const TensorType& to) {
  if (IsComplex(x.dtype())) x = ViewAsReal(x);
  const TensorType real = IsComplex(to.dtype) ? PairsType(to) : to;
  const int64_t from_size = ItemSize(x.dtype());
  const int64_t to_size = ItemSize(real.dtype);
  Shape shape = from_size > to_size ? x.shape() : real.shape;
  if (from_size != to_size)
    shape.push_back(std::max(from_size, to_size) / std::min(from_size, to_size));
  if (from_size <= to_size) x = Reshape(x, shape);
  x = Reshape(Apply(kBitcast, {x}, {from_size > to_size ? shape : real.shape, real.dtype}),
              real.shape);
  return IsComplex(to.dtype) ? ViewAsComplex(x) : x;
}

}  // namespace

const OpDef& kBitcast = Define({
    .name = "bitcast",
    .attrs = {{"shape", AttrKind::kSizes}, {"dtype", AttrKind::kDType}},
    .complex = kTakesComplex,
    .infer = InferBitcast,
    .expand =
        [](const Call& c) {
          const DType from = c.type(0).dtype;
          const DType to = c.DTypeAttr();
          if (IsComplex(from) || IsComplex(to))
            return Values{BitcastOfPairs(c.input(0), InferBitcast(c).front())};
          if (ItemSize(from) == ItemSize(to)) return Values{SameBits(c.input(0), to)};
          const Value bits = SameBits(c.input(0), IntegerOfSameWidth(from));
          const Value resized = ItemSize(to) < ItemSize(from)
                                    ? Split(bits, c.Sizes("shape").back(), IntegerOfSameWidth(to))
                                    : Join(bits, IntegerOfSameWidth(to));
          return Values{SameBits(resized, to)};
        },
});

const OpDef& kSameBits = Define({
    .name = "same_bits",
    .attrs = {{"dtype", AttrKind::kDType}},
    .infer =
        [](const Signature& op) {
          const DType from = op.type(0).dtype;
          const DType to = op.DTypeAttr();
          op.Require(!op.type(0).is_number() && ItemSize(from) == ItemSize(to) &&
                         from != DType::kBool && to != DType::kBool,
                     "the bits of ", op.type(0), " cannot be read as ", to);
          return Types{op.type(0).With(to)};
        },
    // `ComputeElement` changes the type by a bitcast, where it casts for other ops.
    .element = [](Scalars in) { return in[0]; },
});

}  // namespace lamina::ir
