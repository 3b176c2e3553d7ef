// Initialization, devices and contexts.
#include <algorithm>
#include <cstdio>

#include "tests/cuda_sim/driver/ordering.h"
#include "tests/cuda_sim/driver/report.h"
#include "tests/cuda_sim/driver/simulator.h"

using namespace lamina::cuda_sim;

namespace {

CUcontext HandleOf(Context* context) { return reinterpret_cast<CUcontext>(context); }

int Attribute(const Machine& machine, const Architecture& architecture,
              CUdevice_attribute attribute) {
  switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR:
      return architecture.number / 10;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR:
      return architecture.number % 10;
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT:
      return machine.multiprocessors;
    case CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR:
      return architecture.threads_per_multiprocessor;
    case CU_DEVICE_ATTRIBUTE_WARP_SIZE:
      return kWarpSize;
    case CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK:
      return kMaxBlockThreads;
    case CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X:
    case CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Y:
    case CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z:
      return static_cast<int>(kMaxBlock[attribute - CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X]);
    case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X:
    case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y:
    case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z:
      return static_cast<int>(kMaxGrid[attribute - CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X]);
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK:
      return kDefaultSharedBytes;
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN:
      return architecture.max_shared_bytes;
    case CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_BLOCK:
    case CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_MULTIPROCESSOR:
    case CU_DEVICE_ATTRIBUTE_TOTAL_CONSTANT_MEMORY:
      return 65536;
    case CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING:
    case CU_DEVICE_ATTRIBUTE_CAN_MAP_HOST_MEMORY:
    case CU_DEVICE_ATTRIBUTE_CONCURRENT_KERNELS:
      return 1;
    case CU_DEVICE_ATTRIBUTE_INTEGRATED:
    case CU_DEVICE_ATTRIBUTE_MANAGED_MEMORY:
    case CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED:
    case CU_DEVICE_ATTRIBUTE_COOPERATIVE_LAUNCH:
    case CU_DEVICE_ATTRIBUTE_COMPUTE_MODE:
      return 0;
    default:
      Violate(CUDA_ERROR_NOT_SUPPORTED, "attribute ", static_cast<int>(attribute),
              " is not simulated");
  }
}

void DestroyContents(Simulator& sim, Context& context) {
  Drain(sim, context);
  for (const auto& [handle, function] : sim.functions)
    function->is_loaded &= function->context != &context;
  sim.streams.RemoveAllOf(context);
  sim.events.RemoveAllOf(context);
  sim.functions.RemoveAllOf(context);
  sim.modules.RemoveAllOf(context);
  sim.executables.RemoveAllOf(context);
  sim.memory.FreeAll(context.device);
  context.peers.clear();
  for (Context& other : sim.contexts) other.peers.erase(context.device);
}

Context& GivenOrCurrent(Simulator& sim, CUcontext handle) {
  return handle == nullptr ? sim.CurrentContext() : sim.ActiveContext(handle);
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): cuda.h has its own style.

CUresult cuInit(unsigned flags) {
  return CallWithoutState(__func__, [&] {
    CheckFlags(flags, 0);
    Initialize();
  });
}

CUresult cuDriverGetVersion(int* version) {
  return CallWithoutState(__func__, [&] { Out(version) = kDriverVersion; });
}

CUresult cuDeviceGetCount(int* count) {
  return CallDespiteFaults(
      __func__, [&](Simulator& sim) { Out(count) = static_cast<int>(sim.contexts.size()); });
}

CUresult cuDeviceGet(CUdevice* device, int ordinal) {
  return CallDespiteFaults(
      __func__, [&](Simulator& sim) { Out(device) = sim.ContextOfDevice(ordinal).device; });
}

CUresult cuDeviceGetName(char* name, int length, CUdevice device) {
  return CallDespiteFaults(__func__, [&](Simulator& sim) {
    std::snprintf(&Out(name), std::max(length, 0), "Simulated sm_%d",
                  sim.ContextOfDevice(device).architecture->number);
  });
}

CUresult cuDeviceGetUuid(CUuuid* uuid, CUdevice device) {
  return CallDespiteFaults(__func__, [&](Simulator& sim) {
    Out(uuid) = {};
    std::snprintf(uuid->bytes, sizeof(uuid->bytes), "GPU-%d",
                  sim.machine.first_gpu + sim.ContextOfDevice(device).device);
  });
}

CUresult cuDeviceTotalMem(size_t* bytes, CUdevice device) {
  return CallDespiteFaults(__func__, [&](Simulator& sim) {
    sim.ContextOfDevice(device);
    Out(bytes) = sim.machine.memory_bytes;
  });
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice device) {
  return CallDespiteFaults(__func__, [&](Simulator& sim) {
    Out(value) = Attribute(sim.machine, *sim.ContextOfDevice(device).architecture, attribute);
  });
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* handle, CUdevice device) {
  return CallDespiteFaults(__func__, [&](Simulator& sim) {
    Context& context = sim.ContextOfDevice(device);
    Out(handle) = HandleOf(&context);
    ++context.references;
  });
}

CUresult cuDevicePrimaryCtxRelease(CUdevice device) {
  return CallDespiteFaults(__func__, [&](Simulator& sim) {
    Context& context = sim.ContextOfDevice(device);
    if (context.references == 0) Violate(CUDA_ERROR_INVALID_CONTEXT, "the context is not retained");
    if (context.references == 1) DestroyContents(sim, context);
    --context.references;
  });
}

CUresult cuDevicePrimaryCtxGetState(CUdevice device, unsigned* flags, int* is_active) {
  return CallDespiteFaults(__func__, [&](Simulator& sim) {
    Out(is_active) = sim.ContextOfDevice(device).references > 0 ? 1 : 0;
    Out(flags) = CU_CTX_SCHED_AUTO;
  });
}

CUresult cuCtxPushCurrent(CUcontext handle) {
  return CallDespiteFaults(
      __func__, [&](Simulator& sim) { ContextStack().push_back(&sim.ActiveContext(handle)); });
}

CUresult cuCtxPopCurrent(CUcontext* handle) {
  return CallDespiteFaults(__func__, [&](Simulator&) {
    if (ContextStack().empty())
      Violate(CUDA_ERROR_INVALID_CONTEXT, "this thread has no current context");
    if (handle != nullptr) *handle = HandleOf(ContextStack().back());
    ContextStack().pop_back();
  });
}

CUresult cuCtxSetCurrent(CUcontext handle) {
  return CallDespiteFaults(__func__, [&](Simulator& sim) {
    Context* context = handle == nullptr ? nullptr : &sim.ActiveContext(handle);
    if (!ContextStack().empty()) ContextStack().pop_back();
    if (context != nullptr) ContextStack().push_back(context);
  });
}

CUresult cuCtxGetCurrent(CUcontext* handle) {
  return CallDespiteFaults(__func__, [&](Simulator&) {
    Out(handle) = ContextStack().empty() ? nullptr : HandleOf(ContextStack().back());
  });
}

CUresult cuCtxGetDevice_v2(CUdevice* device, CUcontext handle) {
  return CallDespiteFaults(
      "cuCtxGetDevice", [&](Simulator& sim) { Out(device) = GivenOrCurrent(sim, handle).device; });
}

CUresult cuCtxGetDevice(CUdevice* device) { return cuCtxGetDevice_v2(device, nullptr); }

CUresult cuCtxSynchronize_v2(CUcontext handle) {
  return Call("cuCtxSynchronize", [&](Simulator& sim) {
    const Context& context = GivenOrCurrent(sim, handle);
    for (const auto& capture : sim.captures) {
      if (capture->context != &context) continue;
      FailCapture(*capture, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED,
                  "the host cannot wait for a context during capture");
    }
    Count(Counter::kSynchronizations);
    Drain(sim, context);
  });
}

CUresult cuCtxSynchronize() { return cuCtxSynchronize_v2(nullptr); }

CUresult cuDeviceCanAccessPeer(int* can_access, CUdevice device, CUdevice peer) {
  return CallDespiteFaults(__func__, [&](Simulator& sim) {
    const bool differ = &sim.ContextOfDevice(device) != &sim.ContextOfDevice(peer);
    Out(can_access) = differ && sim.machine.has_peer_access ? 1 : 0;
  });
}

CUresult cuCtxEnablePeerAccess(CUcontext handle, unsigned flags) {
  return Call(__func__, [&](Simulator& sim) {
    CheckFlags(flags, 0);
    Context& context = sim.CurrentContext();
    const int peer = sim.ActiveContext(handle).device;
    if (peer == context.device || !sim.machine.has_peer_access) {
      Violate(CUDA_ERROR_PEER_ACCESS_UNSUPPORTED, "device ", peer, " is no peer of ",
              context.device);
    }
    if (!context.peers.insert(peer).second) throw Refusal{CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED};
  });
}

CUresult cuCtxDisablePeerAccess(CUcontext handle) {
  return Call(__func__, [&](Simulator& sim) {
    if (sim.CurrentContext().peers.erase(sim.ActiveContext(handle).device) == 0) {
      throw Refusal{CUDA_ERROR_PEER_ACCESS_NOT_ENABLED};
    }
  });
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
