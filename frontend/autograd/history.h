// A tensor's place in autograd's graph, kept right through views and writes.
//
// A write through a view changes the history of its base. The other views of that base notice when
// they are next used, and take their history from it anew.
#pragma once

#include <span>

#include "frontend/autograd/node.h"

namespace lamina::frontend {

void SetRequiresGrad(const Tensor& tensor, bool requires_grad);
// The node that made the tensor; it has none for a leaf.
const Edge& HistoryOf(const Tensor& tensor);
// Where the tensor's gradient goes; nowhere if it needs none, or is null.
Edge GradientEdge(const Tensor& tensor);
std::vector<Edge> GradientEdges(std::span<const Tensor> tensors);

// Makes `tensor` the next output of `node`. If it is a view, it has been written to.
void SetHistory(const Tensor& tensor, const std::shared_ptr<Node>& node);
// The node of a tensor that is one of its inputs: the one at the position that `selector` holds.
std::shared_ptr<Node> ChoiceNode(Tensor selector, std::vector<Edge> inputs);
// For a view that has just been taken.
void SetViewHistory(const Tensor& view, const std::shared_ptr<Node>& node);
// Gives `tensor` the geometry and history of a view of it.
void BecomeView(const Tensor& tensor, const Tensor& view);
// The history of a view of `source` with any geometry.
std::shared_ptr<Node> StridedViewNode(const Tensor& source, DType dtype, const Geometry& view);
// Makes the tensor a leaf that needs no gradient.
void DropHistory(const Tensor& tensor);
// Raises unless autograd can follow a write to `tensor` while grad mode is on.
void RequireWritable(const Tensor& tensor);

// Assigns `.grad`. Inside a compiled call, this is undone if an earlier op turns out to raise.
void SetGrad(const Tensor& tensor, Tensor grad);
void RetainGrad(const Tensor& tensor);
// Returns the function that removes the hook.
std::function<void()> AddHook(const Tensor& tensor, GradientHooks::mapped_type hook);
// Likewise, for a hook that is called with a leaf after each write of a backward pass to its
// `.grad`.
std::function<void()> AddAccumulationHook(const Tensor& leaf, GradientHooks::mapped_type hook);

}  // namespace lamina::frontend
