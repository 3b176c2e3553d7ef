// The arms of a staged `if`, and what it leaves in a variable.
#pragma once

#include <functional>

#include "frontend/dispatch/predicate.h"

namespace lamina::frontend {

// Runs the Python of an arm or a loop body, and abandons the speculative trace if that leaves
// another mode on.
void RunArm(Tape& tape, const std::function<void()>& body);

// Records `body` as the arm that runs if `flag`, a `Truth`, is equal to `holds`.
void RecordArm(Tape& tape, const Tensor& flag, bool holds, const std::function<void()>& body);

// `options[selector]`, for options of one type. Gradients reach only the one that is chosen.
Tensor Choose(const Tensor& selector, const Tensors& options);

// Records a check that fails whenever it runs. The flush then calls `raise`, which throws.
void RaiseLater(Tape& tape, std::string_view summary, std::function<void()> raise);

}  // namespace lamina::frontend
