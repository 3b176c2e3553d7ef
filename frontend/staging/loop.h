// Records a `while` whose condition the graph computes.
//
// The loop carries two kinds of state. The host asks for a tensor for each variable that the body
// assigns. The tensors that the body writes in place are found here.
#pragma once

#include <functional>

#include "frontend/capture/tape.h"

namespace lamina::frontend {

class Loop {
 public:
  // What one run of the body has done.
  struct Iteration {
    Tensor condition;  // A `Truth`, for the next one.
    // A tensor that was in a variable, or null, and the one that is there now.
    std::vector<std::pair<Tensor, Tensor>> changes;
  };

  Loop(Tape& tape, const Tensor& flag);

  // A tensor that holds `initial` in the first iteration, and the last value after the loop. One
  // that is already carried stays itself.
  Tensor Carry(Tape& tape, const Tensor& initial);

  // Records the loop. If the body turns out to change more than is carried, records nothing and
  // returns false: the host then carries the other variables too, and tries again.
  bool Record(Tape& tape, const std::function<Iteration()>& body);

 private:
  friend class Identities;

  struct Variable {
    Tensor tensor;
    Tensor initial;
    Tensor identity;  // See `Identities`.
  };

  std::optional<size_t> PositionOf(const Tensor& tensor) const;
  bool LearnWrites(Tape& tape, const Tape::Mark& start);
  void RequireNoPartialWrites(Tape& tape, const Tape::Mark& start) const;

  Tensor condition_;
  Tensor clock_;  // The identity of the first tensor that the current iteration makes.
  std::vector<Variable> variables_;
  Tensors written_;
};

}  // namespace lamina::frontend
