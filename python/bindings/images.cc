// `_C.images`: runtime/images/pixels.h on NumPy's arrays of bytes.
#include <pybind11/numpy.h>

#include "frontend/host.h"
#include "python/bindings/bindings.h"
#include "runtime/images/pixels.h"

namespace lamina::python {
namespace {

using Bytes = py::array_t<uint8_t, 0>;

// `ArrowArray` of Arrow's C data interface, up to the fields that are read here.
struct ArrowArray {
  int64_t length, null_count, offset, buffer_count, child_count;
  const void** buffers;
  ArrowArray** children;
};

bool IsAvailable() { return __builtin_cpu_supports("avx2") != 0; }

uint8_t* DataOf(const Bytes& array) {
  Require(IsAvailable(), ErrorKind::kRuntime, "this processor lacks AVX2");
  Require(array.ndim() == 3 && array.size() > 0 && array.strides(2) == 1, ErrorKind::kValue,
          "an image must have three dimensions, none of them empty and the last one dense");
  return const_cast<uint8_t*>(array.data());
}

runtime::Pixels PixelsOf(const Bytes& array) {
  uint8_t* data = DataOf(array);
  Require(array.shape(2) == 4 && (array.strides(1) == 4 || array.shape(1) == 1), ErrorKind::kValue,
          "pixels must be [H, W, 4] with dense rows");
  return {data, array.shape(0), array.shape(1), array.strides(0)};
}

runtime::Planes PlanesOf(const Bytes& array) {
  uint8_t* data = DataOf(array);
  Require(array.shape(0) <= 4, ErrorKind::kValue, "there may be 4 planes, not ", array.shape(0));
  return {data, array.shape(0), array.strides(0), array.strides(1)};
}

Bytes FromArrow(const py::capsule& capsule, int64_t height, int64_t width) {
  const auto* list = static_cast<ArrowArray*>(PyCapsule_GetPointer(capsule.ptr(), "arrow_array"));
  if (list == nullptr) throw py::error_already_set();
  const ArrowArray* bytes = list->child_count == 1 ? list->children[0] : nullptr;
  Require(bytes != nullptr && list->offset == 0 && bytes->offset == 0 && bytes->buffer_count == 2 &&
              bytes->length == height * width * 4,
          ErrorKind::kValue, "the array does not hold ", height, " x ", width, " x 4 bytes");
  return Bytes({height, width, int64_t{4}}, static_cast<const uint8_t*>(bytes->buffers[1]),
               capsule);
}

Bytes Resize(const Bytes& pixels, int64_t height, int64_t width, bool is_cubic, bool as_pillow) {
  const Bytes result({height, width, int64_t{4}});
  const runtime::Pixels from = PixelsOf(pixels);
  const runtime::Pixels to = PixelsOf(result);
  {
    const frontend::Unlocked unlocked;
    runtime::Resize(from, to, is_cubic ? runtime::Filter::kBicubic : runtime::Filter::kBilinear,
                    as_pillow ? runtime::Rounding::kPillow : runtime::Rounding::kPyTorch);
  }
  return result;
}

Bytes Unpack(const Bytes& pixels, int64_t channels) {
  const runtime::Pixels from = PixelsOf(pixels);
  const Bytes planes({channels, from.height, from.width});
  runtime::Unpack(from, PlanesOf(planes));
  return planes;
}

Bytes Pack(const Bytes& planes) {
  const runtime::Planes from = PlanesOf(planes);
  const Bytes pixels({planes.shape(1), planes.shape(2), int64_t{4}});
  runtime::Pack(from, PixelsOf(pixels));
  return pixels;
}

}  // namespace

void BindImages(py::module_& module) {
  py::module_ images = module.def_submodule("images");
  images.attr("is_available") = IsAvailable();
  images.def("from_arrow", FromArrow);
  images.def("resize", Resize);
  images.def("unpack", Unpack);
  images.def("pack", Pack);
}

}  // namespace lamina::python
