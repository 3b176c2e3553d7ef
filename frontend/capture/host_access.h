// Moving values between tensors and the host. Reading one that a compiled call has yet to compute
// breaks the graph.
#pragma once

#include "frontend/tensor/tensor.h"

namespace lamina::frontend {

// The tensor or a copy of it, in host memory that is current. `reason` is that of the graph break.
Tensor ReadableOnHost(const Tensor& tensor, std::string_view reason);

// Calls `visit` with the address of each element of such a tensor, in row-major order.
void ForEachElement(const TensorImpl& tensor, const std::function<void(std::byte*)>& visit);

Number Item(const Tensor& tensor);
// As `Nonzero` in indexed.h, by reading the values.
Tensor FindNonzero(const Tensor& tensor);

// These make tensors that exist at once, even inside a compiled call, and count as no op.
Tensor CopyFromHost(const void* row_major, DType source_dtype, const Dims& sizes, DType dtype,
                    Device device);
Tensor AllocateZeros(DType dtype, const Geometry& geometry, Device device);

}  // namespace lamina::frontend
