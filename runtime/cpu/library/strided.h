// Arithmetic on strides, and the copy that takes any of them, which oneDNN's reorder does not.
#pragma once

#include <cstdint>

#include "runtime/base/small_vector.h"

namespace lamina::runtime::cpu::library {

// Counted in elements.
struct Strided {
  Dims sizes;
  Dims strides;

  int64_t element_count() const;
  // No two elements share an address, because each dimension steps over all that are finer.
  bool IsNested() const;
  bool HasContiguousRows() const { return sizes.back() == 1 || strides.back() == 1; }
  // Both put every element at the same offset.
  bool SameAs(const Strided& other) const;
  // The dimensions from the longest stride to the shortest.
  Dims Order() const;
};

// `order` lists the dimensions from the outermost to the innermost.
Strided Dense(const Dims& sizes, const Dims& order);
Strided RowMajor(const Dims& sizes);
Strided ChannelsLast(const Dims& sizes);
// Swaps the last two dimensions.
Strided Transposed(Strided layout);

// Copies between two layouts of the same sizes, on the thread pool.
class StridedCopy {
 public:
  StridedCopy(const Strided& to, const Strided& from);
  void Run(float* to, const float* from) const;

 private:
  struct Axis {
    int64_t size;
    int64_t to_stride;
    int64_t from_stride;
  };

  void CopyRows(float* to, const float* from, int64_t begin, int64_t end) const;

  Axis row_;
  SmallVector<Axis> outer_;  // The innermost first.
  int64_t row_count_ = 1;
};

}  // namespace lamina::runtime::cpu::library
