// The backward pass. It dispatches ops like any other code, so one engine serves both modes.
#pragma once

#include "frontend/tensor/tensor.h"

namespace lamina::frontend {

struct BackwardRequest {
  Tensors roots;
  Tensors grads;   // One for each root. Null stands for 1, and needs a root of one element.
  Tensors inputs;  // What to differentiate by. None means every leaf.
  bool retain_graph = false;
  bool create_graph = false;
  bool accumulate = true;  // Add to each `.grad`, or else return the gradients.
};

// If a compiled call recorded part of the graph, the whole pass is traced and runs as one graph.
// A gradient that is returned is null where the roots do not depend on the input.
Tensors RunBackward(const BackwardRequest& request);

// Whether a gradient of the roots would reach any leaf but these.
bool DependsOnOtherLeaves(const Tensors& roots, const Tensors& leaves);

// What a hook can know of the pass that calls it, so as to act on gradients while others are still
// being computed.
class BackwardPass {
 public:
  virtual ~BackwardPass() = default;
  // The outermost pass on this thread that adds to `.grad`, or null.
  static BackwardPass* Current();

  // Distinct for each pass of the process.
  virtual int64_t id() const = 0;
  // Whether it was asked for the gradients of all leaves.
  virtual bool is_complete() const = 0;
  virtual bool Reaches(const Tensor& leaf) const = 0;
  // Whether it has nodes that may run passes of their own, and whether one has so far. Those may
  // write to any `.grad`, at any time.
  virtual bool may_nest() const = 0;
  virtual bool has_nested() const = 0;
  // Calls `action` after the last node, on the same tape, unless the pass raises.
  virtual void AtEnd(std::function<void()> action) = 0;
};

}  // namespace lamina::frontend
