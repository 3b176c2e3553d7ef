#include "runtime/cuda/graph.h"

#include <exception>

#include "runtime/base/error.h"
#include "runtime/cuda/kernel.h"

namespace lamina::runtime::cuda {

class CaptureStream::Graph final : public DeviceGraph {
 public:
  explicit Graph(const Context& context) : context_(context) {}
  // The driver keeps what enqueued launches still need.
  ~Graph() override {
    const ContextScope driver(context_, std::nothrow);
    if (driver && executable_ != nullptr) driver->GraphExecDestroy(executable_);
    if (driver && graph_ != nullptr) driver->GraphDestroy(graph_);
  }
  Graph(const Graph&) = delete;
  Graph& operator=(const Graph&) = delete;

  void BeginPart() { parts_.emplace_back(); }
  void AddKernel(CUgraphNode node, const CUDA_KERNEL_NODE_PARAMS& kernel) {
    parts_.back().push_back({node, kernel});
  }
  CUresult EndCapture(const ContextScope& driver, CUstream stream) {
    return driver->StreamEndCapture(stream, &graph_);
  }
  CUresult Instantiate(const ContextScope& driver) {
    return driver->GraphInstantiateWithFlags(&executable_, graph_, 0);
  }

  void SetWords(int part, std::span<const uint64_t> words) override {
    const ContextScope driver(context_);
    KernelParameters parameters = PointTo(words);
    for (auto [node, kernel] : parts_[part]) {
      kernel.kernelParams = parameters.data();
      Check(driver->GraphExecKernelNodeSetParams(executable_, node, &kernel), "update a graph");
    }
  }

  void Launch(Stream& stream) override {
    Check(ContextScope(context_)->GraphLaunch(executable_, CudaStream::From(stream).handle()),
          "launch a graph");
  }

 private:
  struct KernelNode {
    CUgraphNode node;
    CUDA_KERNEL_NODE_PARAMS kernel;  // Its parameters dangle.
  };

  const Context& context_;
  CUgraph graph_ = nullptr;  // Owns the nodes, by which the executable graph is patched.
  CUgraphExec executable_ = nullptr;
  std::vector<std::vector<KernelNode>> parts_;
};

std::unique_ptr<DeviceGraph> CaptureStream::Capture(
    int parts, const std::function<void(int, Stream&)>& enqueue) {
  const ContextScope driver(context());
  std::unique_lock lock(context().capture_mutex(), std::try_to_lock);
  if (!lock) return nullptr;
  auto graph = std::make_unique<Graph>(context());
  graph_ = graph.get();
  // In the other modes, a library that allocates on first use would break the capture.
  Check(driver->StreamBeginCapture(handle(), CU_STREAM_CAPTURE_MODE_RELAXED), "start a capture");
  bool is_complete = true;
  try {
    for (int part = 0; part < parts; ++part) {
      graph->BeginPart();
      enqueue(part, *this);
    }
  } catch (const std::exception&) {
    is_complete = false;  // If capturing was not the cause, plain launches will meet it again.
  }
  if (graph->EndCapture(driver, handle()) != CUDA_SUCCESS) is_complete = false;
  lock.unlock();
  if (!is_complete || graph->Instantiate(driver) != CUDA_SUCCESS) return nullptr;
  return graph;
}

void CaptureStream::Launch(const CUDA_KERNEL_NODE_PARAMS& kernel, std::string_view name) {
  CudaStream::Launch(kernel, name);
  // The next node would depend on exactly the one that this launch has added.
  CUstreamCaptureStatus state = CU_STREAM_CAPTURE_STATUS_NONE;
  const CUgraphNode* nodes = nullptr;
  size_t count = 0;
  Check(ContextScope(context())->StreamGetCaptureInfo(handle(), &state, nullptr, nullptr, &nodes,
                                                      &count),
        "inspect a capture");
  Require(state == CU_STREAM_CAPTURE_STATUS_ACTIVE && count == 1, ErrorKind::kInternal,
          "the kernel ", name, " was not captured as one node");
  graph_->AddKernel(nodes[0], kernel);
}

}  // namespace lamina::runtime::cuda
