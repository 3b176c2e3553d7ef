// The ops that compute the choices of capture/choices.h, and keep them up to date.
#pragma once

#include "frontend/tensor/tensor.h"

namespace lamina::frontend {

// A copy of `options[selector]`, for options of one type. It has no history.
Tensor Pick(const Tensor& selector, const Tensors& options);
// The view of `table` at a pending position along `dim`. The position has been checked.
Tensor ChoosePosition(const Tensor& table, int64_t dim, const Tensor& position);
// After a write to the storage: repeats it on each copy or option that may be the same memory.
void RepeatWrite(const Storage& storage);

}  // namespace lamina::frontend
