#include "runtime/distributed/agreement.h"

#include <array>

#include "runtime/distributed/fingerprint.h"

namespace lamina::runtime::distributed {
namespace {

// Up to here, each rank sends its fingerprint to every other, which is quicker than a tree.
constexpr int kMostRanksInOneHop = 8;

// A rank's call, as it is sent to others.
struct Card {
  Card() = default;
  Card(const Collective& call, int rank) : hash(FingerprintOf(call, rank).hash) {
    std::string text = Describe(call);
    // The line is at the end.
    if (text.size() >= description.size())
      text.replace(description.size() / 2, text.size() - description.size() + 4, "...");
    text.copy(description.data(), text.size());
  }

  uint64_t hash = 0;
  std::array<char, 1016> description = {};
};

std::string DescribeMismatch(std::span<const int> ranks, std::span<const Card> cards) {
  std::vector<std::string> calls;
  for (const Card& card : cards) calls.emplace_back(card.description.data());
  return Str("the ranks disagree on a collective:", ListByRank(ranks, calls));
}

// Adds up the ranks' fingerprints. Only after a mismatch do they gather their cards.
class GroupAgreement final : public Agreement {
 public:
  GroupAgreement(const Group& group, const Collective& call)
      : group_(group), call_(call), own_(FingerprintOf(call, group.communicator.rank)) {
    const auto [handle, rank, size] = group.communicator;
    if (size > kMostRanksInOneHop) {
      CheckMpi(GetMpi().Iallreduce(&own_, &terms_.emplace_back(), 2, GetMpi().uint64, GetMpi().sum,
                                   handle, requests_.Add()));
      return;
    }
    terms_.resize(size, own_);
    for (int peer = 0; peer < size; ++peer) {
      if (peer == rank) continue;
      requests_.Receive(&terms_[peer], sizeof(Fingerprint), peer, kFingerprintTag, handle);
      requests_.Send(&own_, sizeof(Fingerprint), peer, kFingerprintTag, handle);
    }
  }

  std::optional<Verdict> Advance() override {
    if (!requests_.AreDone()) return std::nullopt;
    Fingerprint total;
    for (const Fingerprint& term : terms_)
      total = {total.hash + term.hash, total.balance + term.balance};
    if (total.hash == own_.hash * group_.members.size() && total.balance == 0)
      return Verdict{.peer = call_.peer};
    if (!cards_.empty()) return Verdict{DescribeMismatch(group_.members, cards_)};
    cards_.resize(group_.members.size(), Card(call_, group_.communicator.rank));
    CheckMpi(GetMpi().Iallgather(MPI_IN_PLACE, 0, GetMpi().byte, cards_.data(), sizeof(Card),
                                 GetMpi().byte, group_.communicator.handle, requests_.Add()));
    return std::nullopt;
  }

 private:
  const Group& group_;
  const Collective& call_;
  Fingerprint own_;
  std::vector<Fingerprint> terms_;
  std::vector<Card> cards_;
  Requests requests_;
};

// The sender offers its card, and the receiver replies with its own.
class PairAgreement final : public Agreement {
 public:
  PairAgreement(const Group& group, const Collective& call)
      : group_(group),
        tag_(call.tag),
        peer_(call.peer),
        owes_reply_(call.kind == CollectiveKind::kReceive),
        cards_{Card(call, group.communicator.rank)} {
    requests_.Receive(&cards_[1], sizeof(Card),
                      peer_ == Collective::kAnyRank ? MPI_ANY_SOURCE : peer_,
                      PairTag(tag_, owes_reply_ ? PairMessage::kOffer : PairMessage::kReply),
                      group.communicator.handle);
    if (!owes_reply_) SendCard(PairMessage::kOffer);
  }

  std::optional<Verdict> Advance() override {
    if (owes_reply_) {
      MPI_Status status;
      if (!requests_.AreDone(&status)) return std::nullopt;
      peer_ = status.MPI_SOURCE;
      owes_reply_ = false;
      SendCard(PairMessage::kReply);
    }
    if (!requests_.AreDone()) return std::nullopt;
    if (cards_[0].hash == cards_[1].hash) return Verdict{.peer = peer_};
    const std::array ranks = {group_.members[group_.communicator.rank], group_.members[peer_]};
    return Verdict{DescribeMismatch(ranks, cards_), peer_};
  }

 private:
  void SendCard(PairMessage message) {
    requests_.Send(cards_.data(), sizeof(Card), peer_, PairTag(tag_, message),
                   group_.communicator.handle);
  }

  const Group& group_;
  int tag_;
  int peer_;
  bool owes_reply_;
  std::array<Card, 2> cards_;  // This rank's, and the peer's.
  Requests requests_;
};

}  // namespace

std::unique_ptr<Agreement> StartAgreement(const Group& group, const Collective& call) {
  if (call.is_point_to_point()) return std::make_unique<PairAgreement>(group, call);
  return std::make_unique<GroupAgreement>(group, call);
}

}  // namespace lamina::runtime::distributed
