#include "runtime/cuda/matmul_descriptors.h"

#include <algorithm>
#include <limits>
#include <numeric>

#include "runtime/cuda/refusal.h"
#include "runtime/cuda/repacking.h"

namespace lamina::runtime::cuda {
namespace {

using Operation = MatmulDescriptors::Operation;
using Layout = MatmulDescriptors::Layout;
using Preference = MatmulDescriptors::Preference;

// Each attribute has its own width, so callers name the type.
template <typename T>
void Set(const Operation& it, cublasLtMatmulDescAttributes_t name, std::type_identity_t<T> value) {
  RefuseUnless(GetCublas().MatmulDescSetAttribute(it.get(), name, &value, sizeof(value)),
               "describe a product");
}

template <typename T>
void Set(const Layout& it, cublasLtMatrixLayoutAttribute_t name, std::type_identity_t<T> value) {
  RefuseUnless(GetCublas().MatrixLayoutSetAttribute(it.get(), name, &value, sizeof(value)),
               "describe a matrix");
}

template <typename T>
void Set(const Preference& it, cublasLtMatmulPreferenceAttributes_t name,
         std::type_identity_t<T> value) {
  RefuseUnless(GetCublas().MatmulPreferenceSetAttribute(it.get(), name, &value, sizeof(value)),
               "take a preference");
}

cudaDataType_t ToDataType(DType dtype) {
  switch (dtype) {
    case DType::kFloat16:
      return CUDA_R_16F;
    case DType::kBFloat16:
      return CUDA_R_16BF;
    case DType::kFloat32:
      return CUDA_R_32F;
    case DType::kFloat64:
      return CUDA_R_64F;
    default:
      Refuse("cuBLASLt is not used for ", dtype);
  }
}

Layout DescribeMatrix(const GemmMatrix& matrix, int64_t batch, DType dtype) {
  const int64_t largest = std::max({matrix.rows, matrix.columns, matrix.leading, batch});
  if (largest > std::numeric_limits<int32_t>::max()) {
    Refuse("cuBLASLt takes 32-bit sizes, and ", largest, " is not one");
  }
  cublasLtMatrixLayout_t created = nullptr;
  RefuseUnless(GetCublas().MatrixLayoutCreate(&created, ToDataType(dtype), matrix.rows,
                                              matrix.columns, matrix.leading),
               "describe a matrix");
  Layout layout(created);
  if (batch > 1) {
    Set<int32_t>(layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, batch);
    Set<int64_t>(layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, matrix.batch_stride);
  }
  return layout;
}

Operation DescribeProduct(const Gemm& gemm, DType dtype, bool allow_tf32) {
  cublasComputeType_t compute = dtype == DType::kFloat64 ? CUBLAS_COMPUTE_64F : CUBLAS_COMPUTE_32F;
  if (dtype == DType::kFloat32 && allow_tf32) compute = CUBLAS_COMPUTE_32F_FAST_TF32;
  cublasLtMatmulDesc_t created = nullptr;
  RefuseUnless(GetCublas().MatmulDescCreate(&created, compute, ToDataType(ComputeType(dtype))),
               "describe a product");
  Operation product(created);
  Set<int32_t>(product, CUBLASLT_MATMUL_DESC_TRANSA, gemm.a.transposed ? CUBLAS_OP_T : CUBLAS_OP_N);
  Set<int32_t>(product, CUBLASLT_MATMUL_DESC_TRANSB, gemm.b.transposed ? CUBLAS_OP_T : CUBLAS_OP_N);
  if (gemm.has_bias()) {
    Set<uint32_t>(product, CUBLASLT_MATMUL_DESC_EPILOGUE, CUBLASLT_EPILOGUE_BIAS);
    // The heuristic looks only at this pointer's alignment.
    Set<void*>(product, CUBLASLT_MATMUL_DESC_BIAS_POINTER,
               reinterpret_cast<void*>(kLibraryAlignment));
  }
  return product;
}

Preference DescribeLimits(const Gemm& gemm, DType dtype, const DeviceProperties& device) {
  cublasLtMatmulPreference_t created = nullptr;
  RefuseUnless(GetCublas().MatmulPreferenceCreate(&created), "take a preference");
  Preference limits(created);
  Set<uint64_t>(limits, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES,
                (device.major >= 9 ? 32 : 4) << 20);
  if (IsHalf(dtype)) {
    // Otherwise a product that is split along k may add its parts in half precision.
    Set<uint32_t>(limits, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
                  CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE);
  }
  // What holds for every matrix of the batch, and not just for the first.
  const auto alignment = [&](const GemmMatrix& matrix) {
    return std::gcd(kLibraryAlignment, matrix.batch_stride * ItemSize(dtype));
  };
  Set<uint32_t>(limits, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, alignment(gemm.a));
  Set<uint32_t>(limits, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, alignment(gemm.b));
  Set<uint32_t>(limits, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, alignment(gemm.d));
  Set<uint32_t>(limits, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, alignment(gemm.d));
  return limits;
}

}  // namespace

MatmulDescriptors DescribeMatmul(const Gemm& gemm, LibrarySettings settings,
                                 const DeviceProperties& device) {
  const DType dtype = gemm.layouts[0].dtype;
  return {.product = DescribeProduct(gemm, dtype, settings.matmul_tf32),
          .a = DescribeMatrix(gemm.a, gemm.batch, dtype),
          .b = DescribeMatrix(gemm.b, gemm.batch, dtype),
          .d = DescribeMatrix(gemm.d, gemm.batch, dtype),
          .limits = DescribeLimits(gemm, dtype, device)};
}

}  // namespace lamina::runtime::cuda
