#include "frontend/indexing/indexing.h"

#include "frontend/autograd/history.h"
#include "frontend/bounded/bounded_size.h"
#include "frontend/capture/host_access.h"
#include "frontend/capture/tape.h"
#include "frontend/dispatch/choice_ops.h"
#include "frontend/dispatch/dispatch.h"
#include "frontend/dispatch/tensor_builder.h"
#include "frontend/dispatch/views.h"
#include "frontend/indexing/indexed.h"
#include "ir/ops/elementwise.h"

namespace lamina::frontend {
namespace {

bool IsPosition(const IndexItem& item) {
  const auto* index = std::get_if<Tensor>(&item);
  return index != nullptr && (*index)->rank() == 0 && IsInteger((*index)->dtype()) &&
         (*index)->dtype() != DType::kUInt8;
}

// Under `vmap`, a position may differ between samples, so that no view can take it.
bool VariesBySample(const Tensor& position) { return position->storage->batch != nullptr; }

bool IsIndexArray(const IndexItem& item) {
  return std::holds_alternative<Tensor>(item) && !IsPosition(item);
}

// In a speculative trace, even a known position may be out of range, and the graph should not
// depend on that.
bool StaysOnTape(const Tensor& position) {
  return IsPending(*position) || VariesBySample(position) ||
         (CurrentModes().tape != nullptr && CurrentModes().tape->InSpeculativeTrace());
}

// As in PyTorch, a 0-d integer tensor counts as an int.
void ReadPositions(std::vector<IndexItem>& items) {
  for (IndexItem& item : items) {
    if (IsPosition(item) && !StaysOnTape(std::get<Tensor>(item)))
      item = Item(std::get<Tensor>(item)).ToInt();
  }
}

// Takes the view at each position that is left, as an int would have.
void TakePositions(Indexed& indexed, bool writes) {
  for (int64_t i = std::ssize(indexed.indices) - 1; i >= 0; --i) {
    if (!IsPosition(indexed.indices[i]) || (writes && VariesBySample(indexed.indices[i]))) continue;
    const int64_t dim = indexed.dims[i];
    if (VariesBySample(indexed.indices[i])) {
      indexed.view = Apply(ir::kGetItem, {indexed.view, indexed.indices[i]}, {Dims{dim}}).front();
    } else {
      const ir::Attrs attrs = {Shape{indexed.view->sizes()[dim]}, Str("for dimension ", dim)};
      const Tensor position = Apply(ir::kPosition, {indexed.indices[i]}, attrs).front();
      indexed.view = ChoosePosition(indexed.view, dim, MoveTo(position, indexed.view->device()));
    }
    indexed.indices.erase(indexed.indices.begin() + i);
    indexed.dims.erase(indexed.dims.begin() + i);
    for (int64_t later = i; later < std::ssize(indexed.dims); ++later) --indexed.dims[later];
  }
}

bool IsBounded(const IndexItem& item) {
  const auto* index = std::get_if<Tensor>(&item);
  return index != nullptr && (*index)->bounded;
}

void RemovePadding(std::vector<IndexItem>& items) {
  for (IndexItem& item : items) {
    if (IsBounded(item)) item = Resolved(std::get<Tensor>(item));
  }
}

Indexed Parse(const Tensor& tensor, const std::vector<IndexItem>& items,
              ir::ViewMap* map = nullptr) {
  Tensors indices;
  std::vector<ir::SubscriptItem> plain;
  for (const IndexItem& item : items) {
    std::visit(
        [&]<typename T>(const T& part) {
          if constexpr (std::same_as<T, Tensor>) {
            Require(IsPosition(item) ||
                        (part->dtype() != DType::kInt8 && part->dtype() != DType::kInt16),
                    ErrorKind::kIndex,
                    "tensors used as indices must be i64, i32, u8 or bool, but got ", part->type());
            // uint8 is PyTorch's older spelling of a mask.
            indices.push_back(part->dtype() == DType::kUInt8
                                  ? Apply(ir::kCast, {part}, {DType::kBool}).front()
                                  : part);
            plain.emplace_back(ir::IndexTensor{indices.back()->type()});
          } else {
            plain.emplace_back(part);
          }
        },
        item);
  }
  ir::Subscript subscript = ir::ParseSubscript(ToShape(tensor->sizes()), plain);
  for (Tensor& index : indices) {
    if (index->dtype() == DType::kBool && index->rank() == 0) index = Reshape(index, {1});
    if (index->device() == Device{}) index = MoveTo(index, tensor->device());
  }
  if (map != nullptr) *map = subscript.view;
  const bool is_whole = !indices.empty() && subscript.view.IsIdentity(ToShape(tensor->sizes()));
  return {is_whole ? tensor : View(tensor, subscript.view), std::move(subscript.indexed_dims),
          std::move(indices)};
}

// Replaces each mask by the positions where it is true, which needs its values.
void ReadMasks(Indexed& indexed) {
  Dims dims;
  Tensors indices;
  for (size_t i = 0; i < indexed.indices.size(); ++i) {
    const Tensor& index = indexed.indices[i];
    const Tensor positions = index->dtype() == DType::kBool ? FindNonzero(index) : nullptr;
    for (int64_t column = 0; column < (positions ? index->rank() : 1); ++column) {
      dims.push_back(indexed.dims[i] + column);
      indices.push_back(positions ? GetItem(positions, {ir::Range{}, column}) : index);
    }
  }
  indexed.dims = std::move(dims);
  indexed.indices = std::move(indices);
}

bool IsMaskedFill(const Indexed& indexed, const Tensor& value) {
  return indexed.has_one_mask() &&
         ir::IsUniformUnderMask(ToShape(value->sizes()), ToShape(indexed.view->sizes()),
                                indexed.dims.front(), indexed.indices.front()->rank());
}

// As in PyTorch, a value is cast only when it is copied to a view, or is one element under one
// mask.
void RequireAssignable(const TensorImpl& tensor, const std::vector<IndexItem>& items,
                       const TensorImpl& value) {
  if (value.is_number() || value.dtype() == tensor.dtype()) return;
  int masks = 0;
  int others = 0;
  for (const IndexItem& item : items) {
    const auto* index = std::get_if<Tensor>(&item);
    if (index == nullptr || (*index)->rank() == 0) continue;
    ++((*index)->dtype() == DType::kBool || (*index)->dtype() == DType::kUInt8 ? masks : others);
  }
  Require(others == 0 && (masks == 0 || (masks == 1 && value.geometry.count() == 1)),
          ErrorKind::kRuntime, "under index tensors, the value must have the target's dtype, ",
          tensor.dtype(), ", but got ", value.dtype());
}

// The same elements, with the same history.
bool IsSameView(const TensorImpl& a, const TensorImpl& b) {
  return a.storage == b.storage && a.dtype() == b.dtype() && a.geometry.SameElements(b.geometry) &&
         a.base == b.base && a.is_frozen_view == b.is_frozen_view && a.tangent_key == b.tangent_key;
}

// For a subscript with padding in it. Absent if it needs the count, or is wrong: the error should
// show the true sizes.
std::optional<Indexed> ParseBounded(const Tensor& tensor, const std::vector<IndexItem>& items) {
  const auto is_usable = [](const IndexItem& item) {
    const auto* index = std::get_if<Tensor>(&item);
    return index == nullptr || (!IsPosition(item) && (*index)->dtype() != DType::kUInt8 &&
                                (!(*index)->bounded || HasPendingSize(**index)));
  };
  if ((tensor->bounded && !HasPendingSize(*tensor)) || !std::ranges::all_of(items, is_usable))
    return std::nullopt;
  const Override as_they_are(CurrentModes().ignores_bounded_sizes, true);
  ir::ViewMap map;
  std::optional<Indexed> indexed;
  try {
    indexed = Parse(tensor, items, &map);
  } catch (const Error&) {
    return std::nullopt;
  }
  for (size_t i = 0, next = 0; i < items.size(); ++i) {
    const auto* index = std::get_if<Tensor>(&items[i]);
    if (index != nullptr && indexed->indices[next++] != *index && (*index)->bounded)
      return std::nullopt;
  }
  if (!tensor->bounded || indexed->view == tensor) return indexed;
  // The view must keep the bounded dimension whole.
  const auto& [bounded_size, dim] = *tensor->bounded;
  const int64_t kept = std::ranges::find(map.axes, dim) - map.axes.begin();
  if (dim != 0 || kept == std::ssize(map.axes) || map.sizes[kept] != tensor->sizes()[dim] ||
      map.steps[kept] != 1) {
    return std::nullopt;
  }
  indexed->view = WithBoundedSize(indexed->view, bounded_size, kept);
  return indexed;
}

}  // namespace

Tensor GetItem(Tensor tensor, std::vector<IndexItem> items) {
  ReadPositions(items);
  if (tensor->bounded || std::ranges::any_of(items, IsBounded)) {
    if (const std::optional<Indexed> indexed = ParseBounded(tensor, items)) {
      if (indexed->indices.empty()) return indexed->view;
      if (Tensor selected = GetSelected(*indexed)) return selected;
    }
    tensor = Resolved(tensor);
    RemovePadding(items);
  }
  Indexed indexed = Parse(tensor, items);
  TakePositions(indexed, /*writes=*/false);
  if (indexed.indices.empty()) return indexed.view;
  if (Tensor selected = GetSelected(indexed)) return selected;
  ReadMasks(indexed);
  indexed.indices.insert(indexed.indices.begin(), indexed.view);
  return Apply(ir::kGetItem, std::move(indexed.indices), {indexed.dims}).front();
}

void SetItem(Tensor tensor, std::vector<IndexItem> items, Tensor value) {
  RequireAssignable(*tensor, items, *value);
  // Alone, 0-d tensors select the same elements as ints, and are simply scattered to.
  const bool has_arrays = std::ranges::any_of(items, IsIndexArray);
  if (has_arrays) ReadPositions(items);
  if (tensor->bounded || value->bounded || std::ranges::any_of(items, IsBounded)) {
    const std::optional<Indexed> indexed = ParseBounded(tensor, items);
    if (indexed && (!value->bounded || HasPendingSize(*value))) {
      if (indexed->indices.empty()
              ? ApplyToBounded(ir::kAssign, {indexed->view, value}, {}, indexed->view).has_value()
              : SetSelected(*indexed, value)) {
        return;
      }
    }
    tensor = Resolved(tensor);
    value = Resolved(value);
    RemovePadding(items);
  }
  Indexed indexed = Parse(tensor, items);
  if (has_arrays) TakePositions(indexed, /*writes=*/true);
  if (indexed.indices.empty()) {
    // `x[i] += 1` ends by assigning the view to itself.
    if (IsSameView(*value, *indexed.view)) {
      if (CurrentModes().grad_enabled) RequireWritable(indexed.view);
      return;
    }
    TensorBuilder builder;
    return CopyInto(indexed.view,
                    builder.Unwrap(ir::TrimLeadingOnes(builder.Wrap(value), indexed.view->rank())));
  }
  if (SetSelected(indexed, value)) return;
  if (!IsMaskedFill(indexed, value)) ReadMasks(indexed);
  indexed.indices.insert(indexed.indices.begin(), {indexed.view, std::move(value)});
  Apply(ir::kSetItem, std::move(indexed.indices), {indexed.dims}, indexed.view);
}

}  // namespace lamina::frontend
