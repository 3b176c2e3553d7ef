#include "frontend/capture/memory_demand.h"

#include <sys/mman.h>

#include <limits>

#include "runtime/backend.h"
#include "runtime/cuda/cuda.h"

namespace lamina::frontend {
namespace {

// Far beyond any device, and far from overflowing.
constexpr int64_t kMostBytes = int64_t{1} << 50;

// Pages that are never touched cost nothing, and the system applies its limits all the same.
bool CanMap(int64_t bytes) {
  void* memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) return false;
  munmap(memory, bytes);
  return true;
}

int64_t Counted(const Storage& storage) { return std::min(storage.bytes(), kMostBytes); }

}  // namespace

bool HasRoom(Device device, int64_t bytes) {
  const runtime::MemoryStats stats = runtime::GetBackend(device).memory_stats();
  const int64_t beyond_cache = bytes - (stats.reserved - stats.allocated);
  if (beyond_cache <= 0) return true;
  return device.is_cuda() ? beyond_cache <= runtime::cuda::FreeMemory(device.index)
                          : CanMap(beyond_cache);
}

void MemoryDemand::Add(Storage& storage) {
  storage.pending.demand = &devices_[storage.device().ordinal()].bytes;
  storage.pending.bytes = Counted(storage);
  *storage.pending.demand += storage.pending.bytes;
}

int64_t MemoryDemand::bytes() const {
  int64_t total = 0;
  for (const auto& [ordinal, state] : devices_) total += state.bytes;
  return total;
}

MemoryDemand::Outlook MemoryDemand::Check(Device device, int64_t temporary_bytes) {
  OnDevice& state = devices_[device.ordinal()];
  const int64_t demand = state.bytes + std::min(temporary_bytes, kMostBytes);
  if (demand <= state.checked_up_to) return Outlook::kAmple;
  // A graph is given room for half as much again as eager mode needs.
  if (HasRoom(device, demand * 9 / 4)) {
    state.checked_up_to = demand * 3 / 2;
    return Outlook::kAmple;
  }
  if (!HasRoom(device, demand)) {
    state.checked_up_to = std::numeric_limits<int64_t>::max();
    return Outlook::kShort;
  }
  state.checked_up_to = demand + (demand / 32);
  if (state.is_tight || HasRoom(device, demand * 3 / 2)) return Outlook::kAmple;
  state.is_tight = true;
  return Outlook::kTight;
}

}  // namespace lamina::frontend
