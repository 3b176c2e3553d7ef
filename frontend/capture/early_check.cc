#include "frontend/capture/early_check.h"

#include "frontend/capture/listener.h"
#include "frontend/graph/graph_cache.h"
#include "ir/ops/complex.h"
#include "ir/ops/creation.h"

namespace lamina::frontend {
namespace {

// The ops of a slice are computed twice, so they must be few and small.
constexpr int kMostOps = 16;
constexpr int64_t kMostElements = 1 << 16;

// The part of a recording that some of its values depend on, as a trace of its own.
class Slice {
 public:
  explicit Slice(const Recording& recording) : recording_(recording), whole_(recording.trace()) {}

  // The value's id in the slice, or nothing if it is not cheap to compute.
  std::optional<ValueId> Include(ValueId value) {
    if (const auto known = ids_.find(value); known != ids_.end()) return known->second;
    const ir::TensorType& type = whole_.types[value];
    if (type.device && !type.device->is_cpu()) return std::nullopt;
    const auto [kind, position] = whole_.origins[value];
    if (kind == Trace::Origin::Kind::kLiteral) {
      return ids_[value] = trace_.AddLiteral(whole_.literals[position].number);
    }
    if (kind == Trace::Origin::Kind::kInput) {
      arguments_.Add(recording_.arguments()[position]);
      return ids_[value] = trace_.AddInput(type, whole_.inputs[position].layout);
    }
    return IncludeOp(whole_.ops[position]) ? std::optional(ids_.at(value)) : std::nullopt;
  }

  // Stands in for a value that no check depends on.
  ValueId Placeholder(ValueId value) {
    const ir::TensorType& type = whole_.types[value];
    if (type.is_number() && IsComplex(type.dtype)) {
      const ValueId zero = trace_.AddLiteral(0.0);
      return trace_.AddOp({&ir::kComplex, {}, {zero, zero}}, {type}).front();
    }
    if (type.is_number()) return trace_.AddLiteral(Number(0).RoundedTo(type.dtype));
    return trace_.AddOp({&ir::kEmpty, ir::TypeAttrs(type)}, {type}).front();
  }

  // With no outputs, all that is compiled of `op` is its checks.
  void RunChecks(Trace::Op op, const ir::Types& results) {
    op.line = nullptr;  // Python's traceback will show it.
    trace_.AddOp(std::move(op), results);
    const CompiledTrace compiled_trace = FindOrCompile(trace_, Dynamism::kAll);
    try {
      compiled_trace.executable->Run(arguments_.addresses, arguments_.numbers);
    } catch (const Error&) {
      // If Python catches this, the way it goes on depends on values that the graph never checks.
      DeclineReplay("an op has raised");
      throw;
    }
    if (TapeListener* listener = TapeListener::Current())
      listener->NoteCheck(compiled_trace.executable, arguments_);
  }

 private:
  bool IncludeOp(Trace::Op op) {
    // An earlier op that may yet fail has to raise first.
    if (++op_count_ > kMostOps || op.can_fail || op.def->has_effect || op.predicate != kAlways ||
        op.def == &kLoopEnd) {
      return false;
    }
    const auto is_small = [&](ValueId value) {
      return Product(whole_.types[value].shape).value() <= kMostElements;
    };
    if (!std::ranges::all_of(op.operands, is_small) || !std::ranges::all_of(op.results, is_small)) {
      return false;
    }
    for (ValueId& operand : op.operands) {
      const std::optional<ValueId> included = Include(operand);
      if (!included) return false;
      operand = *included;
    }
    ir::Types types;
    for (const ValueId result : op.results) types.push_back(whole_.types[result]);
    const ValueIds results = trace_.AddOp(op, types);
    for (size_t i = 0; i < results.size(); ++i) ids_[op.results[i]] = results[i];
    return true;
  }

  const Recording& recording_;
  const Trace& whole_;
  Trace trace_;
  RunArguments arguments_;
  std::unordered_map<ValueId, ValueId> ids_;
  int op_count_ = 0;
};

}  // namespace

bool CheckEarly(const Recording& recording, const Trace::Op& op, const ir::Types& results,
                const ir::FailureCause& failure_cause) {
  const auto is_on_gpu = [&](ValueId value) {
    return recording.trace().types[value].device.value_or(Device{}).is_cuda();
  };
  if (failure_cause.calls_host || std::ranges::any_of(op.operands, is_on_gpu)) return false;
  Slice slice(recording);
  Trace::Op check = op;
  for (int64_t i = 0; i < std::ssize(op.operands); ++i) {
    const std::optional<ValueId> operand = failure_cause.checked_operands.contains(i)
                                               ? slice.Include(op.operands[i])
                                               : slice.Placeholder(op.operands[i]);
    if (!operand) return false;
    check.operands[i] = *operand;
  }
  slice.RunChecks(std::move(check), results);
  return true;
}

}  // namespace lamina::frontend
