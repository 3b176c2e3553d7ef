// Derives an op's forward derivative from its gradient.
//
// A gradient is a linear map from the results' gradients to the operands', and the forward
// derivative is the transpose of that map. So the gradient is run on unknowns: what does not depend
// on them is computed, and the other steps are noted. Those are linear, so their own gradients,
// taken from the last step to the first, are the transpose.
#pragma once

#include "frontend/dispatch/resolution.h"

namespace lamina::frontend {

// The tangent of each differentiable result, from that of each operand. Null stands for zeros.
Tensors TransposeGradient(const OpForm& form, const Tensors& operands, const Tensors& results,
                          const Tensors& tangents);

}  // namespace lamina::frontend
