// Attention in blocks, which never stores its scores, and what it shares with the plain form.
#pragma once

#include "ir/ops/op_def.h"

namespace lamina::ir {

// Both have the attributes {causal, masked, drops}, and the operands of `runtime::LibraryOp`. Heads
// of the query that are next to each other share one of key and value. A query's *statistics* are
// its greatest score, and one over its sum of exp(score - greatest). Both are 0 if it sees no key.
extern const OpDef& kBlockedAttention;
// Also has {mask_gradient}: whether there is that fourth result.
extern const OpDef& kBlockedAttentionGradient;

// Scaled, and minus infinity where hidden. The mask may be a number, which stands for none.
Value MaskedScores(Value scores, Value scale, Value mask, bool is_causal);
// Their softmax, or zeros for a query that sees no key.
Value AttentionWeights(Value scores, Value scale, Value mask, bool is_causal);

// Dropout has 64 random bits for each query, [..., queries, 1]. Those for a key are a hash of the
// lower half plus the key's position times the upper half, made odd. This gives each weight's
// factor.
Value DropoutFactors(Value seeds, Value probability, Size keys);

// With each head [..., heads, keys, depth] repeated, to `heads` in all.
Value RepeatHeads(Value x, Size heads);

}  // namespace lamina::ir
