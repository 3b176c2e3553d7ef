#include "runtime/distributed/report.h"

#include <cstring>

#include "runtime/base/error.h"
#include "runtime/distributed/fingerprint.h"

namespace lamina::runtime::distributed {
namespace {

class Writer {
 public:
  template <typename T>
  void Put(const T& value) {
    bytes.append(reinterpret_cast<const char*>(&value), sizeof(T));
  }
  template <typename Items>
  void PutAll(const Items& items) {
    Put(items.size());
    for (const auto& item : items) Put(item);
  }

  std::string bytes;
};

class Reader {
 public:
  explicit Reader(std::string_view bytes) : rest_(bytes) {}

  template <typename T>
  T Take() {
    Require(rest_.size() >= sizeof(T), ErrorKind::kRuntime,
            "another rank seems to run another version of lamina");
    T value;
    std::memcpy(static_cast<void*>(&value), rest_.data(), sizeof(T));
    rest_.remove_prefix(sizeof(T));
    return value;
  }
  template <typename Item, typename Items>
  void TakeAll(Items& items) {
    for (auto count = Take<size_t>(); count > 0; --count) items.insert(items.end(), Take<Item>());
  }

 private:
  std::string_view rest_;
};

// Searches depth first among the waiting ranks, from each to those that it waits for.
class CycleFinder {
 public:
  explicit CycleFinder(const Reports& reports) : reports_(reports) {}

  bool LeadsToCycle(int rank) {
    const auto [entry, is_new] = is_on_path_.emplace(rank, true);
    if (!is_new) return entry->second;
    const Need& need = reports_.at(rank).need;
    for (const int peer : need.peers) {
      const auto found = reports_.find(peer);
      if (found == reports_.end()) continue;
      const Report& report = found->second;
      if (report.state == Report::State::kWaiting && report.is_conclusive && report.Lacks(need) &&
          LeadsToCycle(peer)) {
        return true;
      }
    }
    entry->second = false;
    return false;
  }

 private:
  const Reports& reports_;
  std::map<int, bool> is_on_path_;
};

}  // namespace

bool Report::Lacks(const Need& need) const {
  const auto count = issued.find(need.channel);
  return (count == issued.end() ? 0 : count->second) < need.number;
}

std::string Encode(const Report& report) {
  Writer writer;
  writer.Put(report.state);
  writer.PutAll(report.call);
  writer.Put(report.need.channel);
  writer.Put(report.need.number);
  writer.PutAll(report.need.peers);
  writer.PutAll(report.issued);
  writer.PutAll(report.destroyed_groups);
  writer.Put(report.is_conclusive);
  return std::move(writer.bytes);
}

Report Decode(std::string_view bytes) {
  Reader reader(bytes);
  Report report;
  report.state = reader.Take<Report::State>();
  reader.TakeAll<char>(report.call);
  report.need.channel = reader.Take<Channel>();
  report.need.number = reader.Take<int64_t>();
  reader.TakeAll<int>(report.need.peers);
  reader.TakeAll<std::pair<Channel, int64_t>>(report.issued);
  reader.TakeAll<int64_t>(report.destroyed_groups);
  report.is_conclusive = reader.Take<bool>();
  return report;
}

std::optional<std::string> Diagnose(const Reports& reports, int rank) {
  const Need& need = reports.at(rank).need;
  std::vector<int> gone;
  for (const int peer : need.peers) {
    const auto found = reports.find(peer);
    if (found == reports.end() || !found->second.Lacks(need)) continue;
    if (found->second.state == Report::State::kFinished ||
        found->second.destroyed_groups.contains(need.channel.group)) {
      gone.push_back(peer);
    }
  }
  // A receive from any rank needs but one of its peers.
  const bool needs_all = need.channel.sender != -1 || need.channel.receiver == -1;
  if (!gone.empty() && (needs_all || gone.size() == need.peers.size())) {
    return Str(NameRanks(gone), " finished while rank ", rank, " still needed ",
               gone.size() == 1 ? "it" : "them",
               ", as happens when ranks have unequal amounts of data");
  }
  if (needs_all && CycleFinder(reports).LeadsToCycle(rank))
    return "the ranks disagree on a collective, and wait for each other";
  return std::nullopt;
}

std::string DescribeState(const Report& report) {
  if (report.state == Report::State::kWaiting) return Str("waits in ", report.call);
  const std::string_view state = report.state == Report::State::kFinished ? "finished" : "running";
  return report.call.empty() ? std::string(state) : Str(state, "; the last call was ", report.call);
}

}  // namespace lamina::runtime::distributed
