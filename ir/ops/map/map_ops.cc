#include "ir/ops/map/map_ops.h"

#include "ir/ops/creation.h"
#include "ir/ops/elementwise.h"
#include "ir/ops/gather.h"
#include "ir/ops/random.h"
#include "ir/ops/views.h"
#include "runtime/cpu/routines/key_index.h"

namespace lamina::ir {
namespace {

using map_flags::kChanged;
using map_flags::kExported;
using map_flags::kPresent;
using map_flags::kStored;
using runtime::KeyIndex;
using runtime::kNoSlot;

void RequireVector(const Signature& op, size_t operand) {
  op.Require(op.type(operand).dtype == DType::kInt64 && op.type(operand).rank() == 1,
             "keys and slots must be vectors of i64, but got ", op.type(operand));
}

void RunSlots(const Signature& op, HostArrays arrays) {
  const auto read = [](const HostArray& array, int64_t i) {
    return *static_cast<const int64_t*>(Element(array, i));
  };
  const std::span slots(static_cast<int64_t*>(arrays[2].data), arrays[2].sizes[0]);
  for (int64_t i = 0; i < std::ssize(slots); ++i) slots[i] = read(arrays[1], i);
  const std::shared_ptr<KeyIndex> index = KeyIndex::WithId(read(arrays[0], 0));
  const int64_t capacity = read(arrays[0], 1);
  op.Flag("reserve") ? index->Reserve(slots, capacity) : index->Find(slots, capacity);
}

// A value for each row, ready to broadcast against `rows`.
Value PerRow(Value vector, Value rows) { return AlongDim(vector, 0, rows.rank()); }

Shape RowsAt(Value column, Value slots) {
  Shape shape = column.shape();
  shape[0] = slots.size(0);
  return shape;
}

Value Take(Value column, Value positions) {
  return Gather(column, IndexedAlong(0, column.rank()), {PerRow(positions, column)},
                RowsAt(column, positions));
}

// The second operand, made safe for the first without a check. Only a race can put it out of range.
Value SafeSlots(const Call& c) {
  RequireVector(c, 1);
  c.Require(c.type(0).rank() > 0 && c.type(0).shape[0] != 0, c.type(0), " is no column of a map");
  const Value slots = c.input(1);
  return Where((slots >= 0) & (slots < SizeValue(slots, c.type(0).shape[0])), slots, kNoSlot);
}

Value Has(Value flags, int64_t flag) { return Ne(flags & flag, 0); }

Value FlagsAfter(MapEvent event, Value flags) {
  switch (event) {
    case MapEvent::kInsert:
      return Where(Has(flags, kPresent), flags, flags | (kPresent | kChanged));
    case MapEvent::kStore:
      return flags | (kPresent | kStored | kChanged);
    case MapEvent::kErase:
      // The next export must name a key that an earlier one held.
      return Where(Has(flags, kExported), (flags & kExported) | kChanged, 0);
    case MapEvent::kExport:
      break;
  }
  return Where(Has(flags, kPresent), (flags & (kPresent | kStored)) | kExported, 0);
}

// The key names the draw, so a row does not depend on when, where or beside what it first appears.
Values ExpandRows(const Call& c) {
  const Value stored = c.input(0);
  c.Require(stored.rank() > 0 && c.count() != 5, "takes rows, and both std and seed or neither");
  Value initial = c.input(3);
  if (c.count() > 4) {
    TensorType row = stored.type().With(DType::kFloat32);
    row.shape[0] = 1;
    initial = initial + (c.input(4) * Normal({c.input(5), PerRow(c.input(2), stored)}, row));
  }
  return {Where(PerRow(Has(c.input(1), kStored), stored), stored, Cast(initial, stored.dtype()))};
}

Values ExpandCoalesce(const Call& c) {
  const Value rows = c.input(0);
  RequireVector(c, 1);
  RequireVector(c, 2);
  const Size count = c.type(1).shape[0];
  c.Require(rows.rank() > 0 && rows.size(0) == count && c.type(2).shape[0] == count,
            "takes a slot and a key for each row");
  const Value order = Apply(*FindOp("argsort"), {c.input(1)}, {0, false, Shape{count}});
  const Value slots = Take(c.input(1), order);
  const Value position = Iota(slots, count);
  const Value is_first = Eq(position, 0) | Ne(slots, Take(slots, Maximum(position - 1, 0)));
  const Value run = Apply(*FindOp("cumsum"), {Cast(is_first, DType::kInt64)}, {0, false}) - 1;
  const Value terms = Widen(Take(rows, order));
  const Value sums =
      ScatterAdd(ZerosLike(terms), terms, IndexedAlong(0, rows.rank()), {PerRow(run, rows)});
  const Value kept = Where(is_first, slots, kNoSlot);
  return {Cast(Where(PerRow(Ne(kept, kNoSlot), rows), Take(sums, run), 0), rows.dtype()), kept,
          Take(c.input(2), order)};
}

}  // namespace

const OpDef& kMapSlots = Define({
    .name = "map_slots",
    .operands = 2,
    .attrs = {{"reserve"}},
    .infer =
        [](const Signature& op) {
          RequireVector(op, 0);
          op.Require(MayEqual(op.type(0).shape[0], 2), op.type(0), " is no request");
          RequireVector(op, 1);
          return Types{op.type(1)};
        },
    .host = RunSlots,
});

const OpDef& kMapTake = Define({
    .name = "map_take",
    .operands = 2,
    .expand = [](const Call& c) { return Values{Take(c.input(0), SafeSlots(c))}; },
});

const OpDef& kMapPut = Define({
    .name = "map_put",
    .operands = 3,
    .expand =
        [](const Call& c) {
          const Value column = c.input(0);
          const Value slots = SafeSlots(c);
          const Value rows = ConvertTo(c.input(2), column.type().With(RowsAt(column, slots)));
          return Values{
              Scatter(column, rows, IndexedAlong(0, column.rank()), {PerRow(slots, column)})};
        },
});

const OpDef& kMapFlags = Define({
    .name = "map_flags",
    .operands = 2,
    .attrs = {{"event"}},
    .expand =
        [](const Call& c) {
          const Value slots = SafeSlots(c);
          const Value flags =
              FlagsAfter(static_cast<MapEvent>(c.Int("event")), Take(c.input(0), slots));
          return Values{Where(Eq(slots, kNoSlot), 0, flags)};
        },
});

const OpDef& kMapPresent = Define({
    .name = "map_present",
    .operands = 2,
    .expand =
        [](const Call& c) {
          const Value slots = SafeSlots(c);
          return Values{Where(Has(Take(c.input(0), slots), kPresent), slots, kNoSlot)};
        },
});

const OpDef& kMapRows = Define({.name = "map_rows", .operands = {4, 6}, .expand = ExpandRows});

const OpDef& kMapCoalesce =
    Define({.name = "map_coalesce", .operands = 3, .expand = ExpandCoalesce});

}  // namespace lamina::ir
