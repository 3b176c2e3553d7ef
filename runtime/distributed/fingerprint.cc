#include "runtime/distributed/fingerprint.h"

#include <algorithm>
#include <vector>

#include "runtime/base/hash.h"

namespace lamina::runtime::distributed {
namespace {

// What has to be equal of the sizes. A dimension of size 1 changes nothing about the data.
Dims SharedSizes(const Collective& call) {
  if (call.kind == CollectiveKind::kAllToAll) return {};
  if (call.is_point_to_point()) return {call.input_count()};
  Dims sizes;
  std::ranges::remove_copy(call.sizes, std::back_inserter(sizes), 1);
  return sizes;
}

bool IsMeeting(const Collective& call) {
  return call.dtype == DType::kBool && call.sizes == Dims{0};
}

uint64_t HashOfMessage(int64_t sender, int64_t receiver, int64_t count) {
  return Hash(Str(sender, " ", receiver, " ", count)).low;
}

}  // namespace

Collective Meeting(int64_t group, std::string label, std::string location) {
  return {.group = group,
          .dtype = DType::kBool,
          .sizes = {0},
          .label = std::move(label),
          .location = std::move(location)};
}

Fingerprint FingerprintOf(const Collective& call, int rank) {
  std::string shared = Str(call.dtype, SharedSizes(call), call.step.value_or(-1));
  if (!call.is_point_to_point()) {
    const Dims settings = {static_cast<int>(call.kind), static_cast<int>(call.reduction), call.peer,
                           static_cast<int>(call.device.kind)};
    shared += Str(settings, call.label);
  }
  Fingerprint fingerprint = {.hash = Hash(shared).low};
  for (int peer = 0; peer < std::ssize(call.send_counts); ++peer) {
    fingerprint.balance += HashOfMessage(rank, peer, call.send_counts[peer]) -
                           HashOfMessage(peer, rank, call.receive_counts[peer]);
  }
  return fingerprint;
}

std::string Describe(const Collective& call) {
  std::string text = call.label;
  if (!IsMeeting(call)) text += Str(" of ", call.dtype, call.sizes);
  if (!call.device.is_cpu()) text += Str(" on ", call.device);
  if (call.kind == CollectiveKind::kAllToAll) {
    text +=
        Str(", sending ", call.send_counts, " and expecting ", call.receive_counts, " elements,");
  }
  if (call.step) text += Str(" in step ", *call.step);
  if (!call.location.empty()) text += Str(" at ", call.location);
  return text;
}

std::string NameRanks(std::span<const int> ranks) {
  return Str(ranks.size() == 1 ? "rank " : "ranks ", Join(ranks));
}

std::string ListByRank(std::span<const int> ranks, std::span<const std::string> texts) {
  std::string lines;
  for (size_t first = 0; first < ranks.size(); ++first) {
    if (std::ranges::find(texts, texts[first]) != texts.begin() + static_cast<ptrdiff_t>(first))
      continue;
    std::vector<int> alike;
    for (size_t i = first; i < ranks.size(); ++i) {
      if (texts[i] == texts[first]) alike.push_back(ranks[i]);
    }
    lines += Str("\n  ", NameRanks(alike), ": ", texts[first]);
  }
  return lines;
}

}  // namespace lamina::runtime::distributed
