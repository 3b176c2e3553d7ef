#include "frontend/dispatch/dispatch.h"

#include "frontend/autograd/history.h"
#include "frontend/capture/open_tapes.h"
#include "frontend/dispatch/devices.h"
#include "frontend/dispatch/eager.h"
#include "frontend/dispatch/shared_writes.h"
#include "frontend/dispatch/tensor_builder.h"
#include "frontend/dispatch/views.h"
#include "frontend/profiling.h"
#include "ir/ops/creation.h"
#include "ir/ops/elementwise.h"
#include "ir/ops/evaluate.h"
#include "runtime/backend.h"
#include "runtime/base/size_oracle.h"

namespace lamina::frontend {
namespace {

void ApplyAutocast(ir::Autocast policy, Tensors& operands) {
  for (Tensor& operand : operands) {
    if (operand->is_number() || !IsFloat(operand->dtype()) || operand->dtype() == DType::kFloat64)
      continue;
    const std::optional<DType> half =
        CurrentModes().autocast[static_cast<size_t>(operand->device().kind)];
    if (!half) continue;
    const DType dtype = policy == ir::Autocast::kToHalf ? *half : DType::kFloat32;
    if (operand->dtype() != dtype) operand = Apply(ir::kCast, {operand}, {dtype}).front();
  }
}

// An op whose result is a number needs neither a kernel nor the tape.
Tensor ComputeNumber(const Resolution& resolution, const Tensors& operands) {
  const OpForm& form = resolution.form;
  const ir::Signature signature(*form.op, ir::RefsTo(form.operand_types), form.attrs);
  Tensor result;
  if (form.op->kind == ir::OpKind::kSize) {
    const Size size = signature.Sizes("value").front();
    if (size.is_static()) return WrapNumber(size.value());
    result = WrapNumber(CurrentOracle() == nullptr ? size.value() : CurrentOracle()->Example(size));
  } else {
    std::vector<Number> numbers;
    for (const Tensor& operand : operands) numbers.push_back(operand->number);
    result = WrapNumber(ir::EvaluateOnNumbers(signature, numbers),
                        std::ranges::all_of(operands, &TensorImpl::is_literal));
    if (std::ranges::none_of(operands, [](const Tensor& it) { return it->formula != nullptr; }))
      return result;
  }
  result->formula = std::make_shared<Formula>(form.op, form.attrs, operands);
  return result;
}

// Runs a composite as its parts, each of which autograd then follows.
Tensors Expand(const ir::OpDef& op, const Tensors& operands, const ir::Attrs& attrs) {
  const Override autocast(CurrentModes().autocast, {});
  TensorBuilder builder;
  ir::Values values;
  for (const Tensor& operand : operands) values.push_back(builder.Wrap(operand));
  Tensors results = builder.Unwrap(op.expand(ir::Call(builder, op, values, attrs)));
  const Override no_grad(CurrentModes().grad_enabled, false);
  for (const auto& [result, operand] : op.updates) CopyInto(operands[operand], results[result]);
  return results;
}

// For a result that cannot be computed right into `out`.
Tensors ApplyThenCopy(const ir::OpDef& op, Tensors operands, const ir::Attrs& attrs,
                      const Tensor& out) {
  for (Tensor& operand : operands) {
    // Autograd may save the operand, which is about to be overwritten.
    if (CurrentModes().grad_enabled && operand->storage == out->storage)
      operand = Apply(ir::kClone, {operand}).front();
  }
  Tensors results = Apply(op, std::move(operands), attrs);
  CopyInto(out, std::exchange(results.front(), out));
  return results;
}

bool FollowsData(const Tensors& operands) {
  const auto is_constant = [](const Tensor& operand) {
    return !operand->is_number() && operand->storage->follows_data;
  };
  return std::ranges::any_of(operands, is_constant) &&
         std::ranges::all_of(operands, [&](const Tensor& operand) {
           return operand->is_number() || is_constant(operand);
         });
}

// Before a write: whether it has to be repeated for a choice. If it cannot be, the choices are
// made.
bool MustRepeatWrite(const Tensor& target, bool has_node, bool can_fail) {
  Tape* tape = CurrentModes().tape;
  if (tape == nullptr || !target || !tape->choices().Involve(*target->storage)) return false;
  tape->choices().Prune();
  if (!tape->choices().Involve(*target->storage)) return false;
  const bool is_simple = !has_node && !(can_fail && GetHost().MayCatch());
  if (is_simple && tape->choices().CanRepeatWrite(*target->storage)) return true;
  tape->Break(
      "it writes to memory that a tensor may share which a condition or an index has chosen; "
      "clone that tensor");
  return false;
}

void ClaimOperands(const ir::OpDef& op, const Tensors& operands, const Tensor& out) {
  for (const Tensor& operand : operands) OpenTapes::Claim(*operand, Access::kRead);
  if (out) OpenTapes::Claim(*out, Access::kReadAndWrite);
  for (const auto& [result, operand] : op.updates) {
    if (operand < std::ssize(operands)) OpenTapes::Claim(*operands[operand], Access::kReadAndWrite);
  }
}

// `results` holds the tensors that are overwritten, and gets the new ones.
void Execute(Resolution& resolution, const Tensors& operands, Tensors& results) {
  const OpForm& form = resolution.form;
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
    tape->Record(*form.op, operands, form.attrs, form.result_types, results, resolution.risk,
                 *resolution.temporary_bytes);
  } else {
    RunEagerly(resolution, operands, results);
  }
  for (const int64_t i : resolution.overwritten) {
    Storage& storage = *results[i]->storage;
    ++storage.write_count;
    if (!results[i]->hides_writes) ++storage.version;
  }
}

}  // namespace

Tensors Apply(const ir::OpDef& op, Tensors operands, const ir::Attrs& attrs, const Tensor& out) {
  if (op.kind == ir::OpKind::kView || op.kind == ir::OpKind::kReshape) {
    return out ? ApplyThenCopy(op, std::move(operands), attrs, out)
               : Tensors{ApplyView(op, operands, attrs)};
  }
  if (OpenTapes::HasOthers()) [[unlikely]]
    ClaimOperands(op, operands, out);
  if (const Tape* tape = CurrentModes().tape) {
    tape->AwaitOutsiders();
    if (WritesSharedMemory(op, operands, out))
      return ApplyAtOnce(op, std::move(operands), attrs, out);
  }
  if (op.autocast != ir::Autocast::kKeep && !out) ApplyAutocast(op.autocast, operands);
  BringToOneDevice(op, operands, out);

  const bool grad_enabled = CurrentModes().grad_enabled;
  NeedsGrad needs;
  for (const Tensor& operand : operands) needs.push_back(grad_enabled && RequiresGrad(operand));
  const std::shared_ptr<Resolution> resolution = Resolve(op, operands, attrs, out, needs);
  const ir::Types& types = resolution->form.result_types;
  const bool is_differentiable =
      needs.contains(true) && !types.empty() && IsFloatOrComplex(types.front().dtype);
  const bool expands = op.kind == ir::OpKind::kComposite && op.gradient == nullptr &&
                       (is_differentiable || (!types.empty() && types.front().is_number()));
  const bool has_node = is_differentiable && op.gradient != nullptr;

  if (out) {
    const bool changes_history = grad_enabled && (is_differentiable || RequiresGrad(out));
    // A view from `no_grad` has no history of its own, but its base may have one.
    if (changes_history ||
        (grad_enabled && out->is_frozen_view && out->base && RequiresGrad(out->base))) {
      RequireWritable(out);
    }
    if (out->dtype() != types.front().dtype || out->device() != types.front().device ||
        (changes_history && !has_node)) {
      return ApplyThenCopy(op, std::move(operands), attrs, out);
    }
  }
  if (expands) return Expand(op, operands, resolution->form.attrs);
  if (!types.empty() && types.front().is_number()) return {ComputeNumber(*resolution, operands)};

  Tensors results = Targets(op, operands, out, types.size());
  Tensors to_repeat;
  for (const int64_t i : resolution->overwritten) {
    if (MustRepeatWrite(results[i], has_node, resolution->risk.has_value()))
      to_repeat.push_back(results[i]);
  }
  std::shared_ptr<OpNode> node;
  if (has_node) {
    node = std::make_shared<OpNode>(std::shared_ptr<const OpForm>(resolution, &resolution->form),
                                    operands, results);
  }
  Execute(*resolution, operands, results);
  if (node) node->AttachResults(results);
  for (const Tensor& written : to_repeat)
    CurrentModes().tape->choices().RepeatWrite(*written->storage);
  return results;
}

Tensor NewTensor(DType dtype, Geometry geometry, Device device) {
  Tape* tape = CurrentModes().tape;
  if (tape == nullptr || device.is_meta()) return Allocate(dtype, std::move(geometry), device);
  runtime::GetBackend(device);  // Raises at the user's line if there is no such device.
  return tape->NewTensor(dtype, std::move(geometry), device);
}

Tensor Empty(DType dtype, Geometry geometry, Device device) {
  Tensor tensor = NewTensor(dtype, std::move(geometry), device);
  const Storage& storage = *tensor->storage;
  // No op may ever write it, so there is none that could fail in its place.
  constexpr int64_t kAlwaysFits = 1 << 20;
  if (storage.has_memory() || storage.pending.bytes <= kAlwaysFits ||
      HasRoom(device, storage.pending.bytes)) {
    return tensor;
  }
  return Allocate(dtype, tensor->geometry, device);
}

void CopyInto(const Tensor& target, Tensor source) {
  if (!source->is_number()) source = MoveTo(std::move(source), target->device());
  Apply(ir::kAssign, {target, std::move(source)}, {}, target);
}

Tensor MoveTo(Tensor tensor, Device device) {
  if (tensor->device() == device) return tensor;
  return Apply(ir::kTransfer, {std::move(tensor)}, {device}).front();
}

}  // namespace lamina::frontend
