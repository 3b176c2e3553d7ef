// Exchange with NumPy, and with the files in which loader workers leave their batches.
#include <pybind11/numpy.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <cerrno>
#include <system_error>

#include "frontend/capture/host_access.h"
#include "frontend/capture/host_reads.h"
#include "frontend/capture/tape.h"
#include "python/bindings/bindings.h"
#include "python/bindings/export.h"

namespace lamina::python {
namespace {

// The letter of NumPy's `dtype.kind`, or 0 for a type that NumPy lacks.
char KindOf(DType dtype) {
  if (dtype == DType::kBFloat16 || IsFloat8(dtype)) return 0;
  if (IsInteger(dtype)) return IsUnsigned(dtype) ? 'u' : 'i';
  if (IsFloat(dtype)) return 'f';
  return IsComplex(dtype) ? 'c' : 'b';
}

DType DTypeOf(const py::array& array) {
  const py::dtype given = array.dtype();
  for (const DType dtype : kAllDTypes) {
    if (given.kind() != KindOf(dtype) || given.itemsize() != ItemSize(dtype)) continue;
    Require(given.byteorder() != '>', ErrorKind::kValue,
            "the array's byte order must be the machine's");
    return dtype;
  }
  Fail(ErrorKind::kType, "can't convert an array of type ", py::str(given).cast<std::string>(),
       "; it must hold bools, or integers, floats or complex numbers of up to 64 bits a part");
}

Shape SizesOf(const py::array& array) { return {array.shape(), array.shape() + array.ndim()}; }

class ArrayMemory : public frontend::ForeignMemory {
 public:
  explicit ArrayMemory(py::array array) : array_(std::move(array)) {}

  // The memory is out of reach only if this is the one reference to the array, and so on down to
  // the array that owns it.
  bool IsReachable() const override {
    py::handle link = array_;
    while (link.ref_count() == 1 && py::isinstance<py::array>(link)) {
      const py::detail::PyArray_Proxy* array = py::detail::array_proxy(link.ptr());
      if (array->base == nullptr)
        return (array->flags & py::detail::npy_api::NPY_ARRAY_OWNDATA_) == 0;
      link = array->base;
    }
    return true;
  }

 private:
  py::array array_;
};

Tensor ShareArray(py::array array) {
  const DType dtype = DTypeOf(array);
  // Writing to it could crash the process, and a tensor can always be written to.
  if (!array.writeable()) array = array.attr("copy")();
  const int64_t item_size = ItemSize(dtype);
  frontend::Geometry geometry = frontend::Geometry::RowMajor(SizesOf(array));
  for (int64_t dim = 0; dim < array.ndim(); ++dim) {
    if (array.size() == 0 || array.shape(dim) == 1) continue;
    Require(array.strides(dim) >= 0 && array.strides(dim) % item_size == 0, ErrorKind::kValue,
            "a tensor's strides must be whole elements and not negative, but the array has a "
            "stride of ",
            array.strides(dim), " bytes; copy it with array.copy()");
    geometry.strides[dim] = array.strides(dim) / item_size;
  }
  void* data = array.mutable_data();
  Require(reinterpret_cast<uintptr_t>(data) % ItemSize(PartType(dtype)) == 0, ErrorKind::kValue,
          "the array is not aligned to its element size; copy it with array.copy()");
  return frontend::Borrow(dtype, geometry, Device{}, data,
                          std::make_unique<ArrayMemory>(std::move(array)));
}

py::array ToArray(const Tensor& tensor) {
  Require(tensor->device().is_cpu(), ErrorKind::kType, "can't convert a tensor on ",
          tensor->device(), " to NumPy; use Tensor.cpu() to copy it to host memory first");
  frontend::Materialize(*tensor, frontend::Access::kReadAndWrite,
                        "NumPy takes the memory of a tensor");
  const DType dtype = tensor->dtype();
  Dims strides = Evaluate(tensor->geometry.strides);
  for (int64_t& stride : strides) stride *= ItemSize(dtype);
  const py::capsule owner(new Export(tensor->storage),
                          [](void* held) { delete static_cast<Export*>(held); });
  py::array array(
      py::dtype(KindOf(dtype) == 0 ? Str("uint", TraitsOf(dtype).bits) : Str(LongName(dtype))),
      Evaluate(tensor->sizes()), strides, tensor->data(), owner);
  // A program could not repeat a write that NumPy makes.
  if (frontend::CurrentHostReads() != nullptr) array.attr("setflags")(py::arg("write") = false);
  return array;
}

Tensor CopyFromArray(const py::array& array, DType dtype, Device device) {
  const DType source_dtype = DTypeOf(array);
  const py::array row_major = py::array::ensure(array, py::array::c_style);
  if (!row_major) throw std::bad_alloc();
  return frontend::CopyFromHost(row_major.data(), source_dtype, Evaluate(SizesOf(array)), dtype,
                                device);
}

class MappedMemory : public frontend::ForeignMemory {
 public:
  MappedMemory(void* start, int64_t bytes) : start_(start), bytes_(bytes) {}
  ~MappedMemory() override { munmap(start_, bytes_); }
  MappedMemory(const MappedMemory&) = delete;
  MappedMemory& operator=(const MappedMemory&) = delete;

  bool IsReachable() const override { return false; }

 private:
  void* start_;
  int64_t bytes_;
};

// Python's own `mmap` would keep a descriptor open for each tensor, and graph mode would have to
// copy memory that it believes to be shared.
Tensor MapFile(int descriptor, int64_t offset, int64_t count, DType dtype) {
  struct stat file{};
  Require(fstat(descriptor, &file) == 0 && offset >= 0 && count > 0 &&
              count <= (file.st_size - offset) / ItemSize(dtype),
          ErrorKind::kValue, "the file has no ", count, " elements at offset ", offset);
  const int64_t bytes = count * ItemSize(dtype);
  void* start = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE, descriptor, offset);
  if (start == MAP_FAILED) {
    Fail(ErrorKind::kOs, "cannot map ", bytes, " bytes: ", std::generic_category().message(errno));
  }
  return frontend::Borrow(dtype, frontend::Geometry::RowMajor({count}), Device{}, start,
                          std::make_unique<MappedMemory>(start, bytes));
}

}  // namespace

void BindArrays(py::module_& module) {
  module.def("share_array", ShareArray);
  module.def("to_array", ToArray);
  module.def("copy_from_array", CopyFromArray);
  module.def("map_file", MapFile);
}

}  // namespace lamina::python
