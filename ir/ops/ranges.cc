#include "ir/ops/ranges.h"

#include <algorithm>
#include <array>

#include "ir/ops/host_array.h"

namespace lamina::ir {
namespace {

using Wide = __int128;

constexpr ValueRange kFalse = {0, 0};
constexpr ValueRange kTrue = {1, 1};

ValueRange Hull(ValueRange a, ValueRange b) {
  return {std::min(a.least, b.least), std::max(a.most, b.most)};
}

// The range that holds these values, unless one of them wraps around.
ValueRange Spanning(std::initializer_list<Wide> values, DType dtype) {
  const auto [least, most] = std::minmax(values);
  const ValueRange all = ValueRange::Of(dtype);
  if (least < all.least || most > all.most) return all;
  return {static_cast<int64_t>(least), static_cast<int64_t>(most)};
}

ValueRange Truth(bool always, bool never) { return {always ? 1 : 0, never ? 0 : 1}; }
ValueRange Not(ValueRange a) { return {1 - a.most, 1 - a.least}; }

ValueRange Equal(ValueRange a, ValueRange b) {
  return Truth(a == b && a.least == a.most, a.most < b.least || b.most < a.least);
}

// For a node whose operands are integers or bools.
ValueRange Compute(const ScalarNode& node, ValueRange a, ValueRange b) {
  const DType dtype = node.dtype;
  const Wide least = a.least;
  const Wide most = a.most;
  switch (node.op) {
    case ScalarOp::kCast:
      return dtype == DType::kBool ? Not(Equal(a, kFalse)) : Spanning({least, most}, dtype);
    case ScalarOp::kAdd:
      return Spanning({least + b.least, most + b.most}, dtype);
    case ScalarOp::kSub:
      return Spanning({least - b.most, most - b.least}, dtype);
    case ScalarOp::kMul:
      return Spanning({least * b.least, least * b.most, most * b.least, most * b.most}, dtype);
    case ScalarOp::kDiv:
      if (b.least <= 0) break;
      return Spanning({least / b.least, least / b.most, most / b.least, most / b.most}, dtype);
    case ScalarOp::kRem:
      if (b.least <= 0) break;
      return {std::clamp<int64_t>(a.least, 1 - b.most, 0),
              std::clamp<int64_t>(a.most, 0, b.most - 1)};
    case ScalarOp::kNeg:
      return Spanning({-least, -most}, dtype);
    case ScalarOp::kAbs:
      return Spanning({std::max({least, -most, Wide{0}}), std::max(-least, most)}, dtype);
    case ScalarOp::kMin:
      return {std::min(a.least, b.least), std::min(a.most, b.most)};
    case ScalarOp::kMax:
      return {std::max(a.least, b.least), std::max(a.most, b.most)};
    case ScalarOp::kEq:
      return Equal(a, b);
    case ScalarOp::kNe:
      return Not(Equal(a, b));
    case ScalarOp::kLt:
      return Truth(a.most < b.least, a.least >= b.most);
    case ScalarOp::kLe:
      return Truth(a.most <= b.least, a.least > b.most);
    case ScalarOp::kAnd:
      if (dtype == DType::kBool) return {a.least & b.least, a.most & b.most};
      if (a.least < 0 && b.least < 0) break;
      return {0, std::min(a.least < 0 ? b.most : a.most, b.least < 0 ? a.most : b.most)};
    case ScalarOp::kOr:
      if (dtype != DType::kBool) break;
      return {a.least | b.least, a.most | b.most};
    case ScalarOp::kNot:
      return dtype == DType::kBool ? Not(a) : ValueRange::Of(dtype);
    default:
      break;
  }
  return ValueRange::Of(dtype);
}

// Follows ranges through the formula of an elementwise op.
class Formula {
 public:
  Formula(const Signature& signature, DType result, std::span<const ValueRange> operands)
      : operands_(operands) {
    std::vector<Scalar> loads;
    for (const TensorType* type : signature.types()) {
      loads.push_back(program_.Add(
          {.op = ScalarOp::kLoad, .dtype = type->dtype, .immediate = std::ssize(loads)}));
    }
    result_ = ComputeElement(signature, result, loads).id();
  }

  // `ranges` are those of the first few nodes.
  ValueRange Evaluate(std::vector<ValueRange> ranges = {}, bool may_split = true) const {
    while (std::ssize(ranges) <= result_) {
      const ScalarNode& node = program_.nodes()[ranges.size()];
      const ValueRange range = ranges.emplace_back(RangeOf(node, ranges));
      // A floored remainder corrects the negative ones, which shows only if they are kept apart.
      if (may_split && node.op == ScalarOp::kRem && range.least < 0 && range.most >= 0) {
        ranges.back() = {range.least, -1};
        const ValueRange negative = Evaluate(ranges, false);
        ranges.back() = {0, range.most};
        return Hull(negative, Evaluate(ranges, false));
      }
    }
    return ranges[result_];
  }

 private:
  ValueRange RangeOf(const ScalarNode& node, const std::vector<ValueRange>& ranges) const {
    if (!ValueRange::Tracks(node.dtype)) return ValueRange::Of(node.dtype);
    if (node.op == ScalarOp::kConstant) return ValueRange::Of(node.constant());
    if (node.op == ScalarOp::kLoad) return operands_[node.immediate];
    std::array<ValueRange, 3> in;
    for (size_t i = 0; i < in.size() && node.operands[i] != kNoNode; ++i) {
      if (!ValueRange::Tracks(program_.nodes()[node.operands[i]].dtype))
        return ValueRange::Of(node.dtype);
      in[i] = ranges[node.operands[i]];
    }
    if (node.op != ScalarOp::kSelect) return Compute(node, in[0], in[1]);
    if (in[0] == kFalse) return in[2];
    return in[0] == kTrue ? in[1] : Hull(in[1], in[2]);
  }

  std::span<const ValueRange> operands_;
  ScalarProgram program_;
  NodeId result_ = kNoNode;
};

ValueRange PrimitiveRange(const Signature& op, std::span<const ValueRange> in,
                          const TensorType& result) {
  const ValueRange any = ValueRange::Of(result.dtype);
  if (!ValueRange::Tracks(result.dtype) || result.is_empty()) return any;
  const auto positions = [](Size count) { return ValueRange{0, count.value() - 1}; };
  switch (op.op().kind) {
    case OpKind::kElementwise:
      if (std::ranges::any_of(op.types(), IsComplex, &TensorType::dtype)) return any;
      return Formula(op, result.dtype, in).Evaluate();
    case OpKind::kReduce: {
      const Reduction reduction = op.op().reduction;
      const bool selects = reduction == Reduction::kMin || reduction == Reduction::kMax;
      return selects && !op.type(0).is_empty() ? in[0] : any;
    }
    case OpKind::kView:
    case OpKind::kReshape:
    case OpKind::kGather:
      return in[0];
    case OpKind::kTransfer:
      return op.count() == 1 ? in[0] : any;
    case OpKind::kViewUpdate:
      return Hull(in[0], in[1]);
    case OpKind::kScatter:
      return op.Flag("accumulate") ? any : Hull(in[0], in[1]);
    case OpKind::kSort:
      return positions(op.type(0).shape[LaneDim(op)]);
    case OpKind::kIota:
      return positions(result.shape[op.Int("dim")]);
    case OpKind::kSize:
      return ValueRange::Of(op.Sizes("value").front().value());
    default:
      return any;
  }
}

// Expands composites all the way, and gives each value a range.
class RangeBuilder : public Builder {
 public:
  Value Add(TensorType type, ValueRange range) {
    ranges_.push_back(range);
    return NewValue(std::move(type));
  }

  Value Constant(Number value) override {
    return Add(TensorType::OfNumber(value.dtype()), ValueRange::Of(value));
  }

  Values Apply(const OpDef& op, const Values& operands, const Attrs& attrs) override {
    const Call call(*this, op, operands, attrs);
    if (op.kind == OpKind::kComposite) return op.expand(call);
    SmallVector<ValueRange> in;
    for (const Value operand : operands) in.push_back(RangeOf(operand));
    checks_hold_ &= op.kind != OpKind::kHost && (op.kind != OpKind::kCheck || in[0] == kTrue);
    Values results;
    for (const TensorType& type : Infer(call))
      results.push_back(Add(type, PrimitiveRange(call, in, type)));
    return results;
  }

  ValueRange RangeOf(Value value) const { return ranges_[value.id()]; }
  bool checks_hold() const { return checks_hold_; }

 private:
  std::vector<ValueRange> ranges_;
  bool checks_hold_ = true;
};

}  // namespace

ValueRange ValueRange::Of(DType dtype) {
  if (!ValueRange::Tracks(dtype)) return Of(DType::kInt64);
  return {Lowest(dtype).ToInt(), Highest(dtype).ToInt()};
}

ValueRange ValueRange::Of(Number number) {
  return Tracks(number.dtype()) ? ValueRange{number.ToInt(), number.ToInt()} : Of(number.dtype());
}

RangeFacts PropagateRanges(const Signature& signature, std::span<const ValueRange> operands) {
  RangeBuilder builder;
  Values inputs;
  for (size_t i = 0; i < operands.size(); ++i)
    inputs.push_back(builder.Add(signature.type(i), operands[i]));
  RangeFacts facts;
  for (const Value result : builder.Apply(signature.op(), inputs, signature.attrs()))
    facts.results.push_back(builder.RangeOf(result));
  facts.checks_hold = builder.checks_hold();
  return facts;
}

}  // namespace lamina::ir
