#include "runtime/cuda/backend.h"

#include <atomic>
#include <utility>

#include "runtime/base/error.h"
#include "runtime/cuda/kernel.h"

namespace lamina::runtime::cuda {
namespace {

constexpr size_t kStreamPoolSize = 32;

// Null stands for the default stream.
constinit thread_local std::array<CudaStream*, Device::kMaxIndex + 1> current_streams = {};
constinit std::array<std::atomic<CudaBackend*>, Device::kMaxIndex + 1> backends = {};

}  // namespace

CudaBackend& CudaBackend::Get(int index) {
  static constinit std::mutex mutex;
  if (index < 0 || index >= GetDriver().device_count) GetDeviceHandle(index);  // Throws.
  if (CudaBackend* backend = backends[index]) return *backend;
  const std::scoped_lock lock(mutex);
  if (backends[index] == nullptr) backends[index] = new CudaBackend(index);
  return *backends[index];
}

bool CudaBackend::Exists(int index) { return backends[index] != nullptr; }

CudaBackend::CudaBackend(int index)
    : context_(index),
      default_stream_(context_),
      capture_stream_(context_),
      can_record_(!IsSwitchedOff("LAMINA_CUDA_GRAPHS")),
      allocator_(context_),
      host_copier_(context_),
      libraries_(*this, context_) {}

CudaStream& CudaBackend::CurrentStream() {
  CudaStream* chosen = current_streams[context_.device().index];
  return chosen != nullptr ? *chosen : default_stream_;
}

void CudaBackend::SetCurrentStream(CudaStream& stream) {
  current_streams[context_.device().index] = &stream;
}

CudaStream& CudaBackend::NextPooledStream() {
  const std::scoped_lock lock(mutex_);
  if (pooled_streams_.size() < kStreamPoolSize) {
    pooled_streams_.push_back(std::make_unique<CudaStream>(context_));
  }
  return *pooled_streams_[streams_handed_out_++ % kStreamPoolSize];
}

std::shared_ptr<CudaStream> CudaBackend::LendStream() {
  const std::scoped_lock lock(mutex_);
  for (const auto& stream : streams_to_lend_) {
    if (stream.use_count() == 1) return stream;
  }
  return streams_to_lend_.emplace_back(std::make_shared<CudaStream>(context_));
}

void CudaBackend::Synchronize() {
  context_.Synchronize();
  default_stream_.ThrowIfCheckFailed();
  const std::scoped_lock lock(mutex_);
  for (const auto& stream : pooled_streams_) stream->ThrowIfCheckFailed();
}

void* CudaBackend::Allocate(int64_t bytes, Stream& stream) {
  const CudaStream& on_gpu = CudaStream::From(stream);
  // The graph would go on using the memory after it was freed.
  Require(!on_gpu.is_capturing(), ErrorKind::kInternal, "work that allocates cannot be recorded");
  return allocator_.Allocate(bytes, on_gpu);
}

void CudaBackend::Zero(void* memory, int64_t bytes, Stream& stream) {
  if (bytes == 0) return;
  Check(ContextScope(context_)->MemsetD8Async(ToDevicePointer(memory), 0, bytes,
                                              CudaStream::From(stream).handle()),
        "clear memory");
}

void CudaBackend::Copy(void* to, Device to_device, const void* from, Device from_device,
                       int64_t bytes) {
  if (bytes == 0) return;
  CudaBackend& owner = Get(from_device.is_cuda() ? from_device.index : to_device.index);
  CudaStream& stream = owner.CurrentStream();
  if (from_device.is_cpu()) {
    owner.host_copier_.Upload(to, from, bytes, stream);
  } else if (to_device.is_cpu()) {
    owner.host_copier_.Download(to, from, bytes, stream);
    stream.ThrowIfCheckFailed();  // What a failed kernel left behind must not pass for a result.
  } else if (to_device == from_device) {
    Check(ContextScope(owner.context_)
              ->MemcpyDtoDAsync(ToDevicePointer(to), ToDevicePointer(from), bytes, stream.handle()),
          "copy within a device");
  } else {
    owner.CopyToPeer(to, Get(to_device.index), from, bytes);
  }
}

void CudaBackend::CopyToPeer(void* to, CudaBackend& peer, const void* from, int64_t bytes) {
  EnablePeerAccess(peer.context_);
  CudaStream& source = CurrentStream();
  CudaStream& target = peer.CurrentStream();
  source.Wait(CudaEvent(target));  // The target's earlier work may still use `to`.
  Check(ContextScope(context_)->MemcpyPeerAsync(ToDevicePointer(to), peer.context_.handle(),
                                                ToDevicePointer(from), context_.handle(), bytes,
                                                source.handle()),
        "copy between devices");
  target.Wait(CudaEvent(source));
}

// Only for speed: without it, the driver copies through the host.
void CudaBackend::EnablePeerAccess(const Context& peer) {
  const ContextScope driver(context_);
  const std::scoped_lock lock(mutex_);
  if (std::exchange(peer_was_tried_[peer.device().index], true)) return;
  int possible = 0;
  Check(driver->DeviceCanAccessPeer(&possible, GetDeviceHandle(context_.device().index),
                                    GetDeviceHandle(peer.device().index)),
        "ask for peer access");
  if (possible == 0) return;
  const CUresult result = driver->CtxEnablePeerAccess(peer.handle(), 0);
  if (result != CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED && result != CUDA_ERROR_TOO_MANY_PEERS) {
    Check(result, "enable peer access");
  }
}

std::shared_ptr<const LoadedKernel> CudaBackend::Load(
    const std::shared_ptr<const KernelImage>& image) {
  GetDriver();
  std::unique_lock map_lock(mutex_);
  KernelSlot& slot = kernels_[image];
  map_lock.unlock();
  const std::scoped_lock lock(slot.mutex);
  if (slot.kernel == nullptr) slot.kernel = std::make_shared<CudaKernel>(context_, image);
  return slot.kernel;
}

std::shared_ptr<const LibraryPlan> CudaBackend::Prepare(const LibraryCall& call) {
  return libraries_.Prepare(call).plan;
}

uint32_t CudaBackend::library_settings() const {
  const auto [a, b, c, d, e] = GetLibrarySettings();  // Fails to compile if a field is added.
  uint32_t bits = 0;
  for (const bool setting : {a, b, c, d, e}) bits = (bits << 1) | (setting ? 1 : 0);
  return bits;
}

std::unique_ptr<DeviceGraph> CudaBackend::Record(int parts,
                                                 const std::function<void(int, Stream&)>& enqueue) {
  struct Restore {
    CudaStream*& current;
    CudaStream* previous;
    ~Restore() { current = previous; }
  };
  CudaStream*& current = current_streams[context_.device().index];
  const Restore restore = {current, std::exchange(current, &capture_stream_)};
  return capture_stream_.Capture(parts, enqueue);
}

std::string CudaBackend::architecture() const {
  return Str("sm_", context_.properties().major, context_.properties().minor);
}

}  // namespace lamina::runtime::cuda
