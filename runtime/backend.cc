#include "runtime/backend.h"

#include "runtime/base/error.h"
#include "runtime/cpu/cpu.h"
#include "runtime/cuda/cuda.h"

namespace lamina::runtime {

Backend& GetBackend(Device device) {
  if (device.is_cpu()) return cpu::GetBackend(device.index);
  Require(device.is_cuda(), ErrorKind::kNotImplemented,
          "the device 'meta' has no memory and runs nothing");
  return cuda::GetBackend(device.index);
}

void Copy(void* to, Device to_device, const void* from, Device from_device, int64_t bytes) {
  if (bytes == 0) return;
  GetBackend(to_device.is_cpu() ? from_device : to_device)
      .Copy(to, to_device, from, from_device, bytes);
}

}  // namespace lamina::runtime
