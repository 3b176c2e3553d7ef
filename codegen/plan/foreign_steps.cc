#include "codegen/plan/foreign_steps.h"

#include "ir/ops/collectives.h"
#include "ir/ops/library.h"

namespace lamina::codegen {
namespace {

runtime::LibraryOp LibraryOpOf(const ir::OpDef& op) {
  if (&op == &ir::kGemm) return runtime::LibraryOp::kMatmul;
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
      .op = LibraryOpOf(*work.op),
      .tensors = work.tensors,
      .fallback = [work, compile_fallback] { return compile_fallback(work); },
  };
  if (step.op != runtime::LibraryOp::kMatmul) {
    const ir::Signature op(*work.op, {}, work.attrs);
    step.geometry = {op.Ints("stride"), op.Ints("padding"), op.Ints("dilation"), op.Int("groups")};
  }
  return step;
}

runtime::HostStep MakeHostStep(const ir::OpDef& op, ir::Attrs attrs,
                               std::vector<runtime::TensorRef> operands,
                               std::vector<runtime::TensorRef> results) {
  auto function = [&op, attrs = std::move(attrs),
                   count = operands.size()](std::span<const runtime::HostTensor> tensors) {
    std::vector<HostArray> arrays;
    ir::Types types;
    for (const auto& [data, layout] : tensors) {
      arrays.push_back({data, layout.dtype, layout.sizes, layout.strides});
      types.push_back({layout.dtype, ToShape(layout.sizes)});
    }
    types.resize(count);
    op.host(ir::Signature(op, ir::RefsTo(types), attrs), arrays);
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
