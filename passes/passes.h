// The passes, in the order in which they run. Each is linear in the size of the graph, and reports
// a fault by throwing.
#pragma once

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace lamina::passes {

// Gives every `!lamina.unknown` value its type, through tensor ops, containers and control flow,
// and updates the function's result types. Needs typed arguments. A declared type is checked and
// kept. The tape declares all its types, so the work lies in a program's containers and in
// handwritten IR. A subscript whose type depends on data stays unknown, as does all that uses it.
void InferTypes(mlir::func::FuncOp graph);

// Replaces each `lamina.getitem` and `lamina.setitem` with what its container calls for:
//   list, tuple or dict, constant index       => the element itself, or a new container
//   list, tuple or dict, traced index         => a checked selection among the elements
//   tensor                                    => view, gather, scatter or masked update
//   tensor, under masks                       => the same, at the positions that kernels find
// Needs inferred types and flattened arguments, and leaves no subscript. Where data decides a type,
// as with a mask or elements of mixed types, the result must declare one, and the run checks it.
void ResolveIndexing(mlir::func::FuncOp graph);

// Turns each op that is defined only on the host into a `lamina.host_call`. Needs inferred types.
void InsertFallback(mlir::func::FuncOp graph);

// Expands composite ops into primitives. A library op stays if its device's library takes the
// dtype, is widened if that helps, and else becomes its reference expansion. Arithmetic on
// complex values becomes arithmetic on their parts.
void Decompose(mlir::func::FuncOp graph);
// Expands every library op, for a call that the library has refused at run time.
void ExpandLibraryCalls(mlir::func::FuncOp graph);

// Needs a decomposed graph, and leaves no complex type in it:
//   real(complex(a, b))        => a
//   view, reshape or gather    => the same of each part, or of the pairs that are in memory
//   write, transfer, boundary  => the same of pairs, in a new last dimension of size 2
//   host op                    => a `lamina.host_call` that says which tensors are pairs
// An argument or a result keeps its memory; see `MarkComplexBoundary`.
void LowerComplex(mlir::func::FuncOp graph);

// Notes on the graph how much memory the passes below may have in use: a little more than running
// its ops one by one would. They skip a rewrite that would take more; see memory/budget.h.
void LimitMemory(mlir::func::FuncOp graph);

// Removes copies, trivial and repeated ops, work on empty tensors and dead code, and merges chains
// of views. No rewrite changes a single bit of a result.
void Simplify(mlir::func::FuncOp graph);

// Turns a sum of many thin matrix products, such as the gradient of a weight that every step of a
// sequence uses, into as few products of their joined operands as memory allows. Only the order of
// summation changes.
void MergeMatmuls(mlir::func::FuncOp graph);

// Inserts a `clone` of each slice that is read after its tensor has been written to, so that the
// write can be in place:
//   row = view(x); y = view_update(x, ...); use(row)  =>  row = clone(view(x)); ...
void IsolateReads(mlir::func::FuncOp graph);

// Notes on each op the order in memory that suits its result: channels-last around convolutions,
// what the caller wants for an output, and otherwise the order of the operands. Inserts a `clone`
// where a reshape cannot use its operand's memory, and for a matrix that many products would each
// transpose. Only speed depends on these choices.
void AssignLayouts(mlir::func::FuncOp graph);

// Lets a contraction on the CPU cast its own weight and bias, as it packs them:
//   gemm(x, view(cast(w)))  =>  casting_gemm(x, view(w))
// Only for a float32 argument, which is in memory anyway. No bit of a result changes.
void FuseCasts(mlir::func::FuncOp graph);

// Groups all loop ops into `lamina.fusion`. Needs simplified primitives. Views remain outside only
// where an op that takes strides, such as a library call, reads through them.
void Fuse(mlir::func::FuncOp graph);

// Moves a contraction on the CPU down past small fusions and its siblings, to just before the one
// that reads its result. That one can then be its epilogue; see codegen/plan/epilogues.h.
void SinkContractions(mlir::func::FuncOp graph);

}  // namespace lamina::passes
