// All that follows from an op and the types and strides of its operands. It is worked out once and
// cached, so that applying the op again costs one lookup.
#pragma once

#include "frontend/graph/trace.h"
#include "frontend/tensor/tensor.h"
#include "ir/ops/analysis.h"
#include "runtime/executable.h"

namespace lamina::frontend {

using NeedsGrad = SmallVector<bool, 16>;  // By operand.

// What all uses of one op on operands of the same types have in common. Autograd's nodes share it.
struct OpForm {
  const ir::OpDef* op = nullptr;
  ir::Attrs attrs;
  ir::Types operand_types;
  ir::Types result_types;
  ir::SavedValues saved;  // Empty if the gradient reads nothing.
};

struct Resolution {
  OpForm form;
  std::vector<Geometry> result_geometries;  // For the results that are new tensors.
  Dims overwritten;                         // The others.
  bool is_meta = false;                     // There are no values, so nothing is left to do.
  std::optional<ir::FailureCause> failure_cause;
  std::optional<int64_t> temporary_bytes;  // Found when a tape first needs it.
  std::optional<bool> draws;               // Found when `vmap` first needs it.
  std::optional<bool> is_brief;            // Found when eager mode first runs it.

  // Eager mode's kernels for the op, one for each way in which the tensors that it overwrites have
  // overlapped its operands.
  struct Compiled {
    Digest overlaps;
    std::weak_ptr<const runtime::Executable> executable;
    // Null for a library call, which holds machine code for its very sizes. Thousands of those
    // would take hundreds of megabytes, so they last only while the graph cache keeps them.
    std::shared_ptr<const runtime::Executable> owner;
  };
  std::vector<Compiled> compiled;
};

// Raises if the op cannot take these operands, or cannot write to `out`.
std::shared_ptr<Resolution> Resolve(const ir::OpDef& op, const Tensors& operands,
                                    const ir::Attrs& attrs, const Tensor& out,
                                    const NeedsGrad& needs);

// The attributes, with the `Extents` of those that are lengths.
ir::Attrs WithExtents(const ir::OpDef& op, ir::Attrs attrs);

// Fills `targets`, which is empty, with the existing tensor that each result is written to, or
// null.
void FindTargets(const ir::OpDef& op, const Tensors& operands, const Tensor& out,
                 size_t result_count, Tensors& targets);

}  // namespace lamina::frontend
