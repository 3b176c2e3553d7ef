// Records work as a CUDA graph, by stream capture.
#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "runtime/backend.h"
#include "runtime/cuda/stream.h"

namespace lamina::runtime::cuda {

// Work on it goes into a graph. Each device has one, apart from the streams that threads share, so
// that a capture never swallows another thread's work.
class CaptureStream final : public CudaStream {
 public:
  using CudaStream::CudaStream;

  // As `Backend::Record`, which makes this the current stream meanwhile.
  std::unique_ptr<DeviceGraph> Capture(int parts, const std::function<void(int, Stream&)>& enqueue);

  bool is_capturing() const override { return true; }
  void Launch(const CUDA_KERNEL_NODE_PARAMS& kernel, std::string_view name) override;

 private:
  class Graph;

  Graph* graph_ = nullptr;  // During a capture.
};

}  // namespace lamina::runtime::cuda
