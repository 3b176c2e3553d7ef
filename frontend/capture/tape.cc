#include "frontend/capture/tape.h"

#include <chrono>
#include <tuple>

#include "frontend/capture/early_check.h"
#include "frontend/capture/host_reads.h"
#include "frontend/capture/listener.h"
#include "frontend/capture/open_tapes.h"
#include "frontend/capture/range_proof.h"
#include "frontend/profiling.h"

namespace lamina::frontend {

Tape::Hold::Hold(Tape& tape) : tape_(tape) {
  tape.AwaitOutsiders();
  tape.holder_ = std::this_thread::get_id();
  ++tape.holds_;
}

void Tape::SleepWhileHeld() const {
  while (IsHeld()) {
    const Unlocked unlocked;
    std::this_thread::sleep_for(std::chrono::microseconds(200));
  }
}

void Tape::Run(const std::shared_ptr<Capture>& capture, bool fullgraph,
               const std::function<void()>& body, bool is_backward) {
  if (Tape* outer = CurrentModes().tape) {
    const Override strictness(outer->fullgraph_, outer->fullgraph_ || fullgraph);
    return body();
  }
  const runtime::Profiled profiled = ProfileStage("[trace]");
  const auto tape = std::make_shared<Tape>(capture);
  tape->fullgraph_ = fullgraph;
  tape->is_backward_ = is_backward;
  GetHost().RunCall(*tape, [&] {
    OpenTapes::Add(tape);
    try {
      const Override active(CurrentModes().tape, tape.get());
      body();
    } catch (...) {
      // What came before the exception still happens. If that raises, its error was the first.
      GetHost().IsInterrupt(std::current_exception()) ? tape->Park() : tape->Finish();
      throw;
    }
    tape->Finish();
  });
}

Recording Tape::RecordOnly(const std::function<void(Recording&)>& body) {
  Require(CurrentModes().tape == nullptr, ErrorKind::kRuntime,
          "a program cannot be made inside a compiled call");
  const auto tape = std::make_shared<Tape>(std::make_shared<Capture>());
  tape->fullgraph_ = tape->only_records_ = true;
  const auto close = [&] {
    OpenTapes::Remove(*tape);
    tape->recording_.Disown();
  };
  GetHost().RunCall(*tape, [&] {
    OpenTapes::Add(tape);
    try {
      const Override active(CurrentModes().tape, tape.get());
      body(tape->recording_);
    } catch (...) {
      close();
      throw;
    }
    close();
  });
  return std::move(tape->recording_);
}

Tensor Tape::NewTensor(DType dtype, const Geometry& geometry, Device device) {
  AwaitOutsiders();
  auto storage = std::make_shared<Storage>(BytesOf(dtype, geometry.span()), device);
  recording_.Adopt(storage);
  if (!only_records_) demand_.Add(*storage);
  return MakeTensor(std::move(storage), dtype, geometry);
}

void Tape::Record(const ir::OpDef& op, std::span<const Tensor> operands, const ir::Attrs& attrs,
                  const ir::Types& result_types, std::span<const Tensor> results,
                  const std::optional<ir::FailureCause>& failure_cause, int64_t temporary_bytes) {
  const Hold hold(*this);
  RequireNotEnded();
  const SourceLine* line = CurrentLineInLayer();
  const int64_t earlier_fallible_op = fallible_ops_.latest;
  const size_t first_op = recording_.trace().ops.size();
  if (in_speculative_trace_ && op.kind == ir::OpKind::kCollective)
    Break(Str("`", op.name, "` must run on every rank or on none"));
  for (const Tensor& result : results) {
    if (in_speculative_trace_) RequireMayWrite(*result->storage);
    // Shared memory must not stay on the tape, as it would if the op raised below.
    if (!result->storage->IsShared()) recording_.PrepareWrite(*result);
  }
  const ValueId predicate = scope_.predicate ? recording_.Read(*scope_.predicate, line) : kAlways;
  std::optional<Override<ValueId>> predicated(std::in_place, recording_.predicate, predicate);
  ValueIds inputs;
  for (const Tensor& operand : operands) inputs.push_back(recording_.Read(*operand, line));
  Trace::Op recorded{&op, attrs, inputs, {}, line, false, predicate};
  const bool must_wait = only_records_ || in_speculative_trace_ || predicate != kAlways;
  // A program's sizes and numbers may differ from those that it is traced with.
  recorded.checks_hold =
      failure_cause &&
      ((!must_wait && CheckEarly(recording_, recorded, result_types, *failure_cause)) ||
       (!only_records_ && RangesProveChecks(recording_, recorded, *failure_cause)));
  const bool can_fail = failure_cause && !recorded.checks_hold;
  recorded.can_fail = can_fail;
  NoteMemory(results, temporary_bytes, first_op);
  if (can_fail) NoteCheck(operands);

  const ValueIds values = recording_.trace().AddOp(std::move(recorded), result_types);
  for (size_t i = 0; i < results.size(); ++i) {
    // What was there before the arm stays if the arm does not run.
    const bool is_kept = predicate != kAlways && IsBeforeScope(*results[i]->storage);
    recording_.predicate = is_kept ? kAlways : predicate;
    recording_.Write(
        *results[i],
        is_kept ? recording_.Predicated(predicate, values[i], *results[i], line) : values[i], line);
  }
  predicated.reset();
  for (const Tensor& result : results) {
    if (!MayRollBack() || result->storage->saved_count == 0) continue;
    OnRollback(
        {[weak = std::weak_ptr(result->storage), other = result->storage->version]() mutable {
          if (const auto storage = weak.lock()) std::swap(storage->version, other);
        }});
  }
  if (std::ranges::any_of(results,
                          [](const Tensor& result) { return result->storage->IsShared(); })) {
    BreakAt(
        "it writes to memory that is shared with NumPy or another library, which may read it at "
        "any time; lamina.tensor(array) makes a copy",
        /*is_refused_by_fullgraph=*/true, first_op);
  }
  if (fallible_ops_.latest != 0 && fallible_ops_.latest != earlier_fallible_op)
    WatchFallibleOpsFrom(first_op);
  FreeDroppedInputs();
}

void Tape::FreeDroppedInputs() {
  // A backward pass starts at its peak, and frees more than it makes.
  if (only_records_ || is_backward_ || in_speculative_trace_ || scope_.predicate ||
      !choices_.empty())
    return;
  if (!dropped_inputs_.AreTooMany(recording_, demand_.bytes())) return;
  BreakAt(
      "it has dropped large tensors that it read, which a graph would keep in memory; "
      "write into a tensor of fixed size, and do not replace it",
      /*is_refused_by_fullgraph=*/false, SIZE_MAX);
}

void Tape::RequireMayWrite(const Storage& storage) {
  // Its version would change whether or not the write happens.
  if (storage.saved_count > 0 && IsBeforeScope(storage))
    Break("it overwrites a tensor that a gradient needs; assign a new tensor instead");
}

void Tape::NoteCheck(std::span<const Tensor> operands) {
  const size_t op = recording_.trace().ops.size();
  fallible_ops_.first_later_storage = Storage::NextSerial();
  const auto is_on_gpu = [](const Tensor& each) {
    return !each->is_number() && each->device().is_cuda();
  };
  if (std::ranges::any_of(operands, is_on_gpu)) return;
  NoteFallibleOp(op);
  fallible_ops_.has_check = true;
}

void Tape::NoteMemory(std::span<const Tensor> results, int64_t temporary_bytes, size_t op) {
  using enum MemoryDemand::Outlook;
  if (results.empty() || only_records_ || choices_.IsRepeatingWrite()) return;
  const MemoryDemand::Outlook outlook = demand_.Check(results.front()->device(), temporary_bytes);
  if (outlook == kAmple || fallible_ops_.short_op || (outlook == kTight && fallible_ops_.tight_op))
    return;
  // A graph takes the memory for an arm whether or not that runs.
  if (in_speculative_trace_ && outlook == kShort) Break("it needs more memory than there is");
  if (in_speculative_trace_) return;
  (outlook == kShort ? fallible_ops_.short_op : fallible_ops_.tight_op) = op;
  NoteFallibleOp(op);
}

void Tape::NoteFallibleOp(size_t op) {
  static constinit int64_t fallible_op_count = 0;
  fallible_ops_.first_op = fallible_ops_.latest == 0 ? op : std::min(fallible_ops_.first_op, op);
  fallible_ops_.latest = ++fallible_op_count;
  fallible_ops_.first_later_storage = Storage::NextSerial();
}

// The host may run on only if nothing can catch their errors, and if it can log what it does.
void Tape::WatchFallibleOpsFrom(size_t op) {
  if (only_records_) return;
  if (GetHost().MayCatch()) {
    BreakAt(
        "an op that can raise is inside a `try` or `with`, which must see the error; "
        "move the op out of it",
        fallible_ops_.has_check, op);
  } else if (!GetHost().Watch()) {
    BreakAt("an op can raise, and what Python does after it cannot be watched",
            fallible_ops_.has_check, op);
  }
}

bool Tape::AreSame(const TensorImpl& a, const TensorImpl& b) {
  const Hold hold(*this);
  constexpr int kDepth = 8;
  const ValueId first = recording_.Read(a, nullptr);
  return recording_.AreSame(first, recording_.Read(b, nullptr), kDepth);
}

void Tape::Break(std::string_view reason) {
  BreakAt(reason, /*is_refused_by_fullgraph=*/true, SIZE_MAX);
}

void Tape::BreakAt(std::string_view reason, bool is_refused_by_fullgraph, size_t catchable_from) {
  const SourceLine* line = CurrentLine();
  if (in_speculative_trace_ && !abandoned_) {
    // The advice stays last.
    const size_t end = std::min(reason.find(';'), reason.size());
    abandoned_ = {Str(reason.substr(0, end), At(line), reason.substr(end))};
  }
  RequireNotEnded();
  if (!only_records_ && GetHost().IsFinalizing()) return FlushFromOutside();
  Require(!fullgraph_ || !is_refused_by_fullgraph, ErrorKind::kGraphBreak,
          "with fullgraph=True a call must be one graph, but it breaks", At(line), " because ",
          reason);
  capture_->NoteBreak(line, reason);
  DeclineReplay("the graph breaks");
  Flush(catchable_from);
}

void Tape::FlushEffects(std::string_view reason) {
  if (!fullgraph_ && FirstEffect(recording_.trace())) Break(reason);
}

void Tape::BeforeIrreversible(std::string_view action) {
  if (in_speculative_trace_) Break(Str("it ", action, ", and that cannot be undone"));
  if (!IsSpeculating()) return;
  // Whether memory is short or a signal comes is no property of the program, so neither is refused.
  const std::string_view fallible_op = fallible_ops_.has_check
                                           ? "an earlier op that can raise"
                                           : "an earlier loop, or an op that may run out of memory";
  BreakAt(Str("it ", action, ", and that must wait for ", fallible_op,
              "; do that before the op, or after the call"),
          fallible_ops_.has_check, SIZE_MAX);
}

void Tape::OnRollback(UndoLog::Change change) {
  AwaitOutsiders();
  undo_log_.Add(recording_.trace().ops.size(), std::move(change));
}

void Tape::NoteChange(const Tensor& tensor) {
  if (!IsBeforeFallibleOp(*tensor->storage)) return;
  const auto state_of = [](TensorImpl& t) {
    return std::tie(t.storage, t.element_type, t.geometry, t.wants_grad, t.history, t.base,
                    t.epoch);
  };
  const auto saved = std::apply(
      [](auto&... parts) { return std::make_shared<decltype(std::tuple(parts...))>(parts...); },
      state_of(*tensor));
  const std::weak_ptr weak(tensor);
  const auto swap = [=] {
    const Tensor owner = weak.lock();
    if (!owner) return;
    auto present =
        std::apply([](auto&... parts) { return std::tuple(parts...); }, state_of(*owner));
    state_of(*owner) = std::exchange(*saved, std::move(present));
  };
  OnRollback({swap, [=] {
                if (weak.expired()) *saved = {};
              }});
}

void Tape::RequireNotEnded() const {
  if (abandoned_) throw Abandoned(*abandoned_);  // NOLINT(hicpp-exception-baseclass)
  if (failure_ && !GetHost().IsFinalizing()) failure_();
}

std::string Tape::OnNextFailure(std::string_view summary, std::function<void()> raise) {
  // A loop fails as a whole, so there only the message tells its checks apart.
  std::string message =
      scope_.first_storage_of_loop == 0 ? Str(summary) : Str(summary, " [", raises_.size(), "]");
  raises_.push_back({recording_.trace().ops.size(), message, std::move(raise)});
  return message;
}

void Tape::TraceSpeculatively(const std::function<void()>& body) {
  AwaitOutsiders();
  holder_ = std::this_thread::get_id();
  RequireNotEnded();
  const Mark start = Now();
  try {
    const Override speculating(in_speculative_trace_, true);
    const Override fresh(abandoned_, std::nullopt);
    body();
    RequireNotEnded();
  } catch (...) {
    Rewind(start);
    throw;
  }
  rewinds_.clear();
  if (fallible_ops_.latest != start.fallible_ops.latest) WatchFallibleOpsFrom(start.recording.ops);
}

Tape::Mark Tape::Now() const {
  return {recording_.Now(), raises_.size(), rewinds_.size(),
          undo_log_.size(), fallible_ops_,  Storage::NextSerial()};
}

void Tape::Rewind(const Mark& mark) {
  recording_.Rewind(mark.recording);
  raises_.resize(mark.raises);
  undo_log_.Truncate(mark.changes);
  fallible_ops_ = mark.fallible_ops;
  for (; rewinds_.size() > mark.rewinds; rewinds_.pop_back()) rewinds_.back()();
  choices_.ForgetSince(mark.first_storage);
}

void Materialize(const TensorImpl& tensor, Access access, std::string_view reason) {
  tensor.storage->RequireOneValue();
  OpenTapes::Claim(tensor, access);
  Tape* tape = CurrentModes().tape;
  if (tape != nullptr) tape->AwaitOutsiders();
  if (tape != nullptr && tape->Precedes(*tensor.storage, access)) tape->Break(reason);
  NoteHostRead(tensor.storage);
  DeclineReplay("Python reads the values of a tensor");
}

bool IsPending(const TensorImpl& tensor) {
  const Tape* tape = CurrentModes().tape;
  return tape != nullptr && !tensor.is_number() && !tensor.storage->batch &&
         tape->IsPending(*tensor.storage);
}

}  // namespace lamina::frontend
