// A fused kernel, apart from any device: an iteration space, index maps and a scalar body.
//
// A *point* is a value for every axis. A *row* is the set of points that agree on the parallel
// axes. A node varies with the axes that its loads and indices use, except that a kReduce node
// varies with parallel axes only. A node that needs a kReduce result and varies within the row
// calls for another pass over the row, as the division in softmax does.
//
// Four scalar ops refer to the kernel around them:
//   kLoad    reads `accesses[immediate]`, moved by operand 0 (an i64, in elements) if there is one.
//            That offset is in bounds at every point of the space, and only there.
//   kIndex   is `indices[immediate]` at the current point, as an i64.
//   kNumber  is run-time number `immediate`: the bits of an f64 or i64, or 0 or 1 for a bool.
//   kReduce  combines operand 0 over the row, in any fixed order; `immediate` is an
//            `ir::Reduction`. Its dtype is the operand's, and never a half type.
//
// A buffer that is stored to may be the same memory as one that is loaded from, but then only at
// the same element of the same point, in a kernel with no sequential axis. So all loads of a point
// must come before its stores. Apart from that, stored buffers overlap nothing.
#pragma once

#include <string>
#include <vector>

#include "ir/ops/scalar.h"
#include "runtime/base/size.h"

namespace lamina::codegen {

struct Axis {
  Size extent = 1;  // May be 0 only on a sequential axis of a kernel with kReduce nodes.
  // Reductions, scans and sorts run along sequential axes, and only along them can a scatter's
  // writes collide.
  bool sequential = false;
  bool operator==(const Axis&) const = default;
};

// `offset + sum(strides[axis] * position[axis])`. Strides may be zero or negative.
struct Affine {
  Size offset = 0;
  Shape strides;
  bool operator==(const Affine&) const = default;
};

struct Access {
  int buffer = 0;
  Affine element;
  bool operator==(const Access&) const = default;
};

struct Store {
  enum class Mode : uint8_t {
    kPoint,  // Once for each point, to distinct elements.
    kRow,    // Once for each row; the value and the access do not vary within it.
    // Once for each position on the kernel's only sequential axis: the sum of the value over all
    // rows, in any fixed order. The value has the buffer's compute type. For the CPU alone.
    kColumnSum,
    // Once for each point, moved by `offset`; the only store of its kernel, which has no kReduce.
    // Where writes collide, the CPU applies them in order and a GPU in any order.
    kScatter,
    kScatterAdd,  // As kScatter, but adds to the element (for bools: or).
    // The rest are each the only store of a kernel with one sequential axis and no kReduce.
    // At each point, the sum or product of the values up to it in its row, in any fixed order.
    kScanSum,
    kScanProduct,
    // The value is a key, an i32 or i64. Point i of a row, for i < `count`, gets the position of
    // the i-th least key as an i64. Equal keys keep their order.
    kSort,
  };
  Mode mode = Mode::kPoint;
  int access = 0;
  ir::NodeId value = ir::kNoNode;   // Has the buffer's dtype, unless the mode says otherwise.
  ir::NodeId offset = ir::kNoNode;  // An i64, for a scatter; may be absent.
  Size count = 0;                   // For a sort; from 1 to the length of a row.
};

inline constexpr int64_t kLongestSortedRow = INT32_MAX;

// Reported through `runtime::Status` if `holds` is false at some point. The kernel carries on: its
// body has already replaced the bad value by a harmless one.
struct Check {
  ir::NodeId holds = ir::kNoNode;  // A bool.
  ir::NodeId value = ir::kNoNode;  // Two i64s for the message.
  ir::NodeId limit = ir::kNoNode;
};

struct Kernel {
  // From outermost to innermost in the memory of the largest tensors; parallel and sequential axes
  // may alternate. Axes of extent 1 are gone, so there may be none, and neighbours that every
  // access steps through evenly are merged. A kernel with kReduce nodes has a sequential axis.
  std::vector<Axis> axes;
  std::vector<DType> buffers;
  std::vector<Access> accesses;
  std::vector<Affine> indices;
  int number_count = 0;
  // Each size above is a constant or a single symbol: s0 up to this count.
  int symbol_count = 0;
  // Whether each buffer is known to span fewer than 2^31 elements.
  bool small_buffers = false;
  // It is a plain loop whose last axis is the columns of a `runtime::Epilogue`, and whose others
  // are the rows.
  bool is_epilogue = false;

  std::vector<ir::ScalarNode> nodes;  // In dependency order, none of them unused.
  std::vector<Store> stores;
  std::vector<Check> checks;
};

// A complete and readable listing. Kernels with equal text are interchangeable, so it is also the
// key of the kernel cache.
std::string ToString(const Kernel& kernel);

}  // namespace lamina::codegen
