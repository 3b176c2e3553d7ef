// Drives the collectives of a process that is one of several, and sees to it that no wait for one
// lasts for ever.
//
// A thread that waits for a collective does that work itself. In between, a background thread does,
// so that collectives overlap with computation and heartbeats go on.
//
// A mismatch of fingerprints fails just its collective. Anything else fails the job: on all ranks,
// every collective then throws the same error.
#pragma once

#include <atomic>
#include <condition_variable>
#include <mutex>
#include <thread>

#include "runtime/distributed/control.h"
#include "runtime/distributed/operation.h"

namespace lamina::runtime::distributed {

// Never destroyed. All methods are thread-safe.
class Engine {
 public:
  // MPI has been initialized.
  explicit Engine(Seconds silence_limit);

  // Of all ranks.
  const Communicator& communicator() const { return job_; }

  void Submit(const std::shared_ptr<Operation>& operation);
  bool IsDone(const Operation& operation);
  // Returns or throws only once the host's part of the operation has stopped using its buffers.
  void Await(const Operation& operation, Seconds timeout);

  // Every rank of `parent` must be about to call this. Null for one that is not a member.
  MPI_Comm Split(const Group& parent, bool is_member);
  // Tells the other ranks that this one will issue nothing more in these groups.
  void Retire(std::span<const std::shared_ptr<Group>> groups);
  // From now on, `transport` is checked for errors, and aborted if the job fails.
  void Watch(std::shared_ptr<Transport> transport);

  void FailJob(const std::string& reason);
  // Waits for the other ranks to finish too, unless one has failed. Tells whether they all have.
  bool Leave(bool has_succeeded);
  std::string failure();

 private:
  using Lock = std::unique_lock<std::mutex>;

  void RunInBackground();
  void Poll();
  // Polls until `is_over` holds, and tells whether that was within `limit`.
  bool PollUntil(Lock& lock, Seconds limit, const std::function<bool()>& is_over);
  void AwaitEnd(Lock& lock, const Operation& operation, Seconds timeout);
  // Asks the ranks what they are doing. An empty `cause` stands for a time-out.
  std::string Investigate(Lock& lock, const Operation& operation, const std::string& cause,
                          Seconds timeout);
  Report OwnReport() const;
  bool has_failed() const { return !control_.failure().empty(); }

  Communicator job_;
  Seconds silence_limit_;
  std::atomic<bool> is_exiting_ = false;  // Python is gone, and cannot be asked about Ctrl-C.
  std::mutex mutex_;                      // Covers MPI, and all below.
  std::condition_variable has_work_;
  Control control_;
  Queues queues_;
  std::vector<std::shared_ptr<Transport>> watched_;

  std::set<int64_t> retired_groups_;
  std::optional<Collective> last_call_;
  const Operation* awaited_ = nullptr;
  std::thread::id issuer_;
  bool has_several_issuers_ = false;
  int waiter_count_ = 0;
  bool has_finished_ = false;
  // MPI is called no more: it would write to buffers whose owners have stopped waiting, or is over.
  bool is_halted_ = false;
};

}  // namespace lamina::runtime::distributed
