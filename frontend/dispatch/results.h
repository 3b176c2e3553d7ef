// The layer of dispatch that decides where an op's results go: into numbers, new tensors or
// existing ones. It counts the writes to those, and repeats them for choices.
#pragma once

#include "frontend/dispatch/layers.h"

namespace lamina::frontend {

void ResultsLayer(OpCall& call);

// Whether the first result of a call that is resolved can be computed right into `out`.
bool FitsOut(const OpCall& call);
// Before a write that cannot be repeated for a choice: makes the choices that involve the target.
void MaterializeChoices(const TensorImpl& target);

// Two ways for a layer to finish an op with others. The first computes a new tensor, and copies it
// to `out`. The second runs a composite, which has no `out`, as its parts.
void ApplyThenCopy(OpCall& call);
void ApplyAsParts(OpCall& call);

}  // namespace lamina::frontend
