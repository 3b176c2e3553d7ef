#include "frontend/tensor/tensor.h"

namespace lamina::frontend {

ir::TensorType TensorImpl::type() const {
  if (is_number()) return ir::TensorType::OfNumber(dtype());
  return {dtype(), ToShape(sizes()), device()};
}

void TensorImpl::RequireWithinStorage() const {
  const Size span = geometry.span();
  Require(span == 0 || geometry.offset + span <= storage->CountOf(dtype()), ErrorKind::kRuntime,
          "a tensor of ", type(), " with strides ", geometry.strides, " and offset ",
          geometry.offset, " is out of bounds for its storage of ", storage->size(), " bytes");
}

Tensor WrapNumber(Number number, bool is_literal) {
  auto tensor = std::make_shared<TensorImpl>();
  tensor->number = number;
  tensor->is_literal = is_literal && !number.is_complex();
  return tensor;
}

Tensor MakeTensor(std::shared_ptr<Storage> storage, DType dtype, const Geometry& geometry) {
  // NumPy's limit. Code that walks a tensor may recurse once for each dimension.
  constexpr int64_t kMostDimensions = 64;
  Require(geometry.rank() <= kMostDimensions, ErrorKind::kRuntime, "a tensor has at most ",
          kMostDimensions, " dimensions, but got ", geometry.rank());
  auto tensor = std::make_shared<TensorImpl>();
  tensor->storage = std::move(storage);
  tensor->element_type = dtype;
  tensor->geometry = geometry;
  if (const auto& users = tensor->storage->users) users->tensors.push_back(tensor);
  return tensor;
}

Tensor Borrow(DType dtype, const Geometry& geometry, Device device, void* data,
              std::unique_ptr<ForeignMemory> owner) {
  auto storage =
      std::make_shared<Storage>(BytesOf(dtype, geometry.span()), device, data, std::move(owner));
  return MakeTensor(std::move(storage), dtype, geometry);
}

Tensor Allocate(DType dtype, const Geometry& geometry, Device device) {
  auto storage = std::make_shared<Storage>(BytesOf(dtype, geometry.span()), device);
  storage->Allocate();
  return MakeTensor(std::move(storage), dtype, geometry);
}

Tensor Detach(const Tensor& tensor) {
  Tensor alias = MakeTensor(tensor->storage, tensor->element_type, tensor->geometry);
  alias->hides_writes = tensor->hides_writes;
  alias->tangent_key = tensor->tangent_key;
  return alias;
}

bool FollowsBase(const TensorImpl& tensor) {
  return tensor.base && !tensor.is_frozen_view && tensor.base->storage == tensor.storage;
}

bool RequiresGrad(const Tensor& tensor) {
  return tensor->wants_grad || tensor->history.node ||
         (FollowsBase(*tensor) && tensor->epoch != tensor->base->epoch &&
          RequiresGrad(tensor->base));
}

void DropTangents(TensorImpl& tensor) {
  static constinit int64_t key_count = 0;
  tensor.tangent_key = ++key_count;
}

const BatchLevels& LevelsOf(const TensorImpl& tensor) {
  static const auto& none = *new BatchLevels;
  return tensor.storage && tensor.storage->batch ? tensor.storage->batch->levels : none;
}

}  // namespace lamina::frontend
