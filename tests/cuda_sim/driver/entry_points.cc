// cuGetProcAddress. The compiler checks each entry against the signature that cudaTypedefs.h gives
// for its version.
#include <cuda.h>
#include <cudaTypedefs.h>

#include <array>
#include <span>
#include <string_view>

#include "tests/cuda_sim/driver/simulator.h"

using namespace lamina::cuda_sim;

namespace {

struct EntryPoint {
  std::string_view name;
  int version;
  void* function;
};

CUresult CaptureInfoWithoutEdges(CUstream stream, CUstreamCaptureStatus* status, cuuint64_t* id,
                                 CUgraph* graph, const CUgraphNode** nodes, size_t* count) {
  return cuStreamGetCaptureInfo(stream, status, id, graph, nodes, nullptr, count);
}

// cuda.h turns many names into those of their newest versions, except under # and ##.
#define LAMINA_ENTRY(name, version) \
  {#name, version, reinterpret_cast<void*>(PFN_##name##_v##version{name})}
#define LAMINA_ENTRY_AS(name, version, function) \
  {#name, version, reinterpret_cast<void*>(PFN_##name##_v##version{function})}

// The versions of one name are in ascending order.
std::span<const EntryPoint> EntryPoints() {
  static const auto entries = std::to_array<EntryPoint>({
      LAMINA_ENTRY(cuCtxDisablePeerAccess, 4000),
      LAMINA_ENTRY(cuCtxEnablePeerAccess, 4000),
      LAMINA_ENTRY(cuCtxGetCurrent, 4000),
      LAMINA_ENTRY(cuCtxGetDevice, 2000),
      LAMINA_ENTRY_AS(cuCtxGetDevice, 13000, cuCtxGetDevice_v2),
      LAMINA_ENTRY(cuCtxGetStreamPriorityRange, 5050),
      LAMINA_ENTRY(cuCtxPopCurrent, 4000),
      LAMINA_ENTRY(cuCtxPushCurrent, 4000),
      LAMINA_ENTRY(cuCtxSetCurrent, 4000),
      LAMINA_ENTRY(cuCtxSynchronize, 2000),
      LAMINA_ENTRY_AS(cuCtxSynchronize, 13000, cuCtxSynchronize_v2),
      LAMINA_ENTRY(cuDeviceCanAccessPeer, 4000),
      LAMINA_ENTRY(cuDeviceGet, 2000),
      LAMINA_ENTRY(cuDeviceGetAttribute, 2000),
      LAMINA_ENTRY(cuDeviceGetCount, 2000),
      LAMINA_ENTRY(cuDeviceGetName, 2000),
      LAMINA_ENTRY(cuDeviceGetUuid, 11040),
      LAMINA_ENTRY(cuDevicePrimaryCtxGetState, 7000),
      LAMINA_ENTRY(cuDevicePrimaryCtxRelease, 11000),
      LAMINA_ENTRY(cuDevicePrimaryCtxRetain, 7000),
      LAMINA_ENTRY(cuDeviceTotalMem, 3020),
      LAMINA_ENTRY(cuDriverGetVersion, 2020),
      LAMINA_ENTRY(cuEventCreate, 2000),
      LAMINA_ENTRY(cuEventDestroy, 4000),
      LAMINA_ENTRY(cuEventElapsedTime, 2000),
      LAMINA_ENTRY(cuEventElapsedTime, 12080),
      LAMINA_ENTRY(cuEventQuery, 2000),
      LAMINA_ENTRY(cuEventRecord, 2000),
      LAMINA_ENTRY(cuEventSynchronize, 2000),
      LAMINA_ENTRY(cuFuncGetAttribute, 2020),
      LAMINA_ENTRY(cuFuncSetAttribute, 9000),
      LAMINA_ENTRY(cuGetErrorName, 6000),
      LAMINA_ENTRY(cuGetErrorString, 6000),
      LAMINA_ENTRY(cuGetProcAddress, 12000),
      LAMINA_ENTRY(cuGraphDestroy, 10000),
      LAMINA_ENTRY(cuGraphExecDestroy, 10000),
      LAMINA_ENTRY(cuGraphExecKernelNodeSetParams, 12000),
      LAMINA_ENTRY(cuGraphExecUpdate, 12000),
      LAMINA_ENTRY(cuGraphGetNodes, 10000),
      LAMINA_ENTRY(cuGraphInstantiateWithFlags, 11040),
      LAMINA_ENTRY(cuGraphLaunch, 10000),
      LAMINA_ENTRY(cuInit, 2000),
      LAMINA_ENTRY(cuLaunchHostFunc, 10000),
      LAMINA_ENTRY(cuLaunchKernel, 4000),
      LAMINA_ENTRY(cuMemAlloc, 3020),
      LAMINA_ENTRY(cuMemAllocHost, 3020),
      LAMINA_ENTRY(cuMemFree, 3020),
      LAMINA_ENTRY(cuMemFreeHost, 2000),
      LAMINA_ENTRY(cuMemGetAddressRange, 3020),
      LAMINA_ENTRY(cuMemGetInfo, 3020),
      LAMINA_ENTRY(cuMemHostAlloc, 2020),
      LAMINA_ENTRY(cuMemHostGetDevicePointer, 3020),
      LAMINA_ENTRY(cuMemcpy, 4000),
      LAMINA_ENTRY(cuMemcpyAsync, 4000),
      LAMINA_ENTRY(cuMemcpyDtoD, 3020),
      LAMINA_ENTRY(cuMemcpyDtoDAsync, 3020),
      LAMINA_ENTRY(cuMemcpyDtoH, 3020),
      LAMINA_ENTRY(cuMemcpyDtoHAsync, 3020),
      LAMINA_ENTRY(cuMemcpyHtoD, 3020),
      LAMINA_ENTRY(cuMemcpyHtoDAsync, 3020),
      LAMINA_ENTRY(cuMemcpyPeer, 4000),
      LAMINA_ENTRY(cuMemcpyPeerAsync, 4000),
      LAMINA_ENTRY(cuMemsetD16, 3020),
      LAMINA_ENTRY(cuMemsetD16Async, 3020),
      LAMINA_ENTRY(cuMemsetD32, 3020),
      LAMINA_ENTRY(cuMemsetD32Async, 3020),
      LAMINA_ENTRY(cuMemsetD8, 3020),
      LAMINA_ENTRY(cuMemsetD8Async, 3020),
      LAMINA_ENTRY(cuModuleGetFunction, 2000),
      LAMINA_ENTRY(cuModuleGetGlobal, 3020),
      LAMINA_ENTRY(cuModuleLoadData, 2000),
      LAMINA_ENTRY(cuModuleLoadDataEx, 2010),
      LAMINA_ENTRY(cuModuleUnload, 2000),
      LAMINA_ENTRY(cuPointerGetAttribute, 4000),
      LAMINA_ENTRY(cuStreamBeginCapture, 10010),
      LAMINA_ENTRY(cuStreamCreate, 2000),
      LAMINA_ENTRY(cuStreamCreateWithPriority, 5050),
      LAMINA_ENTRY(cuStreamDestroy, 4000),
      LAMINA_ENTRY(cuStreamEndCapture, 10000),
      LAMINA_ENTRY_AS(cuStreamGetCaptureInfo, 11030, CaptureInfoWithoutEdges),
      LAMINA_ENTRY(cuStreamGetCaptureInfo, 12030),
      LAMINA_ENTRY(cuStreamGetFlags, 5050),
      LAMINA_ENTRY(cuStreamIsCapturing, 10000),
      LAMINA_ENTRY(cuStreamQuery, 2000),
      LAMINA_ENTRY(cuStreamSynchronize, 2000),
      LAMINA_ENTRY(cuStreamWaitEvent, 3020),
      LAMINA_ENTRY(cuThreadExchangeStreamCaptureMode, 10010),
  });
  return entries;
}

#undef LAMINA_ENTRY
#undef LAMINA_ENTRY_AS

}  // namespace

CUresult cuGetProcAddress(const char* symbol, void** function, int version, cuuint64_t flags,
                          CUdriverProcAddressQueryResult* status) {
  return CallWithoutState(__func__, [&] {
    Out(function) = nullptr;
    if (symbol == nullptr) Violate(CUDA_ERROR_INVALID_VALUE, "the symbol is null");
    if (version > kDriverVersion) throw Refusal{CUDA_ERROR_INVALID_VALUE};
    CheckFlags(flags, CU_GET_PROC_ADDRESS_LEGACY_STREAM);

    CUdriverProcAddressQueryResult found = CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND;
    for (const EntryPoint& entry : EntryPoints()) {
      if (entry.name != symbol) continue;
      if (entry.version <= version) *function = entry.function;
      found = *function != nullptr ? CU_GET_PROC_ADDRESS_SUCCESS
                                   : CU_GET_PROC_ADDRESS_VERSION_NOT_SUFFICIENT;
    }
    if (status != nullptr) *status = found;
  });
}
