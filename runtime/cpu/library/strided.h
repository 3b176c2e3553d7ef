// Arithmetic on strides.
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

}  // namespace lamina::runtime::cpu::library
