// Autograd's graph. A node stands for one op that has run or been recorded, and its edges lead to
// the nodes that made the op's inputs.
#pragma once

#include <string>

#include "frontend/capture/capture.h"
#include "frontend/dispatch/resolution.h"
#include "llvm/ADT/SmallVector.h"

namespace lamina::frontend {

class Node : public std::enable_shared_from_this<Node> {
 public:
  struct Output {
    ir::TensorType type;  // Gradients are summed and cast to it.
    std::shared_ptr<GradientHooks> hooks;
    std::weak_ptr<TensorImpl> retained_by;
    BatchLevels levels;
  };

  // An input that needs no gradient has an edge without a node.
  explicit Node(std::vector<Edge> inputs);
  virtual ~Node();
  Node(const Node&) = delete;
  Node& operator=(const Node&) = delete;

  virtual std::string name() const = 0;
  // Takes each output's gradient, at least one of which is not null, and gives each input's. That
  // may be null, or left out, where it is not needed.
  virtual Tensors Backward(Tensors grads, const NeedsGrad& needs) = 0;
  // Frees what was saved for `Backward`.
  virtual void Release() {}
  // Whether `Backward` may run a pass of its own, to leaves that no edge leads to.
  virtual bool is_reentrant() const { return false; }
  // For the node that stands for a leaf.
  virtual Tensor leaf() const { return nullptr; }
  // For the node of a view: its map from the one input.
  virtual std::optional<ir::ViewMap> view_map() const { return std::nullopt; }
  // For a `ChoiceNode`.
  virtual Tensor selector() const { return nullptr; }
  // Whether `Backward` only dispatches ops, and so may run under a condition.
  virtual bool is_predictable() const { return false; }

  const std::vector<Edge>& inputs() const { return inputs_; }
  llvm::SmallVectorImpl<Output>& outputs() { return outputs_; }
  // Grows with time, so a node's is greater than that of every node that its edges lead to.
  int64_t sequence() const { return sequence_; }
  const SourceLine* line() const { return line_; }
  // Set if the op was recorded by a compiled call, whose backward pass is then compiled too.
  const std::shared_ptr<Capture>& capture() const { return capture_; }

 private:
  std::vector<Edge> inputs_;
  llvm::SmallVector<Output, 1> outputs_;
  int64_t sequence_;
  const SourceLine* line_ = nullptr;
  std::shared_ptr<Capture> capture_;
};

// Takes over the tensors that nodes would keep, for instance to compute them again when needed.
class SavedTensorHooks {
 public:
  virtual ~SavedTensorHooks() = default;
  // Returns what gives the tensor back. Noticing writes to it in between is up to the hooks.
  virtual std::function<Tensor()> Pack(const Tensor& tensor) = 0;
};

// A tensor that a node keeps for its backward pass. It holds no history, which would make a cycle.
class SavedTensor {
 public:
  // kAny lets a compiled call store the tensor with other strides than eager mode would.
  enum class Layout : uint8_t { kAsGiven, kAny };

  SavedTensor() = default;
  SavedTensor(const Tensor& tensor, Layout layout);
  SavedTensor(SavedTensor&& other) noexcept = default;
  SavedTensor& operator=(SavedTensor&& other) noexcept;
  ~SavedTensor();

  explicit operator bool() const { return alias_ != nullptr || unpack_ != nullptr; }
  // With `history`, if grad mode is on. Raises if the tensor has been written to since it was
  // saved.
  Tensor Unpack(const Node& owner, const Edge& history) const;

 private:
  Tensor UnpackAlias(const Node& owner) const;

  Tensor alias_;
  std::function<Tensor()> unpack_;  // Instead of the alias, from `SavedTensorHooks`.
  int64_t version_ = 0;
  bool is_counted_ = false;  // In `Storage::Saves`.
};

// Raises the error for a second backward pass through a node that has been released.
[[noreturn]] void FailReleased(const Node& node);

}  // namespace lamina::frontend
