#include "frontend/staging/arms.h"

#include "frontend/autograd/history.h"
#include "frontend/dispatch/choice_ops.h"
#include "frontend/dispatch/tensor_builder.h"
#include "ir/ops/creation.h"
#include "ir/ops/elementwise.h"

namespace lamina::frontend {

void RunArm(Tape& tape, const std::function<void()>& body) {
  Modes& modes = CurrentModes();
  const bool grad_enabled = modes.grad_enabled;
  const Modes::Autocast autocast = modes.autocast;
  const Override keeps_grad_mode(modes.grad_enabled, grad_enabled);
  const Override keeps_autocast(modes.autocast, autocast);
  body();
  tape.RequireNotEnded();
  if (modes.grad_enabled != grad_enabled || modes.autocast != autocast)
    tape.Break("it switches grad mode or autocast for what follows; use a `with` block");
}

void RecordArm(Tape& tape, const Tensor& flag, bool holds, const std::function<void()>& body) {
  Require(
      tape.InSpeculativeTrace() && flag->type() == ir::TensorType{DType::kBool, {}, flag->device()},
      ErrorKind::kRuntime, "an arm needs a speculative trace and a 0-d bool, but got ",
      flag->type());
  Tensor taken = flag;
  if (!holds) {
    const PredicateScope always(tape, nullptr);
    taken = Apply(ir::kNot, {flag}).front();
  }
  const PredicateScope arm(tape, WithinPredicate(tape, taken));
  RunArm(tape, body);
}

Tensor Choose(const Tensor& selector, const Tensors& options) {
  const Tensor copy = Pick(selector, options);
  copy->storage->follows_data =
      std::ranges::all_of(options, [](const Tensor& each) { return each->storage->follows_data; });
  // Also under `no_grad`, where eager mode would give the option itself.
  if (std::ranges::any_of(options, RequiresGrad))
    SetHistory(copy, ChoiceNode(selector, GradientEdges(options)));
  CurrentModes().tape->choices().Add(copy, selector, options);
  return copy;
}

void RaiseLater(Tape& tape, std::string_view summary, std::function<void()> raise) {
  TensorBuilder builder;
  // On the CPU, so that it stops the run at once.
  const ir::Value never = ir::Full(builder, {DType::kBool, {}, Device{}}, false);
  const std::string message = tape.OnNextFailure(summary, std::move(raise));
  ir::Check(never, builder.Constant(0), builder.Constant(0), ErrorKind::kRuntime, message);
}

}  // namespace lamina::frontend
