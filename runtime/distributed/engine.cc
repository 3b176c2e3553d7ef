#include "runtime/distributed/engine.h"

#include <csignal>
#include <limits>
#include <utility>

#include "runtime/base/error.h"
#include "runtime/distributed/deadline.h"
#include "runtime/distributed/fingerprint.h"
#include "runtime/interrupt.h"

namespace lamina::runtime::distributed {
namespace {

using Clock = std::chrono::steady_clock;

constexpr Seconds kForever{std::numeric_limits<double>::infinity()};
// A wait this long is reported to the other ranks, in case it is part of a deadlock.
constexpr Seconds kSuspiciousWait{0.5};
constexpr Seconds kTimeToAnswer{1.5};
// The launcher kills all ranks once one exits with an error, so they get this long to raise.
constexpr Seconds kTimeToRaise{1.5};

// How long the background thread sleeps.
constexpr Seconds kWhileMovingData{0.0005};
constexpr Seconds kWhileAgreeing{0.002};
constexpr Seconds kWhileIdle{0.05};

// A waiting thread spins briefly and then sleeps ever longer, since ranks may share cores.
void Pause(Seconds waited, bool is_moving_data) {
  if (waited < Seconds(0.00005)) return;
  std::this_thread::sleep_for(std::min(waited / 32, Seconds(is_moving_data ? 0.00005 : 0.002)));
}

Communicator AllRanks() {
  const Mpi& mpi = GetMpi();
  Communicator all;
  CheckMpi(mpi.Comm_dup(mpi.world, &all.handle));
  CheckMpi(mpi.Comm_set_errhandler(all.handle, mpi.errors_return));
  CheckMpi(mpi.Comm_rank(all.handle, &all.rank));
  CheckMpi(mpi.Comm_size(all.handle, &all.size));
  return all;
}

}  // namespace

Engine::Engine(Seconds silence_limit)
    : job_(AllRanks()),
      silence_limit_(silence_limit),
      control_(AllRanks(), silence_limit, [this] { return OwnReport(); }) {
  std::thread([this] { RunInBackground(); }).detach();
}

void Engine::Submit(const std::shared_ptr<Operation>& operation) {
  const Lock lock(mutex_);
  if (has_failed()) Fail(ErrorKind::kRuntime, control_.failure());
  Require(!has_finished_, ErrorKind::kRuntime, operation->call.label, ": this rank has finished");
  const std::thread::id previous = std::exchange(issuer_, std::this_thread::get_id());
  has_several_issuers_ |= previous != issuer_ && previous != std::thread::id();
  last_call_ = operation->call;
  queues_.Add(operation);
  Poll();
  if (!operation->is_done) has_work_.notify_one();
}

bool Engine::IsDone(const Operation& operation) {
  const Lock lock(mutex_);
  if (!operation.is_done) Poll();
  return operation.is_done || has_failed();
}

void Engine::Await(const Operation& operation, Seconds timeout) {
  Lock lock(mutex_);
  AwaitEnd(lock, operation, timeout);
  if (!operation.is_done) Fail(ErrorKind::kRuntime, control_.failure());
  Require(operation.mismatch.empty(), ErrorKind::kRuntime, operation.mismatch);
}

void Engine::AwaitEnd(Lock& lock, const Operation& operation, Seconds timeout) {
  const auto has_ended = [&] { return operation.is_done || has_failed(); };
  awaited_ = &operation;
  try {
    if (!PollUntil(lock, std::min(timeout, kSuspiciousWait), has_ended)) {
      control_.BroadcastReport();
      std::optional<std::string> cause;
      Clock::time_point next_diagnosis;
      PollUntil(lock, timeout - kSuspiciousWait, [&] {
        if (Clock::now() < next_diagnosis) return has_ended();
        next_diagnosis = Clock::now() + std::chrono::milliseconds(100);
        Reports reports = control_.reports();
        (reports[job_.rank] = OwnReport()).need = operation.need;
        cause = Diagnose(reports, job_.rank);
        return cause || has_ended();
      });
      if (!has_ended()) {
        const std::string reason = Investigate(lock, operation, cause.value_or(""), timeout);
        if (!operation.is_done) control_.FailJob(reason);
      }
    }
  } catch (...) {
    // There is no taking a collective back.
    control_.FailJob(Str("rank ", job_.rank, " was interrupted in ", Describe(operation.call)));
    awaited_ = nullptr;
    Poll();
    throw;
  }
  awaited_ = nullptr;
  if (has_failed()) Poll();  // Halts MPI, if it has the operation's buffers.
}

std::string Engine::Investigate(Lock& lock, const Operation& operation, const std::string& cause,
                                Seconds timeout) {
  control_.Inquire();
  PollUntil(lock, kTimeToAnswer, [&] { return control_.AllHaveAnswered() || has_failed(); });
  std::vector<int> ranks;
  std::vector<std::string> states;
  for (int rank = 0; rank < job_.size; ++rank) {
    ranks.push_back(rank);
    if (rank == job_.rank) {
      states.push_back(Str("waits in ", Describe(operation.call)));
    } else {
      states.push_back(control_.HasAnswered(rank) ? DescribeState(control_.reports().at(rank))
                                                  : "does not answer");
    }
  }
  if (!cause.empty()) return Str(cause, ":", ListByRank(ranks, states));
  std::vector<int> missing = operation.need.peers;
  std::erase_if(missing, [&](int rank) {
    return control_.HasAnswered(rank) && !control_.reports().at(rank).Lacks(operation.need);
  });
  return Str(operation.call.label, " timed out after ", timeout.count(), " s",
             missing.empty() ? "" : Str(", waiting for ", NameRanks(missing)), ":",
             ListByRank(ranks, states));
}

bool Engine::PollUntil(Lock& lock, Seconds limit, const std::function<bool()>& is_over) {
  for (const auto start = Clock::now(); !is_over();) {
    Poll();
    if (is_over()) break;
    const Seconds waited = Clock::now() - start;
    if (waited >= limit) return false;
    const bool is_moving_data = !has_failed() && queues_.IsMovingData();
    ++waiter_count_;
    lock.unlock();
    const auto relock = [&] {
      lock.lock();
      --waiter_count_;
    };
    try {
      Pause(waited, is_moving_data);
      if (!is_exiting_) CheckInterrupt();
    } catch (...) {
      relock();
      throw;
    }
    relock();
  }
  return true;
}

void Engine::Poll() {
  if (is_halted_) return;
  try {
    control_.Poll();
    if (!has_failed()) {
      queues_.Advance();
      for (const auto& transport : watched_) transport->Check();
    }
  } catch (const std::exception& error) {
    control_.FailJob(Str("rank ", job_.rank, " can no longer communicate: ", error.what()));
  }
  if (!has_failed()) return;
  for (const auto& transport : std::exchange(watched_, {})) transport->Abort(control_.failure());
  if (!queues_.IsMovingData()) return;
  control_.Flush();
  is_halted_ = true;
}

void Engine::RunInBackground() {
  sigset_t all;
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, nullptr);
  pthread_setname_np(pthread_self(), "lamina-ranks");
  Lock lock(mutex_);
  while (true) {
    if (waiter_count_ == 0) Poll();
    const bool is_idle = has_failed() || queues_.AnyOpen() == nullptr;
    const bool is_urgent = waiter_count_ == 0 && queues_.IsMovingData();
    has_work_.wait_for(lock, is_idle ? kWhileIdle : is_urgent ? kWhileMovingData : kWhileAgreeing);
  }
}

MPI_Comm Engine::Split(const Group& parent, bool is_member) {
  const Lock lock(mutex_);
  if (has_failed()) Fail(ErrorKind::kRuntime, control_.failure());
  const Deadline deadline(
      silence_limit_,
      Str("rank ", job_.rank, " has lost contact with another while creating a process group"));
  MPI_Comm handle = nullptr;
  CheckMpi(GetMpi().Comm_split(parent.communicator.handle, is_member ? 0 : MPI_UNDEFINED,
                               parent.communicator.rank, &handle));
  return is_member ? handle : nullptr;
}

void Engine::Retire(std::span<const std::shared_ptr<Group>> groups) {
  const Lock lock(mutex_);
  for (const std::shared_ptr<Group>& group : groups) retired_groups_.insert(group->id);
  if (!has_failed() && !has_finished_) control_.BroadcastReport();
}

void Engine::Watch(std::shared_ptr<Transport> transport) {
  const Lock lock(mutex_);
  watched_.push_back(std::move(transport));
}

void Engine::FailJob(const std::string& reason) {
  const Lock lock(mutex_);
  if (is_halted_) return;
  control_.FailJob(reason);
  Poll();
}

bool Engine::Leave(bool has_succeeded) {
  is_exiting_ = true;
  Lock lock(mutex_);
  while (const auto open = has_failed() ? nullptr : queues_.AnyOpen())
    AwaitEnd(lock, *open, open->group->timeout);
  has_finished_ = true;
  if (!is_halted_) control_.BroadcastReport();
  const auto is_over = [&] { return control_.AllOthersHaveFinished() && control_.HasSentAll(); };
  if (has_succeeded) {
    PollUntil(lock, kForever,
              [&] { return is_over() || is_halted_ || control_.has_lost_contact(); });
  }
  const bool is_complete = !control_.has_lost_contact() && PollUntil(lock, kTimeToRaise, is_over);
  is_halted_ = true;
  return is_complete;
}

std::string Engine::failure() {
  const Lock lock(mutex_);
  return control_.failure();
}

Report Engine::OwnReport() const {
  Report report = {
      .state = has_finished_ ? Report::State::kFinished : Report::State::kRunning,
      .call = last_call_ ? Describe(*last_call_) : "",
      .issued = queues_.issued(),
      .destroyed_groups = retired_groups_,
      .is_conclusive = !has_several_issuers_ && !queues_.IsReceivingFromAnyRank(),
  };
  if (awaited_ != nullptr) {
    report.state = Report::State::kWaiting;
    report.call = Describe(awaited_->call);
    report.need = awaited_->need;
  }
  return report;
}

}  // namespace lamina::runtime::distributed
