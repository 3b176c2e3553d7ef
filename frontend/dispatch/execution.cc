#include "frontend/dispatch/execution.h"

#include "frontend/capture/tape.h"
#include "frontend/dispatch/dispatch.h"
#include "frontend/dispatch/eager.h"
#include "frontend/profiling.h"
#include "runtime/base/size_oracle.h"

namespace lamina::frontend {
namespace {

bool FollowsData(const Tensors& operands) {
  const auto is_constant = [](const Tensor& operand) {
    return !operand->is_number() && operand->storage->follows_data;
  };
  return std::ranges::any_of(operands, is_constant) &&
         std::ranges::all_of(operands, [&](const Tensor& operand) {
           return operand->is_number() || is_constant(operand);
         });
}

}  // namespace

void ExecutionLayer(OpCall& call) {
  Resolution& resolution = *call.resolution;
  const OpForm& form = resolution.form;
  const Tensors& operands = call.operands;
  Tensors& results = call.results;
  const runtime::Profiled profiled = ProfileOp(form.op->name, operands);
  const bool follows_data = FollowsData(operands);
  for (size_t i = 0; i < results.size(); ++i) {
    if (results[i]) continue;
    const ir::TensorType& type = form.result_types[i];
    results[i] =
        NewTensor(type.dtype, resolution.result_geometries[i], type.device.value_or(Device{}));
    results[i]->storage->follows_data = follows_data;
  }
  if (resolution.is_meta) [[unlikely]] {
    // The op never goes on the tape, which therefore could not take it back.
    if (Tape* tape = CurrentModes().tape) tape->BeforeIrreversible("uses a meta tensor");
  } else if (Tape* tape = CurrentModes().tape) {
    if (!resolution.temporary_bytes) {
      const ir::Signature signature(*form.op, ir::RefsTo(form.operand_types), form.attrs);
      // A program is not run, and expanding the op would ask questions about its sizes.
      resolution.temporary_bytes = CurrentOracle() == nullptr ? ir::LargestTemporary(signature) : 0;
    }
    tape->Record(*form.op, operands, form.attrs, form.result_types, results,
                 resolution.failure_cause, *resolution.temporary_bytes);
  } else {
    RunEagerly(resolution, operands, results);
  }
}

}  // namespace lamina::frontend
