#include "frontend/capture/choices.h"

#include <ranges>

#include "frontend/capture/host_access.h"
#include "frontend/capture/tape.h"
#include "frontend/capture/window.h"

namespace lamina::frontend {
namespace {

Geometry AtPosition(Geometry geometry, int64_t dim, int64_t position) {
  geometry.offset += position * geometry.strides[dim];
  geometry.sizes.erase(geometry.sizes.begin() + dim);
  geometry.strides.erase(geometry.strides.begin() + dim);
  return geometry;
}

Geometry GeometryOf(const Choice& choice, const Tensor& option, int64_t selector = 0) {
  return choice.dim ? AtPosition(option->geometry, *choice.dim, selector) : option->geometry;
}

bool HasSameStrides(const Choice& choice, const Tensor& option) {
  Geometry geometry = GeometryOf(choice, option);
  geometry.offset = 0;
  return geometry.SameElements(choice.geometry);
}

// Whether the choice holds the only way to the option's memory. Autograd only reads it.
bool IsUnseen(const Tensor& option) {
  const int holders = option->base ? 2 : 1;
  return option.use_count() == 1 && option->base.use_count() <= 1 && !option->wants_grad &&
         option->storage.use_count() - option->storage->saved_count == holders &&
         !option->storage->users && !option->storage->IsShared();
}

// Gives a view of the copy the same elements of `option`, which lie at `target`.
void Move(const Choice& choice, const Tensor& view, const Tensor& option, const Geometry& target) {
  if (view->geometry.count() == 0) return;
  if (view->geometry.SameElements(choice.geometry)) {
    view->geometry = target;
  } else if (HasSameStrides(choice, option)) {
    view->geometry.offset += target.offset;
  } else {
    const Window window = FindWindow(choice.geometry, view->geometry);
    if (window.is_reshaped) return;
    view->geometry = target.View(window.map);
  }
  view->storage = option->storage;
  if (!view->base && view != choice.tensor.lock()) return;  // It was detached.
  view->base = option->base ? option->base : option;
  view->epoch = view->base->epoch;
  view->tangent_key = option->tangent_key;
  view->hides_writes |= option->hides_writes;
  view->is_frozen_view = option->is_frozen_view || (RequiresGrad(option) && !view->history.node);
}

}  // namespace

void Choices::Add(const Tensor& copy, Tensor selector, Tensors options,
                  std::optional<int64_t> dim) {
  const Choice& choice = *choices_.emplace_back(std::make_shared<Choice>(
      std::move(selector), std::move(options), dim, CurrentModes().tape->scope().predicate, copy,
      copy->storage, copy->dtype(), copy->geometry));
  const bool have_true_strides = std::ranges::all_of(choice.options, [&](const Tensor& option) {
    const Storage::Users* users = option ? option->storage->users.get() : nullptr;
    return !option || (HasSameStrides(choice, option) && (!users || users->have_true_strides));
  });
  const bool may_be_frozen = std::ranges::any_of(choice.options, [&](const Tensor& option) {
    return option && (option->is_frozen_view || option->storage->may_be_frozen() ||
                      (RequiresGrad(option) && !copy->history.node));
  });
  copy->storage->users = std::make_unique<Storage::Users>(
      std::vector<std::weak_ptr<TensorImpl>>{copy}, have_true_strides, may_be_frozen);
  copy->storage->is_carried = false;
  hide_identities_ |= !dim;
}

const Choice* Choices::Find(const TensorImpl& tensor) const {
  if (!tensor.storage->users) return nullptr;
  for (const std::shared_ptr<Choice>& choice : choices_ | std::views::reverse) {
    if (choice->tensor.lock().get() == &tensor) return choice.get();
  }
  return nullptr;
}

std::vector<std::shared_ptr<Choice>> Choices::Involving(const Storage& storage) const {
  const auto is_there = [&](const Tensor& option) {
    return option && option->storage.get() == &storage;
  };
  std::vector<std::shared_ptr<Choice>> found;
  for (const std::shared_ptr<Choice>& choice : choices_) {
    if (choice->is_copying) continue;
    if ((storage.users && choice->storage.lock().get() == &storage) ||
        std::ranges::any_of(choice->options, is_there)) {
      found.push_back(choice);
    }
  }
  return found;
}

bool Choices::Involve(const Storage& storage) const { return !Involving(storage).empty(); }

bool Choices::CanRepeatWrite(const Storage& storage) const {
  // Each write would cost an op for each choice.
  constexpr size_t kMostStorages = 24;
  std::vector<const Storage*> reached = {&storage};
  const auto reach = [&](const Storage* other) {
    if (other != nullptr && std::ranges::find(reached, other) == reached.end())
      reached.push_back(other);
  };
  for (size_t i = 0; i < reached.size(); ++i) {
    if (i == kMostStorages || reached[i]->IsShared() || (i > 0 && reached[i]->saved_count > 0))
      return false;
    for (const std::shared_ptr<Choice>& choice : Involving(*reached[i])) {
      const std::shared_ptr<Storage> copy = choice->storage.lock();
      reach(copy.get());
      for (const Tensor& option : choice->options) {
        if (!option || copy.get() != reached[i]) continue;
        if (option->geometry.MayOverlapItself()) return false;
        reach(option->storage.get());
      }
    }
  }
  return true;
}

void Choices::RepeatWrite(const Storage& storage, CopyAcross copy_across) {
  const Override repeating(is_repeating_, true);
  const Override no_grad(CurrentModes().grad_enabled, false);
  for (const std::shared_ptr<Choice>& choice : Involving(storage)) {
    const Override copying(choice->is_copying, true);
    const std::shared_ptr<Storage> own = choice->storage.lock();
    for (size_t k = 0; own && k < choice->options.size(); ++k) {
      const Tensor& option = choice->options[k];
      if (option && (own.get() == &storage || option->storage.get() == &storage))
        copy_across(*choice, k, MakeTensor(own, choice->dtype, choice->geometry),
                    own.get() == &storage);
    }
  }
}

void Choices::Prune() {
  // Backwards, since a choice may be all that holds an earlier one.
  for (std::shared_ptr<Choice>& choice : choices_ | std::views::reverse) {
    if (choice->is_copying) continue;
    const std::shared_ptr<Storage> storage = choice->storage.lock();
    if (storage)
      std::erase_if(storage->users->tensors, std::mem_fn(&std::weak_ptr<TensorImpl>::expired));
    for (Tensor& option : choice->options) {
      if (option && IsUnseen(option) && HasSameStrides(*choice, option)) option = nullptr;
    }
    if (storage && (!storage->users->tensors.empty() || storage->saved_count > 0) &&
        std::ranges::any_of(choice->options,
                            [](const Tensor& option) { return option != nullptr; })) {
      continue;
    }
    if (storage) storage->users = nullptr;
    choice = nullptr;
  }
  // What has gone may have been all that kept an option of a later choice in sight.
  if (std::erase(choices_, nullptr) > 0) return Prune();
  hide_identities_ = std::ranges::any_of(choices_, [](const std::shared_ptr<Choice>& choice) {
    return !choice->dim && !choice->tensor.expired();
  });
}

void Choices::ForgetSince(int64_t first_storage) {
  std::erase_if(choices_, [&](const std::shared_ptr<Choice>& choice) {
    const std::shared_ptr<Storage> storage = choice->storage.lock();
    if (storage && storage->serial() < first_storage) return false;
    if (storage) storage->users = nullptr;
    return true;
  });
}

void Choices::Resolve() {
  hide_identities_ = false;
  for (const std::shared_ptr<Choice>& choice : std::exchange(choices_, {})) {
    const std::shared_ptr<Storage> storage = choice->storage.lock();
    if (!storage) continue;
    const std::unique_ptr<Storage::Users> users = std::move(storage->users);
    if (!choice->selector->storage->has_memory()) continue;
    // In an arm that has not run, the selector is anything.
    const int64_t selector = Item(choice->selector).ToInt();
    const Size count =
        choice->dim ? choice->options.front()->sizes()[*choice->dim] : std::ssize(choice->options);
    if (selector < 0 || selector >= count) continue;
    const Tensor& option = choice->options[choice->dim ? 0 : selector];
    if (!option) continue;
    if (storage->saved_count > 0)
      storage->original =
          std::make_unique<Storage::Original>(option->storage, option->storage->version);
    for (const std::weak_ptr<TensorImpl>& user : users->tensors) {
      const Tensor view = user.lock();
      if (view && view->storage == storage)
        Move(*choice, view, option, GeometryOf(*choice, option, selector));
    }
    if (const Tensor tensor = choice->tensor.lock(); tensor && !choice->dim)
      tensor->stands_for = option;
  }
}

bool IsUndecided(const TensorImpl& tensor) {
  Tape* tape = CurrentModes().tape;
  if (tape == nullptr || tensor.is_number()) return false;
  if (tensor.storage->is_carried) return tape->InSpeculativeTrace() && !tensor.base;
  const Choice* choice = tape->choices().Find(tensor);
  return choice != nullptr && !choice->dim;
}

Tensor Chosen(Tensor tensor) {
  if (Tape* tape = CurrentModes().tape; tape != nullptr && tensor->storage->users) {
    tape->choices().Prune();
    if (const Choice* choice = tape->choices().Find(*tensor); choice != nullptr && !choice->dim)
      tape->Break("it matters which tensor a condition or an index has chosen");
  }
  while (tensor->stands_for) tensor = Tensor(tensor->stands_for);
  return tensor;
}

void MaterializeMemory(const TensorImpl& tensor) {
  Tape* tape = CurrentModes().tape;
  if (tape == nullptr || !tensor.storage->users) return;
  tape->choices().Prune();
  if (tensor.storage->users) {
    tape->Break(
        "it needs the memory of a tensor that a condition or an index has chosen; "
        "clone the tensor first");
  }
}

void MaterializeStrides(const TensorImpl& tensor) {
  Tape* tape = CurrentModes().tape;
  if (tape != nullptr && tensor.storage->users && !tensor.storage->users->have_true_strides) {
    tape->Break(
        "it needs the strides of a tensor that a condition or an index has chosen; "
        "clone the tensor first");
  }
}

}  // namespace lamina::frontend
