#include "runtime/waves.h"

#include <algorithm>
#include <map>

#include "runtime/thread_pool.h"

namespace lamina::runtime {
namespace {

// Temporaries live longer in a stretch, and should stay in the cache from one wave to the next.
constexpr int64_t kMostNewBytes = 16 << 10;
constexpr int kMostCommands = 512;
// Work counts what is worth handing to another thread. Even the least command misses the cache.
constexpr double kLeastWork = 1.0 / 32;
constexpr double kMostWork = 16;

bool CanMove(const BoundPlan& plan, const Command& command) {
  const auto* kernel = std::get_if<KernelCommand>(&command.work);
  return plan.devices[command.device].device.is_cpu() &&
         (kernel != nullptr ? !kernel->synchronize
                            : std::holds_alternative<LibraryCommand>(command.work));
}

// Its units, and the work in all of them. It has none if it must run alone.
std::pair<int64_t, double> Measure(const Command& command) {
  if (const auto* kernel = std::get_if<KernelCommand>(&command.work)) {
    const BoundLaunch& launch = kernel->launches.front();
    const double work = std::max(
        static_cast<double>(launch.grid[0]) / std::max<int64_t>(launch.grain, 1), kLeastWork);
    return {kernel->launches.size() == 1 && work <= kMostWork ? launch.grid[0] : 0, work};
  }
  const auto& call = std::get<LibraryCommand>(command.work);
  const int64_t parts =
      call.epilogue && call.epilogue->launches.front().pieces > 0 ? 0 : call.plan->part_count();
  return {parts <= 4 * NumThreads() ? parts : 0, parts == 1 ? 0.5 : parts};
}

Wave ShareOut(const BoundPlan& plan, const std::vector<int>& commands) {
  Wave wave;
  std::vector<int> small;
  double total = 0;
  for (const int command : commands) {
    const auto [units, work] = Measure(plan.commands[command]);
    (units > 0 ? small : wave.alone).push_back(command);
    if (units > 0) total += work;
  }
  const auto lanes = static_cast<int64_t>(std::min<double>(total, NumThreads()));
  if (small.size() < 2 || lanes < 2) return {.alone = commands};
  wave.lanes.resize(lanes);
  std::vector<double> loads(lanes);
  for (const int command : small) {
    const auto [units, work] = Measure(plan.commands[command]);
    // What is shared goes to the threads that would get it alone, and so have it in their caches.
    const int64_t shares =
        std::clamp<int64_t>(static_cast<int64_t>(work), 1, std::min(lanes, units));
    for (int64_t share = 0; share < shares; ++share) {
      const int64_t lane =
          shares == lanes ? share : std::ranges::min_element(loads) - loads.begin();
      wave.lanes[lane].push_back({command, units * share / shares, units * (share + 1) / shares});
      loads[lane] += work / shares;
    }
  }
  return wave;
}

// Gives each command the first level after those of all that it depends on.
class Leveler {
 public:
  Leveler(const BoundPlan& plan, std::span<const Buffer> externals)
      : plan_(plan), externals_(externals) {}

  void Add(int index) {
    const Command& command = plan_.commands[index];
    int level = 0;
    ForEachBlock(command, [&](const Uses& uses, bool writes) {
      level = std::max(level, writes ? uses.after_any : uses.after_writes);
    });
    ForEachBlock(command, [&](Uses& uses, bool writes) {
      uses.after_any = std::max(uses.after_any, level + 1);
      if (writes) uses.after_writes = level + 1;
    });
    if (level == std::ssize(levels_)) levels_.emplace_back();
    levels_[level].push_back(index);
  }

  const std::vector<std::vector<int>>& levels() const { return levels_; }

 private:
  struct Uses {
    int after_writes = 0;
    int after_any = 0;
  };

  template <typename Visit>
  void ForEachBlock(const Command& command, const Visit& visit) {
    for (int i = 0; i < command.word_count; ++i) {
      const Word& word = plan_.words[command.first_word + i];
      if (word.base != Word::Base::kExternal && word.base != Word::Base::kTemporary) continue;
      const bool writes = std::ranges::find(command.written, i) != command.written.end();
      visit(uses_[{word.base, word.index}], writes);
      if (word.base != Word::Base::kExternal) continue;
      for (const int input : externals_[word.index].overlaps)
        visit(uses_[{word.base, input}], writes);
    }
  }

  const BoundPlan& plan_;
  std::span<const Buffer> externals_;
  std::map<std::pair<Word::Base, int>, Uses> uses_;
  std::vector<std::vector<int>> levels_;
};

}  // namespace

std::vector<Stretch> FindStretches(const BoundPlan& plan, std::span<const Buffer> externals,
                                   std::vector<int> borders) {
  constexpr int kFewestCommands = 3;
  std::ranges::sort(borders);
  std::vector<Stretch> stretches;
  for (int begin = 0, end = 0; begin < std::ssize(plan.commands);
       begin = std::max(end, begin + 1)) {
    const auto border = std::ranges::upper_bound(borders, begin);
    const int64_t limit = std::min<int64_t>({std::ssize(plan.commands), begin + kMostCommands,
                                             border == borders.end() ? INT32_MAX : *border});
    int64_t bytes = 0;
    for (end = begin; end < limit && CanMove(plan, plan.commands[end]); ++end) {
      bytes += plan.commands[end].new_bytes;
      if (bytes > kMostNewBytes) break;
    }
    if (end - begin < kFewestCommands) continue;
    Leveler leveler(plan, externals);
    for (int index = begin; index < end; ++index) leveler.Add(index);
    Stretch stretch = {begin, end};
    for (const std::vector<int>& level : leveler.levels())
      stretch.waves.push_back(ShareOut(plan, level));
    if (std::ranges::any_of(stretch.waves, [](const Wave& wave) { return !wave.lanes.empty(); }))
      stretches.push_back(std::move(stretch));
  }
  return stretches;
}

}  // namespace lamina::runtime
