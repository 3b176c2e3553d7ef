#include "frontend/map/row_gradient.h"

#include "frontend/capture/tape.h"
#include "frontend/dispatch/dispatch.h"
#include "ir/ops/views.h"

namespace lamina::frontend {

void RowGradient::Become(State state) {
  Tape* tape = CurrentModes().tape;
  if (tape != nullptr && tape->InSpeculativeTrace())
    tape->Break("it changes the gradient of a MapTensor, whose keys cannot depend on the path");
  if (tape != nullptr && tape->MayRollBack()) {
    tape->OnRollback(
        {[current = state_, other = *state_]() mutable { std::swap(*current, other); }});
  }
  *state_ = std::move(state);
}

void RowGradient::Add(KeyedRows part) {
  State state = {state_->parts};
  state.parts.push_back(std::move(part));
  Become(std::move(state));
}

void RowGradient::Clear() { Become({}); }

KeyedRows RowGradient::Coalesced(SlotTable& table) {
  Require(!empty(), ErrorKind::kRuntime, "the MapTensor has no gradient");
  const std::vector<KeyedRows> parts = state_->parts;
  if (state_->is_coalesced && parts.front().epoch == table.epoch() &&
      parts.front().slots->device() == table.device()) {
    return parts.front();
  }
  const auto joined = [&](const auto& field) {
    Tensors pieces;
    for (const KeyedRows& part : parts)
      pieces.push_back(MoveTo(std::invoke(field, part), table.device()));
    return pieces.size() == 1 ? pieces.front() : Apply(ir::kCat, pieces, {0}).front();
  };
  const auto current_slots = [&](const KeyedRows& part) {
    return part.epoch == table.epoch() ? part.slots : table.Find(part.keys);
  };
  const Override no_grad(CurrentModes().grad_enabled, false);
  const Tensors sum = Apply(ir::kMapCoalesce, {joined(&KeyedRows::rows), joined(current_slots),
                                               joined(&KeyedRows::keys)});
  KeyedRows whole = {sum[0], sum[1], sum[2], table.epoch()};
  Become({{whole}, /*is_coalesced=*/true});
  return whole;
}

}  // namespace lamina::frontend
