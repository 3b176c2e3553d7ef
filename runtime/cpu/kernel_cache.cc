#include "runtime/cpu/kernel_cache.h"

#include <mutex>
#include <vector>

#include "runtime/base/error.h"
#include "runtime/cpu/object_loader.h"
#include "runtime/thread_pool.h"

namespace lamina::runtime::cpu {
namespace {

class CpuKernel final : public LoadedKernel {
 public:
  explicit CpuKernel(const KernelImage& image) : object_(image.code) {
    for (const Launch& launch : image.launches) {
      entries_.push_back(reinterpret_cast<HostEntry>(object_.Find(launch.entry)));
    }
  }

  void Run(const BoundLaunch& launch, std::span<const uint64_t> words,
           Stream& /*stream*/) const override {
    ParallelFor(launch.grid[0], launch.grain,
                [entry = entries_[launch.index], arguments = words.data()](
                    int64_t begin, int64_t end) { entry(arguments, begin, end, 0, kAllColumns); });
  }

  HostEntry host_entry(const BoundLaunch& launch) const override { return entries_[launch.index]; }

 private:
  LoadedObject object_;
  std::vector<HostEntry> entries_;  // One for each launch.
};

}  // namespace

std::shared_ptr<const LoadedKernel> KernelCache::Load(
    const std::shared_ptr<const KernelImage>& image) {
  Require(image->kind == DeviceKind::kCpu, ErrorKind::kInternal,
          "a GPU kernel cannot run on the CPU");
  const std::scoped_lock lock(mutex_);
  if (entries_.size() > 2 * size_after_sweep_) {
    std::erase_if(entries_, [](const auto& entry) { return entry.second.image.expired(); });
    size_after_sweep_ = entries_.size();
  }
  Entry& entry = entries_[image.get()];
  if (entry.image.expired()) entry = {image, std::make_shared<CpuKernel>(*image)};
  return entry.kernel;
}

}  // namespace lamina::runtime::cpu
