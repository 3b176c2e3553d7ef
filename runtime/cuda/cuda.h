// NVIDIA GPUs. The driver and the libraries are loaded on first use, so all of this can be linked
// and called on a machine that has neither. Every function may be called from any thread. One that
// needs a device throws, saying what is missing, if there is none.
//
// Two switches in the environment help with debugging: LAMINA_CUDA_MEMORY_CACHE=0 (allocator.h),
// and LAMINA_CUDA_GRAPHS=0, which launches every kernel by itself.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "runtime/backend.h"

namespace lamina::runtime::cuda {

// These three never throw. The first call starts the driver, after which a forked child has no GPU.
bool IsAvailable();
int DeviceCount();
std::string WhyUnavailable();  // Empty if CUDA is available.

Backend& GetBackend(int index);
// The devices whose back ends exist, in order. Does not start the driver.
std::vector<int> DevicesInUse();

struct DeviceProperties {
  std::string name;
  int major = 0;  // The compute capability.
  int minor = 0;
  int multiprocessors = 0;
  int64_t total_memory = 0;
  // The same in every process, whatever number the GPU has there. A MIG partition has its own.
  std::array<char, 16> uuid = {};
};

// Takes no memory on the device.
DeviceProperties GetDeviceProperties(int index);
// What the driver could still hand out, to any process. Cached memory does not count.
int64_t FreeMemory(int index);

// What "cuda" without an index means on this thread. It starts as 0.
int CurrentDevice();
void SetCurrentDevice(int index);

// Waits for all streams of the device, then throws if a kernel's check has failed on one of them.
void Synchronize(int index);

// Streams.

// The current stream of every thread that has not chosen another. It is not the driver's null
// stream, and is not ordered against that one.
Stream& DefaultStream(int index);
// Streams are never destroyed, so these come in turn from a pool of 32 for each device.
Stream& NewStream(int index);
// Applies to this thread and to the stream's device.
void SetCurrentStream(Stream& stream);
// Whether all work enqueued so far has finished.
bool IsIdle(Stream& stream);
// The CUstream, for other libraries. It belongs to the device's primary context.
void* NativeHandle(Stream& stream);

// Like `Stream::Record`, with a time stamp.
std::shared_ptr<Event> RecordTimed(Stream& stream);
// Both events must come from `RecordTimed` on one device, and be done.
double ElapsedMilliseconds(const Event& start, const Event& end);

// Says that `stream` uses the allocation on device `index` that holds `memory`. Once freed, it is
// not reused until that stream has caught up. Memory that is not from `Allocate` is ignored.
void RecordStream(int index, const void* memory, Stream& stream);

// Libraries.

// Process-wide. A library plan keeps those that it was prepared with; an executable follows them.
// Aligned so that it can be atomic without a lock.
struct alignas(8) LibrarySettings {
  bool matmul_tf32 = false;  // Whether float32 operands may be rounded to 10 bits of mantissa.
  bool convolution_tf32 = true;
  bool cudnn_enabled = true;
  bool cudnn_deterministic = false;
  bool cublas_enabled = true;
  bool operator==(const LibrarySettings&) const = default;
};

LibrarySettings GetLibrarySettings();
void SetLibrarySettings(LibrarySettings settings);

// Adds a folder such as site-packages/nvidia/cudnn/lib. Folders are searched after LD_LIBRARY_PATH
// and before the system's. Each library is looked for once, when it is first needed.
void AddLibrarySearchPath(const std::string& folder);

struct LibraryInfo {
  std::string name;     // "driver", "cuBLASLt", "cuDNN" or "NCCL".
  std::string path;     // Empty if it was not found.
  std::string version;  // Empty if it is not known.
  std::string problem;  // Empty if it can be used.
};

// Loads what is not loaded yet, and never throws. A forked child gets only the driver's entry.
std::vector<LibraryInfo> DescribeLibraries();

// Why `Backend::Prepare` gives no plan for `call` on that device, or nothing if it gives one.
std::string WhyRefused(int index, const LibraryCall& call);

}  // namespace lamina::runtime::cuda
