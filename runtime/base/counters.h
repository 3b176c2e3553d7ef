// The process-wide counters behind `lamina.compiler.stats()`.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <string_view>

namespace lamina {

enum class Counter : uint8_t {
  kGraphsCompiled,
  kGraphsRun,
  kKernelsCompiled,  // Misses of the memory and the disk cache.
  kKernelsLaunched,  // Generated kernels and library calls.
  kEagerOps,         // Ops computed outside a graph.
  kFallbacks,        // Host calls inside a graph.
};

inline constexpr std::array<std::string_view, 6> kCounterNames = {
    "graphs_compiled",  "graphs_run", "kernels_compiled",
    "kernels_launched", "eager_ops",  "fallbacks",
};

inline std::atomic<int64_t>& CounterValue(Counter counter) {
  static constinit std::array<std::atomic<int64_t>, kCounterNames.size()> values = {};
  return values[static_cast<size_t>(counter)];
}

inline void Count(Counter counter, int64_t amount = 1) {
  CounterValue(counter).fetch_add(amount, std::memory_order_relaxed);
}

// For a counter that only one thread at a time can reach. An atomic addition takes 5 ns more.
inline void CountUnderLock(Counter counter) {
  std::atomic<int64_t>& value = CounterValue(counter);
  value.store(value.load(std::memory_order_relaxed) + 1, std::memory_order_relaxed);
}

}  // namespace lamina
