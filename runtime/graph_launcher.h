// Saves the cost of launching a plan's commands one by one, by recording them and launching them as
// one device graph.
//
// A graph holds the words of the run that it was made from. A later run may use it if library
// calls and copies have the same words again; kernels whose words differ, by an address or by a
// number such as the learning rate, are patched. So nothing stale is ever launched.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <vector>

#include "runtime/backend.h"
#include "runtime/bound_plan.h"

namespace lamina::runtime {

class GraphLauncher {
 public:
  // Whether the plan is long enough to gain, and all of it runs on one device that can record.
  static bool Suits(const BoundPlan& plan);

  explicit GraphLauncher(const BoundPlan& plan) : plan_(plan) {}

  // `words` has this run's value of each of the plan's words, and `enqueue` enqueues one command
  // with them. Returns false, having enqueued nothing, if the commands are better launched plainly.
  bool TryRun(std::span<const uint64_t> words, Stream& stream,
              const std::function<void(int command, Stream&)>& enqueue);

 private:
  // A recent run. It is recorded only once another comes close to it.
  struct Entry {
    Stream* stream = nullptr;
    std::vector<uint64_t> words;
    std::unique_ptr<DeviceGraph> graph;
  };

  bool MoveMatchToFront(std::span<const uint64_t> words, const Stream& stream);
  std::optional<int> CountPatches(const Entry& entry, std::span<const uint64_t> words) const;
  void Patch(Entry& entry, std::span<const uint64_t> words) const;

  const BoundPlan& plan_;
  std::mutex mutex_;
  std::vector<Entry> entries_;  // The most recently used comes first.
  int64_t runs_ = 0;
  int recordings_ = 0;  // Attempts, so far.
};

}  // namespace lamina::runtime
