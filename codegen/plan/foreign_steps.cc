#include "codegen/plan/foreign_steps.h"

#include <deque>
#include <utility>

#include "ir/ops/attention.h"
#include "ir/ops/collectives.h"
#include "ir/ops/library.h"

namespace lamina::codegen {
namespace {

// Pairs may have any strides, but the parts of a complex element lie side by side.
class ComplexCopy {
 public:
  explicit ComplexCopy(const HostArray& pairs) : pairs_(pairs), dense_(pairs) {
    int64_t count = 1;
    for (size_t dim = pairs.sizes.size(); dim-- > 0;)
      dense_.strides[dim] = std::exchange(count, count * pairs.sizes[dim]);
    memory_.resize(count * ItemSize(pairs.dtype));
    dense_.data = memory_.data();
  }

  void Read() const { CopyElements(dense_, pairs_); }
  void Write() const { CopyElements(pairs_, dense_); }
  HostArray AsComplex() const {
    HostArray array{dense_.data, ComplexType(dense_.dtype), dense_.sizes, dense_.strides};
    array.sizes.pop_back();
    array.strides.pop_back();
    for (int64_t& stride : array.strides) stride /= 2;
    return array;
  }

 private:
  HostArray pairs_;
  HostArray dense_;
  std::vector<std::byte> memory_;
};

runtime::LibraryOp LibraryOpOf(const ir::OpDef& op) {
  if (&op == &ir::kGemm || &op == &ir::kWideningGemm) return runtime::LibraryOp::kMatmul;
  if (&op == &ir::kQuantizedGemm) return runtime::LibraryOp::kQuantizedMatmul;
  if (&op == &ir::kBlockedAttention) return runtime::LibraryOp::kAttention;
  if (&op == &ir::kBlockedAttentionGradient) return runtime::LibraryOp::kAttentionGradient;
  if (&op == &ir::kRecurrence) return runtime::LibraryOp::kRecurrence;
  if (&op == &ir::kRecurrenceGradient) return runtime::LibraryOp::kRecurrenceGradient;
  if (&op == &ir::kConvolution) return runtime::LibraryOp::kConvolution;
  return &op == &ir::kConvolutionInputGradient ? runtime::LibraryOp::kConvolutionInputGradient
                                               : runtime::LibraryOp::kConvolutionWeightGradient;
}

runtime::CollectiveKind CollectiveKindOf(const ir::OpDef& op) {
  using enum runtime::CollectiveKind;
  if (&op == &ir::kAllReduce) return kAllReduce;
  if (&op == &ir::kBroadcastFrom) return kBroadcast;
  if (&op == &ir::kAllGather) return kAllGather;
  if (&op == &ir::kReduceScatter) return kReduceScatter;
  if (&op == &ir::kAllToAll) return kAllToAll;
  return &op == &ir::kSend ? kSend : kReceive;
}

}  // namespace

runtime::LibraryStep MakeLibraryStep(const LibraryWork& work, FallbackCompiler compile_fallback) {
  runtime::LibraryStep step{
      .op = LibraryOpOf(ir::PlainForm(*work.op)),
      .tensors = work.tensors,
      .fallback = [work, compile_fallback] { return compile_fallback(work); },
      .result_count = work.result_count,
  };
  const ir::Signature op(*work.op, {}, work.attrs);
  if (step.op == runtime::LibraryOp::kAttention ||
      step.op == runtime::LibraryOp::kAttentionGradient) {
    step.attention = {op.Flag("causal"), op.Flag("masked"), op.Flag("drops")};
  } else if (step.op == runtime::LibraryOp::kRecurrence ||
             step.op == runtime::LibraryOp::kRecurrenceGradient) {
    step.recurrence = {static_cast<runtime::Cell>(op.Int("cell")), op.Flag("reverse")};
  } else if (!work.attrs.empty()) {
    step.geometry = {op.Ints("stride"), op.Ints("padding"), op.Ints("dilation"), op.Int("groups")};
  }
  return step;
}

runtime::HostStep MakeHostStep(const ir::OpDef& op, ir::Attrs attrs, Dims pairs,
                               std::vector<runtime::TensorRef> operands,
                               std::vector<runtime::TensorRef> results) {
  auto function = [&op, attrs = std::move(attrs), pairs = std::move(pairs),
                   count = operands.size()](std::span<const runtime::HostTensor> tensors) {
    std::vector<HostArray> arrays;
    for (const auto& [data, layout] : tensors)
      arrays.push_back({data, layout.dtype, layout.sizes, layout.strides});
    std::deque<ComplexCopy> copies;
    for (const int64_t position : pairs) {
      ComplexCopy& copy = copies.emplace_back(arrays[position]);
      if (std::cmp_less(position, count)) copy.Read();
      arrays[position] = copy.AsComplex();
    }
    ir::Types types;
    for (const HostArray& array : std::span(arrays).first(count))
      types.push_back({array.dtype, ToShape(array.sizes)});
    op.host(ir::Signature(op, ir::RefsTo(types), attrs), arrays);
    for (size_t i = 0; i < pairs.size(); ++i) {
      if (std::cmp_greater_equal(pairs[i], count)) copies[i].Write();
    }
  };
  return {std::move(function), std::move(operands), std::move(results)};
}

runtime::CollectiveStep MakeCollectiveStep(const ir::Signature& op) {
  runtime::CollectiveStep step{.call = {.kind = CollectiveKindOf(op.op()),
                                        .group = op.Int("group"),
                                        .device = op.device().value_or(Device{}),
                                        .dtype = op.type(0).dtype,
                                        .label = op.Text("label")}};
  for (const ir::AttrSpec& attr : op.op().attrs) {
    if (attr.name == "peer") step.call.peer = static_cast<int>(op.Int(attr.name));
    if (attr.name == "tag") step.call.tag = static_cast<int>(op.Int(attr.name));
    if (attr.name == "send_counts") step.send_counts = op.Sizes(attr.name);
    if (attr.name == "receive_counts") step.receive_counts = op.Sizes(attr.name);
    if (attr.name == "reduction") {
      step.call.reduction = static_cast<runtime::ReduceOp>(
          std::ranges::find(ir::kReductionNames, op.Text(attr.name)) - ir::kReductionNames.begin());
    }
  }
  return step;
}

}  // namespace lamina::codegen
