#include "tests/cuda_sim/nccl/communicator.h"

#include <algorithm>
#include <chrono>
#include <cstring>
#include <thread>

#include "tests/cuda_sim/libraries/support.h"
#include "tests/cuda_sim/violation.h"

namespace lamina::cuda_sim::nccl {
namespace {

void Pause() { std::this_thread::sleep_for(std::chrono::milliseconds(1)); }

std::string Hello(int rank) { return Concat("hello-", rank); }
std::string Goodbye(int rank) { return Concat("goodbye-", rank); }

}  // namespace

// A call sends its signature and its input to each rank that it meets, and gets theirs.
class Communicator::Exchange {
 public:
  Exchange(std::shared_ptr<Communicator> owner, const Call& call)
      : owner_(std::move(owner)), call_(call) {
    const int rank = owner_->rank_;
    for (int peer = 0; peer < owner_->size_; ++peer) {
      if (call.is_pairwise() && peer != call.peer) continue;
      // A pair's sends and receives are matched in order, apart from the collectives.
      const std::string channel = call.kind == Call::kSend   ? Concat("pair-", rank, "-", peer)
                                  : call.kind == Call::kRecv ? Concat("pair-", peer, "-", rank)
                                                             : Concat("all");
      const int64_t number =
          owner_->sequence_[Concat(channel, "/", peer, "/", call.kind == Call::kRecv)]++;
      const auto name = [&](int from, int to, bool is_receiver) {
        return Concat(channel, "-", number, "-", from, "-", to, is_receiver ? "-ready" : "");
      };
      links_.push_back({peer, name(rank, peer, call.kind == Call::kRecv),
                        name(peer, rank, call.kind == Call::kSend)});
    }
    const std::scoped_lock lock(owner_->mutex_);
    for (const Link& link : links_) owner_->awaited_.insert(link.incoming);
    ++owner_->unfinished_;
  }
  Exchange(const Exchange&) = delete;
  Exchange& operator=(const Exchange&) = delete;

  ~Exchange() {
    const std::scoped_lock lock(owner_->mutex_);
    for (const Link& link : links_) owner_->awaited_.erase(link.incoming);
    --owner_->unfinished_;
  }

  void Post() {
    if (std::exchange(has_posted_, true)) return;
    const size_t bytes = call_.InputBytes(owner_->rank_, owner_->size_);
    std::string message = call_.Signature() + '\n';
    message.append(libraries::Translate(call_.input, bytes, call_.element_bytes()), bytes);
    for (const Link& link : links_) owner_->mailbox_.Post(link.outgoing, message);
  }

  bool IsAnswered() const {
    return std::ranges::all_of(
        links_, [&](const Link& link) { return owner_->mailbox_.Has(link.incoming); });
  }

  void Finish() const {
    std::vector<std::string> inputs;
    for (const Link& link : links_) {
      const std::string message = owner_->mailbox_.Read(link.incoming).value_or("\n");
      owner_->mailbox_.Remove(link.incoming);
      const std::string signature = message.substr(0, message.find('\n'));
      if (signature != call_.Signature()) {
        libraries::Violate(ncclInvalidUsage,
                           Concat("NCCL: rank ", owner_->rank_, " runs ", call_.Signature(),
                                  ", but rank ", link.peer, " runs ", signature));
      }
      inputs.push_back(message.substr(signature.size() + 1));
    }
    const size_t bytes = call_.OutputBytes(owner_->rank_, owner_->size_);
    if (bytes == 0) return;
    std::memcpy(libraries::Translate(call_.output, bytes, call_.element_bytes()),
                call_.Result(inputs, owner_->rank_).data(), bytes);
  }

 private:
  struct Link {
    int peer;
    std::string outgoing;
    std::string incoming;
  };

  std::shared_ptr<Communicator> owner_;
  Call call_;
  std::vector<Link> links_;
  bool has_posted_ = false;
};

Communicator::Communicator(const std::string& address, int rank, int size, bool is_blocking)
    : address_(address),
      mailbox_(address),
      rank_(rank),
      size_(size),
      is_blocking_(is_blocking),
      context_(libraries::CurrentContext()) {
  const auto require = [](bool holds, std::string_view rule) {
    if (!holds) libraries::Violate(ncclInvalidArgument, Concat("ncclCommInitRank: ", rule));
  };
  require(context_ != nullptr, "no device is current");
  require(rank >= 0 && rank < size, "the rank is not below the number of ranks");
  require(address.starts_with('/') && mailbox_.exists() && !mailbox_.Has(Hello(rank)),
          "the id is not from ncclGetUniqueId, or has been used for this rank already");
  mailbox_.Post(Hello(rank), Concat(size, " ", libraries::CurrentUuid()));
}

void Communicator::Complete(std::function<bool()> step) {
  if (is_in_progress()) {
    libraries::Violate(ncclInvalidUsage, "NCCL: the communicator's last call is still in progress");
  }
  if (is_blocking_) {
    while (!step()) Pause();
  } else {
    deferred_ = std::move(step);
    was_polled_ = false;
  }
}

ncclResult_t Communicator::Poll() {
  if (is_in_progress() && std::exchange(was_polled_, true) && deferred_()) deferred_ = nullptr;
  if (is_in_progress()) return ncclInProgress;
  return unfinished_ > 0 && libraries::IsRefused("network") ? ncclRemoteError : ncclSuccess;
}

void Communicator::Connect() {
  Complete([this] { return TryConnect(); });
}

bool Communicator::TryConnect() {
  std::set<std::string> greetings;
  for (int peer = 0; peer < size_; ++peer) {
    if (!mailbox_.Has(Hello(peer))) return false;
    const std::string greeting = mailbox_.Read(Hello(peer)).value_or("");
    const bool is_same_size = greeting.starts_with(Concat(size_, " "));
    if (is_same_size && greetings.insert(greeting).second) continue;
    Close();
    libraries::Violate(ncclInvalidUsage,
                       is_same_size ? Concat("NCCL: rank ", peer, " shares its GPU with another")
                                    : Concat("NCCL: rank ", peer, " has another number of ranks"));
  }
  std::thread([self = shared_from_this()] { self->ServePeers(); }).detach();
  return true;
}

void Communicator::Enqueue(const std::vector<Call>& calls) {
  Complete([this, calls] {
    Submit(calls);
    return true;
  });
}

void Communicator::Submit(const std::vector<Call>& calls) {
  std::vector<std::shared_ptr<Exchange>> exchanges;
  exchanges.reserve(calls.size());
  for (const Call& call : calls)
    exchanges.push_back(std::make_shared<Exchange>(shared_from_this(), call));
  const auto attempt = [self = shared_from_this(), exchanges] {
    if (self->is_closed_) return true;
    if (libraries::IsRefused("progress")) return false;
    for (const auto& exchange : exchanges) exchange->Post();
    if (libraries::IsRefused("network")) return false;
    if (!std::ranges::all_of(exchanges, &Exchange::IsAnswered)) return false;
    for (const auto& exchange : exchanges) exchange->Finish();
    return true;
  };
  const libraries::ScopedContext on_device(context_);
  if (!libraries::EnqueueStalling(calls.front().stream, "NCCL", attempt)) {
    throw libraries::Rejection{ncclUnhandledCudaError};
  }
}

void Communicator::Flush() const {
  while (unfinished_ > 0 && libraries::AdvanceStallingWork() && unfinished_ > 0) Pause();
}

void Communicator::Close() {
  if (is_closed_.exchange(true)) return;
  mailbox_.Post(Goodbye(rank_), "");
  for (int peer = 0; peer < size_; ++peer) {
    if (!mailbox_.Has(Goodbye(peer))) return;
  }
  mailbox_.RemoveFolder();
}

void Communicator::ServePeers() const {
  while (!is_closed_) {
    if (HasMail()) libraries::AdvanceStallingWork();
    Pause();
  }
}

bool Communicator::HasMail() const {
  const std::scoped_lock lock(mutex_);
  return std::ranges::any_of(awaited_, [&](const std::string& name) { return mailbox_.Has(name); });
}

}  // namespace lamina::cuda_sim::nccl
