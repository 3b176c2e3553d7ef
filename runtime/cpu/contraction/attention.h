// Attention and its gradient in blocks, as two products around an online softmax (Dao et al.,
// "FlashAttention"). No more than one block of scores exists at a time, and a block that the mask
// hides is skipped. runtime/library_call.h says what the tensors are.
#pragma once

#include "runtime/cpu/contraction/contraction.h"

namespace lamina::runtime::cpu::contraction {

// A matrix for each head of each batch entry. One that is absent has no address.
struct HeadTensor {
  Lines lines;
  int64_t batch_stride = 0;  // Both in bytes.
  int64_t head_stride = 0;

  Lines At(int64_t batch, int64_t head) const {
    return {lines.data + (batch * batch_stride) + (head * head_stride), lines.pitch, lines.format};
  }
};

struct AttentionTensors {
  HeadTensor query, key, value, scale, mask, seeds, probability;
  HeadTensor output, statistics;
  HeadTensor output_gradient, deltas;
  HeadTensor query_gradient, key_gradient, value_gradient, mask_gradient;
};

struct AttentionShape {
  Format format = Format::kFloat32;
  int64_t batch = 1;
  int64_t heads = 1;
  int64_t key_heads = 1;
  int64_t queries = 1;
  int64_t keys = 1;
  int64_t depth = 1;
  int64_t value_depth = 1;
  bool is_causal = false;

  int64_t group() const { return heads / key_heads; }
  int64_t pairs() const { return batch * key_heads; }
};

// What both directions share.
struct AttentionPlan {
  static constexpr int64_t kKeysAtOnce = 96;

  AttentionPlan(const Microkernels& kernels, const AttentionShape& shape, int threads);
  // Of one block of queries, among those of all heads that share a key head.
  Interval Lanes(int64_t block) const;

  AttentionShape shape;
  Multiplier multiplier;
  int threads;
  int64_t heads_together;  // In one block, if they have few queries.
  int64_t blocks;          // For each key head.
};

class Attention {
 public:
  Attention(const Microkernels& kernels, const AttentionShape& shape, int threads);

  int64_t workspace_bytes() const;
  void Run(const AttentionTensors& tensors, std::byte* workspace) const;

 private:
  AttentionPlan plan_;
  // Of the keys, if there are too few queries for all threads. Each has sums in the workspace.
  int64_t pieces_;
};

class AttentionGradient {
 public:
  AttentionGradient(const Microkernels& kernels, const AttentionShape& shape, int threads);

  int64_t workspace_bytes() const;
  void Run(const AttentionTensors& tensors, std::byte* workspace) const;

 private:
  // Those of the key and the value side by side, with a line for each key.
  Lines SumsAt(std::byte* memory, int64_t index) const;
  void AddBlock(const AttentionTensors& tensors, int64_t pair, int64_t index, Lines sums) const;
  void Deliver(const AttentionTensors& tensors, int64_t pair, Lines sums) const;

  AttentionPlan plan_;
  // Of the queries, if there are too few heads for all threads. Each has sums in the workspace.
  int64_t pieces_;
};

}  // namespace lamina::runtime::cpu::contraction
