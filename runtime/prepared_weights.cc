#include "runtime/prepared_weights.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <mutex>

#include "runtime/base/fork_safe_mutex.h"

namespace lamina::runtime {
namespace {

// Slices of one weight, its transpose, and the phases of a strided convolution each have one.
constexpr size_t kMostForms = 32;
constexpr int64_t kHugePage = 2 << 20;

ForkSafeMutex& mutex = *new ForkSafeMutex;
constinit std::atomic<int64_t> total_bytes = 0;
const int64_t most_bytes = sysconf(_SC_PHYS_PAGES) / 8 * sysconf(_SC_PAGESIZE);

// Not from the allocator of tensors: it is no tensor's memory, and may be refused.
std::shared_ptr<std::byte> TryAllocate(int64_t bytes) {
  void* memory = nullptr;
  if (total_bytes + bytes > most_bytes ||
      posix_memalign(&memory, bytes >= kHugePage ? kHugePage : 64, bytes) != 0)
    return nullptr;
  if (bytes >= kHugePage) madvise(memory, bytes & -kHugePage, MADV_HUGEPAGE);
  total_bytes += bytes;
  return {static_cast<std::byte*>(memory), [bytes](std::byte* block) {
            std::free(block);
            total_bytes -= bytes;
          }};
}

}  // namespace

std::shared_ptr<std::byte> PreparedWeights::Find(const Key& key, int64_t bytes,
                                                 const std::function<void(std::byte*)>& prepare) {
  {
    const std::scoped_lock lock(mutex);
    const auto known = std::ranges::find(entries_, key, &Entry::key);
    if (known == entries_.end()) {
      if (entries_.size() == kMostForms) entries_.erase(entries_.begin());
      entries_.push_back({key});
      return nullptr;
    }
    std::rotate(known, known + 1, entries_.end());
    if (entries_.back().memory) return entries_.back().memory;
  }
  std::shared_ptr<std::byte> memory = TryAllocate(bytes);
  if (!memory) return nullptr;
  prepare(memory.get());
  const std::scoped_lock lock(mutex);
  const auto known = std::ranges::find(entries_, key, &Entry::key);
  if (known != entries_.end()) known->memory = memory;
  return memory;
}

int64_t PreparedWeights::TotalBytes() { return total_bytes; }

}  // namespace lamina::runtime
