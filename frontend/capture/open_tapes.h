// The tapes that may hold ops: those of running calls, in all threads, and the parked ones.
//
// Code that is no part of a call must find its tensors computed. So before it uses one, it flushes
// any tape that has yet to write it, or to read what is about to be overwritten.
#pragma once

#include "frontend/capture/tape.h"

namespace lamina::frontend {

class OpenTapes {
 public:
  static void Add(std::shared_ptr<Tape> tape);
  static void Remove(const Tape& tape);

  // Whether there is one besides the current tape.
  static bool HasOthers() { return count_ > (CurrentModes().tape != nullptr ? 1 : 0); }
  // Whether one of those has to run before the access.
  static bool OtherPrecedes(const TensorImpl& tensor, Access access);
  // Runs all that have to, and may wait for their threads.
  static void Claim(const TensorImpl& tensor, Access access) {
    if (HasOthers()) [[unlikely]]
      ClaimFromOthers(tensor, access);
  }

  // While one exists, this thread runs the user's code in the middle of a graph. The tensors of
  // that graph's call are then between two states, so using one raises.
  class MidGraph {
   public:
    explicit MidGraph(std::string_view op) : op_(interrupting_op_, op) {}

   private:
    Override<std::string_view> op_;
  };

 private:
  static std::shared_ptr<Tape> FindPreceding(const TensorImpl& tensor, Access access);
  static void ClaimFromOthers(const TensorImpl& tensor, Access access);
  static void Await(Tape& tape);
  static void ForgetOtherThreads();

  static inline int count_ = 0;
  static inline constinit thread_local std::string_view interrupting_op_;
};

}  // namespace lamina::frontend
