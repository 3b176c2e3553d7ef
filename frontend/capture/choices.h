// Tensors that are one of several, by a value that the graph has yet to compute: what a staged `if`
// or `while` leaves in a variable, `a_list[i]`, and the view `table[i]`.
//
// In eager mode such a tensor shares the memory of the one that was chosen. On the tape it is a
// copy. So a write to either is repeated on the other, and once the graph has run, the tensor and
// its views move to the chosen memory.
#pragma once

#include <span>

#include "frontend/tensor/tensor.h"

namespace lamina::frontend {

struct Choice {
  Tensor selector;  // A 0-d bool or i64 that is never written again.
  // By the selector's value. One is null, or missing, if nothing but the copy can see it.
  Tensors options;
  // If set, the selector is a position along this dimension of the one option.
  std::optional<int64_t> dim;
  Tensor
      predicate;  // That of the arm that has made the choice. Unless it holds, nothing was chosen.

  std::weak_ptr<TensorImpl> tensor;
  std::weak_ptr<Storage> storage;
  DType dtype = DType::kFloat32;
  Geometry geometry;
  bool is_copying = false;  // So that a write is not repeated on where it came from.
};

// Those of one tape.
class Choices {
 public:
  // `copy` covers a storage that nothing else has seen.
  void Add(const Tensor& copy, Tensor selector, Tensors options, std::optional<int64_t> dim = {});
  bool empty() const { return choices_.empty(); }
  // The choice that `tensor` is, rather than a view of.
  const Choice* Find(const TensorImpl& tensor) const;

  // Whether Python may hold a tensor that stands for one of several other objects.
  bool hide_identities() const { return hide_identities_; }

  // Whether a write to the storage must be repeated, and whether that can be done on the tape.
  bool Involve(const Storage& storage) const;
  bool CanRepeatWrite(const Storage& storage) const;
  // Brings a choice's copy and its option `k` into line, after a write to one of them.
  using CopyAcross = void (*)(const Choice&, size_t k, const Tensor& copy, bool is_copy_written);
  void RepeatWrite(const Storage& storage, CopyAcross copy_across);
  bool IsRepeatingWrite() const { return is_repeating_; }

  // Forgets the options that nothing else can see, and the choices that nothing holds.
  void Prune();
  void ForgetSince(int64_t first_storage);
  // After a run. Those whose selector it has not computed stay copies.
  void Resolve();

 private:
  std::vector<std::shared_ptr<Choice>> Involving(const Storage& storage) const;

  std::vector<std::shared_ptr<Choice>> choices_;
  bool hide_identities_ = false;
  bool is_repeating_ = false;
};

// Whether it stands for a tensor that the graph has yet to choose.
bool IsUndecided(const TensorImpl& tensor);
// The very tensor that this one is. If that is not yet known, the graph breaks.
Tensor Chosen(Tensor tensor);
// These break the graph if the tensor's strides, or its place in memory, are not yet known.
void MaterializeStrides(const TensorImpl& tensor);
void MaterializeMemory(const TensorImpl& tensor);

}  // namespace lamina::frontend
