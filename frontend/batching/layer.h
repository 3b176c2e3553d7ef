// The layer of dispatch that computes an op for all samples of `vmap` at once.
//
// It takes off one level at a time: the operands show that level's samples as a first dimension,
// and the op's rule in ir/ops/batching.h is dispatched on those. A composite without a rule runs as
// its parts. Within a sample, each result has the strides that it would have without `vmap`.
#pragma once

#include "frontend/dispatch/layers.h"

namespace lamina::frontend {

void BatchingLayer(OpCall& call);

}  // namespace lamina::frontend
