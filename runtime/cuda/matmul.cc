#include "runtime/cuda/matmul.h"

#include <mutex>

#include "runtime/base/error.h"
#include "runtime/cuda/matmul_descriptors.h"
#include "runtime/cuda/refusal.h"
#include "runtime/cuda/repacking.h"
#include "runtime/cuda/stream.h"

namespace lamina::runtime::cuda {
namespace {

class MatmulPlan final : public LibraryPlan {
 public:
  MatmulPlan(const Context& context, cublasLtHandle_t handle, const Gemm& gemm,
             MatmulDescriptors descriptors)
      : context_(context),
        handle_(handle),
        dtype_(gemm.layouts[0].dtype),
        swapped_(gemm.swapped),
        has_bias_(gemm.has_bias()),
        descriptors_(std::move(descriptors)) {
    const auto& [product, a, b, d, limits] = descriptors_;
    int count = 0;
    RefuseUnless(
        GetCublas().MatmulAlgoGetHeuristic(handle_, product.get(), a.get(), b.get(), d.get(),
                                           d.get(), limits.get(), 1, &choice_, &count),
        "find an algorithm");
    RefuseUnless(count > 0 ? choice_.state : CUBLAS_STATUS_NOT_SUPPORTED, "find an algorithm");
  }

  int64_t workspace_bytes() const override { return static_cast<int64_t>(choice_.workspaceSize); }

  void Run(std::span<void* const> tensors, void* workspace, Stream& stream) const override {
    static constexpr float kFloats[] = {1, 0};
    static constexpr double kDoubles[] = {1, 0};
    const auto scale = [&](int i) {
      return dtype_ == DType::kFloat64 ? static_cast<const void*>(&kDoubles[i]) : &kFloats[i];
    };
    const auto& [product, a, b, d, limits] = descriptors_;
    const CublasApi& cublas = GetCublas();
    const ContextScope scope(context_);
    const std::scoped_lock lock(mutex_);
    cublasStatus_t status = CUBLAS_STATUS_SUCCESS;
    if (has_bias_) {
      status = cublas.MatmulDescSetAttribute(product.get(), CUBLASLT_MATMUL_DESC_BIAS_POINTER,
                                             &tensors[2], sizeof(void*));
    }
    if (status == CUBLAS_STATUS_SUCCESS) {
      status = cublas.Matmul(handle_, product.get(), scale(0), tensors[swapped_ ? 1 : 0], a.get(),
                             tensors[swapped_ ? 0 : 1], b.get(), scale(1), tensors.back(), d.get(),
                             tensors.back(), d.get(), &choice_.algo, workspace,
                             choice_.workspaceSize, CudaStream::From(stream).handle());
    }
    if (status != CUBLAS_STATUS_SUCCESS) {
      Fail(ErrorKind::kRuntime, "cuBLASLt failed to multiply matrices on ", context_.device(), ": ",
           cublas.GetStatusName(status));
    }
  }

 private:
  const Context& context_;
  cublasLtHandle_t handle_;
  DType dtype_;
  bool swapped_;
  bool has_bias_;
  mutable std::mutex mutex_;  // The bias's address is part of the descriptors.
  MatmulDescriptors descriptors_;
  cublasLtMatmulHeuristicResult_t choice_ = {};
};

}  // namespace

MatmulPlanner::MatmulPlanner(Backend& backend, const Context& context)
    : backend_(backend), context_(context) {
  const CublasApi& cublas = GetCublas();
  if (!cublas.info.problem.empty()) Refuse("cuBLASLt is not available: ", cublas.info.problem);
  RefuseUnless(cublas.Create(&handle_), "start");
}

std::unique_ptr<LibraryPlan> MatmulPlanner::Prepare(const LibraryCall& call,
                                                    LibrarySettings settings) const {
  const Gemm gemm = ToGemm(call);
  auto plan = std::make_unique<MatmulPlan>(context_, handle_, gemm,
                                           DescribeMatmul(gemm, settings, context_.properties()));
  return WithRepacking(backend_, call.tensors, gemm.layouts, std::move(plan));
}

}  // namespace lamina::runtime::cuda
