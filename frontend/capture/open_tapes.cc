#include "frontend/capture/open_tapes.h"

#include <pthread.h>

#include <chrono>

#include "runtime/interrupt.h"

namespace lamina::frontend {
namespace {

std::vector<std::shared_ptr<Tape>>& Tapes() {
  static auto& tapes = *new std::vector<std::shared_ptr<Tape>>;
  return tapes;
}

}  // namespace

void OpenTapes::Add(std::shared_ptr<Tape> tape) {
  [[maybe_unused]] static const int once = pthread_atfork(nullptr, nullptr, ForgetOtherThreads);
  // A parked tape would otherwise keep a model alive that its owner has dropped.
  for (const std::shared_ptr<Tape>& parked : std::vector(Tapes())) {
    if (!parked->parked_ops_ || parked->IsHeld()) continue;
    const auto is_seen = [&](const std::shared_ptr<Storage>& storage) {
      return storage.use_count() > (parked->Reads(*storage) ? 2 : 1);
    };
    if (std::ranges::none_of(parked->recording_.OutcomeAfter(*parked->parked_ops_).storages,
                             is_seen)) {
      parked->Clear();
    }
  }
  Tapes().push_back(std::move(tape));
  ++count_;
}

void OpenTapes::Remove(const Tape& tape) {
  count_ -= static_cast<int>(std::erase_if(
      Tapes(), [&](const std::shared_ptr<Tape>& each) { return each.get() == &tape; }));
}

// In a forked child, their calls never go on. Those that were busy are lost.
void OpenTapes::ForgetOtherThreads() {
  for (const std::shared_ptr<Tape>& tape : Tapes()) {
    tape->waiters_ = 0;
    if (tape->holder_ != std::this_thread::get_id() &&
        (tape->IsHeld() || tape->InSpeculativeTrace()))
      tape->is_paused_ = true;
  }
}

std::shared_ptr<Tape> OpenTapes::FindPreceding(const TensorImpl& tensor, Access access) {
  if (tensor.is_number()) return nullptr;
  for (const std::shared_ptr<Tape>& tape : Tapes()) {
    if (tape.get() == CurrentModes().tape || tape->is_paused_) continue;
    // A tape of this thread that is busy is what has called this code.
    const bool is_caller = tape->holder_ == std::this_thread::get_id() &&
                           (tape->IsHeld() || tape->InSpeculativeTrace());
    if ((is_caller && interrupting_op_.empty()) || !tape->Precedes(*tensor.storage, access))
      continue;
    Require(!is_caller, ErrorKind::kRuntime, interrupting_op_, ": its function uses a tensor of ",
            tensor.type(), " that the compiled call around it also ",
            tape->Writes(*tensor.storage) ? "writes" : "reads", "; pass that as an argument");
    return tape;
  }
  return nullptr;
}

bool OpenTapes::OtherPrecedes(const TensorImpl& tensor, Access access) {
  return FindPreceding(tensor, access) != nullptr;
}

void OpenTapes::ClaimFromOthers(const TensorImpl& tensor, Access access) {
  while (const std::shared_ptr<Tape> tape = FindPreceding(tensor, access)) {
    tape->IsHeld() || tape->InSpeculativeTrace() ? Await(*tape) : tape->FlushFromOutside();
  }
}

void OpenTapes::Await(Tape& tape) {
  Tape* own = CurrentModes().tape;
  // Two speculative traces that need each other's tensors would wait for ever.
  if (own != nullptr && own->InSpeculativeTrace() && tape.is_waiting_)
    own->Break("it uses a tensor that a compiled call on another thread has yet to compute");
  const auto set_waiting = [&](bool is_waiting) {
    tape.waiters_ += is_waiting ? 1 : -1;
    if (own != nullptr) own->is_waiting_ = is_waiting;
  };
  set_waiting(true);
  {
    const Unlocked unlocked;
    std::this_thread::sleep_for(std::chrono::microseconds(200));
  }
  set_waiting(false);
  runtime::CheckInterrupt();
}

}  // namespace lamina::frontend
