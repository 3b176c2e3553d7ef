// Weights that are stored as small integers. Each row is cut into groups of 32, and a weight is its
// code times the scale of its group.
//
// Codes of 8 bits are int8s. Codes of 4 bits run from -8 to 7, and are stored with 8 added, in
// uint8s: byte i of a group has code i in its lower half and code i + 16 in its upper half.
#include "ir/ops/batching.h"
#include "ir/ops/creation.h"
#include "ir/ops/elementwise.h"
#include "ir/ops/library.h"
#include "ir/ops/views.h"

namespace lamina::ir {
namespace {

constexpr int64_t kGroup = 32;

// That of the weights.
TensorType CheckWeights(const Signature& op, const TensorType& codes, const TensorType& scales) {
  op.Require((codes.dtype == DType::kInt8 || codes.dtype == DType::kUInt8) &&
                 IsFloat(scales.dtype) && codes.rank() > 0 && codes.rank() == scales.rank(),
             "takes int8 or uint8 codes and floating-point scales of one rank, but got ", codes,
             " and ", scales);
  TensorType weights = scales;
  weights.shape.back() *= kGroup;
  Shape expected = scales.shape;
  expected.back() *= codes.dtype == DType::kInt8 ? kGroup : kGroup / 2;
  op.Require(MayEqual(codes.shape, expected), "scales of ", scales, " need codes of shape ",
             expected, ", but got ", codes);
  return weights;
}

Value Dequantize(const Signature& op, Value codes, Value scales, DType dtype) {
  const Shape shape = CheckWeights(op, codes.type(), scales.type()).shape;
  const int64_t rank = codes.rank();
  Shape grouped = scales.shape();
  grouped.push_back(codes.dtype() == DType::kInt8 ? 2 : 1);
  grouped.push_back(kGroup / 2);
  Value values = Cast(Reshape(codes, grouped), DType::kInt32);
  if (codes.dtype() == DType::kUInt8)
    values = ((values >> Cast(Iota(codes, 2, rank, rank + 2) * 4, DType::kInt32)) & 15) - 8;
  const DType wide = ComputeType(dtype);
  return Reshape(Cast(Cast(values, wide) * Unsqueeze(Cast(scales, wide), {rank, rank + 1}), dtype),
                 shape);
}

Value WeightsOf(const Call& c) { return Dequantize(c, c.input(1), c.input(2), c.type(0).dtype); }

Value AsRows(Value x) {
  return Reshape(x, {Product(Shape(x.shape().begin(), x.shape().end() - 1)), x.size(-1)});
}

// (codes [..., n * bits / 8], scales [..., n / 32]) {dtype}
const OpDef& kDequantize = Define({
    .name = "dequantize",
    .operands = 2,
    .attrs = {{"dtype", AttrKind::kDType}},
    .expand =
        [](const Call& c) { return Values{Dequantize(c, c.input(0), c.input(1), c.DTypeAttr())}; },
});

// (input [..., in], codes, scales, [bias [out]]), as `linear` with the weights of `dequantize`.
const OpDef& kQuantizedLinear = Define({
    .name = "quantized_linear",
    .operands = {3, 4},
    .expand =
        [](const Call& c) {
          c.Require(c.type(0).rank() > 0, "the input must have at least one dimension");
          Values operands = c.inputs();
          operands[0] = AsRows(c.input(0));
          const Value product = Apply(kQuantizedGemm, operands);
          Shape shape = c.type(0).shape;
          shape.back() = product.size(1);
          return Values{Reshape(product, shape)};
        },
});

}  // namespace

const OpDef& kQuantizedGemm = Define({
    .name = "quantized_gemm",
    .kind = OpKind::kLibrary,
    .operands = {3, 4},
    .infer =
        [](const Signature& op) {
          const TensorType& x = op.type(0);
          const TensorType weights = CheckWeights(op, op.type(1), op.type(2));
          op.Require(IsFloat(x.dtype) && x.rank() == 2 && weights.rank() == 2 &&
                         MayEqual(x.shape[1], weights.shape[1]),
                     "the input must be floating point, with rows as long as those of the weights, "
                     "but got ",
                     x, " for ", weights.shape);
          op.Require(op.count() == 3 || (IsFloat(op.type(3).dtype) &&
                                         MayEqual(op.type(3).shape, {weights.shape[0]})),
                     "the bias must be floating point, of shape [", weights.shape[0], "], but got ",
                     op.type(op.count() - 1));
          return Types{x.With(Shape{x.shape[0], weights.shape[0]})};
        },
    .expand =
        [](const Call& c) {
          Values operands = {c.input(0), Transpose(WeightsOf(c), 0, 1)};
          if (c.input(3)) operands.push_back(Cast(c.input(3), c.type(0).dtype));
          return Values{Apply(kGemm, operands)};
        },
    .gradient =
        [](const Backward& b) {
          b.Require(!b.needs(2), "the scales have no gradient, so they must not require one");
          const auto none = [] { return Value(); };
          return b.Each([&] { return Apply(kGemm, {b.grad(), WeightsOf(b)}); }, none, none,
                        [&] { return b.grad(); });
        },
    .batch =
        [](const Batched& b) {
          if (!b.is_batched(1) && !b.is_batched(2) && !b.is_batched(3))
            return Values{Apply(kQuantizedLinear, b.inputs())};
          const Value weights = Dequantize(b, b.Expanded(1), b.Expanded(2), b.type(0).dtype);
          const Value product = Matmul(b.input(0), Transpose(weights, 1, 2));
          return Values{b.input(3) ? product + Cast(b.Aligned(3, 2), product.dtype()) : product};
        },
});

}  // namespace lamina::ir
