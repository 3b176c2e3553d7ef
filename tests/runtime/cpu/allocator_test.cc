#include "runtime/cpu/allocator.h"

#include <cstring>
#include <random>
#include <thread>

#include "tests/runtime/fixtures.h"
#include "tests/runtime/matchers.h"

namespace lamina::runtime::cpu {
namespace {

constexpr int64_t kMiB = 1 << 20;

TEST(CpuAllocator, BlocksAreAlignedAndNearlyTheSizeAsked) {
  Allocator allocator;
  EXPECT_EQ(allocator.Allocate(0), nullptr);
  for (int64_t bytes = 1; bytes < 40 * kMiB; bytes += 1 + (bytes / 9)) {
    auto* block = static_cast<char*>(allocator.Allocate(bytes));
    block[0] = block[bytes - 1] = 1;
    EXPECT_EQ(reinterpret_cast<uintptr_t>(block) % Allocator::kAlignment, 0);
    EXPECT_GE(allocator.stats().allocated, bytes);
    EXPECT_LE(allocator.stats().allocated, bytes + std::max(bytes / 4, Allocator::kAlignment));
    allocator.Free(block, bytes);
  }
}

TEST(CpuAllocator, ReusesTheBlockFreedLast) {
  Allocator allocator;
  void* first = allocator.Allocate(1000);
  void* second = allocator.Allocate(1000);
  allocator.Free(first, 1000);
  allocator.Free(second, 1000);
  EXPECT_EQ(allocator.Allocate(990), second);
  allocator.Free(second, 990);
}

#if __has_feature(address_sanitizer)
TEST(CpuAllocator, TheSanitizerSeesTheEndOfABlockAndItsReturn) {
  Allocator allocator;
  auto* block = static_cast<char*>(allocator.Allocate(1000));
  volatile char* bytes = block;
  EXPECT_DEATH(bytes[1000] = 1, "use-after-poison");
  allocator.Free(block, 1000);
  EXPECT_DEATH(bytes[999] = 1, "use-after-poison");
}
#endif

TEST(CpuAllocator, KeepsFigures) {
  Allocator allocator;
  void* kept = allocator.Allocate(1024);
  allocator.Free(allocator.Allocate(4 * kMiB), 4 * kMiB);
  const int64_t both = (4 * kMiB) + 1024;
  EXPECT_THAT(allocator.stats(), testing::FieldsAre(1024, both, both, both));
  allocator.EmptyCache();
  allocator.ResetPeakStats();
  EXPECT_THAT(allocator.stats(), testing::FieldsAre(1024, 1024, 1024, 1024));
  allocator.Free(kept, 1024);
}

TEST(CpuAllocator, MemoryStaysFlatWhenSizesKeepChanging) {
  Allocator allocator;
  std::mt19937 random(0);
  for (int step = 0; step < 200; ++step) {
    const int64_t bytes = 1 + (random() % (16 * kMiB));
    std::array<void*, 8> blocks;
    for (void*& block : blocks) block = allocator.Allocate(bytes);
    for (void* block : blocks) allocator.Free(block, bytes);
  }
  const MemoryStats stats = allocator.stats();
  EXPECT_LE(stats.peak_reserved, Allocator::kSlackBytes + (stats.peak_allocated * 3 / 2));
}

TEST(CpuAllocator, GivesBackWhatHasLongBeenIdle) {
  Allocator allocator;
  allocator.Free(allocator.Allocate(32 * kMiB), 32 * kMiB);
  for (int i = 0; i < 2 * Allocator::kIdleAllocations; ++i)
    allocator.Free(allocator.Allocate(8), 8);
  EXPECT_EQ(allocator.stats().reserved, Allocator::kAlignment);
}

TEST(CpuAllocator, ReportsImpossibleRequests) {
  Allocator allocator;
  for (const int64_t bytes : {int64_t{1} << 47, INT64_MAX}) {
    EXPECT_THAT([&] { allocator.Allocate(bytes); },
                Fails(ErrorKind::kOutOfMemory, Str(bytes, " bytes")));
  }
  EXPECT_EQ(allocator.stats().reserved, 0);
}

TEST(CpuAllocator, ServesThreadsAndForkedChildren) {
  Allocator allocator;
  const auto use = [&](char mark) {
    auto* block = static_cast<char*>(allocator.Allocate(300));
    std::memset(block, mark, 300);
    std::this_thread::yield();
    const bool intact = std::count(block, block + 300, mark) == 300;
    allocator.Free(block, 300);
    return intact;
  };
  std::vector<std::jthread> threads;
  for (const char mark : {'a', 'b'}) {
    threads.emplace_back([&, mark](const std::stop_token& stop) {
      while (!stop.stop_requested()) ASSERT_TRUE(use(mark));
    });
  }
  for (int i = 0; i < 20; ++i) EXPECT_TRUE(HoldsInForkedChild([&] { return use('c'); }));
  threads.clear();
  EXPECT_EQ(allocator.stats().allocated, 0);
}

}  // namespace
}  // namespace lamina::runtime::cpu
