// Ops that read the bits of elements as another dtype.
#pragma once

#include "ir/ops/op_def.h"

namespace lamina::ir {

// (x) {shape, dtype}. A narrower dtype adds a last dimension, which holds the parts of each element
// in the order of memory, and a wider one takes such a dimension away. `shape` is the result's. A
// byte that is read as a bool is true unless it is 0.
extern const OpDef& kBitcast;
// (x) {dtype}: the elementwise part of that, between two types of one width other than bool.
extern const OpDef& kSameBits;

}  // namespace lamina::ir
