#include "runtime/cpu/allocator.h"

#undef __asan_poison_memory_region  // .bazelrc disarms it, for the sake of LLVM's headers.
#include <sanitizer/asan_interface.h>
#include <sys/mman.h>

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <mutex>
#include <new>

#include "runtime/base/error.h"

namespace lamina::runtime::cpu {
namespace {

constexpr int64_t kHugePage = int64_t{2} << 20;
constexpr int64_t kAddressSpace = int64_t{1} << 47;

// Classes are like floating-point numbers with two bits of mantissa, in units of the alignment: 1,
// 2, ..., 8, 10, 12, 14, 16, 20, ...
constexpr int ClassOf(int64_t bytes) {
  const uint64_t units = (bytes - 1) / Allocator::kAlignment;
  const int exponent = std::max(static_cast<int>(std::bit_width(units)) - 3, 0);
  return (4 * exponent) + static_cast<int>(units >> exponent);
}

constexpr int64_t BytesOf(int size_class) {
  const int exponent = std::max((size_class / 4) - 1, 0);
  return (int64_t{size_class - (4 * exponent) + 1} << exponent) * Allocator::kAlignment;
}

// Null if the system has no memory to give.
void* AllocateFromSystem(int64_t bytes) {
  if (bytes < kHugePage) return std::aligned_alloc(Allocator::kAlignment, bytes);
  // Huge pages need an aligned address: map too much, and trim both ends.
  void* mapping =
      mmap(nullptr, bytes + kHugePage, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) return nullptr;
  const int64_t lead = -std::bit_cast<int64_t>(mapping) & (kHugePage - 1);
  char* block = static_cast<char*>(mapping) + lead;
  if (lead > 0) munmap(mapping, lead);
  munmap(block + bytes, kHugePage - lead);
  madvise(block, bytes, MADV_HUGEPAGE);
  return block;
}

void ReturnToSystem(void* block, int64_t bytes) {
  ASAN_UNPOISON_MEMORY_REGION(block, bytes);
  if (bytes < kHugePage) {
    std::free(block);
  } else {
    munmap(block, bytes);
  }
}

[[noreturn]] void FailOutOfMemory(int64_t bytes) {
  Fail(ErrorKind::kOutOfMemory, "out of memory: cannot allocate ", bytes, " bytes on the CPU");
}

}  // namespace

void* Allocator::Allocate(int64_t bytes) {
  static_assert(ClassOf(kAddressSpace) < kClassCount);
  if (bytes == 0) return nullptr;
  if (bytes < 0 || bytes > kAddressSpace) FailOutOfMemory(bytes);
  const int index = ClassOf(bytes);
  SizeClass& size_class = classes_[index];

  const std::scoped_lock lock(mutex_);
  size_class.last_used = ++clock_;
  if (clock_ % kIdleAllocations == 0) ReleaseUnusedSince(clock_ - kIdleAllocations);
  void* block = size_class.blocks;
  if (block != nullptr) [[likely]] {
    size_class.blocks = size_class.blocks->next;
  } else {
    block = Reserve(index);
    if (block == nullptr) FailOutOfMemory(bytes);
  }
  stats_.allocated += BytesOf(index);
  stats_.peak_allocated = std::max(stats_.peak_allocated, stats_.allocated);
  greatest_demand_ = std::max(greatest_demand_, stats_.allocated);
  ASAN_POISON_MEMORY_REGION(block, BytesOf(index));
  ASAN_UNPOISON_MEMORY_REGION(block, bytes);
  return block;
}

void Allocator::Free(void* memory, int64_t bytes) noexcept {
  if (memory == nullptr) return;
  const int index = ClassOf(bytes);
  SizeClass& size_class = classes_[index];

  const std::scoped_lock lock(mutex_);
  ASAN_UNPOISON_MEMORY_REGION(memory, sizeof(FreeBlock));
  size_class.blocks = new (memory) FreeBlock{size_class.blocks};
  // The link stays readable, or the leak checker would not follow it.
  ASAN_POISON_MEMORY_REGION(size_class.blocks + 1, BytesOf(index) - sizeof(FreeBlock));
  size_class.last_used = clock_;
  stats_.allocated -= BytesOf(index);
}

void Allocator::EmptyCache() {
  const std::scoped_lock lock(mutex_);
  ShrinkTo(0);
  greatest_demand_ = stats_.allocated;
}

MemoryStats Allocator::stats() const {
  const std::scoped_lock lock(mutex_);
  return stats_;
}

void Allocator::ResetPeakStats() {
  const std::scoped_lock lock(mutex_);
  stats_.peak_allocated = stats_.allocated;
  stats_.peak_reserved = stats_.reserved;
}

void* Allocator::Reserve(int size_class) {
  const int64_t bytes = BytesOf(size_class);
  const int64_t demand = std::max(greatest_demand_, stats_.allocated + bytes);
  ShrinkTo(kSlackBytes + demand + (demand / 2) - bytes);
  void* block = AllocateFromSystem(bytes);
  if (block == nullptr) {
    ShrinkTo(0);
    block = AllocateFromSystem(bytes);
    if (block == nullptr) return nullptr;
  }
  stats_.reserved += bytes;
  stats_.peak_reserved = std::max(stats_.peak_reserved, stats_.reserved);
  return block;
}

void Allocator::ReleaseOne(int size_class) {
  FreeBlock* block = classes_[size_class].blocks;
  classes_[size_class].blocks = block->next;
  ReturnToSystem(block, BytesOf(size_class));
  stats_.reserved -= BytesOf(size_class);
}

void Allocator::ReleaseUnusedSince(int64_t time) {
  for (int i = 0; i < kClassCount; ++i) {
    while (classes_[i].last_used <= time && classes_[i].blocks != nullptr) ReleaseOne(i);
  }
}

// Takes from the least recently used classes, until the cache is empty if need be.
void Allocator::ShrinkTo(int64_t reserved_bytes) {
  while (stats_.reserved > std::max(reserved_bytes, stats_.allocated)) {
    const auto oldest = std::ranges::min_element(classes_, {}, [](const SizeClass& size_class) {
      return size_class.blocks == nullptr ? INT64_MAX : size_class.last_used;
    });
    while (oldest->blocks != nullptr && stats_.reserved > reserved_bytes) {
      ReleaseOne(static_cast<int>(oldest - classes_.begin()));
    }
  }
}

}  // namespace lamina::runtime::cpu
