#include "frontend/map/map_tensor.h"

#include "frontend/autograd/history.h"
#include "frontend/capture/host_access.h"
#include "frontend/dispatch/dispatch.h"
#include "frontend/dispatch/views.h"
#include "frontend/indexing/indexing.h"
#include "frontend/modes.h"
#include "ir/ops/elementwise.h"

namespace lamina::frontend {
namespace {

using ir::MapEvent;

// A copy, since the gradient keeps it while the user may reuse their tensor.
Tensor Flattened(const Tensor& keys) {
  Require(IsInteger(keys->dtype()), ErrorKind::kIndex,
          "the keys of a MapTensor must be integers, but got ", keys->type());
  return Apply(ir::kCast, {Reshape(keys, {keys->geometry.count()})}, {DType::kInt64}).front();
}

// The shape of a row of `column` for each position in `shape`.
Shape WithRows(Shape shape, const Column& column) {
  shape.append(column.rows->sizes().begin() + 1, column.rows->sizes().end());
  return shape;
}

Tensor CastTo(const Tensor& tensor, DType dtype) {
  return tensor->dtype() == dtype ? tensor : Apply(ir::kCast, {tensor}, {dtype}).front();
}

}  // namespace

// Hands the gradient of the rows to the map. The anchor gets none: its edge only tells the engine
// when the node has to run.
class MapTensor::LookupNode : public Node {
 public:
  LookupNode(const Tensor& anchor, std::weak_ptr<MapTensor> map, KeyedRows place)
      : Node({GradientEdge(anchor)}), map_(std::move(map)), place_(std::move(place)) {}

  std::string name() const override { return "MapLookupBackward"; }

  Tensors Backward(Tensors grads, const NeedsGrad& /*needs*/) override {
    const std::shared_ptr<MapTensor> map = map_.lock();
    if (map == nullptr) return {};
    KeyedRows part = place_;
    // A copy, since the gradient may be a tensor of the user's.
    part.rows = Apply(ir::kClone, {Detach(grads.front())}).front();
    map->gradient_.Add(std::move(part));
    return {};
  }

 private:
  std::weak_ptr<MapTensor> map_;
  KeyedRows place_;
};

MapTensor::MapTensor(Initializer initializer)
    : initializer_(std::move(initializer)),
      table_(initializer_.mean->device()),
      values_(table_.AddColumn(Evaluate(initializer_.mean->sizes()), initializer_.mean->dtype())) {
  initializer_.mean = Detach(initializer_.mean);
}

void MapTensor::Convert(DType dtype, Device device) {
  table_.MoveTo(device);
  values_->rows = CastTo(values_->rows, dtype);
  initializer_.mean = CastTo(MoveTo(initializer_.mean, device), dtype);
}

Tensor MapTensor::Rows(const Tensor& stored, const Tensor& slots, const Tensor& keys) const {
  Tensors operands = {stored, table_.flags().Take(slots), MoveTo(keys, table_.device()),
                      initializer_.mean};
  if (initializer_.std != 0) {
    operands.insert(operands.end(), {WrapNumber(initializer_.std), WrapNumber(initializer_.seed)});
  }
  return Apply(ir::kMapRows, std::move(operands)).front();
}

Tensor MapTensor::Present(const Tensor& slots) const {
  return Apply(ir::kMapPresent, {table_.flags().rows, slots}).front();
}

Tensor MapTensor::Assigned(const Column& column, const Tensor& keys, const Tensor& rows) const {
  if (rows->is_number()) return rows;
  const Shape shape = WithRows(keys->sizes(), column);
  Require(ir::BroadcastsTo(ToShape(rows->sizes()), ToShape(shape)), ErrorKind::kRuntime,
          "keys of shape ", keys->sizes(), " take rows of shape ", shape, ", but got ",
          rows->sizes());
  Tensor given = MoveTo(Detach(rows), table_.device());
  if (const DType dtype = column.rows->dtype(); given->dtype() != dtype)
    given = Apply(ir::kCast, {given}, {dtype}).front();
  return Reshape(Expand(given, shape), WithRows({keys->geometry.count()}, column));
}

Tensor MapTensor::Get(const Tensor& keys, bool insert, const Tensor& anchor) {
  const Tensor flat = Flattened(keys);
  const Tensor slots = insert ? table_.Reserve(flat) : Present(table_.Find(flat));
  const Tensor rows = Rows(GetItem(values_->rows, {slots}), slots, flat);
  if (insert) table_.Mark(slots, MapEvent::kInsert);
  if (anchor && CurrentModes().grad_enabled && RequiresGrad(anchor) &&
      IsFloatOrComplex(rows->dtype())) {
    SetHistory(rows, std::make_shared<LookupNode>(anchor, weak_from_this(),
                                                  KeyedRows{nullptr, slots, flat, table_.epoch()}));
  }
  return Reshape(rows, WithRows(keys->sizes(), *values_));
}

void MapTensor::Set(const Tensor& keys, const Tensor& rows) {
  const Tensor flat = Flattened(keys);
  const Tensor assigned = Assigned(*values_, keys, rows);
  const Tensor slots = table_.Reserve(flat);
  SetItem(Tensor(values_->rows), {slots}, assigned);
  table_.Mark(slots, MapEvent::kStore);
}

void MapTensor::Erase(const Tensor& keys) {
  const Tensor slots = table_.Find(Flattened(keys));
  table_.Mark(slots, MapEvent::kErase);
  for (const std::shared_ptr<Column>& column : table_.Columns()) {
    const bool is_state = column != values_ && column.get() != &table_.flags();
    if (is_state) column->Put(slots, WrapNumber(0, /*is_literal=*/true));
  }
}

Tensor MapTensor::Contains(const Tensor& keys) {
  const Tensor slots = Present(table_.Find(Flattened(keys)));
  return Reshape(Apply(ir::kNe, {slots, WrapNumber(runtime::kNoSlot)}).front(), keys->sizes());
}

Tensor MapTensor::Keys(Selection selection) const {
  using ir::map_flags::kChanged;
  using ir::map_flags::kPresent;
  const int64_t mask = selection == Selection::kPresent ? kPresent : kPresent | kChanged;
  const std::vector<int64_t> keys =
      table_.KeysWith(mask, selection == Selection::kErased ? kChanged : mask);
  return CopyFromHost(keys.data(), DType::kInt64, {std::ssize(keys)}, DType::kInt64, Device{});
}

void MapTensor::AddGradient(const Tensor& keys, const Tensor& rows) {
  const Tensor flat = Flattened(keys);
  const Tensor gradient = CastTo(Assigned(*values_, keys, rows), values_->rows->dtype());
  const Tensor slots = table_.Reserve(flat);
  table_.Mark(slots, MapEvent::kInsert);
  gradient_.Add({Apply(ir::kClone, {gradient}).front(), slots, flat, table_.epoch()});
}

std::shared_ptr<Column> MapTensor::AddState(const Dims& row_shape, DType dtype) {
  return table_.AddColumn(row_shape, dtype);
}

Tensor MapTensor::GetState(const Column& state, const Tensor& keys) {
  return Reshape(state.Take(table_.Find(Flattened(keys))), WithRows(keys->sizes(), state));
}

void MapTensor::SetState(const Column& state, const Tensor& keys, const Tensor& rows) {
  const Tensor assigned = Assigned(state, keys, rows);
  const Tensor slots = table_.Reserve(Flattened(keys));
  state.Put(slots, assigned);
  table_.Mark(slots, MapEvent::kInsert);
}

void MapTensor::Update(const std::vector<std::shared_ptr<Column>>& states, const Step& step) {
  const KeyedRows gradient = Gradient();
  // A key that has been erased since the lookup stays erased.
  const Tensor slots = Present(gradient.slots);
  const Tensor rows = Rows(values_->Take(slots), slots, gradient.keys);
  Tensors state_rows;
  for (const auto& state : states) state_rows.push_back(state->Take(slots));
  step(rows, gradient.rows, state_rows);
  values_->Put(slots, Detach(rows));
  for (size_t i = 0; i < states.size(); ++i) states[i]->Put(slots, Detach(state_rows[i]));
  table_.Mark(slots, MapEvent::kStore);
}

}  // namespace lamina::frontend
