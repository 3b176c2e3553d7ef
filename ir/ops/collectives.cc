// Exchanges between the ranks of a group; runtime/collective.h gives the shapes. Each takes a
// tensor and, optionally, the step of training as a number. Its first attributes are the group's id
// and the `label` by which errors name the call. None passes gradients on.
#include "ir/ops/collectives.h"

#include <numeric>

namespace lamina::ir {
namespace {

const TensorType& Input(const Signature& op) {
  op.Require(!op.type(0).is_number(), "takes a tensor, but got a number");
  op.Require(op.count() == 1 || op.type(1) == TensorType::OfNumber(DType::kInt64),
             "the step must be an int, but got ", op.type(op.count() - 1));
  return op.type(0);
}

const TensorType& ReducibleInput(const Signature& op) {
  const std::string& reduction = op.Text("reduction");
  op.Require(std::ranges::find(kReductionNames, reduction) != kReductionNames.end(),
             "the reduction must be one of ", Join(kReductionNames), ", but got ", reduction);
  op.Require(!IsFloat8(Input(op).dtype), "cannot reduce ", Input(op).dtype,
             "; cast to a wider type");
  op.Require(!IsFloat(Input(op).dtype) || !reduction.starts_with("bitwise"), reduction,
             " needs integers or bools, but got ", op.type(0));
  return op.type(0);
}

Types LikeInput(const Signature& op) { return {Input(op)}; }

Size Total(const Shape& counts) { return std::accumulate(counts.begin(), counts.end(), Size(0)); }

const OpDef& DefineCollective(std::string_view name, std::vector<AttrSpec> attrs,
                              Types (*infer)(const Signature&)) {
  attrs.insert(attrs.begin(), {{"group"}, {"label", AttrKind::kText}});
  return Define({.name = name,
                 .kind = OpKind::kCollective,
                 .operands = {1, 2},
                 .attrs = std::move(attrs),
                 .has_effect = true,
                 .infer = infer});
}

}  // namespace

const OpDef& kAllReduce =
    DefineCollective("all_reduce", {{"reduction", AttrKind::kText}},
                     [](const Signature& op) { return Types{ReducibleInput(op)}; });

const OpDef& kBroadcastFrom = DefineCollective("broadcast_from", {{"peer"}}, LikeInput);

const OpDef& kAllGather = DefineCollective("all_gather", {{"ranks"}}, [](const Signature& op) {
  op.Require(op.Int("ranks") > 0, "needs at least one rank, but got ", op.Int("ranks"));
  Shape shape = Input(op).shape;
  shape.insert(shape.begin(), op.Int("ranks"));
  return Types{Input(op).With(shape)};
});

const OpDef& kReduceScatter =
    DefineCollective("reduce_scatter", {{"reduction", AttrKind::kText}}, [](const Signature& op) {
      Shape shape = ReducibleInput(op).shape;
      op.Require(!shape.empty(), "needs a dimension of ranks, but got ", op.type(0));
      shape.erase(shape.begin());
      return Types{Input(op).With(shape)};
    });

const OpDef& kAllToAll = DefineCollective(
    "all_to_all", {{"send_counts", AttrKind::kSizes}, {"receive_counts", AttrKind::kSizes}},
    [](const Signature& op) {
      const Shape sent = {Total(op.Sizes("send_counts"))};
      op.Require(MayEqual(Input(op).shape, sent), "sends ", sent[0], " elements, but got ",
                 op.type(0));
      return Types{Input(op).With(Shape{Total(op.Sizes("receive_counts"))})};
    });

const OpDef& kSend = DefineCollective("send", {{"peer"}, {"tag"}}, [](const Signature& op) {
  return Types{Input(op).With(Shape{0})};
});

const OpDef& kReceive = DefineCollective("receive", {{"peer"}, {"tag"}}, LikeInput);

}  // namespace lamina::ir
