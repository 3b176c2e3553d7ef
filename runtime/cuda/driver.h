// The CUDA driver API, loaded on first use.
//
// A child forked after that cannot use the driver, and may have inherited a held lock. So whatever
// takes a lock of this folder calls `GetDriver` or `WasForked` first, and plain mutexes suffice.
#pragma once

#include <cuda.h>
#include <cudaTypedefs.h>

#include <string>
#include <string_view>

#include "runtime/cuda/cuda.h"

namespace lamina::runtime::cuda {

// Each function with the version of its signature. The driver is asked for exactly that version:
// under the same name, another may take other arguments.
#define LAMINA_CUDA_DRIVER_FUNCTIONS(X)  \
  X(CtxEnablePeerAccess, 4000)           \
  X(CtxPopCurrent, 4000)                 \
  X(CtxPushCurrent, 4000)                \
  X(CtxSynchronize, 2000)                \
  X(DeviceCanAccessPeer, 4000)           \
  X(DeviceGet, 2000)                     \
  X(DeviceGetAttribute, 2000)            \
  X(DeviceGetCount, 2000)                \
  X(DeviceGetName, 2000)                 \
  X(DeviceGetUuid, 11040)                \
  X(DevicePrimaryCtxRetain, 7000)        \
  X(DeviceTotalMem, 3020)                \
  X(EventCreate, 2000)                   \
  X(EventDestroy, 4000)                  \
  X(EventElapsedTime, 2000)              \
  X(EventQuery, 2000)                    \
  X(EventRecord, 2000)                   \
  X(EventSynchronize, 2000)              \
  X(GetErrorName, 6000)                  \
  X(GetErrorString, 6000)                \
  X(GraphDestroy, 10000)                 \
  X(GraphExecDestroy, 10000)             \
  X(GraphExecKernelNodeSetParams, 12000) \
  X(GraphInstantiateWithFlags, 11040)    \
  X(GraphLaunch, 10000)                  \
  X(Init, 2000)                          \
  X(LaunchKernel, 4000)                  \
  X(MemAlloc, 3020)                      \
  X(MemFree, 3020)                       \
  X(MemGetInfo, 3020)                    \
  X(MemHostAlloc, 2020)                  \
  X(MemHostGetDevicePointer, 3020)       \
  X(MemcpyDtoDAsync, 3020)               \
  X(MemcpyDtoHAsync, 3020)               \
  X(MemcpyHtoDAsync, 3020)               \
  X(MemcpyPeerAsync, 4000)               \
  X(MemsetD8Async, 3020)                 \
  X(ModuleGetFunction, 2000)             \
  X(ModuleLoadDataEx, 2010)              \
  X(StreamBeginCapture, 10010)           \
  X(StreamCreate, 2000)                  \
  X(StreamEndCapture, 10000)             \
  X(StreamGetCaptureInfo, 11030)         \
  X(StreamQuery, 2000)                   \
  X(StreamSynchronize, 2000)             \
  X(StreamWaitEvent, 3020)

struct Driver {
#define LAMINA_DECLARE(name, version) PFN_cu##name##_v##version name = nullptr;
  LAMINA_CUDA_DRIVER_FUNCTIONS(LAMINA_DECLARE)
#undef LAMINA_DECLARE

  int version = 0;  // The newest CUDA that it supports: 1000 * major + 10 * minor.
  int device_count = 0;
};

// Null if CUDA is unavailable.
const Driver* FindDriver();
// Throws if CUDA is unavailable.
const Driver& GetDriver();
LibraryInfo DescribeDriver();

// Whether this process is a child that was forked after the driver had started.
bool WasForked();

// Whether the environment variable is "0".
bool IsSwitchedOff(const char* variable);

[[noreturn]] void ThrowDriverError(CUresult result, std::string_view action);

// `action` completes "CUDA failed to ...".
inline void Check(CUresult result, std::string_view action) {
  if (result != CUDA_SUCCESS) [[unlikely]] {
    ThrowDriverError(result, action);
  }
}

inline CUdeviceptr ToDevicePointer(const void* memory) {
  return reinterpret_cast<CUdeviceptr>(memory);
}

}  // namespace lamina::runtime::cuda
