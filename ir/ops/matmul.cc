// Matrix products.
#include "ir/ops/batching.h"
#include "ir/ops/complex.h"
#include "ir/ops/creation.h"
#include "ir/ops/elementwise.h"
#include "ir/ops/library.h"
#include "ir/ops/reductions.h"
#include "ir/ops/views.h"

namespace lamina::ir {
namespace {

Shape Leading(const Shape& shape, size_t dropped) { return {shape.begin(), shape.end() - dropped}; }

Shape Extended(Shape shape, std::initializer_list<Size> sizes) {
  shape.append(sizes.begin(), sizes.end());
  return shape;
}

Value Transposed(Value x) { return Transpose(x, x.rank() - 2, x.rank() - 1); }

// [..., n] as a matrix [rows, n].
Value AsRows(Value x) { return Reshape(x, {Product(Leading(x.shape(), 1)), x.size(-1)}); }

void RequireOneDType(const Signature& op) {
  for (const TensorType* type : op.types()) {
    op.Require(type->dtype == op.type(0).dtype && type->dtype != DType::kBool && type->rank() > 0,
               "operands must have one numeric dtype and at least one dimension, but got ",
               op.type(0), " and ", type == &op.type(0) ? op.type(1) : *type);
  }
}

void RequireInnerSizes(const Signature& op, Size left, Size right) {
  op.Require(MayEqual(left, right), "inner sizes must agree, but ", op.type(0), " has ", left,
             " and ", op.type(1), " has ", right);
}

Types InferGemm(const Signature& op) {
  RequireOneDType(op);
  const Shape& a = op.type(0).shape;
  const Shape& b = op.type(1).shape;
  op.Require(a.size() >= 2 && b.size() >= 2 && MayEqual(Leading(a, 2), Leading(b, 2)),
             "operands must be matrices with equal batch sizes, but got ", a, " and ", b);
  RequireInnerSizes(op, a.back(), b[b.size() - 2]);
  if (op.count() == 3) {
    op.Require(MayEqual(op.type(2).shape, {b.back()}), "the bias must have shape [", b.back(),
               "], but got ", op.type(2));
  }
  return {op.type(0).With(Extended(Leading(a, 1), {b.back()}))};
}

Values ExpandMatmul(const Call& c) {
  RequireOneDType(c);
  const bool a_is_vector = c.type(0).rank() == 1;
  const bool b_is_vector = c.type(1).rank() == 1;
  const Value a = a_is_vector ? Unsqueeze(c.input(0), {0}) : c.input(0);
  const Value b = b_is_vector ? Unsqueeze(c.input(1), {1}) : c.input(1);
  RequireInnerSizes(c, a.size(-1), b.size(-2));

  Value product;
  if (b.rank() == 2) {
    // One large product is faster than a batch, and so is its gradient.
    product = Reshape(Apply(kGemm, {AsRows(a), b}), Extended(Leading(a.shape(), 1), {b.size(1)}));
  } else {
    const std::optional<Shape> batch = Broadcast(Leading(a.shape(), 2), Leading(b.shape(), 2));
    c.Require(batch.has_value(), "batch sizes must be equal or 1, but got ", c.type(0), " and ",
              c.type(1));
    const auto batched = [&](Value x) {
      return BroadcastTo(x, Extended(batch.value_or(Shape{}), {x.size(-2), x.size(-1)}));
    };
    product = Apply(kGemm, {batched(a), batched(b)});
  }
  Dims added;
  if (a_is_vector) added.push_back(product.rank() - 2);
  if (b_is_vector) added.push_back(product.rank() - 1);
  return {Squeeze(product, added)};
}

// Samples that share a matrix become more rows of one product with it.
Values BatchGemm(const Batched& b) {
  const auto rows_times = [&](Value rows, Value matrix, Value bias) {
    Values operands = {AsRows(rows), matrix};
    if (bias) operands.push_back(bias);
    return Reshape(Apply(kGemm, operands), Extended(Leading(rows.shape(), 1), {matrix.size(1)}));
  };
  const bool are_matrices = b.sample().type(0).rank() == 2;
  if (are_matrices && !b.is_batched(1) && !b.is_batched(2))
    return {rows_times(b.input(0), b.input(1), b.input(2))};
  Value product;
  if (!b.is_batched(0) && !b.is_batched(1)) {
    product = Apply(kGemm, {b.input(0), b.input(1)});
  } else if (b.type(0).shape.back() == 1) {
    product = b.input(0) * b.input(1);  // As for a weight's gradient from one row.
  } else if (are_matrices && !b.is_batched(0)) {
    product = Transposed(rows_times(Transposed(b.input(1)), Transposed(b.input(0)), {}));
  } else {
    product = Apply(kGemm, {b.Expanded(0), b.Expanded(1)});
  }
  return {b.input(2) ? product + b.Aligned(2, b.sample().type(0).rank()) : product};
}

const OpDef& kMatmul = Define({.name = "matmul",
                               .operands = 2,
                               .autocast = Autocast::kToHalf,
                               .complex = kTakesComplex,
                               .expand = ExpandMatmul});

}  // namespace

const OpDef& kGemm = Define({
    .name = "gemm",
    .kind = OpKind::kLibrary,
    .operands = {2, 3},
    .complex = kBilinear,
    .infer = InferGemm,
    .expand =
        [](const Call& c) {
          const int64_t rank = c.type(0).rank();
          const Value terms =
              Unsqueeze(Widen(c.input(0)), {rank}) * Unsqueeze(Widen(c.input(1)), {rank - 2});
          const Value product = Sum(terms, {rank - 1}, Reduced::kDrop);
          return Values{Cast(c.input(2) ? product + c.input(2) : product, c.type(0).dtype)};
        },
    .gradient =
        [](const Backward& b) {
          return b.Each([&] { return Apply(kGemm, {b.grad(), Transposed(b.input(1))}); },
                        [&] { return Apply(kGemm, {Transposed(b.input(0)), b.grad()}); },
                        [&] { return b.grad(); });
        },
    .batch = BatchGemm,
});

const OpDef& kCastingGemm = DefineCastingForm(kGemm);

const OpDef& kWideningGemm = Define({
    .name = "widening_gemm",
    .kind = OpKind::kLibrary,
    .operands = 2,
    .infer =
        [](const Signature& op) {
          op.Require(op.type(0).dtype == DType::kInt8, "operands must be int8, but got ",
                     op.type(0));
          return Types{InferGemm(op).front().With(DType::kInt32)};
        },
    .expand =
        [](const Call& c) {
          return Values{
              Apply(kGemm, {Cast(c.input(0), DType::kInt32), Cast(c.input(1), DType::kInt32)})};
        },
    .batch = BatchAsLeadingDim,
});

// (input [..., in], weight [out, in], [bias [out]])
const OpDef& kLinear = Define({
    .name = "linear",
    .operands = {2, 3},
    .autocast = Autocast::kToHalf,
    .complex = kHolomorphic,
    .expand =
        [](const Call& c) {
          RequireOneDType(c);
          const Value x = c.input(0);
          const Value weight = c.input(1);
          c.Require(weight.rank() == 2, "the weight must be a matrix, but got ", weight.type());
          RequireInnerSizes(c, x.size(-1), weight.size(1));
          Values operands = c.inputs();
          operands[0] = AsRows(x);
          operands[1] = Transposed(weight);
          return Values{
              Reshape(Apply(kGemm, operands), Extended(Leading(x.shape(), 1), {weight.size(0)}))};
        },
    // Stated here so that the weight's gradient comes out in the weight's own layout.
    .gradient =
        [](const Backward& b) {
          return b.Each(
              [&] { return Matmul(b.grad(), b.input(1)); },
              [&] { return Apply(kGemm, {Transposed(AsRows(b.grad())), AsRows(b.input(0))}); },
              [&] { return b.grad(); });
        },
});

Value Matmul(Value a, Value b) { return Apply(kMatmul, {a, b}); }

}  // namespace lamina::ir
