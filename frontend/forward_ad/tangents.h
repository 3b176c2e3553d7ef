// Forward derivatives: where tangents are kept.
//
// A storage holds the tangent of all its elements, so views, writes through them and the tensors
// that autograd saves find it there. `TensorImpl::tangent_key` tells apart those that share the
// memory but not the tangent, as after `detach`. A tangent is never written to, only replaced.
#pragma once

#include <functional>

#include "frontend/tensor/tensor.h"

namespace lamina::frontend {

// One `jvp`. A tangent may itself have tangents, at the levels around its own. All of a level's
// are dropped when it closes.
struct DualLevel {
  DualLevel* outer = nullptr;
  std::vector<std::weak_ptr<Storage>> storages;
};

void OpenDualLevel();
void CloseDualLevel();
// Those that the thread's ops now see, from the outermost.
std::vector<DualLevel*> OpenDualLevels();

// At any of those.
bool HasTangent(const TensorImpl& tensor);
// Null if it has none.
Tensor TangentOf(const Tensor& tensor, DualLevel& level);
// For the elements that the tensor shows. `tangent` has its type.
void SetTangent(const Tensor& tensor, DualLevel& level, const Tensor& tangent);

// A view of the tensor that has this tangent at the level, or none for null. It is a copy if
// elements repeat.
Tensor WithTangent(const Tensor& tensor, DualLevel& level, const Tensor& tangent);
// For `result`, which is new, and a linear `function` of `operand` that dispatch has not seen:
// `result`, or a dense copy, with the tangents that follow.
Tensor WithTangentsOf(const Tensor& operand, Tensor result,
                      const std::function<Tensor(const Tensor&)>& function);

}  // namespace lamina::frontend
