// The contractions, which are planned only once their sizes are known. Their operands are those of
// `runtime::LibraryOp`. Each also has a reference expansion, for the calls that a device refuses.
#pragma once

#include "ir/ops/op_def.h"

namespace lamina::ir {

extern const OpDef& kGemm;  // (a, b, [bias])

// The convolutions have the attributes {stride, padding, dilation, groups}, with one entry for each
// spatial dimension. The gradients also have {shape}, that of their result.
extern const OpDef& kConvolution;                // (input, weight, [bias])
extern const OpDef& kConvolutionInputGradient;   // (output gradient, weight)
extern const OpDef& kConvolutionWeightGradient;  // (output gradient, input)
// That gradient for each of {count} equal runs of the images, stacked. It expands to a grouped one.
extern const OpDef& kStackedWeightGradients;

extern const OpDef& kWideningGemm;   // (a, b) of int8, to int32
extern const OpDef& kQuantizedGemm;  // (a, codes, scales, [bias]); see quantized.cc

// Both have the attributes {cell, reverse}; see recurrence.cc.
extern const OpDef& kRecurrence;
extern const OpDef& kRecurrenceGradient;

// The same op, but with a float32 weight or bias that it casts to the first operand's half type.
// Only a pass makes one. It is null if the op has none, and `PlainForm` undoes it.
const OpDef* CastingForm(const OpDef& op);
const OpDef& PlainForm(const OpDef& op);
const OpDef& DefineCastingForm(const OpDef& op);

// `torch.matmul`.
Value Matmul(Value a, Value b);

}  // namespace lamina::ir
