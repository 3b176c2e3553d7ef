#include "frontend/capture/tape.h"

#include <ranges>

#include "frontend/capture/early_check.h"
#include "frontend/capture/host_reads.h"
#include "frontend/capture/range_proof.h"
#include "frontend/dispatch/tensor_builder.h"
#include "frontend/profiling.h"
#include "frontend/replay/recorder.h"
#include "ir/ops/creation.h"
#include "ir/ops/elementwise.h"
#include "runtime/interrupt.h"

namespace lamina::frontend {
namespace {

std::function<void()>& RiskListener() {
  static auto& listener = *new std::function<void()>;
  return listener;
}

}  // namespace

void Tape::Run(const std::shared_ptr<Capture>& capture, bool fullgraph,
               const std::function<void()>& body, bool is_backward) {
  if (Tape* outer = CurrentModes().tape) {
    const Override strictness(outer->fullgraph_, outer->fullgraph_ || fullgraph);
    return body();
  }
  const runtime::Profiled profiled = ProfileStage("[trace]");
  Tape tape(capture);
  tape.fullgraph_ = fullgraph;
  tape.is_backward_ = is_backward;
  try {
    const Override active(CurrentModes().tape, &tape);
    body();
  } catch (...) {
    // What came before the exception still happens. If that raises, its error was the first.
    GetHost().IsInterrupt(std::current_exception()) ? tape.Discard() : tape.Flush();
    throw;
  }
  tape.Flush();
}

Recording Tape::RecordOnly(const std::function<void(Recording&)>& body) {
  Require(CurrentModes().tape == nullptr, ErrorKind::kRuntime,
          "a program cannot be made inside a compiled call");
  Tape tape(std::make_shared<Capture>());
  tape.fullgraph_ = tape.only_records_ = true;
  try {
    const Override active(CurrentModes().tape, &tape);
    body(tape.recording_);
  } catch (...) {
    tape.recording_.Disown();
    throw;
  }
  tape.recording_.Disown();
  return std::move(tape.recording_);
}

Tensor Tape::NewTensor(DType dtype, Geometry geometry, Device device) {
  auto storage = std::make_shared<Storage>(dtype, geometry.span(), device);
  recording_.Adopt(storage);
  return MakeTensor(std::move(storage), std::move(geometry));
}

void Tape::Record(const ir::OpDef& op, std::span<const Tensor> operands, const ir::Attrs& attrs,
                  const ir::Types& result_types, std::span<const Tensor> results,
                  const std::optional<ir::Risk>& risk) {
  const SourceLine* line = CurrentLineInLayer();
  if (is_trying_ && op.has_effect) Break(Str("`", op.name, "` must run on every rank or on none"));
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
  if (can_fail) NoteRisk(operands);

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
  if (std::ranges::any_of(results,
                          [](const Tensor& result) { return result->storage->IsShared(); })) {
    Break(
        "it writes to memory that is shared with NumPy or another library, which may read it at "
        "any time; lamina.tensor(array) makes a copy");
  }
  if (can_fail && catchers_ > 0 && risk_ != 0) {
    Break(
        "an op that can raise is inside a `try` or `with`, which must see the error; "
        "move the op out of it");
  }
  if (can_fail && risk_ != 0 && !only_records_ && RiskListener()) RiskListener()();
}

void Tape::SetRiskListener(std::function<void()> listener) { RiskListener() = std::move(listener); }

void Tape::RequireMayWrite(const Storage& storage) {
  // Its version would change whether or not the write happens.
  if (storage.saved_count > 0 && IsBeforeScope(storage))
    Break("it overwrites a tensor that a gradient needs; assign a new tensor instead");
}

void Tape::NoteRisk(std::span<const Tensor> operands) {
  static constinit int64_t risk_count = 0;
  const size_t position = recording_.trace().ops.size();
  suspects_.push_back({position, position});
  const auto is_on_gpu = [](const Tensor& each) {
    return !each->is_number() && each->device().is_cuda();
  };
  if (std::ranges::none_of(operands, is_on_gpu)) risk_ = ++risk_count;
}

bool Tape::AreSame(const TensorImpl& a, const TensorImpl& b) {
  constexpr int kDepth = 8;
  const ValueId first = recording_.Read(a, nullptr);
  return recording_.AreSame(first, recording_.Read(b, nullptr), kDepth);
}

void Tape::Break(std::string_view reason) {
  const SourceLine* line = CurrentLine();
  if (is_trying_) {
    // The advice stays last.
    const size_t end = std::min(reason.find(';'), reason.size());
    if (!abandoned_) abandoned_ = {Str(reason.substr(0, end), At(line), reason.substr(end))};
    RequireNotAbandoned();
  }
  Require(!fullgraph_, ErrorKind::kGraphBreak,
          "with fullgraph=True a call must be one graph, but it breaks", At(line), " because ",
          reason);
  capture_->NoteBreak(line, reason);
  DeclineReplay("the graph breaks");
  Flush();
}

void Tape::SettleEffects(std::string_view reason) {
  if (!fullgraph_ && FirstEffect(recording_.trace())) Break(reason);
}

void Tape::OnRollback(std::function<void()> undo) {
  undo_log_.push_back({recording_.trace().ops.size(), std::move(undo)});
}

int64_t Tape::BeginCatching() {
  if (risk_ != 0 && !only_records_) {
    Break(
        "a `try` or `with` follows an op that can raise, and must not see its error; "
        "move the op after it");
  }
  catchers_ += only_records_ ? 0 : 1;
  return first_storage_;
}

void Tape::EndCatching(int64_t token) {
  if (token == first_storage_ && catchers_ > 0) --catchers_;
}

void Tape::RaiseLater(std::string_view summary, std::function<void()> raise) {
  // A loop fails as a whole, so there only the message tells its checks apart.
  const std::string message =
      scope_.first_storage_of_loop == 0 ? Str(summary) : Str(summary, " [", raises_.size(), "]");
  TensorBuilder builder;
  // On the CPU, so that it stops the run at once.
  const ir::Value never = ir::Full(builder, {DType::kBool, {}, Device{}}, false);
  raises_.push_back({recording_.trace().ops.size(), message, std::move(raise)});
  ir::Check(never, builder.Constant(0), builder.Constant(0), ErrorKind::kRuntime, message);
}

void Tape::Try(const std::function<void()>& body) {
  const Mark start = Now();
  const Override trying(is_trying_, true);
  const Override fresh(abandoned_, std::nullopt);
  try {
    body();
    RequireNotAbandoned();
  } catch (...) {
    Rewind(start);
    throw;
  }
  rewinds_.clear();
}

void Tape::RequireNotAbandoned() const {
  if (abandoned_) throw Abandoned(*abandoned_);  // NOLINT(hicpp-exception-baseclass)
}

Tape::Mark Tape::Now() const {
  return {recording_.Now(),     suspects_.size(), raises_.size(), rewinds_.size(), risk_,
          Storage::NextSerial()};
}

void Tape::Rewind(const Mark& mark) {
  recording_.Rewind(mark.recording);
  suspects_.resize(mark.suspects);
  raises_.resize(mark.raises);
  risk_ = mark.risk;
  for (; rewinds_.size() > mark.rewinds; rewinds_.pop_back()) rewinds_.back()();
  choices_.ForgetSince(mark.first_storage);
}

void Tape::Flush() {
  Choices choices = std::exchange(choices_, {});
  choices.Prune();
  if (!choices.empty()) DeclineReplay("it leaves a tensor that a condition or an index has chosen");
  Recording recording = std::exchange(recording_, Recording(this));
  const std::vector<Suspect> suspects = std::exchange(suspects_, {});
  const std::vector<Undo> undo_log = std::exchange(undo_log_, {});
  const std::vector<Raise> raises = std::exchange(raises_, {});
  risk_ = 0;
  recording.Disown();
  const std::vector<Trace::Op>& ops = recording.trace().ops;
  Recording::Outcome outcome = recording.OutcomeAfter(ops.size());
  const bool is_idle =
      outcome.outputs.empty() && suspects.empty() && !FirstEffect(recording.trace());
  if (flushes_++ > 0 && is_idle) return;
  std::optional<Failure> failure;
  bool has_run = false;
  try {
    const auto pause = [](size_t /*op*/) { runtime::CheckInterrupt(); };
    failure = RunRecording(recording, ops.size(), std::move(outcome), *capture_, pause,
                           is_backward_ ? -flushes_ : flushes_);
    has_run = true;
  } catch (...) {
    failure = {0, std::current_exception()};
  }
  for (const Undo& undo : undo_log | std::views::reverse) {
    if (failure && undo.op_count > failure->op) undo.action();
  }
  choices.Resolve();
  if (!failure) return;
  try {
    std::rethrow_exception(failure->error);
  } catch (const Error& error) {
    for (const Raise& raise : raises) {
      if (raise.op >= failure->op && std::string_view(error.what()).starts_with(raise.message))
        raise.action();
    }
    throw DeferredError(error, has_run ? ops[failure->op].line : nullptr);
  }
}

void Tape::Discard() {
  std::exchange(recording_, Recording(this)).Disown();
  for (const Undo& undo : undo_log_ | std::views::reverse) undo.action();
}

void Settle(const TensorImpl& tensor, Access access, std::string_view reason) {
  Tape* tape = CurrentModes().tape;
  if (tape != nullptr && (tape->Writes(*tensor.storage) ||
                          (access == Access::kReadAndWrite && tape->Reads(*tensor.storage)))) {
    tape->Break(reason);
  }
  NoteHostRead(tensor.storage);
  DeclineReplay("Python reads the values of a tensor");
}

bool IsPending(const TensorImpl& tensor) {
  const Tape* tape = CurrentModes().tape;
  return tape != nullptr && !tensor.is_number() && tape->IsPending(*tensor.storage);
}

}  // namespace lamina::frontend
