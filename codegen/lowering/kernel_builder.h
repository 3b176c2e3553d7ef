// Collects the loads, stores and scalar code of a kernel, then brings them into the canonical form
// in which kernels that differ only in where and how much they compute are equal.
#pragma once

#include <optional>

#include "codegen/lowering/lower_fusion.h"

namespace lamina::codegen {

// A position along one dimension of a tensor: affine in the axes, plus a part computed by the body.
struct Coordinate {
  Affine affine;
  std::optional<ir::Scalar> computed;

  friend bool operator==(const Coordinate& a, const Coordinate& b) {
    return a.affine == b.affine && a.computed.has_value() == b.computed.has_value() &&
           (!a.computed || !b.computed || a.computed->id() == b.computed->id());
  }
};

// A coordinate for each dimension.
using Index = std::vector<Coordinate>;

class KernelBuilder {
 public:
  // `order` nests the axes, from the outermost to the innermost.
  KernelBuilder(std::vector<Axis> axes, Dims order);
  KernelBuilder(const KernelBuilder&) = delete;
  KernelBuilder& operator=(const KernelBuilder&) = delete;

  ir::ScalarProgram& program() { return program_; }

  Coordinate Fixed(Size position) const;
  Coordinate Along(int64_t axis) const;
  // sum += coordinate * factor
  void Accumulate(Coordinate& sum, const Coordinate& coordinate, Size factor);
  // The dimensions whose size is not 1 run along `axes`, in order.
  Index Spanning(const Shape& shape, const Dims& axes) const;

  // These give i64s.
  ir::Scalar ValueOf(const Coordinate& coordinate);
  ir::Scalar ValueOf(Size size) { return ValueOf(Fixed(size)); }

  ir::Scalar Load(const runtime::TensorRef& tensor, const Index& index);
  ir::Scalar LoadNumber(int position, DType dtype);
  void Write(const runtime::TensorRef& tensor, const Index& index, ir::Scalar value,
             Store::Mode mode, Size count = 0);
  void Check(ir::Scalar holds, ir::Scalar value, ir::Scalar limit, runtime::CheckMessage message);

  KernelCall Finish(const std::optional<ContractionResult>& contraction = std::nullopt) &&;

 private:
  struct Element {
    int access = 0;
    ir::NodeId computed_offset = ir::kNoNode;
  };

  Element Locate(const runtime::TensorRef& tensor, const Index& index);
  std::vector<Affine*> Affines();
  void NestAxes();
  // Stops merging into the last axis once that has this extent.
  void MergeAxes(std::optional<Size> last = std::nullopt);
  bool Follows(const ContractionResult& contraction) const;
  void KeepUsedNodes();
  void Parameterize();

  Dims order_;
  ir::ScalarProgram program_;
  Kernel kernel_;
  runtime::KernelStep step_;
  // For each buffer of the kernel, the tensor in it, and the element where the buffer starts.
  std::vector<std::pair<const runtime::TensorRef*, Size>> buffers_;
};

}  // namespace lamina::codegen
