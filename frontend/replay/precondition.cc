#include "frontend/replay/precondition.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "frontend/autograd/engine.h"
#include "frontend/autograd/history.h"
#include "ir/ops/types.h"
#include "runtime/profiler.h"

namespace lamina::frontend {
namespace {

void AppendGradients(Tensors& tensors) {
  const size_t count = tensors.size();
  tensors.reserve(2 * count);
  for (size_t i = 0; i < count; ++i) {
    if (tensors[i]->grad) tensors.push_back(tensors[i]->grad);
  }
}

bool AreDistinct(const std::vector<std::shared_ptr<Storage>>& storages) {
  SmallVector<const Storage*, 64> sorted;
  for (const auto& storage : storages) sorted.push_back(storage.get());
  std::ranges::sort(sorted);
  return std::ranges::adjacent_find(sorted) == sorted.end();
}

size_t CountDistinct(const Tensors& tensors) {
  std::vector<const TensorImpl*> sorted;
  sorted.reserve(tensors.size());
  for (const Tensor& tensor : tensors) sorted.push_back(tensor.get());
  std::ranges::sort(sorted);
  return std::ranges::unique(sorted).begin() - sorted.begin();
}

}  // namespace

Outside Outside::Of(Tensors given) {
  Outside outside{std::move(given)};
  AppendGradients(outside.tensors);
  std::unordered_set<const Storage*> seen;
  for (const Tensor& tensor : outside.tensors) {
    if (seen.insert(tensor->storage.get()).second) outside.storages.push_back(tensor->storage);
  }
  outside.shifts.resize(outside.storages.size());
  return outside;
}

Precondition::Settings Precondition::Settings::Now() {
  const Modes& modes = CurrentModes();
  return {modes.grad_enabled, modes.autocast, ir::DefaultFloat()};
}

Precondition::Traits Precondition::Traits::Of(const TensorImpl& tensor) {
  return {.dtype = tensor.dtype(),
          .device = tensor.device(),
          .wants_grad = tensor.wants_grad,
          .hides_writes = tensor.hides_writes,
          .is_view = tensor.base != nullptr,
          .is_frozen_view = tensor.is_frozen_view,
          .base_requires_grad = tensor.base && RequiresGrad(tensor.base),
          .follows_data = tensor.storage->follows_data};
}

Precondition::Precondition(const Outside& outside) {
  std::unordered_map<const void*, int> positions;
  for (const auto& storage : outside.storages) {
    positions[storage.get()] = static_cast<int>(storages_.size());
    storages_.push_back({storage->bytes(), storage->saved_count > 0});
  }
  for (const Tensor& tensor : outside.tensors) {
    const int first = positions.try_emplace(tensor.get(), forms_.size()).first->second;
    forms_.push_back({Traits::Of(*tensor), tensor->geometry, tensor->grad != nullptr, first,
                      positions.at(tensor->storage.get())});
  }
}

bool Precondition::Fits(const Form& form, const Tensor& tensor) {
  return form.geometry.sizes == tensor->sizes() &&
         form.geometry.strides == tensor->geometry.strides && ObstacleIn(tensor).empty() &&
         form.traits == Traits::Of(*tensor);
}

bool Precondition::Fits(const StorageForm& form, const Storage& storage, int64_t shift) {
  if (form.is_pinned && (shift != 0 || form.bytes != storage.bytes())) return false;
  return !form.is_written || (!storage.IsShared() && form.is_saved == (storage.saved_count > 0));
}

bool Precondition::IsUnchanged(size_t position, const Tensor& tensor) const {
  const Form& form = forms_[position];
  return Fits(form, tensor) && form.geometry.offset == tensor->geometry.offset;
}

std::optional<Outside> Precondition::Match(Tensors given) const {
  if (!HasSameSettings()) return std::nullopt;
  Outside outside{std::move(given)};
  auto& [tensors, storages, shifts] = outside;
  AppendGradients(tensors);
  if (tensors.size() != forms_.size()) return std::nullopt;
  storages.reserve(2 * storages_.size());  // A replay adds its own.
  shifts.reserve(storages_.size());
  size_t distinct = 0;
  for (int i = 0; i < std::ssize(forms_); ++i) {
    const Form& form = forms_[i];
    const Tensor& tensor = tensors[i];
    if (!Fits(form, tensor) || form.has_grad != (tensor->grad != nullptr) ||
        tensor != tensors[form.first]) {
      return std::nullopt;
    }
    distinct += form.first == i ? 1 : 0;
    const int64_t shift =
        (tensor->geometry.offset - form.geometry.offset).value() * ItemSize(tensor->dtype());
    if (form.storage == std::ssize(storages)) {
      if (!Fits(storages_[form.storage], *tensor->storage, shift)) return std::nullopt;
      storages.push_back(tensor->storage);
      shifts.push_back(shift);
    } else if (storages[form.storage] != tensor->storage || shifts[form.storage] != shift) {
      return std::nullopt;
    }
  }
  if (!AreDistinct(storages)) return std::nullopt;
  if (distinct > storages.size() && distinct != CountDistinct(tensors)) return std::nullopt;
  return outside;
}

void Precondition::PinAll() {
  for (StorageForm& storage : storages_) storage.is_pinned = true;
}

void Precondition::NoteWritten(int storage) {
  storages_[storage].is_pinned = storages_[storage].is_written = true;
}

std::string_view ObstacleIn(const Tensor& tensor) {
  const auto holds_any = [](const auto& hooks) { return hooks && !hooks->empty(); };
  if (HistoryOf(tensor).node || tensor->retains_grad) return "has a gradient's history";
  if (holds_any(tensor->leaf_hooks) || holds_any(tensor->accumulation_hooks)) return "has hooks";
  if (tensor->storage->batch) return "has a value for each sample of vmap";
  if (tensor->bounded) return "has a size that depends on data";
  if (tensor->stands_for || tensor->storage->users) return "a condition or an index has chosen";
  if (const Geometry& geometry = tensor->geometry;
      tensor->storage->has_shrunk &&
      geometry.offset + geometry.span() > tensor->storage->CountOf(tensor->dtype())) {
    return "reaches past the end of its storage";
  }
  return tensor->storage->has_memory() ? "" : "has no value";
}

bool MustTrace() {
  const Modes& modes = CurrentModes();
  return modes.tape != nullptr || modes.saved_tensor_hooks != nullptr || modes.detect_anomaly ||
         modes.batch_level != nullptr || modes.dual_level != nullptr || runtime::IsProfiling() ||
         BackwardPass::Current() != nullptr;
}

}  // namespace lamina::frontend
