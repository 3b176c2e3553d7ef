#include <limits>

#include "ir/ops/attention.h"
#include "ir/ops/batching.h"
#include "ir/ops/creation.h"
#include "ir/ops/elementwise.h"
#include "ir/ops/library.h"
#include "ir/ops/reductions.h"
#include "ir/ops/views.h"

namespace lamina::ir {
namespace {

constexpr int kQuery = 0;
constexpr int kKey = 1;
constexpr int kValue = 2;
constexpr int kScale = 3;
constexpr int kMask = 4;

Value Transposed(Value x) { return Transpose(x, 2, 3); }

// How many operands the forward pass has.
size_t ForwardCount(const Signature& op) {
  return kMask + op.Int("masked") + (2 * op.Int("drops"));
}

// One value for each query.
TensorType PerQuery(const Signature& op, DType dtype, Size length) {
  const Shape& query = op.type(kQuery).shape;
  return {dtype, {query[0], query[1], query[2], length}, op.type(kQuery).device};
}

TensorType OutputType(const Signature& op) {
  return PerQuery(op, op.type(kQuery).dtype, op.type(kValue).shape[3]);
}

// `more` is what follows the operands of the forward pass.
void CheckOperands(const Signature& op, Types (*more)(const Signature&)) {
  const TensorType& query = op.type(kQuery);
  const TensorType& value = op.type(kValue);
  op.Require(
      query.rank() == 4 && value.rank() == 4 &&
          (IsHalf(query.dtype) || query.dtype == DType::kFloat32) && value.shape[1] != 0 &&
          MayEqual(FloorDiv(query.shape[1], value.shape[1]) * value.shape[1], query.shape[1]),
      "takes [batch, heads, length, depth] of float32 or a half type, with the heads of the value "
      "dividing "
      "those of the query, but got ",
      query, " and ", value);
  const TensorType scalar = {DType::kFloat32, {}, query.device};
  const auto per_key = [&](Size depth) {
    return query.With(Shape{query.shape[0], value.shape[1], value.shape[2], depth});
  };
  Types wanted = {query, per_key(query.shape[3]), per_key(value.shape[3]), scalar};
  if (op.Flag("masked") && op.count() > kMask) {
    const DType dtype = op.type(kMask).dtype;
    wanted.push_back(PerQuery(op, IsHalf(dtype) || dtype == DType::kBool ? dtype : DType::kFloat32,
                              value.shape[2]));
  }
  if (op.Flag("drops")) {
    wanted.push_back(PerQuery(op, DType::kInt64, 1));
    wanted.push_back(scalar);
  }
  for (const TensorType& type : more(op)) wanted.push_back(type);
  op.Require(op.count() == ForwardCount(op) + more(op).size() && op.count() == wanted.size(),
             "with these attributes it takes ", wanted.size(), " operands, but got ", op.count());
  for (size_t i = 0; i < wanted.size(); ++i) {
    op.Require(!op.type(i).is_number() && op.type(i).dtype == wanted[i].dtype &&
                   MayEqual(op.type(i).shape, wanted[i].shape),
               "operand ", i, " must be ", wanted[i], ", but is ", op.type(i));
  }
}

// The operands in float32, with every head's own keys and values, for formulas that store the
// scores.
struct Reference {
  explicit Reference(const Call& c)
      : call(c),
        query(Widen(c.input(kQuery))),
        key(ForAllHeads(c.input(kKey))),
        value(ForAllHeads(c.input(kValue))),
        scale(c.input(kScale)),
        mask(c.Flag("masked") ? c.input(kMask) : c.builder().Constant(0)) {}

  Value ForAllHeads(Value x) const { return RepeatHeads(Widen(x), call.type(kQuery).shape[1]); }
  Value ToSharedHeads(Value x) const {
    const Size heads = call.type(kKey).shape[1];
    if (x.size(1) == heads) return x;
    return Sum(Reshape(x, {x.size(0), heads, FloorDiv(x.size(1), heads), x.size(2), x.size(3)}),
               {2}, Reduced::kDrop);
  }

  Value Products() const { return Matmul(query, Transposed(key)); }
  Value Weights() const { return AttentionWeights(Products(), scale, mask, call.Flag("causal")); }
  Value Dropped(Value x) const {
    if (!call.Flag("drops")) return x;
    const size_t end = ForwardCount(call);
    return x * DropoutFactors(call.input(end - 2), call.input(end - 1), key.size(2));
  }

  // Those of query, key, value and mask. Without `deltas`, they are computed from the weights.
  Values Gradients(Value grad, Value deltas = {}) const {
    const Value weights = Weights();
    const Value of_weights = Dropped(Matmul(Widen(grad), Transposed(value)));
    const Value slopes =
        weights * (of_weights - (deltas ? deltas : Sum(weights * of_weights, {3})));
    return {Matmul(slopes, key) * scale, ToSharedHeads(Matmul(Transposed(slopes), query)) * scale,
            ToSharedHeads(Matmul(Transposed(Dropped(weights)), Widen(grad))), slopes};
  }

  const Call& call;
  Value query, key, value, scale, mask;
};

// The samples become more of the batch.
Values BatchAttention(const Batched& b) {
  Values operands;
  for (size_t i = 0; i < b.count(); ++i) {
    const Shape& shape = b.sample().type(i).shape;
    operands.push_back(shape.empty() ? b.input(i)
                                     : Reshape(b.Expanded(i), {b.size() * shape[0], shape[1],
                                                               shape[2], shape[3]}));
  }
  Values results = b.builder().Apply(b.op(), operands, b.attrs());
  const Types types = Infer(b.sample());
  for (size_t i = 0; i < results.size(); ++i)
    results[i] = Reshape(results[i], b.OfAll(types[i].shape));
  return results;
}

Values ExpandAttention(const Call& c) {
  const Reference reference(c);
  const TensorType statistics = PerQuery(c, DType::kFloat32, 2);
  const Value output =
      Cast(Matmul(reference.Dropped(reference.Weights()), reference.value), c.type(kQuery).dtype);
  if (reference.key.size(2) == 0) return {output, Full(c.builder(), statistics, 0)};
  const Value scores =
      MaskedScores(reference.Products(), reference.scale, reference.mask, c.Flag("causal"));
  const Value greatest = Amax(scores, {3});
  const Value both = Where(Eq(Iota(scores, 2), 0), greatest, 1 / Sum(Exp(scores - greatest), {3}));
  return {output, Where(Eq(greatest, -std::numeric_limits<double>::infinity()), 0, both)};
}

Values AttentionGradient(const Backward& b) {
  const bool needs_mask = b.Flag("masked") && b.needs(kMask);
  Values found;
  if (b.is_differentiated()) {
    found = Reference(b).Gradients(b.grad());
  } else {
    Values operands = b.inputs();
    for (const Value more : {b.grad(), b.output(1), Sum(Widen(b.grad()) * Widen(b.output()), {3})})
      operands.push_back(more);
    Attrs attrs = b.attrs();
    attrs.emplace_back(needs_mask);
    found = b.builder().Apply(kBlockedAttentionGradient, operands, attrs);
  }
  Values grads = {found[kQuery], found[kKey], found[kValue], Value(),
                  needs_mask ? found.back() : Value()};
  grads.resize(std::min(grads.size(), b.count()));
  for (size_t i = 0; i < grads.size(); ++i) {
    if (!b.needs(i)) grads[i] = {};
  }
  return grads;
}

Types InferGradient(const Signature& op) {
  CheckOperands(op, [](const Signature& it) {
    return Types{OutputType(it), PerQuery(it, DType::kFloat32, 2),
                 PerQuery(it, DType::kFloat32, 1)};
  });
  Types types = {op.type(kQuery), op.type(kKey), op.type(kValue)};
  if (!op.Flag("mask_gradient")) return types;
  op.Require(op.Flag("masked") && IsFloat(op.type(kMask).dtype),
             "only a floating-point mask has a gradient");
  types.push_back(op.type(kMask));
  return types;
}

// The gradient is linear in that of the output and in the deltas. This transposes that map, which
// is all that forward derivatives need. Second derivatives use the reference formulas instead.
Values TransposeGradient(const Backward& b) {
  const size_t first = ForwardCount(b);
  for (size_t i = 0; i < first; ++i)
    b.Require(!b.needs(i), "it is differentiable only under create_graph");
  const Reference r(b);
  const Value weights = r.Weights();
  Value scores = (Matmul(Widen(b.grad(kQuery)), Transposed(r.key)) +
                  Matmul(r.query, Transposed(r.ForAllHeads(b.grad(kKey))))) *
                 r.scale;
  if (b.Flag("mask_gradient")) scores = scores + Widen(b.grad(3));
  Values grads(b.count());
  grads[first] = Matmul(r.Dropped(weights * scores), r.value) +
                 Matmul(r.Dropped(weights), r.ForAllHeads(b.grad(kValue)));
  grads[first + 2] = -Sum(weights * scores, {3});
  return grads;
}

}  // namespace

const OpDef& kBlockedAttention = Define({
    .name = "blocked_attention",
    .kind = OpKind::kLibrary,
    .operands = {4, 7},
    .attrs = {{"causal"}, {"masked"}, {"drops"}},
    .infer =
        [](const Signature& op) {
          CheckOperands(op, [](const Signature&) { return Types{}; });
          return Types{OutputType(op), PerQuery(op, DType::kFloat32, 2)};
        },
    .expand = ExpandAttention,
    .gradient = AttentionGradient,
    .batch = BatchAttention,
});

const OpDef& kBlockedAttentionGradient = Define({
    .name = "blocked_attention_gradient",
    .kind = OpKind::kLibrary,
    .operands = {7, 10},
    .attrs = {{"causal"}, {"masked"}, {"drops"}, {"mask_gradient"}},
    .infer = InferGradient,
    .expand =
        [](const Call& c) {
          const Types types = InferGradient(c);
          Values grads = Reference(c).Gradients(c.input(c.count() - 3), c.input(c.count() - 1));
          grads.resize(types.size());
          for (size_t i = 0; i < types.size(); ++i) grads[i] = Cast(grads[i], types[i].dtype);
          return grads;
        },
    .differentiable_results = Arity::kMany,
    .gradient = TransposeGradient,
    .batch = BatchAttention,
});

}  // namespace lamina::ir
