#include "runtime/distributed/job.h"

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <numeric>

#include "runtime/base/error.h"
#include "runtime/base/hash.h"
#include "runtime/distributed/deadline.h"
#include "runtime/distributed/fingerprint.h"
#include "runtime/distributed/mpi_transport.h"
#include "runtime/distributed/registry.h"

namespace lamina::runtime::distributed {
namespace {

constinit std::optional<Membership> membership;

// Tells whether it was this call that initialized MPI.
bool InitializeMpi() {
  const Mpi& mpi = GetMpi();
  int was_initialized = 0;
  int threading = 0;
  CheckMpi(mpi.Initialized(&was_initialized));
  // The program may call MPI too, while the engine does.
  CheckMpi(was_initialized != 0
               ? mpi.Query_thread(&threading)
               : mpi.Init_thread(nullptr, nullptr, MPI_THREAD_MULTIPLE, &threading));
  Require(threading == MPI_THREAD_MULTIPLE, ErrorKind::kRuntime,
          "lamina needs MPI_THREAD_MULTIPLE, but MPI provides thread level ", threading);
  return was_initialized == 0;
}

void AddConnected(std::shared_ptr<Group> group) {
  if (group->members.size() > 1) group->host_transport = NewMpiTransport(group->communicator);
  AddGroup(std::move(group));
}

}  // namespace

Membership JoinJob(const JobOptions& options) {
  static std::mutex mutex;
  const std::scoped_lock lock(mutex);
  if (membership) return *membership;
  LoadMpi(options.mpi_libraries);
  const Deadline deadline(options.timeout,
                          Str("init_process_group timed out after ", options.timeout.count(),
                              " s, because not every rank has called it"));
  const bool owns_mpi = InitializeMpi();
  auto& engine = *new Engine(options.silence_limit);
  SetEngine(engine);
  const Communicator& job = engine.communicator();
  std::vector<int> members(job.size);
  std::iota(members.begin(), members.end(), 0);
  AddConnected(std::make_shared<Group>(kJobGroup, std::move(members), job, options.timeout));
  // Unlike `atexit`, it tells the status.
  if (owns_mpi) on_exit([](int status, void* /*unused*/) { LeaveJob(status); }, nullptr);
  return membership.emplace(job.rank, job.size, owns_mpi);
}

bool FailJob(const std::string& reason) {
  if (FindEngine() == nullptr || HasJobFailed()) return false;
  GetEngine().FailJob(reason);
  return true;
}

bool HasJobFailed() { return FindEngine() != nullptr && !GetEngine().failure().empty(); }

void LeaveJob(int exit_status) {
  static constinit std::atomic_flag has_left;
  Engine* engine = FindEngine();
  if (engine == nullptr || !membership || has_left.test_and_set()) return;
  if (exit_status != 0 && engine->failure().empty()) {
    const std::string reason = Str("rank ", membership->rank, " exited with status ", exit_status);
    std::fprintf(stderr, "lamina: %s, which ends the job\n", reason.c_str());
    engine->FailJob(reason);
  }
  const bool all_have_finished = engine->Leave(exit_status == 0);
  if (exit_status != 0) return;
  if (!all_have_finished) Die(engine->failure());
  if (!membership->leaves_at_exit) return;
  const Deadline deadline(Seconds(30), "MPI has not shut down within 30 s");
  GetMpi().Finalize();
}

int64_t NewGroup(int64_t parent_id, const GroupOptions& options) {
  const std::shared_ptr<Group> parent = GetGroup(parent_id);
  const std::vector<int>& members = options.members;
  const bool is_ascending =
      std::ranges::adjacent_find(members, std::greater_equal()) == members.end();
  Require(is_ascending && std::ranges::includes(parent->members, members), ErrorKind::kValue,
          "a new group takes distinct ranks among [", Join(parent->members), "], but got [",
          Join(members), "]");
  Issue(Meeting(parent_id, options.label, options.location), nullptr, nullptr, 0)->Wait();

  const auto own = std::ranges::find(members, parent->members[parent->communicator.rank]);
  const bool is_member = own != members.end();
  auto group = std::make_shared<Group>();
  group->id = static_cast<int64_t>(Hash(Str(parent_id, "/", ++parent->split_count)).low >> 1);
  if (members.size() > 1) group->communicator.handle = GetEngine().Split(*parent, is_member);
  group->communicator.rank = static_cast<int>(own - members.begin());
  group->communicator.size = static_cast<int>(members.size());
  group->members = members;
  group->timeout = options.timeout;
  group->uses_nccl = options.uses_nccl;
  if (is_member) AddConnected(group);
  return group->id;
}

void DestroyGroups(std::span<const int64_t> ids) {
  std::vector<std::shared_ptr<Group>> shared;
  for (const int64_t id : ids) {
    std::shared_ptr<Group> group = id == kSelfGroup || id == kJobGroup ? nullptr : RemoveGroup(id);
    if (group != nullptr && group->members.size() > 1) shared.push_back(std::move(group));
  }
  Engine* engine = FindEngine();
  if (engine != nullptr && !shared.empty()) engine->Retire(shared);
}

}  // namespace lamina::runtime::distributed
