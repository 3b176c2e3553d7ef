#include "frontend/map/slot_table.h"

#include <array>

#include "frontend/capture/host_access.h"
#include "frontend/capture/tape.h"
#include "frontend/dispatch/dispatch.h"
#include "frontend/dispatch/tensor_builder.h"
#include "frontend/indexing/indexing.h"
#include "ir/ops/creation.h"

namespace lamina::frontend {
namespace {

constexpr int64_t kLeastCapacity = 64;

// The operand of `map_slots`. It keeps the index alive for as long as a tape may run the op.
struct Request : ForeignMemory {
  Request(std::shared_ptr<runtime::KeyIndex> owner, int64_t capacity)
      : index(std::move(owner)), words{index->id(), capacity} {}
  bool IsReachable() const override { return false; }

  std::shared_ptr<runtime::KeyIndex> index;
  std::array<int64_t, 2> words;
};

// The margin makes the cost of growing constant for each key.
int64_t CapacityFor(int64_t slots) { return std::max(kLeastCapacity, slots + (slots / 2)); }

Tensor FirstRows(const Tensor& rows, int64_t count) {
  return GetItem(rows, {ir::Range{0, count, std::nullopt}});
}

}  // namespace

Tensor Column::Take(const Tensor& slots) const {
  return Apply(ir::kMapTake, {rows, slots}).front();
}

void Column::Put(const Tensor& slots, const Tensor& values) const {
  const Tensor target = rows;
  Apply(ir::kMapPut, {target, slots, values}, {}, target);
}

SlotTable::SlotTable(Device device)
    : flags_(std::make_shared<Column>(
          AllocateZeros(DType::kUInt8, Geometry::RowMajor({kLeastCapacity}), device))),
      columns_{flags_} {}

std::shared_ptr<Column> SlotTable::AddColumn(const Dims& row_shape, DType dtype) {
  Require(std::ranges::all_of(row_shape, [](int64_t size) { return size > 0; }), ErrorKind::kValue,
          "the rows of a MapTensor must have positive sizes, but got ", row_shape);
  Dims sizes = row_shape;
  sizes.insert(sizes.begin(), capacity());
  auto column =
      std::make_shared<Column>(AllocateZeros(dtype, Geometry::RowMajor(ToShape(sizes)), device()));
  std::erase_if(columns_, [](const auto& other) { return other.expired(); });
  columns_.push_back(column);
  return column;
}

std::vector<std::shared_ptr<Column>> SlotTable::Columns() const {
  std::vector<std::shared_ptr<Column>> alive;
  for (const auto& column : columns_) {
    if (!column.expired()) alive.push_back(column.lock());
  }
  return alive;
}

void SlotTable::MoveTo(Device device) {
  const auto columns = Columns();
  Tensors moved;  // All first, in case the device runs out of memory.
  for (const auto& column : columns) moved.push_back(frontend::MoveTo(column->rows, device));
  for (size_t i = 0; i < columns.size(); ++i) columns[i]->rows = moved[i];
}

Tensor SlotTable::Find(const Tensor& keys) { return Slots(keys, /*reserve=*/false); }

Tensor SlotTable::Reserve(const Tensor& keys) { return Slots(keys, /*reserve=*/true); }

Tensor SlotTable::Slots(const Tensor& keys, bool reserve) {
  if (Tape* tape = CurrentModes().tape; tape != nullptr && tape->InSpeculativeTrace())
    tape->Break("it uses a MapTensor, whose keys cannot depend on the path");
  if (!HasPendingLookups()) promised_before_ = std::exchange(promised_, 0);
  // Each graph would write back flags and rows that lack what the other has done.
  const bool is_contended = HasPendingLookups() && last_requester_ != std::this_thread::get_id();
  Require(!is_contended || (!reserve && promised_ == 0), ErrorKind::kRuntime,
          "a compiled call on another thread is using this MapTensor; threads can share one only "
          "if they insert no keys, or take turns");
  last_requester_ = std::this_thread::get_id();
  if (reserve) MakeRoom(keys->geometry.count().value());
  auto request = std::make_unique<Request>(index_, capacity());
  void* words = request->words.data();
  const Tensors operands = {
      Borrow(DType::kInt64, Geometry::RowMajor({2}), Device{}, words, std::move(request)),
      frontend::MoveTo(keys, Device{})};
  const Tensor slots = Apply(ir::kMapSlots, operands, {reserve}).front();
  last_request_ = operands.front()->storage;
  return frontend::MoveTo(slots, device());
}

// Only a tape keeps a request alive.
bool SlotTable::HasPendingLookups() const { return !last_request_.expired(); }

bool SlotTable::HasPendingWrites() const {
  const Tape* tape = CurrentModes().tape;
  return tape != nullptr && std::ranges::any_of(Columns(), [&](const auto& column) {
           return tape->Writes(*column->rows->storage);
         });
}

void SlotTable::MakeRoom(int64_t key_count) {
  if (HasPendingLookups() || HasPendingWrites()) {
    const int64_t needed = index_->extent() + promised_ + key_count;
    if (needed > capacity()) Resize(CapacityFor(needed), nullptr);
  } else {
    // A compiled call is likely to ask for as much as the last one. Growing now keeps that out of
    // its graph.
    const bool is_compiled = CurrentModes().tape != nullptr;
    const int64_t expected = std::max(key_count, is_compiled ? promised_before_ : 0);
    if (index_->extent() + expected > capacity()) Compact(expected);
  }
  promised_ += key_count;
}

void SlotTable::Compact(int64_t key_count) {
  const Override at_once(CurrentModes().tape, nullptr);
  std::vector<int64_t> kept = SlotsWhere([](int64_t flags) { return flags != 0; });
  std::vector<int64_t> keys = index_->KeysAt(kept);
  kept.insert(kept.begin(), runtime::kNoSlot);
  // A new capacity can cost a compilation, so it shrinks only by much.
  const int64_t wanted = CapacityFor(std::ssize(kept) + key_count);
  const int64_t new_capacity =
      wanted <= capacity() && capacity() < 4 * wanted ? capacity() : wanted;
  if (std::ssize(kept) == index_->extent()) {
    return Resize(new_capacity, nullptr);
  }
  std::shared_ptr<runtime::KeyIndex> index = runtime::KeyIndex::Create();
  index->Reserve(keys, new_capacity);
  Resize(new_capacity,
         CopyFromHost(kept.data(), DType::kInt64, {std::ssize(kept)}, DType::kInt64, device()));
  index_ = std::move(index);
  ++epoch_;
}

void SlotTable::Resize(int64_t new_capacity, const Tensor& kept) {
  const auto columns = Columns();
  const int64_t count = kept ? kept->geometry.count().value() : std::min(capacity(), new_capacity);
  Tensors others;  // The new rows, and once they are in place the old ones.
  for (const auto& column : columns) {
    ir::TensorType type = column->rows->type();
    type.shape[0] = new_capacity;
    TensorBuilder builder;
    others.push_back(builder.Unwrap(ir::Full(builder, type, 0)));
    CopyInto(FirstRows(others.back(), count),
             kept ? column->Take(kept) : FirstRows(column->rows, count));
  }
  for (size_t i = 0; i < columns.size(); ++i) std::swap(columns[i]->rows, others[i]);
  if (Tape* tape = CurrentModes().tape) {
    tape->OnRollback({[columns, others]() mutable {
      for (size_t i = 0; i < columns.size(); ++i) std::swap(columns[i]->rows, others[i]);
    }});
  }
}

std::vector<int64_t> SlotTable::SlotsWhere(const std::function<bool(int64_t)>& holds) const {
  const Tensor flags = ReadableOnHost(flags_->rows, "Python asks which keys a MapTensor has");
  std::vector<int64_t> slots;
  for (int64_t slot = 0; slot < flags->geometry.count(); ++slot) {
    if (holds(std::to_integer<int64_t>(flags->data()[slot]))) slots.push_back(slot);
  }
  return slots;
}

std::vector<int64_t> SlotTable::KeysWith(int64_t mask, int64_t wanted) const {
  std::vector<int64_t> keys =
      index_->KeysAt(SlotsWhere([&](int64_t flags) { return (flags & mask) == wanted; }));
  std::ranges::sort(keys);
  return keys;
}

void SlotTable::Mark(const Tensor& slots, ir::MapEvent event) const {
  flags_->Put(slots,
              Apply(ir::kMapFlags, {flags_->rows, slots}, {static_cast<int64_t>(event)}).front());
}

void SlotTable::MarkAll(ir::MapEvent event) const {
  Mark(Apply(ir::kIota, Tensors{}, {Shape{capacity()}, 0, device()}).front(), event);
}

}  // namespace lamina::frontend
