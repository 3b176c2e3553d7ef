// States a matrix product to cuBLASLt. This part needs no GPU, so it is tested against the real
// library.
#pragma once

#include <memory>

#include "runtime/cuda/cublas_api.h"
#include "runtime/cuda/gemm.h"

namespace lamina::runtime::cuda {

// They live in host memory alone.
struct MatmulDescriptors {
  struct Destroy {
    void operator()(cublasLtMatmulDesc_t it) const { GetCublas().MatmulDescDestroy(it); }
    void operator()(cublasLtMatrixLayout_t it) const { GetCublas().MatrixLayoutDestroy(it); }
    void operator()(cublasLtMatmulPreference_t it) const {
      GetCublas().MatmulPreferenceDestroy(it);
    }
  };
  using Operation = std::unique_ptr<cublasLtMatmulDescOpaque_t, Destroy>;
  using Layout = std::unique_ptr<cublasLtMatrixLayoutOpaque_t, Destroy>;
  using Preference = std::unique_ptr<cublasLtMatmulPreferenceOpaque_t, Destroy>;

  Operation product;
  Layout a;
  Layout b;
  Layout d;
  Preference limits;
};

// For addresses that have `kLibraryAlignment`. Throws a `Refusal`.
MatmulDescriptors DescribeMatmul(const Gemm& gemm, LibrarySettings settings,
                                 const DeviceProperties& device);

}  // namespace lamina::runtime::cuda
