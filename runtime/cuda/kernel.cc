#include "runtime/cuda/kernel.h"

#include <algorithm>
#include <limits>

#include "runtime/base/error.h"
#include "runtime/cuda/stream.h"

namespace lamina::runtime::cuda {
namespace {

using Extents = std::array<int64_t, 3>;

constexpr Extents kLargestGrid = {std::numeric_limits<int32_t>::max(), 65535, 65535};
constexpr Extents kLargestBlock = {1024, 1024, 64};
constexpr int64_t kMostThreads = 1024;
constexpr size_t kMostWords = 4096 / sizeof(uint64_t);  // What every driver and card takes.

bool Fits(const Extents& extents, const Extents& limits) {
  return std::ranges::equal(extents, limits,
                            [](int64_t size, int64_t limit) { return size > 0 && size <= limit; });
}

CUmodule LoadModule(const ContextScope& driver, const std::string& ptx) {
  char log[4096] = {};
  CUjit_option options[] = {CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES};
  void* values[] = {log, reinterpret_cast<void*>(sizeof(log) - 1)};
  CUmodule module = nullptr;
  const CUresult result =
      driver->ModuleLoadDataEx(&module, ptx.c_str(), std::size(options), options, values);
  Require(result != CUDA_ERROR_UNSUPPORTED_PTX_VERSION, ErrorKind::kRuntime,
          "the NVIDIA driver is too old for the kernels that this GPU needs: ", log);
  Check(result, log[0] == 0 ? "load a kernel" : Str("load a kernel (", log, ")"));
  return module;
}

}  // namespace

CudaKernel::CudaKernel(const Context& context, std::shared_ptr<const KernelImage> image)
    : context_(context), image_(std::move(image)) {
  Require(image_->kind == DeviceKind::kCuda, ErrorKind::kInternal,
          "a kernel for the CPU cannot be loaded on ", context_.device());
  const ContextScope driver(context_);
  CUmodule module = LoadModule(driver, image_->code);
  for (const Launch& launch : image_->launches) {
    Check(driver->ModuleGetFunction(&functions_.emplace_back(), module, launch.entry.c_str()),
          Str("find the kernel ", launch.entry));
  }
}

void CudaKernel::Run(const BoundLaunch& launch, std::span<const uint64_t> words,
                     Stream& stream) const {
  const auto& [index, grid, block, grain, pieces] = launch;
  if (std::ranges::find(grid, 0) != grid.end()) return;
  const std::string& name = image_->launches[index].entry;
  if (!Fits(grid, kLargestGrid) || !Fits(block, kLargestBlock) ||
      block[0] * block[1] * block[2] > kMostThreads || words.size() > kMostWords) {
    Fail(ErrorKind::kInternal, "the kernel ", name, " exceeds CUDA's limits with a grid of [",
         Join(grid), "], a block of [", Join(block), "] and ", words.size(), " parameters");
  }
  KernelParameters parameters = PointTo(words);
  const auto narrow = [](int64_t extent) { return static_cast<unsigned>(extent); };
  CudaStream::From(stream).Launch({.func = functions_[index],
                                   .gridDimX = narrow(grid[0]),
                                   .gridDimY = narrow(grid[1]),
                                   .gridDimZ = narrow(grid[2]),
                                   .blockDimX = narrow(block[0]),
                                   .blockDimY = narrow(block[1]),
                                   .blockDimZ = narrow(block[2]),
                                   .kernelParams = parameters.data()},
                                  name);
}

KernelParameters PointTo(std::span<const uint64_t> words) {
  KernelParameters parameters;
  for (const uint64_t& word : words) parameters.push_back(const_cast<uint64_t*>(&word));
  return parameters;
}

}  // namespace lamina::runtime::cuda
