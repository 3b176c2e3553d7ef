// Resizing and repacking images of bytes on the host, where each image has a size of its own and a
// generated kernel would have to be bound anew for it. Everything here needs AVX2.
#pragma once

#include <cstdint>

namespace lamina::runtime {

// Rows of pixels of four bytes each, as Pillow holds an RGB image.
struct Pixels {
  uint8_t* data = nullptr;
  int64_t height = 0;
  int64_t width = 0;
  int64_t row_stride = 0;  // In bytes.
};

// One to four planes of bytes, with the height and width of the `Pixels` that they go with.
struct Planes {
  uint8_t* data = nullptr;
  int64_t count = 0;
  int64_t plane_stride = 0;
  int64_t row_stride = 0;
};

enum class Filter : uint8_t { kBilinear, kBicubic };

// How the filter's weights are rounded: to 22 bits after the point as in Pillow, or to as many as
// let the largest fit in an int16, as in PyTorch.
enum class Rounding : uint8_t { kPillow, kPyTorch };

// Resizes with antialiasing, to the very bytes that those libraries give: first the width and then
// the height, with rounding and clamping after each. Neither image may be empty.
void Resize(const Pixels& from, const Pixels& to, Filter filter, Rounding rounding);

void Unpack(const Pixels& from, const Planes& to);
// The channels that `from` lacks become zero.
void Pack(const Planes& from, const Pixels& to);

}  // namespace lamina::runtime
