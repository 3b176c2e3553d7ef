// The ops that go to oneDNN, cuBLASLt and cuDNN. Their operands are those of `runtime::LibraryOp`.
// Each also has a reference expansion, for the dtypes and shapes that a library refuses.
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

// `torch.matmul`.
Value Matmul(Value a, Value b);

}  // namespace lamina::ir
