#include "runtime/cuda/context.h"

#include <memory>
#include <utility>

#include "runtime/base/error.h"

namespace lamina::runtime::cuda {

CUdevice GetDeviceHandle(int index) {
  const Driver& driver = GetDriver();
  Require(index >= 0 && index < driver.device_count, ErrorKind::kRuntime, "device cuda:", index,
          " does not exist: the driver sees ", driver.device_count,
          driver.device_count == 1 ? " GPU" : " GPUs");
  CUdevice device = 0;
  Check(driver.DeviceGet(&device, index), "open a device");
  return device;
}

DeviceProperties QueryProperties(int index) {
  const Driver& driver = GetDriver();
  const CUdevice device = GetDeviceHandle(index);
  const auto attribute = [&](CUdevice_attribute which) {
    int value = 0;
    Check(driver.DeviceGetAttribute(&value, which, device), "describe a device");
    return value;
  };
  char name[256] = {};
  Check(driver.DeviceGetName(name, sizeof(name) - 1, device), "describe a device");
  size_t memory = 0;
  Check(driver.DeviceTotalMem(&memory, device), "describe a device");
  CUuuid uuid = {};
  Check(driver.DeviceGetUuid(&uuid, device), "describe a device");
  return {.name = name,
          .major = attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR),
          .minor = attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR),
          .multiprocessors = attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT),
          .total_memory = static_cast<int64_t>(memory),
          .uuid = std::to_array(uuid.bytes)};
}

Context::Context(int index)
    : device_{DeviceKind::kCuda, static_cast<uint8_t>(index)}, properties_(QueryProperties(index)) {
  Check(GetDriver().DevicePrimaryCtxRetain(&handle_, GetDeviceHandle(index)),
        Str("create the context of ", device_));
}

void Context::Synchronize() const {
  const ContextScope driver(*this);
  const std::shared_lock no_capture(capture_mutex_);
  Check(driver->CtxSynchronize(), "wait for a device");
}

int64_t Context::FreeMemory() const {
  const ContextScope driver(*this);
  size_t free = 0;
  size_t total = 0;
  Check(driver->MemGetInfo(&free, &total), "measure free memory");
  return static_cast<int64_t>(free);
}

void Context::Spoil(std::string reason) const {
  delete spoiled_by_.exchange(new std::string(std::move(reason)));
}

void Context::ThrowIfSpoiled() const {
  if (spoiled_by_.load(std::memory_order_acquire) == nullptr) return;
  if (const std::unique_ptr<std::string> reason{spoiled_by_.exchange(nullptr)}) {
    Fail(ErrorKind::kRuntime, "a collective on ", device_,
         " was aborted, so what followed it is not valid: ", *reason);
  }
}

ContextScope::ContextScope(const Context& context) : driver_(&GetDriver()) {
  Check(driver_->CtxPushCurrent(context.handle()), "select a device");
}

ContextScope::ContextScope(const Context& context, std::nothrow_t) noexcept
    : driver_(FindDriver()) {
  if (driver_ != nullptr && driver_->CtxPushCurrent(context.handle()) != CUDA_SUCCESS) {
    driver_ = nullptr;
  }
}

ContextScope::~ContextScope() {
  CUcontext popped = nullptr;
  if (driver_ != nullptr) driver_->CtxPopCurrent(&popped);
}

}  // namespace lamina::runtime::cuda
