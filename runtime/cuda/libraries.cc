#include "runtime/cuda/libraries.h"

#include "runtime/cuda/refusal.h"

namespace lamina::runtime::cuda {
namespace {

// Sizes that never repeat would otherwise fill the memory. Executables keep their own plans.
constexpr size_t kMostPlans = 8192;

std::string KeyOf(const LibraryCall& call, LibrarySettings settings) {
  const ConvolutionGeometry& geometry = call.geometry;
  std::string key =
      Str(static_cast<int>(call.op), settings.matmul_tf32, settings.convolution_tf32,
          settings.cudnn_enabled, settings.cudnn_deterministic, settings.cublas_enabled,
          geometry.strides, geometry.padding, geometry.dilations, geometry.groups);
  for (const TensorLayout& tensor : call.tensors) {
    key += Str(tensor.dtype, tensor.sizes, tensor.strides);
  }
  return key;
}

}  // namespace

Libraries::Outcome Libraries::Prepare(const LibraryCall& call) {
  const LibrarySettings settings = GetLibrarySettings();
  const std::string key = KeyOf(call, settings);
  const ContextScope scope(context_);
  const std::scoped_lock lock(mutex_);
  if (const auto known = outcomes_.find(key); known != outcomes_.end()) return known->second;
  // A library that starts up or loads an engine may wait for the device.
  const std::shared_lock no_capture(context_.capture_mutex());
  Outcome outcome;
  try {
    outcome.plan = MakePlan(call, settings);
  } catch (const Refusal& refusal) {
    outcome.refusal = refusal.what();
  }
  if (outcomes_.size() >= kMostPlans) outcomes_.clear();
  return outcomes_[key] = outcome;
}

std::unique_ptr<LibraryPlan> Libraries::MakePlan(const LibraryCall& call,
                                                 LibrarySettings settings) {
  if (call.op == LibraryOp::kMatmul) {
    if (!settings.cublas_enabled) Refuse("cuBLASLt is switched off");
    if (!matmul_) matmul_.emplace(backend_, context_);
    return matmul_->Prepare(call, settings);
  }
  if (!settings.cudnn_enabled) Refuse("cuDNN is switched off");
  if (!convolution_) convolution_.emplace(backend_, context_);
  return convolution_->Prepare(call, settings);
}

}  // namespace lamina::runtime::cuda
