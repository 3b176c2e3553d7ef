#include "frontend/staging/loop.h"

#include <map>
#include <set>

#include "frontend/autograd/history.h"
#include "frontend/dispatch/choice_ops.h"
#include "frontend/dispatch/tensor_builder.h"
#include "frontend/staging/arms.h"
#include "ir/ops/creation.h"
#include "ir/ops/elementwise.h"

namespace lamina::frontend {
namespace {

constexpr int64_t kMostEarlier = 1 << 20;

Tensor Integer(int64_t value, Device device) {
  TensorBuilder builder;
  return builder.Unwrap(ir::Full(builder, {DType::kInt64, {}, device}, value));
}

Tensor Minus(const Tensor& tensor, int64_t amount) {
  return Apply(ir::kSub, {tensor, WrapNumber(amount, /*is_literal=*/true)}).front();
}

Tensor Copy(const Tensor& tensor) {
  const Override no_grad(CurrentModes().grad_enabled, false);
  return Apply(ir::kClone, {tensor}).front();
}

// Another object for the same view, which has no history.
Tensor AliasOf(const Tensor& view) {
  Tensor alias = Detach(view);
  alias->base = view->base;
  alias->epoch = view->epoch;
  alias->is_frozen_view = view->is_frozen_view;
  return alias;
}

// For two tensors on one storage.
bool MayOverlap(const TensorImpl& first, const TensorImpl& second) {
  const Geometry& a = first.geometry;
  const Geometry& b = second.geometry;
  return first.dtype() != second.dtype() ||
         (a.offset < b.offset + b.span() && b.offset < a.offset + a.span());
}

}  // namespace

// After the loop, a variable may hold a tensor from before it, or the same one as another variable.
// So each carries an integer that says which tensor it holds: a position among those from before,
// or a negative number for one that an iteration has made. For the view `table[i]`, the position is
// that of the table, plus `i` times `kMostEarlier`.
class Identities {
 public:
  Identities(Tape& tape, const Loop& loop)
      : tape_(tape), loop_(loop), sources_(loop.variables_.size()) {
    for (size_t i = 0; i < sources_.size(); ++i) {
      earlier_.push_back(loop.variables_[i].initial);
      sources_[i].tensors.insert(static_cast<int64_t>(i));
    }
  }

  const Tensors& earlier() const { return earlier_; }
  int64_t made_count() const { return std::ssize(made_); }

  // In the body: that of the next value of a variable.
  Tensor Next(size_t variable, const Tensor& value) {
    if (const std::optional<size_t> other = loop_.PositionOf(value)) {
      sources_[variable].variables.insert(*other);
      takers_[value].insert(variable);
      return loop_.variables_[*other].identity;
    }
    const Device device = loop_.clock_->device();
    if (tape_.IsBeforeLoop(*value->storage)) {
      RequireNoView(!IsCarried(*value->storage));
      const int64_t position = Position(earlier_, value);
      if (value->made_at > tape_.scope().first_storage_of_loop)
        NoteNewView(variable, value, position);
      sources_[variable].tensors.insert(position);
      return Integer(position, device);
    }
    const Choice* choice = tape_.choices().Find(*value);
    if (choice != nullptr && !choice->dim) {
      Tensors identities;
      // Where there is no option, the copy itself is the tensor, for all variables that hold it.
      for (const Tensor& option : choice->options)
        identities.push_back(option ? Next(variable, option) : Made(variable, value));
      return Pick(choice->selector, identities);
    }
    if (const Tensor table = choice != nullptr ? choice->options.front() : nullptr;
        table && tape_.IsBeforeLoop(*table->storage) && !IsCarried(*table->storage)) {
      const int64_t position = std::ssize(earlier_);
      earlier_.push_back(Detach(table));
      table_dims_[position] = choice->dim.value_or(0);
      NoteNewView(variable, value, position);
      sources_[variable].tensors.insert(position);
      TensorBuilder builder;
      return builder.Unwrap((builder.Wrap(MoveTo(choice->selector, device)) * kMostEarlier) +
                            position);
    }
    RequireNoView(!value->storage->users && !OverlapsMade(value));
    RequirePlain(*value);
    return Made(variable, value);
  }

  // After the loop: makes each variable's tensor a choice among those that it may be.
  void AddChoices() {
    CloseSources();
    RequireUnsharedViews();
    for (size_t i = 0; i < sources_.size(); ++i) {
      TensorBuilder builder;
      const Loop::Variable& variable = loop_.variables_[i];
      const ir::Value identity = builder.Wrap(variable.identity);
      Tensors options(earlier_.size());
      for (const int64_t source : sources_[i].tensors) {
        if (source < 0) continue;
        options[source] = earlier_[source];
        if (const auto dim = table_dims_.find(source); dim != table_dims_.end()) {
          const Tensor row = builder.Unwrap(ir::Quotient(identity, kMostEarlier));
          options[source] =
              ChoosePosition(options[source], dim->second, MoveTo(row, options[source]->device()));
        } else if (new_views_.contains(source)) {
          options[source] = AliasOf(options[source]);
        }
      }
      options.emplace_back();
      ir::Value selector = ir::Where(identity < 0, std::ssize(earlier_), identity % kMostEarlier);
      for (size_t j = 0; j < i; ++j) {
        if (!MayShareMade(i, j)) continue;
        const ir::Value is_same = ir::Eq(identity, builder.Wrap(loop_.variables_[j].identity));
        selector = ir::Where(is_same & (identity < 0), std::ssize(options), selector);
        options.push_back(loop_.variables_[j].tensor);
      }
      tape_.choices().Add(variable.tensor, builder.Unwrap(selector), std::move(options));
    }
  }

 private:
  // What a variable may get its tensor from.
  struct Sources {
    std::set<int64_t> tensors;  // Positions in `earlier_`, and in `made_` from -1 downwards.
    std::set<size_t> variables;
  };

  static int64_t Position(Tensors& list, const Tensor& tensor) {
    const int64_t position = std::ranges::find(list, tensor) - list.begin();
    if (position == std::ssize(list)) list.push_back(tensor);
    return position;
  }

  Tensor Made(size_t variable, const Tensor& value) {
    const int64_t position = Position(made_, value);
    sources_[variable].tensors.insert(-1 - position);
    return Minus(loop_.clock_, position);
  }

  void NoteNewView(size_t variable, const Tensor& view, int64_t position) {
    RequirePlain(*view);
    new_views_.insert(position);
    takers_[view].insert(variable);
  }

  // Each iteration makes a view anew, and identities do not say which did. So no two variables may
  // come to hold that of one iteration.
  void RequireUnsharedViews() const {
    const auto is_new_view = [&](int64_t source) { return new_views_.contains(source); };
    for (const auto& [tensor, variables] : takers_) {
      const std::optional<size_t> carrier = loop_.PositionOf(tensor);
      RequireNoView(variables.size() < 2 ||
                    (carrier && std::ranges::none_of(sources_[*carrier].tensors, is_new_view)));
    }
  }

  void RequirePlain(const TensorImpl& tensor) const {
    if (GetHost().HasOwnState(tensor))
      tape_.Break("an iteration hands on a new parameter, or a new tensor with attributes");
  }

  bool IsCarried(const Storage& storage) const {
    return std::ranges::any_of(loop_.variables_, [&](const Loop::Variable& each) {
      return each.tensor->storage.get() == &storage;
    });
  }

  bool OverlapsMade(const Tensor& value) const {
    return std::ranges::any_of(made_, [&](const Tensor& other) {
      return other != value && other->storage == value->storage && MayOverlap(*other, *value);
    });
  }

  void RequireNoView(bool holds) const {
    if (!holds) tape_.Break("an iteration hands a view of another tensor on to the next; clone it");
  }

  void CloseSources() {
    for (size_t round = 0; round < sources_.size(); ++round) {
      for (Sources& sources : sources_) {
        for (const size_t other : sources.variables)
          sources.tensors.merge(std::set(sources_[other].tensors));
      }
    }
  }

  bool MayShareMade(size_t i, size_t j) const {
    return std::ranges::any_of(sources_[i].tensors, [&](int64_t source) {
      return source < 0 && sources_[j].tensors.contains(source);
    });
  }

  Tape& tape_;
  const Loop& loop_;
  Tensors earlier_;
  std::map<int64_t, int64_t> table_dims_;  // For those of `earlier_` that are indexed.
  std::set<int64_t> new_views_;            // Those of `earlier_` whose memory alone is from before.
  std::map<Tensor, std::set<size_t>> takers_;  // Of those views, and of the variables' tensors.
  Tensors made_;
  std::vector<Sources> sources_;
};

Loop::Loop(Tape& tape, const Tensor& flag) : clock_(Integer(-1, flag->device())) {
  const Tensor within = WithinPredicate(tape, flag);
  const PredicateScope always(tape, nullptr);
  condition_ = Copy(within);
}

std::optional<size_t> Loop::PositionOf(const Tensor& tensor) const {
  const auto found = std::ranges::find(variables_, tensor, &Variable::tensor);
  return found == variables_.end() ? std::nullopt
                                   : std::optional<size_t>(found - variables_.begin());
}

Tensor Loop::Carry(Tape& tape, const Tensor& initial) {
  if (PositionOf(initial)) return initial;
  if (RequiresGrad(initial)) {
    tape.Break(
        "a gradient would have to flow through a number of iterations that is not known; "
        "use a `for` loop over a fixed range");
  }
  const int64_t position = std::ssize(variables_);
  const Tensor tensor = Copy(initial);
  tensor->storage->is_carried = true;
  return variables_.emplace_back(tensor, initial, Integer(position, clock_->device())).tensor;
}

bool Loop::Record(Tape& tape, const std::function<Iteration()>& body) {
  if (CurrentModes().batch_level != nullptr || CurrentModes().dual_level != nullptr)
    tape.Break("vmap and jvp need to know the number of iterations; use a `for` loop over a range");
  Tensors state = {condition_, clock_};
  for (const Variable& variable : variables_)
    state.insert(state.end(), {variable.tensor, variable.identity});
  state.insert(state.end(), written_.begin(), written_.end());

  const Tape::Mark before = tape.Now();
  const Recording::Mark start = tape.recording_.StartLoop(state, CurrentLine());
  Identities identities(tape, *this);
  {
    const Tape::Mark inside = tape.Now();
    const Override scope(tape.scope(), {nullptr, inside.first_storage, inside.first_storage});
    Iteration iteration;
    RunArm(tape, [&] { iteration = body(); });
    const bool has_all_writes = !LearnWrites(tape, inside);
    if (!has_all_writes || !std::ranges::all_of(iteration.changes, [&](const auto& change) {
          return PositionOf(change.first).has_value();
        })) {
      tape.Rewind(before);
      return false;
    }

    Tensors next = state;
    next[0] = iteration.condition;
    for (const auto& [tensor, value] : iteration.changes) {
      const size_t position = PositionOf(tensor).value_or(0);
      next[2 + (2 * position)] = value;
      next[3 + (2 * position)] = identities.Next(position, value);
    }
    next[1] = Minus(clock_, identities.made_count());
    for (const Tensor& tensor : identities.earlier()) {
      if (std::ranges::find(written_, tensor->storage, &TensorImpl::storage) != written_.end())
        tape.Break("it writes in place to a tensor that it also assigns to a variable");
    }
    Require(std::ranges::equal(state, next, {}, &TensorImpl::type, &TensorImpl::type),
            ErrorKind::kRuntime, "an iteration must keep the type of all that the loop carries");
    tape.recording_.EndLoop(start, state, next);
  }
  RequireNoPartialWrites(tape, before);
  if (tape.scope().first_storage_of_loop == 0) {
    // A signal's handler may end the loop with an exception.
    tape.NoteFallibleOp(before.recording.ops);
    if (tape.scope().predicate) tape.WatchFallibleOpsFrom(before.recording.ops);
  }
  tape.choices().ForgetSince(before.first_storage);
  identities.AddChoices();
  return true;
}

// Whether the body has written a tensor from before it that is not yet carried.
bool Loop::LearnWrites(Tape& tape, const Tape::Mark& start) {
  const size_t known = written_.size();
  for (const Tensor& tensor : tape.recording_.WrittenSince(start.recording)) {
    if (!tape.IsBeforeLoop(*tensor->storage)) continue;
    if (std::ranges::any_of(variables_, [&](const Variable& variable) {
          return variable.tensor->storage == tensor->storage;
        })) {
      tape.Break("it both assigns to a variable and writes to its tensor in place");
    }
    if (std::ranges::find(written_, tensor->storage, &TensorImpl::storage) == written_.end())
      written_.push_back(tensor);
  }
  return written_.size() > known;
}

// A loop fails as a whole, so its earlier iterations must leave nothing that the caller could see.
void Loop::RequireNoPartialWrites(Tape& tape, const Tape::Mark& start) const {
  const auto is_callers = [&](const Tensor& tensor) {
    return tensor->storage->serial() < tape.first_storage_;
  };
  if (tape.latest_fallible_op() != start.fallible_ops.latest && !tape.only_records_ &&
      std::ranges::any_of(written_, is_callers)) {
    tape.Break(
        "it writes to a tensor from outside the call, and has an op that can raise; "
        "work on a clone, and copy that back");
  }
}

}  // namespace lamina::frontend
