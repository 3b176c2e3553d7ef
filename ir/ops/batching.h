// How an op computes many samples at once, for `vmap`.
//
// Most ops need no rule of their own. One follows from the op's kind or from the roles of its
// attributes, and any other composite is batched part by part.
#pragma once

#include "ir/ops/op_def.h"

namespace lamina::ir {

// What a batching rule sees. Some operands have the samples along a new first dimension, and the
// others are the same for all samples. The rule gives each result with that dimension.
class Batched : public Call {
 public:
  Batched(Call call, const Signature& sample, Size size)
      : Call(std::move(call)), sample_(sample), size_(size) {}

  // The op on one sample, which its type rule has accepted.
  const Signature& sample() const { return sample_; }
  Size size() const { return size_; }
  bool is_batched(size_t operand) const {
    return operand < count() && type(operand).rank() > sample_.type(operand).rank();
  }
  // With the first dimension, even if all samples share it. A number stays one.
  Value Expanded(size_t operand) const;
  // Ready to broadcast with a batch of samples that have this rank.
  Value Aligned(size_t operand, int64_t rank) const;
  // The shape of a batch of such samples.
  Shape OfAll(Shape shape) const;

 private:
  const Signature& sample_;
  Size size_;
};

// The rule of an op that already takes any leading dimensions, if all its tensors have them.
Values BatchAsLeadingDim(const Batched& b);

// Whether the op is a composite that has no rule for these operands.
bool RunsAsParts(const Signature& sample);
// For any other op. One that runs on the host and has no rule is called once for each sample.
Values ApplyBatched(const Batched& b);

}  // namespace lamina::ir
