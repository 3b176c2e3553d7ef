// Gradients of reading and writing a part of a tensor that is given by strides alone. They lay a
// gradient out like the tensor, and take the same part of that.
#pragma once

#include "frontend/autograd/node.h"

namespace lamina::frontend {

// Where a view lies in a tensor. If just one of them is complex, that one counts as its pairs.
struct StridedPart {
  StridedPart(const TensorImpl& tensor, DType view_dtype, const Geometry& view_geometry);

  bool whole_as_pairs;
  bool view_as_pairs;
  Geometry whole;
  Geometry view;
};

class StridedReadNode : public Node {
 public:
  StridedReadNode(Edge source, StridedPart part)
      : Node({std::move(source)}), part_(std::move(part)) {}
  std::string name() const override { return "AsStridedBackward"; }
  Tensors Backward(Tensors grads, const NeedsGrad& needs) override;
  bool is_predictable() const override { return true; }

 private:
  StridedPart part_;
};

// Its inputs are the base before the write, and what was written.
class ViewWriteNode : public Node {
 public:
  ViewWriteNode(Edge base, Edge written, StridedPart part)
      : Node({std::move(base), std::move(written)}), part_(std::move(part)) {}
  std::string name() const override { return "CopySlices"; }
  Tensors Backward(Tensors grads, const NeedsGrad& needs) override;
  bool is_predictable() const override { return true; }

 private:
  StridedPart part_;
};

}  // namespace lamina::frontend
