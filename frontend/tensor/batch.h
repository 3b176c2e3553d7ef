// What `vmap` keeps on a storage. Such a storage has no memory of its own, and stands for one
// stretch of another's for each sample. Its tensors have the geometry of a single sample, so views,
// type rules and autograd need not know of the others. See frontend/batching.
#pragma once

#include <memory>
#include <vector>

#include "runtime/base/size.h"

namespace lamina::frontend {

class Storage;
struct TensorImpl;

// One call of `vmap`. It outlives the call where a gradient has yet to pass through.
class BatchLevel {
 public:
  virtual ~BatchLevel() = default;

  // Whether the function that is being mapped is still running.
  virtual bool is_open() const = 0;
  // The sum over the samples, and one value for every sample. Each is the other's gradient.
  virtual std::shared_ptr<TensorImpl> Sum(const std::shared_ptr<TensorImpl>& samples) = 0;
  virtual std::shared_ptr<TensorImpl> Repeat(const std::shared_ptr<TensorImpl>& value) = 0;
};

// Their order means nothing.
using BatchLevels = std::vector<std::shared_ptr<BatchLevel>>;

struct Batch {
  std::shared_ptr<Storage> memory;
  BatchLevels levels;
  Shape strides;             // For each level: the bytes from one sample to the next.
  bool is_borrowed = false;  // The memory is that of a tensor from outside `vmap`.
};

}  // namespace lamina::frontend
