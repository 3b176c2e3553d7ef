// A tensor: a storage, a strided view of it, and its place in autograd's graph.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <vector>

#include "frontend/tensor/storage.h"

namespace lamina::frontend {

class Node;
struct BoundedSize;
struct TensorImpl;

// Null stands for "no tensor", as in a gradient that is None.
using Tensor = std::shared_ptr<TensorImpl>;
using Tensors = std::vector<Tensor>;

// One output of a node of autograd's graph.
struct Edge {
  std::shared_ptr<Node> node;
  int output = 0;
};

// Each may replace the gradient, or give null to keep it. The keys order them.
using GradientHooks = std::map<int64_t, std::function<Tensor(const Tensor&)>>;

// An op on numbers.
struct Formula {
  const ir::OpDef* op = nullptr;
  ir::Attrs attrs;
  Tensors operands;
};

// Also wraps a Python number, so that an operand has one type. A number has no storage.
struct TensorImpl {
  TensorImpl() = default;
  TensorImpl(TensorImpl&&) = default;
  ~TensorImpl() {
    if (release_host_object != nullptr) release_host_object(*this);
  }

  std::shared_ptr<Storage> storage;
  DType element_type = DType::kFloat32;  // What the storage is read as. `geometry` counts in these.
  Geometry geometry;
  Number number;
  // Set if the number follows from a program's dynamic sizes. `number` is then an example.
  std::shared_ptr<const Formula> formula;
  bool is_literal = false;    // A number that is the same on every run, and may be compiled in.
  bool hides_writes = false;  // From autograd: true for `.data` and its views.
  int64_t tangent_key = 0;    // Tensors on one storage that agree in this share their tangents.
  int64_t made_at = Storage::SerialCount();  // Tells a new view of an old storage from an old one.

  // Read and change these through autograd/history.h.
  bool wants_grad = false;  // A leaf's `requires_grad`.
  bool retains_grad = false;
  bool is_frozen_view = false;  // Taken under `no_grad`, from a base that requires grad.
  Edge history;
  Tensor grad;
  Tensor base;  // For a view: the tensor, itself no view, that it was taken from.
  // For a base, counts the changes to its history. For a view, that count when its own was made.
  int64_t epoch = 0;
  Node* accumulator = nullptr;  // A leaf's node, while it has one. That owns the leaf.
  std::shared_ptr<GradientHooks> leaf_hooks;
  std::shared_ptr<GradientHooks> accumulation_hooks;  // They get the leaf, once `grad` is written.

  // Set if only the first few positions along `dim` count, as many as a mask has selected. Python
  // never sees the padding; see bounded/bounded_size.h.
  struct BoundedDim {
    std::shared_ptr<const BoundedSize> bounded_size;
    int64_t dim = 0;
  };
  std::unique_ptr<BoundedDim> bounded;
  // The tensor that this one has turned out to be, once the graph has run.
  Tensor stands_for;

  // The tensor's Python object, if it has one. Usually that owns the tensor. While only C++ holds
  // the tensor, it is the other way round, and the function is set; see bindings/tensor_object.h.
  void* host_object = nullptr;
  void (*release_host_object)(TensorImpl&) = nullptr;

  bool is_number() const { return storage == nullptr; }
  DType dtype() const { return storage ? element_type : number.dtype(); }
  Device device() const { return storage->device(); }
  const Shape& sizes() const { return geometry.sizes; }
  int64_t rank() const { return geometry.rank(); }
  ir::TensorType type() const;
  // The first element. A compiled call may still owe writes to it; see `Materialize` in
  // capture/tape.h.
  std::byte* data() const {
    if (storage->has_shrunk) [[unlikely]]
      RequireWithinStorage();
    return storage->AddressOf(geometry.offset.value() * ItemSize(element_type));
  }
  void RequireWithinStorage() const;
};

Tensor WrapNumber(Number number, bool is_literal = false);
Tensor MakeTensor(std::shared_ptr<Storage> storage, DType dtype, const Geometry& geometry);
// On memory that belongs to `owner`, and starts at `data`.
Tensor Borrow(DType dtype, const Geometry& geometry, Device device, void* data,
              std::unique_ptr<ForeignMemory> owner);
// With new, uninitialized memory, even inside a compiled call. Raises for sizes that are
// impossible.
Tensor Allocate(DType dtype, const Geometry& geometry, Device device);
// The same memory, without history.
Tensor Detach(const Tensor& tensor);
// Whether the tensor is a view that takes its history from its base. Assigning `.data` gives a base
// other memory, and so ends that tie.
bool FollowsBase(const TensorImpl& tensor);
// A view also does once a value that requires grad has been written to its base.
bool RequiresGrad(const Tensor& tensor);
// Parts the tensor from the forward derivatives of the others on its storage.
void DropTangents(TensorImpl& tensor);
// The levels of `vmap` whose samples differ in the tensor.
const BatchLevels& LevelsOf(const TensorImpl& tensor);

}  // namespace lamina::frontend
