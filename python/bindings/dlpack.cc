// Exchange through DLPack's capsules. lamina/utils/dlpack.py has the protocol around them.
#include <dlpack/dlpack.h>

#include "frontend/capture/tape.h"
#include "python/bindings/bindings.h"
#include "python/bindings/export.h"
#include "runtime/backend.h"

namespace lamina::python {
namespace {

// DLPack has two records, one from before it had versions.
template <typename Managed>
constexpr bool kIsVersioned = std::is_same_v<Managed, DLManagedTensorVersioned>;

// A consumer renames a capsule to say that it has taken over the record.
template <typename Managed>
constexpr const char* kFreshName = kIsVersioned<Managed> ? "dltensor_versioned" : "dltensor";
template <typename Managed>
constexpr const char* kUsedName =
    kIsVersioned<Managed> ? "used_dltensor_versioned" : "used_dltensor";

template <typename... Parts>
[[noreturn]] void Refuse(const Parts&... parts) {
  throw py::buffer_error(Str("from_dlpack: ", parts...));
}

DLDataTypeCode CodeOf(DType dtype) {
  switch (dtype) {
    case DType::kBool:
      return kDLBool;
    case DType::kBFloat16:
      return kDLBfloat;
    case DType::kFloat8E4M3Fn:
      return kDLFloat8_e4m3fn;
    case DType::kFloat8E5M2:
      return kDLFloat8_e5m2;
    case DType::kFloat8E4M3Fnuz:
      return kDLFloat8_e4m3fnuz;
    case DType::kFloat8E5M2Fnuz:
      return kDLFloat8_e5m2fnuz;
    default:
      if (IsInteger(dtype)) return IsUnsigned(dtype) ? kDLUInt : kDLInt;
      return IsComplex(dtype) ? kDLComplex : kDLFloat;
  }
}

DLDataType Describe(DType dtype) {
  return {static_cast<uint8_t>(CodeOf(dtype)), static_cast<uint8_t>(TraitsOf(dtype).bits), 1};
}

// Everything that a lent record points to.
template <typename Managed>
class Loan {
 public:
  explicit Loan(const frontend::TensorImpl& tensor)
      : memory_(tensor.storage),
        sizes_(Evaluate(tensor.sizes())),
        strides_(Evaluate(tensor.geometry.strides)) {
    const Device device = tensor.device();
    record_.dl_tensor = {
        .data = tensor.data(),
        .device = device.is_cpu() ? DLDevice{kDLCPU, 0} : DLDevice{kDLCUDA, device.index},
        .ndim = static_cast<int32_t>(tensor.rank()),
        .dtype = Describe(tensor.dtype()),
        .shape = sizes_.data(),
        .strides = strides_.data()};
    record_.manager_ctx = this;
    record_.deleter = End;
  }

  Managed& record() { return record_; }

 private:
  // The borrower may call this on any thread, even after Python has ended.
  static void End(Managed* record) {
    if (Py_IsInitialized() == 0) return;
    const py::gil_scoped_acquire lock;
    delete static_cast<Loan*>(record->manager_ctx);
  }

  Export memory_;
  Dims sizes_;
  Dims strides_;
  Managed record_ = {};
};

template <typename Managed>
void DestroyCapsule(PyObject* capsule) {
  if (PyCapsule_IsValid(capsule, kFreshName<Managed>) == 0) return;
  auto* record = static_cast<Managed*>(PyCapsule_GetPointer(capsule, kFreshName<Managed>));
  record->deleter(record);
}

template <typename Managed>
py::capsule Lend(const Tensor& tensor, bool is_copy) {
  frontend::Materialize(*tensor, frontend::Access::kReadAndWrite,
                        "DLPack takes the memory of a tensor");
  Managed& record = (new Loan<Managed>(*tensor))->record();
  if constexpr (kIsVersioned<Managed>) {
    record.version = {DLPACK_MAJOR_VERSION, DLPACK_MINOR_VERSION};
    record.flags = is_copy ? DLPACK_FLAG_BITMASK_IS_COPIED : 0;
  }
  return py::capsule(&record, kFreshName<Managed>, DestroyCapsule<Managed>);
}

DType DTypeOf(DLDataType given) {
  for (int i = 0; i < kDTypeCount; ++i) {
    const DLDataType known = Describe(static_cast<DType>(i));
    if (given.code == known.code && given.bits == known.bits && given.lanes == known.lanes)
      return static_cast<DType>(i);
  }
  Refuse("no dtype has DLPack's type code ", int{given.code}, " with ", int{given.bits},
         " bits and ", int{given.lanes}, " lanes");
}

Device DeviceOf(DLDevice given) {
  if (given.device_type == kDLCPU || given.device_type == kDLCUDAHost) return {};
  if (given.device_type != kDLCUDA || given.device_id < 0 || given.device_id > Device::kMaxIndex) {
    Refuse("the memory must be on the CPU or a CUDA device, but is on device ", given.device_id,
           " of DLPack's type ", static_cast<int>(given.device_type));
  }
  const Device device = {DeviceKind::kCuda, static_cast<uint8_t>(given.device_id)};
  runtime::GetBackend(device);  // Throws if there is no such GPU.
  return device;
}

frontend::Geometry GeometryOf(const DLTensor& given) {
  auto geometry = frontend::Geometry::RowMajor({given.shape, given.shape + given.ndim});
  if (given.strides == nullptr || geometry.count() == 0) return geometry;
  for (int dim = 0; dim < given.ndim; ++dim) {
    if (given.shape[dim] == 1) continue;
    if (given.strides[dim] < 0)
      Refuse("strides must not be negative, but got ", given.strides[dim],
             "; copy the array first");
    geometry.strides[dim] = given.strides[dim];
  }
  return geometry;
}

template <typename Managed>
class BorrowedMemory : public frontend::ForeignMemory {
 public:
  BorrowedMemory(Managed* record, Device device) : record_(record), device_(device) {}
  ~BorrowedMemory() override {
    try {
      // The lender reuses the memory at once, and knows nothing of lamina's streams.
      if (device_.is_cuda()) runtime::GetBackend(device_).CurrentStream().Record()->Synchronize();
    } catch (const Error&) {
      return;  // Kernels may still use the memory, so it stays borrowed.
    }
    if (record_->deleter != nullptr) record_->deleter(record_);
  }
  BorrowedMemory(const BorrowedMemory&) = delete;
  BorrowedMemory& operator=(const BorrowedMemory&) = delete;

  bool IsReachable() const override { return true; }

 private:
  Managed* record_;
  Device device_;
};

// Gives the tensor, and whether its memory is read-only. A refused capsule stays unused.
template <typename Managed>
std::pair<Tensor, bool> Borrow(py::handle capsule) {
  auto* record = static_cast<Managed*>(PyCapsule_GetPointer(capsule.ptr(), kFreshName<Managed>));
  bool is_read_only = false;
  if constexpr (kIsVersioned<Managed>) {
    if (record->version.major != DLPACK_MAJOR_VERSION)
      Refuse("expected DLPack ", DLPACK_MAJOR_VERSION, ", but got ", record->version.major);
    is_read_only = (record->flags & DLPACK_FLAG_BITMASK_READ_ONLY) != 0;
  }
  const DLTensor& given = record->dl_tensor;
  const DType dtype = DTypeOf(given.dtype);
  const Device device = DeviceOf(given.device);
  frontend::Geometry geometry = GeometryOf(given);
  void* data = static_cast<std::byte*>(given.data) + given.byte_offset;
  if (reinterpret_cast<uintptr_t>(data) % ItemSize(dtype) != 0)
    Refuse("the memory is not aligned to its element size; copy the array first");
  PyCapsule_SetName(capsule.ptr(), kUsedName<Managed>);
  return {frontend::Borrow(dtype, geometry, device, data,
                           std::make_unique<BorrowedMemory<Managed>>(record, device)),
          is_read_only};
}

}  // namespace

void BindDlpack(py::module_& module) {
  module.def("to_dlpack", [](const Tensor& tensor, bool versioned, bool is_copy) {
    return versioned ? Lend<DLManagedTensorVersioned>(tensor, is_copy)
                     : Lend<DLManagedTensor>(tensor, is_copy);
  });
  module.def("from_dlpack", [](py::handle capsule) {
    if (PyCapsule_IsValid(capsule.ptr(), kFreshName<DLManagedTensorVersioned>) != 0)
      return Borrow<DLManagedTensorVersioned>(capsule);
    Require(PyCapsule_IsValid(capsule.ptr(), kFreshName<DLManagedTensor>) != 0, ErrorKind::kRuntime,
            "from_dlpack needs an object with __dlpack__ or a DLPack capsule that has not been "
            "used yet, but got ",
            py::repr(capsule).cast<std::string>());
    return Borrow<DLManagedTensor>(capsule);
  });
}

}  // namespace lamina::python
