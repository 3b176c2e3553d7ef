// `lamina._C.storage`: what `UntypedStorage` needs. A storage is named by any tensor that is on it.
#include "frontend/capture/tape.h"
#include "frontend/dispatch/views.h"
#include "frontend/tensor/shared_memory.h"
#include "python/bindings/bindings.h"
#include "python/bindings/export.h"
#include "runtime/backend.h"

namespace lamina::python {
namespace {

using frontend::Geometry;
using frontend::Storage;

Storage& StorageOf(const Tensor& tensor) {
  frontend::MaterializeMemory(*tensor);
  return *tensor->storage;
}

// With memory that is current, and that no graph has yet to read.
std::shared_ptr<Storage> Materialized(const Tensor& tensor, std::string_view reason) {
  frontend::MaterializeMemory(*tensor);
  frontend::Materialize(*tensor, frontend::Access::kReadAndWrite, reason);
  return tensor->storage;
}

Tensor BytesIn(std::shared_ptr<Storage> storage) {
  const Geometry all = Geometry::RowMajor({storage->size()});
  return frontend::MakeTensor(std::move(storage), DType::kUInt8, all);
}

Tensor View(const Tensor& tensor, DType dtype, const Shape& sizes, const Shape& strides,
            Size offset) {
  StorageOf(tensor).is_reinterpreted = true;
  const Tensor start = frontend::Reinterpret(tensor, dtype, Geometry::RowMajor({0}));
  return frontend::Detach(frontend::AsStrided(start, {sizes, strides, offset}));
}

// Copies what fits to the memory of `other`, and takes that.
void MoveInto(Storage& storage, Storage& other) {
  const int64_t kept = std::min(storage.bytes(), other.bytes());
  if (kept > 0) runtime::Copy(other.data(), other.device(), storage.data(), storage.device(), kept);
  storage.has_shrunk |= other.bytes() < storage.bytes();
  auto old = std::make_unique<Storage>(0, storage.device());
  old->SwapMemory(storage);
  storage.SwapMemory(other);
  ++storage.write_count;
  old->retired = std::move(storage.retired);
  if (Storage::unlocked_users > 0) storage.retired = std::move(old);
}

bool IsResizable(const Storage& storage) {
  return storage.owner() == nullptr && storage.exports == 0;
}

void Resize(const Tensor& tensor, int64_t bytes) {
  Require(bytes >= 0, ErrorKind::kRuntime, "a storage cannot have ", bytes, " bytes");
  const std::shared_ptr<Storage> storage = Materialized(tensor, "it resizes a storage");
  if (bytes == storage->bytes()) return;
  Require(IsResizable(*storage), ErrorKind::kRuntime,
          "Trying to resize storage that is not resizable: its memory is shared with a file, "
          "another process or another library");
  Storage resized(bytes, storage->device());
  if (storage->has_memory()) resized.Allocate();
  storage->has_memory() ? MoveInto(*storage, resized) : storage->SwapMemory(resized);
}

void Share(const Tensor& tensor) {
  Require(tensor->device().is_cpu(), ErrorKind::kNotImplemented,
          "only memory on the CPU can be shared between processes, but this is on ",
          tensor->device());
  if (frontend::SharedDescriptor(StorageOf(tensor)) >= 0) return;
  const std::shared_ptr<Storage> storage =
      Materialized(tensor, "it moves a tensor to shared memory");
  Require(storage->exports == 0, ErrorKind::kRuntime,
          "the tensor cannot move to shared memory while a NumPy array or another library shows "
          "its present memory; delete that, or share a clone");
  MoveInto(*storage, *frontend::NewSharedStorage(storage->bytes(), storage->device()));
  frontend::RememberShared(storage);
}

// The memory of a storage that is a part of another.
class PartOfStorage : public frontend::ForeignMemory {
 public:
  explicit PartOfStorage(std::shared_ptr<Storage> whole) : whole_(std::move(whole)) {}
  bool IsReachable() const override { return true; }

 private:
  Export whole_;
};

Tensor Part(const Tensor& tensor, int64_t start, int64_t bytes) {
  const std::shared_ptr<Storage> whole = Materialized(tensor, "it takes a slice of a storage");
  Require(start >= 0 && bytes >= 0 && bytes <= whole->bytes() - start, ErrorKind::kIndex,
          "a storage of ", whole->bytes(), " bytes has no ", bytes, " from ", start);
  return frontend::Borrow(DType::kUInt8, Geometry::RowMajor({bytes}), whole->device(),
                          whole->AddressOf(start), std::make_unique<PartOfStorage>(whole));
}

}  // namespace

void BindStorage(py::module_& module) {
  py::module_ storage = module.def_submodule("storage");
  storage.def("serial", [](const Tensor& tensor) { return StorageOf(tensor).serial(); });
  storage.def("size", [](const Tensor& tensor) { return StorageOf(tensor).size(); });
  storage.def("descriptor",
              [](const Tensor& tensor) { return frontend::SharedDescriptor(StorageOf(tensor)); });
  storage.def("is_resizable", [](const Tensor& tensor) { return IsResizable(StorageOf(tensor)); });
  storage.def("view", View);
  storage.def("part", Part);
  storage.def("resize", Resize);
  storage.def("share", Share);
  storage.def("map_shared", [](int descriptor, int64_t bytes, Device device) {
    return BytesIn(frontend::MapSharedStorage(descriptor, bytes, device));
  });
}

}  // namespace lamina::python
