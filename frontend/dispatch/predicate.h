// Recording ops that run only if a condition holds.
#pragma once

#include "frontend/capture/tape.h"

namespace lamina::frontend {

// Whether a tensor of one element is not zero, as a 0-d bool that nothing else can write to.
Tensor Truth(const Tensor& condition);

// `flag`, and the predicate of the current arm. It is false, rather than undefined, outside that
// arm.
Tensor WithinPredicate(Tape& tape, const Tensor& flag);

// While one exists, ops on the tape have this predicate, which may be null, in place of any other.
class PredicateScope {
 public:
  PredicateScope(Tape& tape, Tensor predicate)
      : scope_(tape.scope(),
               {std::move(predicate), Storage::NextSerial(), tape.scope().first_storage_of_loop}) {}

 private:
  Override<Tape::Scope> scope_;
};

}  // namespace lamina::frontend
