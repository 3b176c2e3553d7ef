#include "runtime/graph_launcher.h"

#include <algorithm>

namespace lamina::runtime {
namespace {

// Launching a graph costs about as much as a few launches.
constexpr size_t kFewestCommands = 4;
// A loop's batches and outputs tend to cycle through a few addresses.
constexpr size_t kMostEntries = 8;

std::span<const uint64_t> WordsOf(const Command& command, std::span<const uint64_t> words) {
  return words.subspan(command.first_word, command.word_count);
}

bool Differ(const Command& command, std::span<const uint64_t> a, std::span<const uint64_t> b) {
  return !std::ranges::equal(WordsOf(command, a), WordsOf(command, b));
}

}  // namespace

bool GraphLauncher::Suits(const BoundPlan& plan) {
  return plan.commands.size() >= kFewestCommands && plan.devices.size() == 1 &&
         plan.devices[0].backend->can_record() &&
         std::ranges::none_of(plan.commands, [](const Command& command) {
           return std::holds_alternative<HostCommand>(command.work) ||
                  std::holds_alternative<StartCommand>(command.work) ||
                  std::holds_alternative<JumpCommand>(command.work);
         });
}

bool GraphLauncher::TryRun(std::span<const uint64_t> words, Stream& stream,
                           const std::function<void(int, Stream&)>& enqueue) {
  const std::unique_lock lock(mutex_, std::try_to_lock);
  if (!lock) return false;
  ++runs_;
  if (!MoveMatchToFront(words, stream)) {
    if (entries_.size() == kMostEntries) entries_.pop_back();
    entries_.insert(entries_.begin(), {&stream, {words.begin(), words.end()}});
    return false;
  }
  Entry& entry = entries_.front();
  if (entry.graph != nullptr) {
    Patch(entry, words);
  } else {
    entry.words.assign(words.begin(), words.end());
    // Recording costs many plain runs. The nth waits for run 2^n, so that its share of the time
    // vanishes even if addresses keep moving or the device keeps declining.
    if ((runs_ >> recordings_) < 2) return false;
    ++recordings_;
    entry.graph =
        plan_.devices[0].backend->Record(static_cast<int>(plan_.commands.size()), enqueue);
    if (entry.graph == nullptr) return false;
  }
  entry.graph->Launch(stream);
  return true;
}

bool GraphLauncher::MoveMatchToFront(std::span<const uint64_t> words, const Stream& stream) {
  auto best = entries_.end();
  std::pair<bool, int> best_cost;
  for (auto entry = entries_.begin(); entry != entries_.end(); ++entry) {
    // Launches of one graph never overlap, so two streams that shared it would take turns.
    if (entry->stream != &stream) continue;
    const std::optional<int> patches = CountPatches(*entry, words);
    if (!patches) continue;
    const std::pair cost(entry->graph == nullptr, *patches);
    if (best == entries_.end() || cost < best_cost) {
      best = entry;
      best_cost = cost;
    }
  }
  if (best == entries_.end()) return false;
  std::rotate(entries_.begin(), best, best + 1);
  return true;
}

// Nothing if the entry cannot be patched, or if that would be no cheaper than launching.
std::optional<int> GraphLauncher::CountPatches(const Entry& entry,
                                               std::span<const uint64_t> words) const {
  int patches = 0;
  for (const Command& command : plan_.commands) {
    if (!Differ(command, entry.words, words)) continue;
    if (!std::holds_alternative<KernelCommand>(command.work)) return std::nullopt;
    if (++patches > std::ssize(plan_.commands) / 2) return std::nullopt;
  }
  return patches;
}

void GraphLauncher::Patch(Entry& entry, std::span<const uint64_t> words) const {
  std::unique_ptr<DeviceGraph> graph = std::move(entry.graph);  // Dropped if a patch throws.
  for (int i = 0; i < std::ssize(plan_.commands); ++i) {
    const Command& command = plan_.commands[i];
    if (Differ(command, entry.words, words)) graph->SetWords(i, WordsOf(command, words));
  }
  entry.words.assign(words.begin(), words.end());
  entry.graph = std::move(graph);
}

}  // namespace lamina::runtime
