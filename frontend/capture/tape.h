// Inside a compiled call, tensor ops go on the thread's tape instead of running. The tape is
// flushed when the call ends or Python needs a value: its trace is looked up, compiled if it is
// new, and run.
//
// So the host runs ahead of the ops. However a call ends, its tensors and the host's state are
// those of one point of the eager program:
// - After a *fallible op*, one that may yet fail, the host only does what the undo log can take
// back.
//   If the op fails, the call ends just before it.
// - An interrupt must not wait for a compilation. It leaves the tape *parked*: whoever next uses
//   one of its tensors runs it. Other threads and signal handlers get their values in the same way.
#pragma once

#include <functional>
#include <span>
#include <thread>

#include "frontend/capture/choices.h"
#include "frontend/capture/dropped_inputs.h"
#include "frontend/capture/memory_demand.h"
#include "frontend/capture/run.h"
#include "frontend/capture/undo_log.h"
#include "frontend/modes.h"
#include "ir/ops/analysis.h"

namespace lamina::frontend {

// Thrown in place of a break during a speculative trace, which has to be given up. It is no
// `Error`.
struct Abandoned {
  std::string reason;
};

// The error of an op that has run later than its line.
class DeferredError : public Error {
 public:
  DeferredError(const Error& error, const SourceLine* line) : Error(error), line_(line) {}
  const SourceLine* line() const { return line_; }

 private:
  const SourceLine* line_;
};

enum class Access : uint8_t { kRead, kReadAndWrite };

class Tape {
 public:
  // The arm or loop body that ops are being recorded in. Members that are limits are serials: a
  // storage with a lower one is from before.
  struct Scope {
    Tensor predicate;  // A 0-d bool, or null if ops always run.
    int64_t first_storage = 0;
    int64_t first_storage_of_loop = 0;  // 0 outside a loop.
  };

  // The ops that may yet fail: checks, loops, which a signal may end, and large allocations.
  struct FallibleOps {
    int64_t latest = 0;  // Names the latest; 0 if there is none. A GPU's checks do not count.
    size_t first_op = 0;
    bool has_check = false;
    std::optional<size_t> tight_op;  // By `MemoryDemand::Outlook`.
    std::optional<size_t> short_op;
    int64_t first_later_storage =
        0;  // The serial of the first one made since; 0 without any fallible op.
  };

  // A point that the tape can go back to.
  struct Mark {
    Recording::Mark recording;
    size_t raises = 0;
    size_t rewinds = 0;
    size_t changes = 0;
    FallibleOps fallible_ops;
    int64_t first_storage = 0;
  };

  // While one exists, the tape or the host is between two consistent states. Other threads and
  // signal handlers wait.
  class Hold {
   public:
    // Waits until no other thread has one.
    explicit Hold(Tape& tape);
    ~Hold() { --tape_.holds_; }
    Hold(const Hold&) = delete;
    Hold& operator=(const Hold&) = delete;

   private:
    Tape& tape_;
  };

  explicit Tape(std::shared_ptr<Capture> capture)
      : capture_(std::move(capture)), recording_(this) {}

  // Runs `body` as a compiled call. Inside another, it adds to that one's tape.
  static void Run(const std::shared_ptr<Capture>& capture, bool fullgraph,
                  const std::function<void()>& body, bool is_backward = false);

  // Records `body` as one graph and hands that over instead of running it. No value is looked at,
  // so the tensors that `body` makes never get one.
  static Recording RecordOnly(const std::function<void(Recording&)>& body);

  const std::shared_ptr<Capture>& capture() const { return capture_; }
  bool is_fullgraph() const { return fullgraph_; }

  // An uninitialized tensor that gets memory only if it outlives the flush.
  Tensor NewTensor(DType dtype, const Geometry& geometry, Device device);
  // `results` are the tensors that the op writes, new or not. An op that can fail is tried on the
  // spot if that is cheap, so that it raises where eager mode would.
  void Record(const ir::OpDef& op, std::span<const Tensor> operands, const ir::Attrs& attrs,
              const ir::Types& result_types, std::span<const Tensor> results,
              const std::optional<ir::FailureCause>& failure_cause, int64_t temporary_bytes);

  bool Reads(const Storage& storage) const { return recording_.Reads(storage); }
  bool Writes(const Storage& storage) const { return recording_.Writes(storage); }
  // Whether the tape has to run before such an access.
  bool Precedes(const Storage& storage, Access access) const {
    return Writes(storage) || (access == Access::kReadAndWrite && Reads(storage));
  }
  // Whether Python cannot look at the values now.
  bool IsPending(const Storage& storage) const { return Writes(storage) || only_records_; }
  // Whether the two are sure to have the same values.
  bool AreSame(const TensorImpl& a, const TensorImpl& b);

  // Flushes before the call has ended. `reason` completes "the graph breaks because ...", and may
  // go on to say what to change.
  void Break(std::string_view reason);
  // Breaks if the tape holds ops with effects, unless the call has to be one graph.
  void FlushEffects(std::string_view reason);
  int64_t flush_count() const { return flushes_; }

  // --- Running ahead ---

  // Whether what the host does now may turn out never to have happened.
  bool IsSpeculating() const {
    return in_speculative_trace_ || (latest_fallible_op() != 0 && !only_records_);
  }
  int64_t latest_fallible_op() const { return fallible_ops_.latest; }
  // Makes sure that eager mode would get this far. `action` is such as "calls `print`".
  void BeforeIrreversible(std::string_view action);

  // As `IsSpeculating`, but for the core's own state, which a GPU's error takes back too.
  bool MayRollBack() const { return fallible_ops_.first_later_storage != 0; }
  bool IsBeforeFallibleOp(const Storage& storage) const {
    return storage.serial() < fallible_ops_.first_later_storage;
  }
  void OnRollback(UndoLog::Change change);
  // Before a tensor's memory, shape or history is replaced.
  void NoteChange(const Tensor& tensor);

  // If the next op, a check, fails, the flush calls `raise`, which throws. Gives the message that
  // the check must have.
  std::string OnNextFailure(std::string_view summary, std::function<void()> raise);
  // Throws if the speculative trace was abandoned or an earlier op has failed. The host may have
  // caught that exception, but in a handler that eager mode never enters.
  void RequireNotEnded() const;
  bool has_ended() const { return failure_ != nullptr || abandoned_; }

  // --- Staging ---

  // Runs `body` as a speculative trace: it cannot break, and leaves nothing on the tape if it
  // throws.
  void TraceSpeculatively(const std::function<void()>& body);
  bool InSpeculativeTrace() const { return in_speculative_trace_; }
  Mark Now() const;
  void Rewind(const Mark& mark);
  void OnRewind(std::function<void()> undo) { rewinds_.push_back(std::move(undo)); }

  Scope& scope() { return scope_; }
  bool IsBeforeScope(const Storage& storage) const {
    return storage.serial() < scope_.first_storage;
  }
  bool IsBeforeLoop(const Storage& storage) const {
    return storage.serial() < scope_.first_storage_of_loop;
  }
  Choices& choices() { return choices_; }

  // --- For what is no part of the call ---

  bool IsHeld() const { return holds_ > 0; }
  bool IsHeldHere() const { return IsHeld() && holder_ == std::this_thread::get_id(); }
  // The tape's own thread calls this before it uses the tape, which another may be flushing.
  void AwaitOutsiders() const {
    if (IsHeld() && !IsHeldHere()) [[unlikely]]
      SleepWhileHeld();
  }
  // Flushes, which is no break. An op's error is kept for the call.
  void FlushFromOutside();

 private:
  friend class Loop;
  friend class OpenTapes;

  struct Raise {
    size_t op = 0;
    std::string message;
    std::function<void()> action;
  };

  void RequireMayWrite(const Storage& storage);
  void NoteCheck(std::span<const Tensor> operands);
  void NoteMemory(std::span<const Tensor> results, int64_t temporary_bytes, size_t op);
  void FreeDroppedInputs();
  void NoteFallibleOp(size_t op);
  void WatchFallibleOpsFrom(size_t op);

  // The errors of ops from `catchable_from` on may be caught. Any other ends the call.
  void Flush(size_t catchable_from = SIZE_MAX);
  void BreakAt(std::string_view reason, bool is_refused_by_fullgraph, size_t catchable_from);
  std::optional<Failure> RunWhatFits(size_t op_count);
  std::optional<Failure> RunFirst(size_t op_count);
  void Pause(size_t loop);
  std::exception_ptr Explain(const Failure& failure) const;
  void Finish();
  void Park();
  void SleepWhileHeld() const;
  void Clear();
  void Discard();  // In place of a flush: nothing that is on the tape happens.

  std::shared_ptr<Capture> capture_;
  int64_t first_storage_ = Storage::NextSerial();
  bool fullgraph_ = false;
  bool is_backward_ = false;
  int64_t flushes_ = 0;
  bool only_records_ = false;
  MemoryDemand demand_;
  DroppedInputs dropped_inputs_;
  Recording recording_;

  FallibleOps fallible_ops_;
  UndoLog undo_log_;
  std::vector<Raise> raises_;
  std::function<void()> failure_;  // Throws the error that has ended the call.

  bool in_speculative_trace_ = false;
  std::optional<Abandoned> abandoned_;
  std::vector<std::function<void()>> rewinds_;
  Scope scope_;
  Choices choices_;

  std::thread::id holder_ =
      std::this_thread::get_id();  // Or, in a speculative trace, the call's own.
  int holds_ = 0;
  int waiters_ = 0;          // Other threads that need its tensors.
  bool is_waiting_ = false;  // For another thread's tape.
  bool is_paused_ = false;   // In a loop, with its tensors as they were before that.
  bool was_flushed_from_outside_ = false;
  std::optional<size_t> parked_ops_;  // Once the call is over: how many are still to run.
};

// Makes a tensor's memory current, so that it can be accessed directly.
void Materialize(const TensorImpl& tensor, Access access, std::string_view reason);

// Whether this thread's tape has yet to compute the tensor.
bool IsPending(const TensorImpl& tensor);

}  // namespace lamina::frontend
