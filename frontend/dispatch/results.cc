#include "frontend/dispatch/results.h"

#include "frontend/capture/tape.h"
#include "frontend/dispatch/choice_ops.h"
#include "frontend/dispatch/dispatch.h"
#include "frontend/dispatch/tensor_builder.h"
#include "ir/ops/elementwise.h"
#include "ir/ops/evaluate.h"
#include "runtime/base/size_oracle.h"

namespace lamina::frontend {
namespace {

// An op whose result is a number needs neither a kernel nor the tape.
Tensor ComputeNumber(const OpForm& form, const Tensors& operands) {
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

bool IsChosenMemory(const TensorImpl& target) {
  Tape* tape = CurrentModes().tape;
  if (tape == nullptr || !tape->choices().Involve(*target.storage)) return false;
  tape->choices().Prune();
  return tape->choices().Involve(*target.storage);
}

// Before a write: whether it has to be repeated for a choice. If it cannot be, the choices are
// made.
bool MustRepeatWrite(const TensorImpl& target, bool can_fail) {
  if (!IsChosenMemory(target)) return false;
  if (!(can_fail && GetHost().MayCatch()) &&
      CurrentModes().tape->choices().CanRepeatWrite(*target.storage)) {
    return true;
  }
  MaterializeChoices(target);
  return false;
}

}  // namespace

void ResultsLayer(OpCall& call) {
  if (!call.resolution) {
    call.resolution =
        Resolve(call.op, call.operands, call.attrs, call.out, NeedsGrad(call.operands.size()));
  }
  const Resolution& resolution = *call.resolution;
  const ir::Types& types = resolution.form.result_types;
  if (call.out && !FitsOut(call)) return ApplyThenCopy(call);
  if (!types.empty() && types.front().is_number()) {
    if (call.op.kind == ir::OpKind::kComposite) return ApplyAsParts(call);
    call.results = {ComputeNumber(resolution.form, call.operands)};
    return;
  }

  if (call.results.empty())
    FindTargets(call.op, call.operands, call.out, types.size(), call.results);
  if (resolution.overwritten.empty()) return call.PassOn();
  Tensors to_repeat;
  for (const int64_t i : resolution.overwritten) {
    if (MustRepeatWrite(*call.results[i], resolution.failure_cause.has_value()))
      to_repeat.push_back(call.results[i]);
  }
  call.PassOn();
  for (const int64_t i : resolution.overwritten) {
    Storage& storage = *call.results[i]->storage;
    ++storage.write_count;
    if (!call.results[i]->hides_writes) ++storage.version;
  }
  for (const Tensor& written : to_repeat) RepeatWrite(*written->storage);
}

bool FitsOut(const OpCall& call) {
  const ir::TensorType& type = call.resolution->form.result_types.front();
  return call.out->dtype() == type.dtype && call.out->device() == type.device;
}

void MaterializeChoices(const TensorImpl& target) {
  if (!IsChosenMemory(target)) return;
  CurrentModes().tape->Break(
      "it writes to memory that a tensor may share which a condition or an index has chosen; "
      "clone that tensor");
}

void ApplyThenCopy(OpCall& call) {
  for (Tensor& operand : call.operands) {
    // Autograd may save the operand, which is about to be overwritten.
    if (CurrentModes().grad_enabled && operand->storage == call.out->storage)
      operand = Apply(ir::kClone, {operand}).front();
  }
  call.results = Apply(call.op, std::move(call.operands), call.attrs);
  CopyInto(call.out, std::exchange(call.results.front(), call.out));
}

void ApplyAsParts(OpCall& call) {
  call.results = ExpandOn(call.op, call.operands, call.resolution->form.attrs);
  const Override no_grad(CurrentModes().grad_enabled, false);
  for (const auto& [result, operand] : call.op.updates) {
    if (result < std::ssize(call.results)) CopyInto(call.operands[operand], call.results[result]);
  }
}

}  // namespace lamina::frontend
