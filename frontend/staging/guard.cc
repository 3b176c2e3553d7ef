#include "frontend/staging/guard.h"

#include "frontend/dispatch/dispatch.h"
#include "ir/ops/elementwise.h"

namespace lamina::frontend {

Tensor Truth(const Tensor& condition) {
  const Tensor scalar = Detach(condition);
  Require(scalar->geometry.count() == 1, ErrorKind::kRuntime, "the truth value of ", scalar->type(),
          " is ambiguous");
  scalar->geometry = {.offset = scalar->geometry.offset};
  Tensor flag = Apply(ir::kCast, {scalar}, {DType::kBool}).front();
  flag->storage->follows_data = false;
  return flag;
}

Tensor WithinGuard(Tape& tape, const Tensor& flag) {
  const Tensor outer = tape.scope().guard;
  if (!outer) return flag;
  const GuardScope always(tape, nullptr);
  return Apply(ir::kAnd, {flag, MoveTo(outer, flag->device())}).front();
}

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
  Require(tape.IsTrying() && flag->type() == ir::TensorType{DType::kBool, {}, flag->device()},
          ErrorKind::kRuntime, "an arm needs a trial and a 0-d bool, but got ", flag->type());
  Tensor taken = flag;
  if (!holds) {
    const GuardScope always(tape, nullptr);
    taken = Apply(ir::kNot, {flag}).front();
  }
  const GuardScope arm(tape, WithinGuard(tape, taken));
  RunArm(tape, body);
}

}  // namespace lamina::frontend
