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

Tensor Tape::NewTensor(DType dtype, Geometry geometry, Device device) {
  AwaitOutsiders();
  auto storage = std::make_shared<Storage>(BytesOf(dtype, geometry.span()), device);
  recording_.Adopt(storage);
  if (!only_records_) demand_.Add(*storage);
  return MakeTensor(std::move(storage), dtype, std::move(geometry));
}

void Tape::Record(const ir::OpDef& op, std::span<const Tensor> operands, const ir::Attrs& attrs,
                  const ir::Types& result_types, std::span<const Tensor> results,
                  const std::optional<ir::Risk>& risk, int64_t temporary_bytes) {
  const Hold hold(*this);
  RequireNotEnded();
  const SourceLine* line = CurrentLineInLayer();
  const int64_t earlier_risk = risks_.latest;
  const size_t first_op = recording_.trace().ops.size();
  if (is_trying_ && op.kind == ir::OpKind::kCollective)
    Break(Str("`", op.name, "` must run on every rank or on none"));
  for (const Tensor& result : results) {
    if (is_trying_) RequireMayWrite(*result->storage);
    // Shared memory must not stay on the tape, as it would if the op raised below.
    if (!result->storage->IsShared()) recording_.PrepareWrite(*result);
  }
  const ValueId guard = scope_.guard ? recording_.Read(*scope_.guard, line) : kAlways;
  std::optional<Override<ValueId>> guarded(std::in_place, recording_.guard, guard);
  ValueIds inputs;
  for (const Tensor& operand : operands) inputs.push_back(recording_.Read(*operand, line));
  Trace::Op recorded{&op, attrs, inputs, {}, line, false, guard};
  const bool must_wait = only_records_ || is_trying_ || guard != kAlways;
  // A program's sizes and numbers may differ from those that it is traced with.
  recorded.checks_hold =
      risk && ((!must_wait && CheckEarly(recording_, recorded, result_types, *risk)) ||
               (!only_records_ && RangesProveChecks(recording_, recorded, *risk)));
  const bool can_fail = risk && !recorded.checks_hold;
  recorded.can_fail = can_fail;
  NoteMemory(results, temporary_bytes, first_op);
  if (can_fail) NoteCheck(operands);

  const ValueIds values = recording_.trace().AddOp(std::move(recorded), result_types);
  for (size_t i = 0; i < results.size(); ++i) {
    // What was there before the arm stays if the arm does not run.
    const bool is_kept = guard != kAlways && IsBeforeScope(*results[i]->storage);
    recording_.guard = is_kept ? kAlways : guard;
    recording_.Write(
        *results[i],
        is_kept ? recording_.IfGuarded(guard, values[i], *results[i], line) : values[i], line);
  }
  guarded.reset();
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
  if (risks_.latest != 0 && risks_.latest != earlier_risk) WatchRisksFrom(first_op);
  FreeDroppedInputs();
}

void Tape::FreeDroppedInputs() {
  // A backward pass starts at its peak, and frees more than it makes.
  if (only_records_ || is_backward_ || is_trying_ || scope_.guard || !choices_.empty()) return;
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
  risks_.first_later_storage = Storage::NextSerial();
  const auto is_on_gpu = [](const Tensor& each) {
    return !each->is_number() && each->device().is_cuda();
  };
  if (std::ranges::any_of(operands, is_on_gpu)) return;
  NoteRisk(op);
  risks_.has_check = true;
}

void Tape::NoteMemory(std::span<const Tensor> results, int64_t temporary_bytes, size_t op) {
  using enum MemoryDemand::Outlook;
  if (results.empty() || only_records_ || choices_.IsRepeatingWrite()) return;
  const MemoryDemand::Outlook outlook = demand_.Check(results.front()->device(), temporary_bytes);
  if (outlook == kAmple || risks_.short_op || (outlook == kTight && risks_.tight_op)) return;
  // A graph takes the memory for an arm whether or not that runs.
  if (is_trying_ && outlook == kShort) Break("it needs more memory than there is");
  if (is_trying_) return;
  (outlook == kShort ? risks_.short_op : risks_.tight_op) = op;
  NoteRisk(op);
}

void Tape::NoteRisk(size_t op) {
  static constinit int64_t risk_count = 0;
  risks_.first_op = risks_.latest == 0 ? op : std::min(risks_.first_op, op);
  risks_.latest = ++risk_count;
  risks_.first_later_storage = Storage::NextSerial();
}

// The host may run on only if nothing can catch their errors, and if it can log what it does.
void Tape::WatchRisksFrom(size_t op) {
  if (only_records_) return;
  if (GetHost().MayCatch()) {
    BreakAt(
        "an op that can raise is inside a `try` or `with`, which must see the error; "
        "move the op out of it",
        risks_.has_check, op);
  } else if (!GetHost().Watch()) {
    BreakAt("an op can raise, and what Python does after it cannot be watched", risks_.has_check,
            op);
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
  if (is_trying_ && !abandoned_) {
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

void Tape::SettleEffects(std::string_view reason) {
  if (!fullgraph_ && FirstEffect(recording_.trace())) Break(reason);
}

void Tape::BeforeIrreversible(std::string_view action) {
  if (is_trying_) Break(Str("it ", action, ", and that cannot be undone"));
  if (!IsSpeculating()) return;
  // Whether memory is short or a signal comes is no property of the program, so neither is refused.
  const std::string_view risk = risks_.has_check
                                    ? "an earlier op that can raise"
                                    : "an earlier loop, or an op that may run out of memory";
  BreakAt(Str("it ", action, ", and that must wait for ", risk,
              "; do that before the op, or after the call"),
          risks_.has_check, SIZE_MAX);
}

void Tape::OnRollback(UndoLog::Change change) {
  AwaitOutsiders();
  undo_log_.Add(recording_.trace().ops.size(), std::move(change));
}

void Tape::NoteChange(const Tensor& tensor) {
  if (!IsBeforeRisk(*tensor->storage)) return;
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

void Tape::Try(const std::function<void()>& body) {
  AwaitOutsiders();
  holder_ = std::this_thread::get_id();
  RequireNotEnded();
  const Mark start = Now();
  try {
    const Override trying(is_trying_, true);
    const Override fresh(abandoned_, std::nullopt);
    body();
    RequireNotEnded();
  } catch (...) {
    Rewind(start);
    throw;
  }
  rewinds_.clear();
  if (risks_.latest != start.risks.latest) WatchRisksFrom(start.recording.ops);
}

Tape::Mark Tape::Now() const {
  return {recording_.Now(), raises_.size(), rewinds_.size(),
          undo_log_.size(), risks_,         Storage::NextSerial()};
}

void Tape::Rewind(const Mark& mark) {
  recording_.Rewind(mark.recording);
  raises_.resize(mark.raises);
  undo_log_.Truncate(mark.changes);
  risks_ = mark.risks;
  for (; rewinds_.size() > mark.rewinds; rewinds_.pop_back()) rewinds_.back()();
  choices_.ForgetSince(mark.first_storage);
}

void Settle(const TensorImpl& tensor, Access access, std::string_view reason) {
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
