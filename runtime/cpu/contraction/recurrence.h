// A recurrent layer as one loop over time, in either direction of differentiation. Each step is a
// product with the weight, which is packed once, and a pass over the gates. All tensors are dense
// float32s, as runtime/library_call.h lists them.
#pragma once

#include <span>

#include "runtime/cpu/contraction/contraction.h"

namespace lamina::runtime::cpu::contraction {

struct RecurrenceShape {
  RecurrenceForm form;
  int64_t steps = 1;
  int64_t batch = 1;
  int64_t width = 1;
  bool is_gradient = false;
};

class Recurrence {
 public:
  Recurrence(const Microkernels& kernels, const RecurrenceShape& shape, int threads);

  int64_t workspace_bytes() const { return ProjectedBytes() + product_->workspace_bytes(); }
  // `prepared` may be null.
  void Run(std::span<std::byte* const> tensors, std::byte* workspace,
           PreparedWeights* prepared) const;

 private:
  int64_t ProjectedBytes() const;
  // Of one step, in a tensor that has so many parts in each line.
  Lines LinesOf(std::byte* data, int64_t parts, int64_t step = 0) const;
  template <typename Body>
  void ForRows(const Body& body) const;
  void Forward(std::span<std::byte* const> tensors, Arguments product) const;
  void Backward(std::span<std::byte* const> tensors, Arguments product) const;

  const Microkernels& kernels_;
  RecurrenceShape shape_;
  std::shared_ptr<const Contraction> product_;
};

}  // namespace lamina::runtime::cpu::contraction
