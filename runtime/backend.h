// What the executor and the frontend need from a device. The interface is asynchronous: work is put
// on a stream and may run later. The CPU happens to run it at once.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>

#include "runtime/base/device.h"
#include "runtime/kernel_image.h"
#include "runtime/library_call.h"

namespace lamina::runtime {

// A point in a stream's work.
class Event {
 public:
  virtual ~Event() = default;
  virtual bool Done() const = 0;
  virtual void Synchronize() const = 0;
};

// An ordered queue of work on one device. Streams are never destroyed.
class Stream {
 public:
  virtual ~Stream() = default;
  virtual Device device() const = 0;
  // Marks the end of the work enqueued so far.
  virtual std::shared_ptr<Event> Record() = 0;
  // Later work starts after `event`, which may belong to another device.
  virtual void Wait(const Event& event) = 0;
  // Blocks until the work is done, then throws if a kernel's check has failed since the last call.
  virtual void Synchronize() = 0;
  // Where the kernels that this thread enqueues report a failed check: an address that they can
  // write, and that `Synchronize` inspects and clears. See runtime/checks.h.
  virtual Status* status() = 0;
};

// A `Launch` with its sizes evaluated.
struct BoundLaunch {
  int index = 0;  // Into `KernelImage::launches`.
  std::array<int64_t, 3> grid = {1, 1, 1};
  std::array<int64_t, 3> block = {1, 1, 1};
  int64_t grain = 1;
  int64_t pieces = 0;
};

// A kernel image, loaded on one device.
class LoadedKernel {
 public:
  virtual ~LoadedKernel() = default;
  virtual void Run(const BoundLaunch& launch, std::span<const uint64_t> words,
                   Stream& stream) const = 0;
  // Null on a GPU.
  virtual HostEntry host_entry(const BoundLaunch& /*launch*/) const { return nullptr; }
};

// Work in numbered parts that was recorded once and can be enqueued again with one call, such as a
// CUDA graph. It serves one thread at a time.
class DeviceGraph {
 public:
  virtual ~DeviceGraph() = default;
  // For a part that only ran kernels, all with the same words. Affects later launches alone.
  virtual void SetWords(int part, std::span<const uint64_t> words) = 0;
  virtual void Launch(Stream& stream) = 0;
};

struct MemoryStats {
  int64_t allocated = 0;
  int64_t peak_allocated = 0;
  int64_t reserved = 0;  // Allocated or cached.
  int64_t peak_reserved = 0;
};

// One device. Every method may be called from any thread.
class Backend {
 public:
  virtual ~Backend() = default;

  // The stream that this thread's work goes to.
  virtual Stream& CurrentStream() = 0;

  // Uninitialized memory from a pool, for use in the order of `stream`. It is aligned to 64 bytes,
  // and on a GPU to 256. Zero bytes give null. Empties the cache and retries before it throws
  // kOutOfMemory.
  virtual void* Allocate(int64_t bytes, Stream& stream) = 0;
  // Takes the size that was asked for. Work that is already enqueued may still use the memory.
  virtual void Free(void* memory, int64_t bytes) noexcept = 0;
  virtual void EmptyCache() = 0;
  virtual MemoryStats memory_stats() const = 0;
  virtual void ResetPeakStats() = 0;

  // Use the free function `Copy`, which picks the back end that knows both devices.
  virtual void Copy(void* to, Device to_device, const void* from, Device from_device,
                    int64_t bytes) = 0;
  virtual void Zero(void* memory, int64_t bytes, Stream& stream) = 0;

  // Loads each image once.
  virtual std::shared_ptr<const LoadedKernel> Load(
      const std::shared_ptr<const KernelImage>& image) = 0;
  // Plans are cached. Null if the library refuses the call.
  virtual std::shared_ptr<const LibraryPlan> Prepare(const LibraryCall& call) = 0;
  // Equal whenever the settings that `Prepare` follows are.
  virtual uint32_t library_settings() const { return 0; }

  // Calls `enqueue` for each part, with a stream that is current meanwhile and that runs nothing.
  // The work may be kernels, library calls and copies within the device. Null if that fails.
  virtual std::unique_ptr<DeviceGraph> Record(
      int /*parts*/, const std::function<void(int part, Stream&)>& /*enqueue*/) {
    return nullptr;
  }
  virtual bool can_record() const { return false; }

  // What kernels are compiled for: "cpu", or a GPU architecture such as "sm_90".
  virtual std::string architecture() const = 0;
};

// Throws, saying what is missing, if the device does not exist.
Backend& GetBackend(Device device);

// Copies bytes between any two devices, ordered against the current stream of both. When it
// returns, host memory has been read or written in full.
void Copy(void* to, Device to_device, const void* from, Device from_device, int64_t bytes);

}  // namespace lamina::runtime
