#include "frontend/capture/safepoints.h"

#include "ir/ops/analysis.h"

namespace lamina::frontend {
namespace {

bool CallsHost(const Trace& trace, const Trace::Op& op) {
  ir::TypeRefs types;
  for (const ValueId operand : op.operands) types.push_back(&trace.types[operand]);
  return ir::FindFailureCause({*op.def, types, op.attrs}).value_or(ir::FailureCause{}).calls_host;
}

bool MayStop(const Trace& trace, const Trace::Op& op, bool starts_arm) {
  const auto is_on_gpu = [&](ValueId value) {
    return trace.types[value].device.value_or(Device{}).is_cuda();
  };
  if (op.def == &kLoopStart || (starts_arm && is_on_gpu(op.predicate))) return true;
  if (op.can_fail) return std::ranges::none_of(op.operands, is_on_gpu) || CallsHost(trace, op);
  return op.def->kind == ir::OpKind::kTransfer && is_on_gpu(op.operands.front()) &&
         !is_on_gpu(op.results.front());
}

}  // namespace

std::vector<Trace::Safepoint> FindSafepoints(const Trace& trace, size_t op_count) {
  std::vector<Trace::Safepoint> safepoints;
  int open_loops = 0;
  ValueId predicate = kAlways;
  for (size_t position = 0; position < op_count; ++position) {
    const Trace::Op& op = trace.ops[position];
    const bool starts_arm = op.predicate != kAlways && op.predicate != predicate;
    if (open_loops == 0 && MayStop(trace, op, starts_arm)) safepoints.push_back({position});
    open_loops += (op.def == &kLoopStart ? 1 : 0) - (op.def == &kLoopEnd ? 1 : 0);
    predicate = op.predicate;
  }
  return safepoints;
}

}  // namespace lamina::frontend
