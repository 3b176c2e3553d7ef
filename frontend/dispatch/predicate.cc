#include "frontend/dispatch/predicate.h"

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

Tensor WithinPredicate(Tape& tape, const Tensor& flag) {
  const Tensor outer = tape.scope().predicate;
  if (!outer) return flag;
  const PredicateScope always(tape, nullptr);
  return Apply(ir::kAnd, {flag, MoveTo(outer, flag->device())}).front();
}

}  // namespace lamina::frontend
