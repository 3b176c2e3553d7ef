// One GPU, assembled from the other parts of this folder. Never destroyed.
#pragma once

#include <array>
#include <memory>
#include <mutex>
#include <unordered_map>
#include <vector>

#include "runtime/backend.h"
#include "runtime/cuda/allocator.h"
#include "runtime/cuda/context.h"
#include "runtime/cuda/graph.h"
#include "runtime/cuda/host_copier.h"
#include "runtime/cuda/libraries.h"
#include "runtime/cuda/stream.h"

namespace lamina::runtime::cuda {

class CudaBackend final : public Backend {
 public:
  // Throws if the device does not exist.
  static CudaBackend& Get(int index);
  static bool Exists(int index);

  CudaStream& CurrentStream() override;
  void* Allocate(int64_t bytes, Stream& stream) override;
  void Free(void* memory, int64_t /*bytes*/) noexcept override { allocator_.Free(memory); }
  void EmptyCache() override { allocator_.EmptyCache(); }
  MemoryStats memory_stats() const override { return allocator_.stats(); }
  void ResetPeakStats() override { allocator_.ResetPeakStats(); }
  void Copy(void* to, Device to_device, const void* from, Device from_device,
            int64_t bytes) override;
  void Zero(void* memory, int64_t bytes, Stream& stream) override;
  std::shared_ptr<const LoadedKernel> Load(
      const std::shared_ptr<const KernelImage>& image) override;
  std::shared_ptr<const LibraryPlan> Prepare(const LibraryCall& call) override;
  uint32_t library_settings() const override;
  std::unique_ptr<DeviceGraph> Record(int parts,
                                      const std::function<void(int, Stream&)>& enqueue) override;
  bool can_record() const override { return can_record_; }
  std::string architecture() const override;

  CudaStream& default_stream() { return default_stream_; }
  CudaStream& NextPooledStream();
  // Nobody else gets the stream while it is held. Afterwards it is lent again, since the allocator
  // and the libraries count on streams that are never destroyed.
  std::shared_ptr<CudaStream> LendStream();
  void SetCurrentStream(CudaStream& stream);
  void Synchronize();

  const Context& context() const { return context_; }
  Allocator& allocator() { return allocator_; }
  Libraries& libraries() { return libraries_; }

 private:
  // Has its own lock, so that threads wait only for the kernel that they need.
  struct KernelSlot {
    std::mutex mutex;
    std::shared_ptr<const LoadedKernel> kernel;
  };

  explicit CudaBackend(int index);

  void CopyToPeer(void* to, CudaBackend& peer, const void* from, int64_t bytes);
  void EnablePeerAccess(const Context& peer);

  Context context_;
  CudaStream default_stream_;
  CaptureStream capture_stream_;
  bool can_record_;
  Allocator allocator_;
  HostCopier host_copier_;
  Libraries libraries_;

  std::mutex mutex_;  // Guards the members below.
  std::vector<std::unique_ptr<CudaStream>> pooled_streams_;
  size_t streams_handed_out_ = 0;
  std::vector<std::shared_ptr<CudaStream>> streams_to_lend_;
  std::array<bool, Device::kMaxIndex + 1> peer_was_tried_ = {};
  std::unordered_map<std::shared_ptr<const KernelImage>, KernelSlot> kernels_;
};

}  // namespace lamina::runtime::cuda
