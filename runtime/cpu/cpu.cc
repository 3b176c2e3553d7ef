#include "runtime/cpu/cpu.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

#include "runtime/checks.h"
#include "runtime/cpu/allocator.h"
#include "runtime/cpu/kernel_cache.h"
#include "runtime/cpu/library/library.h"
#include "runtime/thread_pool.h"

namespace lamina::runtime::cpu {
namespace {

constinit thread_local Status thread_status;

class DoneEvent final : public Event {
 public:
  bool Done() const override { return true; }
  void Synchronize() const override {}
};

class CpuStream final : public Stream {
 public:
  explicit CpuStream(int index) : device_{DeviceKind::kCpu, static_cast<uint8_t>(index)} {}

  Device device() const override { return device_; }
  std::shared_ptr<Event> Record() override { return std::make_shared<DoneEvent>(); }
  void Wait(const Event& event) override { event.Synchronize(); }
  void Synchronize() override {
    if (thread_status.code != 0) ThrowFailedCheck(std::exchange(thread_status, {}));
  }
  Status* status() override { return &thread_status; }

 private:
  Device device_;
};

// Calls `body(offset, length)` on pieces of a block of memory, in parallel if it is large.
template <typename Body>
void ForEachPiece(int64_t bytes, const Body& body) {
  constexpr int64_t kPiece = 128 << 10;
  ParallelFor((bytes + kPiece - 1) / kPiece, 1, [&](int64_t begin, int64_t end) {
    body(begin * kPiece, std::min(end * kPiece, bytes) - (begin * kPiece));
  });
}

class CpuBackend final : public Backend {
 public:
  CpuBackend(int index, Allocator& allocator, KernelCache& kernels)
      : stream_(index), allocator_(allocator), kernels_(kernels) {}

  Stream& CurrentStream() override { return stream_; }

  void* Allocate(int64_t bytes, Stream& /*stream*/) override { return allocator_.Allocate(bytes); }
  void Free(void* memory, int64_t bytes) noexcept override { allocator_.Free(memory, bytes); }
  void EmptyCache() override { allocator_.EmptyCache(); }
  MemoryStats memory_stats() const override { return allocator_.stats(); }
  void ResetPeakStats() override { allocator_.ResetPeakStats(); }

  void Copy(void* to, Device /*to_device*/, const void* from, Device /*from_device*/,
            int64_t bytes) override {
    auto* target = static_cast<char*>(to);
    const auto* source = static_cast<const char*>(from);
    if (target < source + bytes && source < target + bytes) {
      std::memmove(target, source, bytes);
      return;
    }
    ForEachPiece(bytes, [=](int64_t offset, int64_t length) {
      std::memcpy(target + offset, source + offset, length);
    });
  }

  void Zero(void* memory, int64_t bytes, Stream& /*stream*/) override {
    ForEachPiece(bytes, [=](int64_t offset, int64_t length) {
      std::memset(static_cast<char*>(memory) + offset, 0, length);
    });
  }

  std::shared_ptr<const LoadedKernel> Load(
      const std::shared_ptr<const KernelImage>& image) override {
    return kernels_.Load(image);
  }
  std::shared_ptr<const LibraryPlan> Prepare(const LibraryCall& call) override {
    return library::Prepare(call);
  }

  std::string architecture() const override { return "cpu"; }

 private:
  CpuStream stream_;
  Allocator& allocator_;
  KernelCache& kernels_;
};

}  // namespace

Backend& GetBackend(int index) {
  // Never destroyed: tensors may outlive static destructors.
  static const auto backends = [] {
    auto* allocator = new Allocator;
    auto* kernels = new KernelCache;
    std::array<Backend*, Device::kMaxIndex + 1> all;
    for (int i = 0; i < std::ssize(all); ++i) all[i] = new CpuBackend(i, *allocator, *kernels);
    return all;
  }();
  return *backends.at(index);
}

// A fork in the middle of the first call would leave the child waiting for it forever.
[[gnu::constructor]] static void CreateBackendsAtLoad() { GetBackend(0); }

}  // namespace lamina::runtime::cpu
