#include "ir/ops/batching.h"

#include <utility>

#include "ir/ops/elementwise.h"
#include "ir/ops/gather.h"
#include "ir/ops/reductions.h"
#include "ir/ops/views.h"

namespace lamina::ir {
namespace {

Values AllExpanded(const Batched& b) {
  Values operands;
  for (size_t i = 0; i < b.count(); ++i) operands.push_back(b.Expanded(i));
  return operands;
}

// Whether an attribute names the dimensions that the op works on, and those of all its tensors.
bool NamesItsDims(const Signature& op) {
  const auto is_other_tensor = [&](size_t i) { return i > 0 && !op.type(i).is_number(); };
  const bool reduces = FindAttr(op.op(), AttrRole::kReducedDims).has_value();
  if (!reduces && !(FindAttr(op.op(), AttrRole::kLaneDim) && op.type(0).rank() > 0)) return false;
  for (size_t i = 0; i < op.count(); ++i) {
    if (is_other_tensor(i) && (reduces || op.type(i).rank() != op.type(0).rank())) return false;
  }
  return true;
}

Values BatchAlongNamedDims(const Batched& b) {
  Attrs attrs = b.attrs();
  if (const std::optional<size_t> lane = FindAttr(b.op(), AttrRole::kLaneDim)) {
    attrs[*lane] = WrapDim(std::get<int64_t>(attrs[*lane]), b.sample().type(0).rank()) + 1;
  } else if (const std::optional<size_t> reduced = FindAttr(b.op(), AttrRole::kReducedDims)) {
    Dims dims = ReducedDims(b.sample());
    for (int64_t& dim : dims) ++dim;
    attrs[*reduced] = dims;
  }
  return b.builder().Apply(b.op(), AllExpanded(b), attrs);
}

int64_t BroadcastRank(const Signature& op) {
  int64_t rank = 0;
  for (const TensorType* type : op.types()) rank = std::max(rank, type->rank());
  return rank;
}

Values BatchElementwise(const Batched& b) {
  const auto promoted = std::span(b.sample().types()).subspan(b.op().conditions);
  Values operands;
  for (size_t i = 0; i < b.count(); ++i) {
    operands.push_back(b.Aligned(i, BroadcastRank(b.sample())));
    // With a dimension, a 0-d operand would have more say in the result's dtype.
    if (b.is_batched(i) && b.sample().type(i).rank() == 0 &&
        std::cmp_greater_equal(i, b.op().conditions)) {
      operands.back() = Cast(operands.back(), Promote(promoted));
    }
  }
  return b.builder().Apply(b.op(), operands, b.attrs());
}

Values BatchCheck(const Batched& b) {
  const int64_t rank = b.sample().type(0).rank();
  return b.builder().Apply(b.op(), {b.Expanded(0), b.Aligned(1, rank), b.Aligned(2, rank)},
                           b.attrs());
}

Values BatchViewUpdate(const Batched& b) {
  const ViewMap map = ViewMap::FromAttrs(b);
  ViewMap batched{.offsets = map.offsets};
  batched.offsets.insert(batched.offsets.begin(), 0);
  batched.Append(b.size(), 0, 1);
  for (size_t dim = 0; dim < map.sizes.size(); ++dim) {
    const int64_t axis = map.axes[dim];
    batched.Append(map.sizes[dim], axis == ViewMap::kNoAxis ? axis : axis + 1, map.steps[dim]);
  }
  return {ViewUpdate(b.Expanded(0), b.Expanded(1), batched)};
}

// The `axes` of a gather or scatter whose space has gained a first dimension.
Dims ShiftedAxes(const Batched& b, bool table_has_it) {
  Dims axes = table_has_it ? Dims{0} : Dims{};
  for (const int64_t axis : b.Ints("axes")) axes.push_back(axis == kIndexed ? axis : axis + 1);
  return axes;
}

Values BatchGather(const Batched& b) {
  const Shape& space = b.Sizes("shape");
  Values indices;
  for (size_t i = 1; i < b.count(); ++i) indices.push_back(b.Aligned(i, std::ssize(space)));
  return {Gather(b.input(0), ShiftedAxes(b, b.is_batched(0)), indices, b.OfAll(space))};
}

Values BatchScatter(const Batched& b) {
  Values indices;
  for (size_t i = 2; i < b.count(); ++i) indices.push_back(b.Aligned(i, b.sample().type(1).rank()));
  const auto scatter = b.Flag("accumulate") ? ScatterAdd : Scatter;
  return {scatter(b.Expanded(0), b.Expanded(1), ShiftedAxes(b, true), indices)};
}

Values OneSampleAtATime(const Batched& b) {
  std::vector<Values> parts;
  for (int64_t sample = 0; sample < b.size(); ++sample) {
    Values operands = b.inputs();
    for (size_t i = 0; i < b.count(); ++i) {
      if (b.is_batched(i)) operands[i] = Squeeze(Slice(operands[i], 0, sample, 1), {0});
    }
    const Values results = b.builder().Apply(b.op(), operands, b.attrs());
    parts.resize(results.size());
    for (size_t i = 0; i < results.size(); ++i) parts[i].push_back(Unsqueeze(results[i], {0}));
  }
  Values results;
  for (const Values& samples : parts) results.push_back(Apply(kCat, samples, {0}));
  return results;
}

}  // namespace

Value Batched::Expanded(size_t operand) const {
  if (is_batched(operand) || type(operand).is_number()) return input(operand);
  return BroadcastTo(input(operand), OfAll(type(operand).shape));
}

Value Batched::Aligned(size_t operand, int64_t rank) const {
  if (!is_batched(operand)) return input(operand);
  return Unsqueeze(input(operand), DimRange(1, 1 + rank - sample_.type(operand).rank()));
}

Shape Batched::OfAll(Shape shape) const {
  shape.insert(shape.begin(), size_);
  return shape;
}

Values BatchAsLeadingDim(const Batched& b) {
  return b.builder().Apply(b.op(), AllExpanded(b), b.attrs());
}

bool RunsAsParts(const Signature& sample) {
  const OpDef& op = sample.op();
  return op.kind == OpKind::kComposite && op.batch == nullptr && !NamesItsDims(sample);
}

Values ApplyBatched(const Batched& b) {
  const OpDef& op = b.op();
  b.Require(op.updates.empty(), "vmap cannot batch an op that writes to its operands");
  if (op.batch != nullptr) return op.batch(b);
  if (NamesItsDims(b.sample())) return BatchAlongNamedDims(b);
  switch (op.kind) {
    case OpKind::kElementwise:
      return BatchElementwise(b);
    case OpKind::kCheck:
      return BatchCheck(b);
    case OpKind::kViewUpdate:
      return BatchViewUpdate(b);
    case OpKind::kGather:
      return BatchGather(b);
    case OpKind::kScatter:
      return BatchScatter(b);
    case OpKind::kTransfer:
      return BatchAsLeadingDim(b);
    case OpKind::kHost:
      return OneSampleAtATime(b);
    default:
      Fail(ErrorKind::kNotImplemented, "vmap: ", op.name, " has no batching rule");
  }
}

}  // namespace lamina::ir
