// Tensors whose size depends on data: `x[mask]`, `nonzero`, and what is computed from them.
//
// On the tape such a tensor has a *bounded size*: it is padded to have room for every element of
// the mask, and a count that the graph computes. Sizes thus stay known, and a new count compiles
// nothing. Ops that work row by row take it as it is, and reductions skip the padding. Anything
// else, such as Python asking for the shape, needs the count, and so breaks the graph.
//
// Padding holds anything, even NaN. Wherever other values enter or leave, a `where` keeps it from
// results, gradients and checks.
#pragma once

#include "frontend/dispatch/layers.h"

namespace lamina::frontend {

// The true elements of a mask. All but the count have the length of the flattened mask.
struct BoundedSize {
  Tensor mask;
  Tensor count;
  Tensor is_used;    // True for the first `count`.
  Tensor ranks;      // For a true element, how many come before it. Never negative.
  Tensor positions;  // Those of the true elements, and then zeros.
};

// The mask is pending, and not empty.
std::shared_ptr<const BoundedSize> SizeOfMask(const Tensor& mask);
bool AreSame(const BoundedSize& a, const BoundedSize& b);

// Whether the tensor is bounded, with a count that is still pending.
bool HasPendingSize(const TensorImpl& tensor);
// The tensor as Python knows it: without padding, or the one that it stands for.
Tensor Resolved(Tensor tensor);

// Marks a new tensor as bounded.
Tensor WithBoundedSize(Tensor tensor, std::shared_ptr<const BoundedSize> bounded_size, int64_t dim);
// The tensor with `filler` in its padding, which it has along `dim` once it is broadcast to `rank`.
Tensor Filled(const Tensor& tensor, const BoundedSize& bounded_size, int64_t dim, int64_t rank,
              Number filler);

// As `Apply`, for operands of which some have pending sizes. Absent if the op needs to know their
// size.
std::optional<Tensors> ApplyToBounded(const ir::OpDef& op, const Tensors& operands,
                                      const ir::Attrs& attrs, const Tensor& out);

// The layer of dispatch for bounded operands. If the op needs their size, it gets them without.
void BoundedSizesLayer(OpCall& call);

// Whether the tensor is bounded with whole rows, which a reshape to `shape` leaves to its -1.
bool KeepsBoundedRows(const TensorImpl& tensor, const Shape& shape);

// Whether the two have one shape. Breaks the graph only if that depends on data.
bool HaveSameShape(const Tensor& a, const Tensor& b);

}  // namespace lamina::frontend
