#include "frontend/capture/host_access.h"

#include "frontend/capture/tape.h"
#include "runtime/backend.h"

namespace lamina::frontend {

Tensor ReadableOnHost(const Tensor& tensor, std::string_view reason) {
  Materialize(*tensor, Access::kRead, reason);
  if (tensor->device().is_cpu()) return tensor;
  tensor->data();  // Raises for a meta tensor, before any memory is taken for its copy.
  Tensor copy = Allocate(tensor->dtype(), {tensor->sizes(), tensor->geometry.strides}, Device{});
  const Tensor source = Detach(tensor);
  const Unlocked unlocked;
  runtime::Copy(copy->data(), Device{}, source->data(), source->device(), copy->storage->bytes());
  return copy;
}

void ForEachElement(const TensorImpl& tensor, const std::function<void(std::byte*)>& visit) {
  const Dims sizes = Evaluate(tensor.sizes());
  const Dims strides = Evaluate(tensor.geometry.strides);
  const int64_t item_size = ItemSize(tensor.dtype());
  std::byte* const first = tensor.data();
  Dims position(tensor.rank());
  int64_t offset = 0;
  for (int64_t remaining = tensor.geometry.count().value(); remaining > 0; --remaining) {
    visit(first + (offset * item_size));
    for (int64_t dim = tensor.rank() - 1; dim >= 0; --dim) {
      offset += strides[dim];
      if (++position[dim] < sizes[dim]) break;
      offset -= std::exchange(position[dim], 0) * strides[dim];
    }
  }
}

Number Item(const Tensor& tensor) {
  Require(tensor->geometry.count() == 1, ErrorKind::kRuntime, "a Tensor with ",
          tensor->geometry.count(), " elements cannot be converted to a scalar");
  Require(!tensor->device().is_meta(), ErrorKind::kRuntime,
          "Tensor.item() cannot be called on meta tensors");
  return Number::Load(tensor->dtype(),
                      ReadableOnHost(tensor,
                                     "Python reads the value of a tensor; "
                                     "return the tensor, and read it after the call")
                          ->data());
}

Tensor FindNonzero(const Tensor& tensor) {
  Require(!tensor->device().is_meta(), ErrorKind::kNotImplemented,
          "the size of a result depends on the values of a tensor, but a meta tensor has none");
  const Tensor values = ReadableOnHost(tensor,
                                       "the size of a result depends on the values of a tensor; "
                                       "use one mask alone, or `where`");
  const Geometry row_major = Geometry::RowMajor(tensor->sizes());
  std::vector<int64_t> positions;
  int64_t flat = 0;
  int64_t count = 0;
  ForEachElement(*values, [&](const std::byte* element) {
    if (Number::Load(values->dtype(), element).ToBool()) {
      for (int64_t dim = 0; dim < row_major.rank(); ++dim) {
        positions.push_back(flat / row_major.strides[dim].value() % row_major.sizes[dim].value());
      }
      ++count;
    }
    ++flat;
  });
  return CopyFromHost(positions.data(), DType::kInt64, {count, tensor->rank()}, DType::kInt64,
                      tensor->device());
}

Tensor CopyFromHost(const void* row_major, DType source_dtype, const Dims& sizes, DType dtype,
                    Device device) {
  Tensor tensor = Allocate(dtype, Geometry::RowMajor(ToShape(sizes)), device);
  if (device.is_meta()) return tensor;
  std::vector<std::byte> converted;
  if (source_dtype != dtype) {
    converted.resize(tensor->storage->bytes());
    for (int64_t i = 0; i < tensor->storage->CountOf(dtype); ++i) {
      Number::Load(source_dtype,
                   static_cast<const std::byte*>(row_major) + (i * ItemSize(source_dtype)))
          .Store(dtype, &converted[i * ItemSize(dtype)]);
    }
    row_major = converted.data();
  }
  runtime::Copy(tensor->data(), device, row_major, Device{}, tensor->storage->bytes());
  return tensor;
}

Tensor AllocateZeros(DType dtype, const Geometry& geometry, Device device) {
  Tensor tensor = Allocate(dtype, geometry, device);
  if (device.is_meta()) return tensor;
  runtime::Backend& backend = runtime::GetBackend(device);
  backend.Zero(tensor->data(), tensor->storage->bytes(), backend.CurrentStream());
  return tensor;
}

}  // namespace lamina::frontend
