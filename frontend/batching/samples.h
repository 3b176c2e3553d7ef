// The levels of `vmap`, and the two ways to see a batch: as one sample that stands for all, or as a
// tensor with the samples along its first dimension.
#pragma once

#include "frontend/tensor/tensor.h"

namespace lamina::frontend {

// What a random op gives the samples.
enum class Randomness : uint8_t { kError, kDifferent, kSame };

class VmapLevel final : public BatchLevel, public std::enable_shared_from_this<VmapLevel> {
 public:
  VmapLevel(Size size, Randomness randomness);

  Size size() const { return size_; }
  Randomness randomness() const { return randomness_; }
  // Only while it is open: the level around it, or null.
  VmapLevel* outer() const { return outer_; }
  bool is_open() const override { return is_open_; }
  bool Batches(const TensorImpl& tensor) const;
  // Whether the storage is from after the level began, and so might differ between its samples.
  bool Contains(const Storage& storage) const { return storage.serial() > first_storage_; }
  bool HasInputIn(const Storage& storage) const;

  // Calls `function` once, for all samples of the `inputs`, and gives its results for all samples.
  // What it writes to its arguments reaches the inputs.
  Tensors Map(const Tensors& inputs, const std::function<Tensors(const Tensors&)>& function);

  // From the first dimension to the level, and back. Both kinds of derivative follow these.
  Tensor Enter(const Tensor& tensor);
  Tensor Leave(const Tensor& tensor);
  // The same memory without history or tangents. `Show` takes a tensor that the level batches.
  Tensor Hide(const Tensor& tensor);
  Tensor Show(const Tensor& tensor) const;

  Tensor Sum(const Tensor& samples) override;
  Tensor Repeat(const Tensor& value) override;

 private:
  Size size_;
  Randomness randomness_;
  VmapLevel* outer_;
  int64_t first_storage_ = Storage::NextSerial();
  bool is_open_ = false;
  const Tensors* inputs_ = nullptr;
};

inline VmapLevel& AsVmapLevel(BatchLevel& level) { return static_cast<VmapLevel&>(level); }

// Gives `target` the values and derivatives of `source`, which stands for it across the border of a
// level and has been written to. Unless the write went to a copy, only derivatives are new.
void WriteBack(const Tensor& target, const Tensor& source, bool is_copy);

// The tensor with a first dimension for each of its levels, for printing.
Tensor ShowAllSamples(Tensor tensor);

}  // namespace lamina::frontend
