// The part of `Tape` that runs it, and that deals with each way in which a run can end.
#include <chrono>

#include "frontend/capture/listener.h"
#include "frontend/capture/open_tapes.h"

namespace lamina::frontend {
namespace {

bool IsOutOfMemory(const std::exception_ptr& thrown) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    return error.kind() == ErrorKind::kOutOfMemory;
  } catch (...) {
    return false;
  }
}

}  // namespace

void Tape::Flush(size_t catchable_from) {
  const Hold hold(*this);
  GetHost().BeforeFlush();
  undo_log_.Prune();
  choices_.Prune();
  if (!choices_.empty())
    DeclineReplay("it leaves a tensor that a condition or an index has chosen");
  if (was_flushed_from_outside_) DeclineReplay("another thread or a signal has used its tensors");
  std::optional<Failure> failure;
  try {
    failure = RunWhatFits(parked_ops_.value_or(recording_.trace().ops.size()));
  } catch (...) {
    // Nothing has happened. An interrupt passes, and memory may be freed, so the ops can wait.
    const std::exception_ptr thrown = std::current_exception();
    if (!GetHost().IsInterrupt(thrown) && (!IsOutOfMemory(thrown) || parked_ops_)) Discard();
    throw;
  }
  ++flushes_;
  if (!failure) return Clear();

  undo_log_.RollBack(failure->op);
  const std::exception_ptr error = Explain(*failure);
  const bool ends_call = fallible_ops_.latest != 0 && failure->op >= fallible_ops_.first_op &&
                         failure->op < catchable_from;
  Clear();
  if (!ends_call) std::rethrow_exception(error);
  failure_ = GetHost().Keep(error);
  failure_();
}

// If memory runs out, the call ends at the op where that was foreseen.
std::optional<Failure> Tape::RunWhatFits(size_t op_count) {
  std::exception_ptr lack;
  for (const std::optional<size_t> end :
       {{op_count}, fallible_ops_.short_op, fallible_ops_.tight_op}) {
    if (!end || (lack && *end >= op_count)) continue;
    try {
      const std::optional<Failure> failure = RunFirst(*end);
      return failure || !lack ? failure : Failure{*end, lack};
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::kOutOfMemory) throw;
      if (!lack) lack = std::current_exception();
      DeclineReplay("it has run out of memory");
    }
  }
  std::rethrow_exception(lack);
}

std::optional<Failure> Tape::RunFirst(size_t op_count) {
  Recording::Outcome outcome = recording_.OutcomeAfter(op_count);
  const bool is_idle =
      outcome.outputs.empty() && !MayRollBack() && !FirstEffect(recording_.trace());
  if (flushes_ > 0 && is_idle) return std::nullopt;
  const int64_t part = is_backward_ ? -flushes_ - 1 : flushes_ + 1;
  return RunRecording(
      recording_, op_count, std::move(outcome), *capture_, [this](size_t loop) { Pause(loop); },
      part);
}

// Lets signal handlers and other threads in, since a loop may never end.
void Tape::Pause(size_t loop) {
  const Override paused(is_paused_, true);
  if (GetHost().HasSignals()) undo_log_.WhileRolledBack(loop, [] { GetHost().HandleSignals(); });
  if (waiters_ == 0) return;
  const Unlocked unlocked;
  std::this_thread::sleep_for(std::chrono::milliseconds(2));
}

// The exception that the user gets.
std::exception_ptr Tape::Explain(const Failure& failure) const {
  try {
    try {
      std::rethrow_exception(failure.error);
    } catch (const Error& error) {
      for (const Raise& raise : raises_) {
        if (raise.op >= failure.op && std::string_view(error.what()).starts_with(raise.message))
          raise.action();
      }
      const std::vector<Trace::Op>& ops = recording_.trace().ops;
      throw DeferredError(error, failure.op < ops.size() ? ops[failure.op].line : nullptr);
    }
  } catch (...) {
    return std::current_exception();
  }
}

void Tape::FlushFromOutside() {
  const std::function<void()> earlier = std::exchange(failure_, nullptr);
  was_flushed_from_outside_ = true;
  const Override no_tape(CurrentModes().tape, nullptr);
  const Override no_listener(TapeListener::Current(), nullptr);
  try {
    Flush();
  } catch (...) {
    if (earlier) failure_ = earlier;
    if (!failure_ || GetHost().IsInterrupt(std::current_exception())) throw;
  }
  if (earlier) failure_ = earlier;
}

// At the end of the call.
void Tape::Finish() {
  try {
    Flush();
  } catch (...) {
    Park();
    throw;
  }
  OpenTapes::Remove(*this);
  // Otherwise the next call could make them wait again, and so on for ever.
  while (waiters_ > 0) {
    const Unlocked unlocked;
    std::this_thread::sleep_for(std::chrono::microseconds(50));
  }
  if (failure_) failure_();
}

// Ends the call just before its first fallible op, so that what is left to run cannot fail.
void Tape::Park() {
  const Hold hold(*this);
  parked_ops_ = fallible_ops_.latest != 0 ? fallible_ops_.first_op : recording_.trace().ops.size();
  undo_log_.RollBack(*parked_ops_);
  fallible_ops_ = {};
  if (*parked_ops_ == 0) Clear();
}

// Forgets the ops, which have run or never will.
void Tape::Clear() {
  Recording recording = std::exchange(recording_, Recording(this));
  Choices choices = std::exchange(choices_, {});
  const UndoLog undo_log = std::exchange(undo_log_, {});
  raises_.clear();
  fallible_ops_ = {};
  if (parked_ops_) OpenTapes::Remove(*this);
  recording.Disown();
  demand_.Reset();
  dropped_inputs_.Restart();
  choices.Resolve();
}

void Tape::Discard() {
  undo_log_.RollBack(0);
  Clear();
}

}  // namespace lamina::frontend
