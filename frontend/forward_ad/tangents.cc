#include "frontend/forward_ad/tangents.h"

#include "frontend/capture/tape.h"
#include "frontend/capture/window.h"
#include "frontend/dispatch/tensor_builder.h"
#include "frontend/dispatch/views.h"
#include "frontend/forward_ad/layer.h"
#include "ir/ops/complex.h"
#include "ir/ops/creation.h"
#include "ir/ops/elementwise.h"
#include "ir/ops/views.h"

namespace lamina::frontend {

struct Tangents {
  struct Entry {
    const DualLevel* level = nullptr;
    int64_t key = 0;
    // Dense: the part of the storage that `tangent` is of. Complex elements count as pairs, so that
    // a tensor and its `view_as_real` have one entry.
    Geometry whole;
    Tensor tangent;
  };
  std::vector<Entry> entries;
};

namespace {

using Entry = Tangents::Entry;

// The thread's, from the first opened. Ops may see only some; see `Modes::dual_level`.
thread_local std::vector<std::unique_ptr<DualLevel>> open_levels;

Geometry RealGeometry(const TensorImpl& tensor) {
  return IsComplex(tensor.dtype()) ? tensor.geometry.Split(2) : tensor.geometry;
}

Tensor AsReal(const Tensor& tangent) {
  return IsComplex(tangent->dtype()) ? ApplyView(ir::kViewAsReal, {tangent}, {}) : tangent;
}

Entry* Find(const TensorImpl& tensor, const DualLevel& level) {
  if (tensor.is_number() || !tensor.storage->tangents) return nullptr;
  for (Entry& entry : tensor.storage->tangents->entries) {
    if (entry.level == &level && entry.key == tensor.tangent_key &&
        entry.tangent->dtype() == PartType(tensor.dtype())) {
      return &entry;
    }
  }
  return nullptr;
}

void Add(const Tensor& tensor, DualLevel& level, Geometry whole, Tensor tangent) {
  std::shared_ptr<Tangents>& tangents = tensor->storage->tangents;
  if (!tangents) tangents = std::make_shared<Tangents>();
  tangents->entries.push_back({&level, tensor->tangent_key, std::move(whole), std::move(tangent)});
  level.storages.push_back(tensor->storage);
}

// What the tensor's first tangent has to cover, so that all that share its key can find theirs.
Geometry WholeOf(const TensorImpl& tensor) {
  const bool is_view = tensor.base && tensor.base->storage == tensor.storage &&
                       tensor.base->tangent_key == tensor.tangent_key &&
                       PartType(tensor.base->dtype()) == PartType(tensor.dtype());
  Geometry root = RealGeometry(is_view ? *tensor.base : tensor);
  const Size count = tensor.storage->CountOf(PartType(tensor.dtype()));
  if (root.is_dense() && (tensor.tangent_key != 0 || root.count() == count)) return root;
  return Geometry::RowMajor({count});
}

// The part of a value of the whole that a view shows.
class Part {
 public:
  Part(Geometry whole, Geometry view) : order_(whole.order()) {
    view.offset = view.offset - std::exchange(whole.offset, 0);
    Require(view.offset >= 0 && view.offset + view.span() <= whole.count(), ErrorKind::kRuntime,
            "a view of sizes ", view.sizes, " reaches outside the tensor that has the tangent");
    window_ = FindWindow(whole, view);
  }

  ir::Value Read(ir::Value whole) const { return ir::View(Merged(whole), window_.map); }

  ir::Value Replace(ir::Value whole, ir::Value part) const {
    const ir::Value updated = ir::ViewUpdate(Merged(whole), part, window_.map);
    if (!window_.is_reshaped) return updated;
    Dims inverse(order_.size());
    for (size_t i = 0; i < order_.size(); ++i) inverse[order_[i]] = static_cast<int64_t>(i);
    return ir::Permute(ir::Reshape(updated, ir::Permute(whole, order_).shape()), inverse);
  }

 private:
  ir::Value Merged(ir::Value whole) const {
    if (!window_.is_reshaped) return whole;
    return ir::Reshape(ir::Permute(whole, order_), window_.whole.sizes);
  }

  Dims order_;
  Window window_;
};

void Store(const Tensor& tensor, DualLevel& level, const Tensor& tangent) {
  const Entry* known = Find(*tensor, level);
  Geometry whole = known != nullptr ? known->whole : WholeOf(*tensor);
  const Geometry shown = RealGeometry(*tensor);
  Tensor updated = AsReal(tangent);
  if (!shown.SameElements(whole)) {
    if (shown.count() == 0) return;
    const Override outer(CurrentModes().dual_level, level.outer);
    TensorBuilder builder;
    const ir::Value before = known != nullptr
                                 ? builder.Wrap(known->tangent)
                                 : ir::Full(builder, updated->type().With(whole.sizes), 0);
    updated = builder.Unwrap(Part(whole, shown).Replace(before, builder.Wrap(updated)));
  }
  // The ops above may have added entries.
  if (Entry* entry = Find(*tensor, level)) {
    entry->tangent = std::move(updated);
  } else {
    Add(tensor, level, std::move(whole), std::move(updated));
  }
}

// With no tangents, and ready to take some.
Tensor Rekeyed(Tensor tensor) {
  if (!tensor->geometry.is_dense()) {
    const Override no_tangents(CurrentModes().dual_level, nullptr);
    return Apply(ir::kClone, {tensor}).front();
  }
  DropTangents(*tensor);
  return tensor;
}

}  // namespace

void OpenDualLevel() {
  InstallLayer(Layer::kForwardAd, ForwardAdLayer);
  DualLevel*& innermost = CurrentModes().dual_level;
  innermost = open_levels.emplace_back(std::make_unique<DualLevel>(innermost)).get();
}

void CloseDualLevel() {
  Require(!open_levels.empty() && open_levels.back().get() == CurrentModes().dual_level,
          ErrorKind::kRuntime, "no level of forward AD is open that could be closed here");
  const std::unique_ptr<DualLevel> level = std::move(open_levels.back());
  open_levels.pop_back();
  CurrentModes().dual_level = level->outer;
  for (const std::weak_ptr<Storage>& weak : level->storages) {
    const std::shared_ptr<Storage> storage = weak.lock();
    if (!storage || !storage->tangents) continue;
    std::vector<Entry>& entries = storage->tangents->entries;
    std::erase_if(entries, [&](const Entry& entry) { return entry.level == level.get(); });
    if (entries.empty()) storage->tangents = nullptr;
  }
}

std::vector<DualLevel*> OpenDualLevels() {
  std::vector<DualLevel*> levels;
  for (DualLevel* level = CurrentModes().dual_level; level != nullptr; level = level->outer)
    levels.insert(levels.begin(), level);
  return levels;
}

bool HasTangent(const TensorImpl& tensor) {
  for (const DualLevel* level = CurrentModes().dual_level; level != nullptr; level = level->outer) {
    if (Find(tensor, *level) != nullptr) return true;
  }
  return false;
}

Tensor TangentOf(const Tensor& tensor, DualLevel& level) {
  const Entry* entry = Find(*tensor, level);
  if (entry == nullptr) return nullptr;
  const Override outer(CurrentModes().dual_level, level.outer);
  const Geometry shown = RealGeometry(*tensor);
  Tensor tangent = entry->tangent;
  if (!shown.SameElements(entry->whole)) {
    TensorBuilder builder;
    if (shown.count() == 0) return builder.Unwrap(ir::Full(builder, tensor->type(), 0));
    tangent = builder.Unwrap(Part(entry->whole, shown).Read(builder.Wrap(tangent)));
  }
  return IsComplex(tensor->dtype()) ? ApplyView(ir::kViewAsComplex, {tangent}, {}) : tangent;
}

void SetTangent(const Tensor& tensor, DualLevel& level, const Tensor& tangent) {
  Tape* tape = CurrentModes().tape;
  if (tape != nullptr && tape->InSpeculativeTrace() && tape->IsBeforeScope(*tensor->storage))
    tape->Break("it changes the tangent of a tensor from outside it; assign a new tensor instead");
  Store(tensor, level, tangent);
}

Tensor WithTangent(const Tensor& tensor, DualLevel& level, const Tensor& tangent) {
  Tensor view = View(tensor, ir::ViewMap::Identity(tensor->sizes()));
  if (view->geometry.MayOverlapItself()) view = Rekeyed(std::move(view));
  DropTangents(*view);
  for (DualLevel* each : OpenDualLevels()) {
    Tensor own = each == &level ? tangent : TangentOf(tensor, *each);
    if (own && own->storage == view->storage) own = Apply(ir::kClone, {own}).front();
    if (!own) continue;
    if (view->geometry.is_dense()) {
      Add(view, *each, RealGeometry(*view), AsReal(own));
    } else {
      Store(view, *each, own);
    }
  }
  return view;
}

Tensor WithTangentsOf(const Tensor& operand, Tensor result,
                      const std::function<Tensor(const Tensor&)>& function) {
  if (!HasTangent(*operand)) {
    DropTangents(*result);
    return result;
  }
  result = Rekeyed(std::move(result));
  for (DualLevel* level : OpenDualLevels()) {
    const Tensor tangent = TangentOf(operand, *level);
    if (!tangent) continue;
    const Override outer(CurrentModes().dual_level, level->outer);
    Add(result, *level, RealGeometry(*result), AsReal(function(tangent)));
  }
  return result;
}

}  // namespace lamina::frontend
