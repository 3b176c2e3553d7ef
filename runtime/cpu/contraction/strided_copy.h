// Copies a tensor to another layout and format, on the thread pool.
#pragma once

#include "runtime/base/small_vector.h"
#include "runtime/cpu/contraction/contraction.h"

namespace lamina::runtime::cpu::contraction {

// From the left operand to the result.
class StridedCopy final : public Contraction {
 public:
  struct Side {
    Format format = Format::kFloat32;
    Dims strides;  // In elements.
  };
  // `to` is dense in some order.
  StridedCopy(const Microkernels& kernels, const Dims& sizes, const Side& to, const Side& from);

  std::string_view name() const override { return "copy"; }
  void Run(const Arguments& arguments) const override;

 private:
  struct Axis {
    int64_t size = 1;
    int64_t to = 0;  // Both in bytes.
    int64_t from = 0;
  };

  const Microkernels& kernels_;
  Format to_;
  Format from_;
  // A plane is copied at once, in parts along its longer side.
  Axis inner_;  // In the result.
  Axis other_;
  bool transposes_ = false;
  int64_t parts_ = 1;
  Batch planes_;
};

}  // namespace lamina::runtime::cpu::contraction
