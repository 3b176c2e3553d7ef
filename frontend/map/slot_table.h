// The memory of a MapTensor: its index, and columns that have a row for each slot.
//
// A compiled call cannot know how many of its keys are new. So room is made for all of them when
// the lookup is recorded, and the graph itself never has to grow anything.
#pragma once

#include <thread>

#include "frontend/tensor/tensor.h"
#include "ir/ops/map/map_ops.h"
#include "runtime/cpu/routines/key_index.h"

namespace lamina::frontend {

// The table replaces `rows` when it grows or moves.
struct Column {
  Tensor rows;

  Tensor Take(const Tensor& slots) const;
  // `values` may be a number.
  void Put(const Tensor& slots, const Tensor& values) const;
};

class SlotTable {
 public:
  explicit SlotTable(Device device);

  Device device() const { return flags_->rows->device(); }
  const Column& flags() const { return *flags_; }
  // Changes whenever keys get other slots.
  int64_t epoch() const { return epoch_; }

  // Starts as zeros. The table does not keep it alive.
  std::shared_ptr<Column> AddColumn(const Dims& row_shape, DType dtype);
  std::vector<std::shared_ptr<Column>> Columns() const;
  void MoveTo(Device device);

  // Each takes an i64 vector on any device, and gives slots on the table's.
  Tensor Find(const Tensor& keys);
  Tensor Reserve(const Tensor& keys);
  // The keys whose flags, under `mask`, equal `wanted`, in ascending order. Breaks a graph.
  std::vector<int64_t> KeysWith(int64_t mask, int64_t wanted) const;

  void Mark(const Tensor& slots, ir::MapEvent event) const;
  void MarkAll(ir::MapEvent event) const;

 private:
  int64_t capacity() const { return flags_->rows->sizes().front().value(); }
  bool HasPendingLookups() const;
  bool HasPendingWrites() const;
  Tensor Slots(const Tensor& keys, bool reserve);
  std::vector<int64_t> SlotsWhere(const std::function<bool(int64_t flags)>& holds) const;
  void MakeRoom(int64_t key_count);
  // Frees the slots that no key needs, and leaves room for `key_count` more.
  void Compact(int64_t key_count);
  // Keeps the rows at `kept`, or all if that is null.
  void Resize(int64_t new_capacity, const Tensor& kept);

  std::shared_ptr<runtime::KeyIndex> index_ = runtime::KeyIndex::Create();
  std::shared_ptr<Column> flags_;
  std::vector<std::weak_ptr<Column>> columns_;
  int64_t epoch_ = 0;
  std::weak_ptr<Storage> last_request_;
  std::thread::id last_requester_;
  // How many keys the tape may insert, and how many the one before it could.
  int64_t promised_ = 0;
  int64_t promised_before_ = 0;
};

}  // namespace lamina::frontend
