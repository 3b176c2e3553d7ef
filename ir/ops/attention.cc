// Scaled dot-product attention. A mask is bool (true takes part), or floating point (added to the
// scores), or a number if there is none.
#include "ir/ops/attention.h"

#include <limits>

#include "ir/ops/creation.h"
#include "ir/ops/elementwise.h"
#include "ir/ops/gather.h"
#include "ir/ops/library.h"
#include "ir/ops/random.h"
#include "ir/ops/reductions.h"
#include "ir/ops/softmax.h"
#include "ir/ops/views.h"

namespace lamina::ir {
namespace {

constexpr double kExcluded = -std::numeric_limits<double>::infinity();

void CheckMask(const Signature& op, const TensorType& mask, const Shape& scores) {
  op.Require(mask.is_number() || (!IsInteger(mask.dtype) && BroadcastsTo(mask.shape, scores)),
             "the mask must be bool or floating point and broadcast to ", scores, ", but got ",
             mask);
}

// (gradient, weights, scale)
const OpDef& kAttentionWeightsGradient = Define({
    .name = "attention_weights_gradient",
    .operands = 3,
    .expand =
        [](const Call& c) {
          const Value grad = SoftmaxPullback(c.input(0), c.input(1), {-1});
          return Values{Cast(grad * c.input(2), c.type(0).dtype)};
        },
});

// (scores [..., queries, keys], scale, mask) {causal}. A query that may see no key gets zeros.
const OpDef& kAttentionWeights = Define({
    .name = "attention_weights",
    .operands = 3,
    .attrs = {{"causal"}},
    .infer =
        [](const Signature& op) {
          const TensorType& scores = op.type(0);
          op.Require(IsFloat(scores.dtype) && scores.rank() >= 2 && op.type(1).is_number(),
                     "takes floating-point scores and a number, but got ", scores, " and ",
                     op.type(1));
          CheckMask(op, op.type(2), scores.shape);
          return Types{scores};
        },
    .expand =
        [](const Call& c) {
          if (c.type(0).is_empty()) return Values{ZerosLike(c.input(0))};
          const Value scores = MaskedScores(c.input(0), c.input(1), c.input(2), c.Flag("causal"));
          const Value max = Amax(scores, {-1});
          const Value sees_nothing = Eq(max, kExcluded);
          const Value powers = Exp(scores - Where(sees_nothing, 0, max));
          const Value scale = Where(sees_nothing, 0, 1 / Sum(powers, {-1}));
          return Values{Cast(powers * scale, c.type(0).dtype)};
        },
    .gradient =
        [](const Backward& b) {
          const auto scaled_by = [&](Value scale) {
            return Apply(kAttentionWeightsGradient, {b.grad(), b.output(), scale});
          };
          return b.Each([&] { return scaled_by(b.input(1)); }, [] { return Value(); },
                        [&] { return scaled_by(b.builder().Constant(1)); });
        },
});

void CheckAttention(const Signature& op) {
  const TensorType& query = op.type(0);
  const TensorType& key = op.type(1);
  const TensorType& value = op.type(2);
  op.Require(IsFloat(query.dtype) && key.dtype == query.dtype && value.dtype == query.dtype,
             "query, key and value must have one floating-point dtype, but got ", query, ", ", key,
             " and ", value);
  op.Require(query.rank() >= 2 && key.rank() >= 2 && value.rank() >= 2 &&
                 MayEqual(query.shape.back(), key.shape.back()) &&
                 MayEqual(key.shape[key.rank() - 2], value.shape[value.rank() - 2]),
             "query, key and value must be [..., L, E], [..., S, E] and [..., S, V], but got ",
             query, ", ", key, " and ", value);
}

// (query, key, value, scale, mask, [dropout's factor for each weight]) {causal}. Scores stay wide:
// rounding one to bf16 would change its weight by several percent.
const OpDef& kAttention = Define({
    .name = "attention",
    .operands = {5, 6},
    .attrs = {{"causal"}},
    .autocast = Autocast::kToHalf,
    .expand =
        [](const Call& c) {
          CheckAttention(c);
          const Value key = Widen(c.input(1));
          const Value scores =
              Matmul(Widen(c.input(0)), Transpose(key, key.rank() - 2, key.rank() - 1));
          Value weights = Apply(kAttentionWeights, {scores, c.input(3), c.input(4)}, c.attrs());
          if (c.input(5)) weights = weights * c.input(5);
          return Values{Cast(Matmul(weights, Widen(c.input(2))), c.type(0).dtype)};
        },
});

Shape Leading(Value x) { return {x.shape().begin(), x.shape().end() - 2}; }

Size HeadsOf(Value x) { return x.rank() > 2 ? x.size(-3) : 1; }

// `x` with four dimensions: those of `batch` but the last as one, and then its own heads.
Value WithOneBatchDim(Value x, const Shape& batch) {
  if (x.rank() < 3) x = Unsqueeze(x, DimRange(0, 3 - x.rank()));
  Shape shape(batch.begin(), batch.end() - (batch.empty() ? 0 : 1));
  const Size count = Product(shape);
  shape.append(x.shape().end() - 3, x.shape().end());
  return Reshape(BroadcastTo(x, shape), {count, x.size(-3), x.size(-2), x.size(-1)});
}

bool SuitsBlocks(const Call& c) {
  const auto fits = [](const TensorType* type) {
    return type->is_number() ||
           (!type->is_empty() &&
            (type->dtype == DType::kBool ||
             (ComputeType(type->dtype) == DType::kFloat32 && !IsFloat8(type->dtype))));
  };
  return !c.device().value_or(Device{}).is_cuda() && std::ranges::all_of(c.types(), fits);
}

Values ExpandScaledDotProduct(const Call& c) {
  CheckAttention(c);
  const Value query = c.input(0);
  const Value mask = c.input(4);
  const auto with_all_heads = [&](Value x) {
    return c.Flag("grouped") ? RepeatHeads(x, HeadsOf(query)) : x;
  };
  const auto batch_with = [&](const Shape& others, Value x) {
    Shape own = Leading(x);
    if (c.Flag("grouped")) {
      c.Require(
          std::min(query.rank(), x.rank()) > 2 && HeadsOf(x) != 0 &&
              MayEqual(FloorDiv(HeadsOf(query), HeadsOf(x)) * HeadsOf(x), HeadsOf(query)),
          "with enable_gqa, the heads of key and value must divide those of the query, but got ",
          x.shape(), " for ", query.shape());
      own.back() = HeadsOf(query);
    }
    const std::optional<Shape> batch = Broadcast(others, own);
    c.Require(batch.has_value(), "batch sizes must be equal or 1, but got ", query.type(), " and ",
              x.type());
    return batch.value_or(Shape{});
  };
  Shape scores = batch_with(Leading(query), c.input(1));
  const Shape batch = batch_with(scores, c.input(2));
  scores.push_back(query.size(-2));
  scores.push_back(c.input(1).size(-2));
  CheckMask(c, mask.type(), scores);

  const TensorType scalar = {DType::kFloat32, {}, c.device()};
  Value seeds;
  if (c.input(5)) {
    TensorType type = scalar.With(scores);
    type.shape.back() = 1;
    seeds = RandomBits({c.input(5), c.input(6)}, type);
  }
  if (!SuitsBlocks(c)) {
    Values operands = {query, with_all_heads(c.input(1)), with_all_heads(c.input(2)), c.input(3),
                       mask};
    if (seeds) {
      const TensorType wide = scalar.With(ComputeType(query.dtype()));
      operands.push_back(DropoutFactors(seeds, ConvertTo(c.input(7), wide), scores.back()));
    }
    return {Apply(kAttention, operands, {c.Flag("causal")})};
  }

  const Size heads = batch.empty() ? 1 : batch.back();
  const auto for_each_query = [&](Value x, Size length) {
    x = WithOneBatchDim(x, batch);
    return BroadcastTo(x, {x.size(0), heads, query.size(-2), length});
  };
  Values operands = {for_each_query(query, query.size(-1))};
  const bool share_heads = HeadsOf(c.input(1)) == HeadsOf(c.input(2));
  for (const Value x : {c.input(1), c.input(2)})
    operands.push_back(share_heads ? WithOneBatchDim(x, batch)
                                   : RepeatHeads(WithOneBatchDim(x, batch), heads));
  operands.push_back(ConvertTo(c.input(3), scalar));
  if (!mask.type().is_number()) operands.push_back(for_each_query(mask, scores.back()));
  if (seeds) {
    operands.push_back(for_each_query(seeds, 1));
    operands.push_back(ConvertTo(c.input(7), scalar));
  }
  const Value output =
      Apply(kBlockedAttention, operands,
            {c.Flag("causal"), !mask.type().is_number(), static_cast<bool>(seeds)});
  Shape shape = batch;
  shape.append(output.shape().end() - 2, output.shape().end());
  return {Reshape(output, shape)};
}

// (query, key, value, scale, mask, [dropout's seed, offset and probability]) {causal, grouped}
const OpDef& kScaledDotProductAttention = Define({
    .name = "scaled_dot_product_attention",
    .operands = {5, 8},
    .attrs = {{"causal"}, {"grouped"}},
    .autocast = Autocast::kToHalf,
    .expand =
        [](const Call& c) {
          c.Require(c.count() == 5 || c.count() == 8, "takes 5 or 8 operands, but got ", c.count());
          return ExpandScaledDotProduct(c);
        },
});

}  // namespace

Value MaskedScores(Value scores, Value scale, Value mask, bool is_causal) {
  scores = Widen(scores) * scale;
  if (!mask.type().is_number()) {
    scores = mask.dtype() == DType::kBool ? Where(mask, scores, kExcluded)
                                          : scores + Cast(mask, scores.dtype());
  }
  if (!is_causal) return scores;
  const Value query = Iota(scores, scores.size(-2), 0, 2);
  const Value key = Iota(scores, scores.size(-1), 1, 2);
  return Where(key <= query, scores, kExcluded);
}

Value AttentionWeights(Value scores, Value scale, Value mask, bool is_causal) {
  if (scale.type().is_number()) return Apply(kAttentionWeights, {scores, scale, mask}, {is_causal});
  return AttentionWeights(scores * scale, scores.builder().Constant(1), mask, is_causal);
}

// The hash is Wellons's "lowbias32", less its last shift.
Value DropoutFactors(Value seeds, Value probability, Size keys) {
  constexpr int64_t kWord = 0xffffffff;
  Value bits = (seeds + (((seeds >> 32) | 1) * Iota(seeds, keys))) & kWord;
  bits = ((bits ^ (bits >> 16)) * 0x7feb352d) & kWord;
  bits = ((bits ^ (bits >> 15)) * int64_t{0x846ca68b}) & kWord;
  const Value threshold = Cast(Cast(probability, DType::kFloat32) * (1 << 24), DType::kInt64);
  return Where((bits >> 8) >= threshold, Where(probability < 1, 1 / (1 - probability), 0), 0);
}

Value RepeatHeads(Value x, Size heads) {
  if (x.size(-3) == heads) return x;
  const int64_t dim = x.rank() - 3;
  Shape shape = x.shape();
  shape[dim] = heads;
  const Value head =
      Quotient(Iota(x, heads, 0, 3), SizeValue(x, Max(FloorDiv(heads, x.size(dim)), 1)));
  return Gather(x, IndexedAlong(dim, x.rank()), {head}, shape);
}

}  // namespace lamina::ir
