#include "frontend/capture/recording.h"

#include <cstring>
#include <utility>

#include "frontend/capture/listener.h"
#include "frontend/capture/safepoints.h"
#include "frontend/capture/window.h"
#include "ir/ops/bitcast.h"
#include "ir/ops/complex.h"
#include "ir/ops/creation.h"
#include "ir/ops/elementwise.h"
#include "ir/ops/views.h"

namespace lamina::frontend {
namespace {

bool Covers(const Storage& storage, DType dtype, const Geometry& geometry) {
  return geometry.offset == 0 && geometry.count() == storage.CountOf(dtype) &&
         geometry.is_dense() && BytesOf(dtype, geometry.count()) == storage.size();
}

bool Covers(const TensorImpl& tensor) {
  return Covers(*tensor.storage, tensor.dtype(), tensor.geometry);
}

// Whether elements of this type can hold all of the storage. A bool holds only 0 or 1.
bool CanHold(DType dtype, const Storage& storage) {
  return BytesOf(dtype, storage.CountOf(dtype)) == storage.size() &&
         !(dtype == DType::kBool && storage.is_reinterpreted);
}

// `storage` is one more reference than its saved tensors.
bool OnlyAutogradHolds(const std::shared_ptr<Storage>& storage, const Geometry& whole) {
  const Storage::Saves* saves = storage->saves.get();
  return saves != nullptr && saves->count + 1 == storage.use_count() &&
         saves->geometry.SameElements(whole);
}

}  // namespace

void Recording::Adopt(const std::shared_ptr<Storage>& storage) {
  storage->pending = {tape_, static_cast<int>(slots_.size())};
  slots_.push_back({.storage = storage});
}

void Recording::Disown() {
  for (const Slot& slot : slots_) {
    const std::shared_ptr<Storage> storage = slot.storage.lock();
    if (storage && !slot.is_outside) storage->pending = {};
  }
  for (const Slot& slot : slots_) {
    const std::shared_ptr<Storage> storage = slot.storage.lock();
    if (storage && slot.contents.empty() && storage->size().is_static()) storage->Allocate();
  }
}

Recording::Slot& Recording::SlotOf(const std::shared_ptr<Storage>& storage) {
  if (storage->pending.tape == tape_) return slots_[storage->pending.slot];
  storage->data();  // Raises for a storage of another thread's call, or of one that failed.
  const auto [entry, is_new] = outside_.try_emplace(storage.get(), static_cast<int>(slots_.size()));
  if (is_new) {
    slots_.push_back({.storage = storage, .is_outside = true});
    kept_alive_.push_back(storage);
  }
  return slots_[entry->second];
}

bool Recording::Writes(const Storage& storage) const {
  const auto entry = outside_.find(&storage);
  return storage.pending.tape == tape_ ||
         (entry != outside_.end() && !slots_[entry->second].contents.empty());
}

ValueId Recording::Apply(const ir::OpDef& op, const ValueIds& operands, ir::Attrs attrs,
                         const SourceLine* line) {
  ir::TypeRefs types;
  for (const ValueId operand : operands) types.push_back(&trace_.types[operand]);
  const ir::Types results =
      op.infer != nullptr ? op.infer({op, types, attrs}) : ir::Infer({op, types, attrs});
  return trace_.AddOp({&op, std::move(attrs), operands, {}, line, false, predicate}, results)
      .front();
}

// What a storage held before the call, or anything at all if the call made it.
ValueId Recording::Enter(const std::shared_ptr<Storage>& storage, DType dtype,
                         const Geometry& geometry) {
  Slot& slot = SlotOf(storage);
  ir::TensorType type{dtype, ToShape(geometry.sizes), storage->device()};
  if (!slot.is_outside || type.is_empty())
    return Apply(ir::kEmpty, {}, ir::TypeAttrs(type), nullptr);

  if (!geometry.is_static() && !Covers(*storage, dtype, geometry)) {
    // Which part of a weight a program reads is for each run to compute.
    const Geometry flat = Geometry::RowMajor({storage->CountOf(dtype)});
    return Apply(ir::kView, {Enter(storage, dtype, flat)}, FindWindow(flat, geometry).map.ToAttrs(),
                 nullptr);
  }
  const int64_t first_byte = geometry.offset.value() * ItemSize(dtype);
  std::byte* address = storage->AddressOf(first_byte);
  if (storage->IsShared() && storage->device().is_cpu()) {
    // NumPy may change the memory before the graph runs.
    const Tensor snapshot =
        Allocate(type.dtype, Geometry::RowMajor({geometry.span()}), storage->device());
    address =
        static_cast<std::byte*>(std::memcpy(snapshot->data(), address, snapshot->storage->bytes()));
    kept_alive_.push_back(snapshot->storage);
  } else {
    // Slices of one tensor tend to be read once each, so only the latest few are looked at again.
    constexpr size_t kLookBack = 8;
    for (const Entry& entry :
         std::span(slot.entries).last(std::min(slot.entries.size(), kLookBack))) {
      if (entry.dtype == dtype && entry.geometry.SameElements(geometry))
        return trace_.inputs[entry.input].value;
    }
    slot.entries.push_back({dtype, geometry, std::ssize(trace_.inputs)});
  }
  if (TapeListener* listener = TapeListener::Current())
    listener->NoteInput(address, storage, first_byte);
  sources_.resize(arguments_.size());
  sources_.push_back(address == storage->AddressOf(first_byte) ? storage.get() : nullptr);
  arguments_.emplace_back(address);
  return trace_.AddInput(std::move(type), geometry.Layout());
}

ValueId Recording::Bitcast(ValueId value, DType dtype, const Shape& shape, const SourceLine* line) {
  if (trace_.types[value].dtype == dtype) return value;
  return Apply(ir::kBitcast, {value}, {shape, dtype}, line);
}

std::pair<Recording::Content, Geometry> Recording::InCommonUnits(Content content,
                                                                 const TensorImpl& tensor,
                                                                 const SourceLine* line) {
  const DType held = DTypeOf(content);
  if (held == tensor.dtype()) return {std::move(content), tensor.geometry};
  DType unit = ItemSize(tensor.dtype()) < ItemSize(held) ? tensor.dtype() : held;
  if (unit == DType::kBool) unit = DType::kUInt8;
  const auto in_units = [&](const Geometry& geometry, DType dtype) {
    const int64_t parts = ItemSize(dtype) / ItemSize(unit);
    return parts == 1 ? geometry : geometry.Split(parts);
  };
  content.whole = in_units(content.whole, held);
  content.value = Bitcast(content.value, unit, content.whole.sizes, line);
  return {std::move(content), in_units(tensor.geometry, tensor.dtype())};
}

std::pair<Recording::Content, ir::ViewMap> Recording::Locate(Content content,
                                                             const Geometry& geometry,
                                                             const SourceLine* line) {
  Window window = FindWindow(content.whole, geometry);
  if (window.is_reshaped) {
    const Shape shape = ToShape(content.whole.sizes);
    const ir::ViewMap to_memory_order = ir::ViewMap::Permutation(shape, content.whole.order());
    if (!to_memory_order.IsIdentity(shape)) {
      content.value = Apply(ir::kView, {content.value}, to_memory_order.ToAttrs(), line);
    }
    content.value = Apply(ir::kReshape, {content.value}, {ToShape(window.whole.sizes)}, line);
    content.whole = std::move(window.whole);
  }
  return {std::move(content), std::move(window.map)};
}

ValueId Recording::Read(const TensorImpl& tensor, const SourceLine* line) {
  if (tensor.is_literal) return trace_.AddLiteral(tensor.number);
  if (const Formula* formula = tensor.formula.get()) {
    ValueIds operands;
    for (const Tensor& operand : formula->operands) operands.push_back(Read(*operand, line));
    return Apply(*formula->op, operands, formula->attrs, line);
  }
  if (tensor.is_number() && tensor.number.is_complex()) {
    const ValueId real = Read(*WrapNumber(tensor.number.ToDouble()), line);
    return Apply(ir::kComplex, {real, Read(*WrapNumber(tensor.number.imag()), line)}, {}, line);
  }
  if (tensor.is_number()) {
    arguments_.emplace_back(tensor.number.bits());
    return trace_.AddInput(tensor.type());
  }
  if (tensor.storage->has_shrunk) tensor.RequireWithinStorage();
  const Slot& slot = SlotOf(tensor.storage);
  if (slot.contents.empty() || tensor.sizes().contains(0))
    return Enter(tensor.storage, tensor.dtype(), tensor.geometry);
  const Content& latest = slot.contents.back();
  if (DTypeOf(latest) == tensor.dtype() && latest.whole.SameElements(tensor.geometry))
    return latest.value;
  const auto [common, geometry] = InCommonUnits(latest, tensor, line);
  ValueId value = common.value;
  if (!common.whole.SameElements(geometry)) {
    const auto [content, map] = Locate(common, geometry, line);
    value = content.value;
    if (!map.IsIdentity(ToShape(content.whole.sizes)))
      value = Apply(ir::kView, {value}, map.ToAttrs(), line);
  }
  return Bitcast(value, tensor.dtype(), tensor.sizes(), line);
}

void Recording::PrepareWrite(const TensorImpl& tensor) {
  const std::shared_ptr<Storage>& storage = tensor.storage;
  if (storage->has_shrunk) tensor.RequireWithinStorage();
  if (tensor.sizes().contains(0) || Covers(tensor) || !SlotOf(storage).contents.empty()) return;
  const DType dtype = CanHold(tensor.dtype(), *storage) ? tensor.dtype() : DType::kUInt8;
  const Geometry flat = Geometry::RowMajor({storage->CountOf(dtype)});
  const ValueId value = Enter(storage, dtype, flat);
  SlotOf(storage).contents.push_back({trace_.ops.size(), value, flat});
}

void Recording::Write(const TensorImpl& tensor, ValueId value, const SourceLine* line) {
  if (tensor.sizes().contains(0)) return;
  PrepareWrite(tensor);
  Slot& slot = SlotOf(tensor.storage);
  if (Covers(tensor)) {
    slot.contents.push_back({trace_.ops.size(), value, tensor.geometry});
    return;
  }
  const auto [common, geometry] = InCommonUnits(slot.contents.back(), tensor, line);
  value = Bitcast(value, DTypeOf(common), geometry.sizes, line);
  auto [content, map] = Locate(common, geometry, line);
  content.value = Apply(ir::kViewUpdate, {content.value, value}, map.ToAttrs(), line);
  content.op_count = trace_.ops.size();
  slot.contents.push_back(std::move(content));
}

ValueId Recording::Predicated(ValueId predicate, ValueId value, const TensorImpl& tensor,
                              const SourceLine* line) {
  if (trace_.types[predicate].device != tensor.device())
    predicate = Apply(ir::kTransfer, {predicate}, {tensor.device()}, line);
  return Apply(ir::kWhere, {predicate, value, Read(tensor, line)}, {}, line);
}

bool Recording::AreSame(ValueId a, ValueId b, int depth) const {
  using enum Trace::Origin::Kind;
  if (a == b) return true;
  const Trace::Origin first = trace_.origins[a];
  const Trace::Origin second = trace_.origins[b];
  if (first.kind != second.kind || trace_.types[a] != trace_.types[b]) return false;
  if (first.kind == kLiteral) {
    return trace_.literals[first.position].number.bits() ==
           trace_.literals[second.position].number.bits();
  }
  if (first.kind == kInput)
    return trace_.types[a].is_number() && arguments_[first.position] == arguments_[second.position];
  const Trace::Op& x = trace_.ops[first.position];
  const Trace::Op& y = trace_.ops[second.position];
  const bool is_function = !x.def->has_effect && x.def != &ir::kEmpty && x.results.size() == 1 &&
                           x.def != &kLoopStart && x.def != &kLoopEnd;
  return depth > 0 && is_function && x.def == y.def && x.attrs == y.attrs &&
         std::ranges::equal(x.operands, y.operands,
                            [&](ValueId i, ValueId j) { return AreSame(i, j, depth - 1); });
}

Recording::Mark Recording::Now() const {
  return {trace_.types.size(), trace_.inputs.size(), trace_.literals.size(), trace_.ops.size()};
}

void Recording::ForgetContentsSince(const Mark& mark) {
  for (Slot& slot : slots_) {
    while (!slot.contents.empty() &&
           (slot.contents.back().op_count > mark.ops ||
            std::cmp_greater_equal(slot.contents.back().value, mark.values))) {
      slot.contents.pop_back();
    }
  }
}

void Recording::Rewind(const Mark& mark) {
  ForgetContentsSince(mark);
  for (Slot& slot : slots_) {
    std::erase_if(slot.entries, [&](const Entry& entry) {
      return std::cmp_greater_equal(entry.input, mark.inputs);
    });
  }
  trace_.types.resize(mark.values);
  trace_.origins.resize(mark.values);
  trace_.inputs.resize(mark.inputs);
  arguments_.resize(mark.inputs);
  sources_.resize(mark.inputs);
  trace_.literals.resize(mark.literals);
  trace_.ops.resize(mark.ops);
}

Tensors Recording::WrittenSince(const Mark& mark) const {
  Tensors written;
  for (const Slot& slot : slots_) {
    if (slot.contents.empty() || slot.contents.back().op_count <= mark.ops) continue;
    if (std::shared_ptr<Storage> storage = slot.storage.lock())
      written.push_back(MakeTensor(std::move(storage), DTypeOf(slot.contents.back()),
                                   slot.contents.back().whole));
  }
  return written;
}

void Recording::AddLoopMark(const ir::OpDef& mark, ValueIds operands, const Tensors& state,
                            const SourceLine* line) {
  ir::Types types;
  for (const Tensor& tensor : state) types.push_back(tensor->type());
  const ValueIds values = trace_.AddOp({&mark, {}, std::move(operands), {}, line}, types);
  for (size_t i = 0; i < state.size(); ++i) Write(*state[i], values[i], line);
}

Recording::Mark Recording::StartLoop(const Tensors& state, const SourceLine* line) {
  ValueIds initial;
  for (const Tensor& tensor : state) initial.push_back(Read(*tensor, line));
  const Mark start = Now();
  AddLoopMark(kLoopStart, std::move(initial), state, line);
  return start;
}

void Recording::EndLoop(const Mark& start, const Tensors& state, const Tensors& next) {
  const SourceLine* line = trace_.ops[start.ops].line;
  ValueIds values;
  for (const Tensor& tensor : next) values.push_back(Read(*tensor, line));
  ForgetContentsSince(start);
  AddLoopMark(kLoopEnd, std::move(values), state, line);
}

bool Recording::AddStores(std::span<const Content> contents, int64_t output,
                          std::span<Trace::Safepoint> safepoints) const {
  bool has_added = false;
  for (size_t i = 0; i < contents.size(); ++i) {
    const Content& content = contents[i];
    const auto next =
        std::ranges::lower_bound(safepoints, content.op_count, {}, &Trace::Safepoint::op);
    if (next == safepoints.end()) break;
    const bool is_replaced = i + 1 < contents.size() && contents[i + 1].op_count <= next->op;
    // A content that is an input is what the storage held anyway.
    if (is_replaced || trace_.origins[content.value].kind == Trace::Origin::Kind::kInput) continue;
    next->stores.push_back({output, content.value, content.whole.order()});
    has_added = true;
  }
  return has_added;
}

Recording::Outcome Recording::OutcomeAfter(size_t op_count) const {
  Outcome outcome{.safepoints = FindSafepoints(trace_, op_count)};
  for (const Slot& slot : slots_) {
    std::shared_ptr<Storage> storage = slot.storage.lock();
    const auto later = std::ranges::upper_bound(slot.contents, op_count, {}, &Content::op_count);
    if (!storage || later == slot.contents.begin()) continue;
    const bool is_stored_early =
        AddStores({slot.contents.begin(), later}, std::ssize(outcome.outputs), outcome.safepoints);
    const Content& content = *std::prev(later);
    Trace::Output output{content.value, content.whole.Layout()};
    if (slot.is_outside) {
      ir::Overwrite& overwrite = output.overwrite.emplace();
      const Content& first = slot.contents.front();
      for (const Entry& entry : slot.entries) {
        overwrite.overlapping.push_back(entry.input);
        if (entry.dtype == DTypeOf(first) && entry.dtype == DTypeOf(content) &&
            entry.geometry.SameElements(first.whole)) {
          overwrite.same = entry.input;
        }
      }
    } else {
      output.layout.any_order = !is_stored_early && !storage->is_reinterpreted &&
                                OnlyAutogradHolds(storage, content.whole);
    }
    outcome.outputs.push_back(std::move(output));
    outcome.storages.push_back(std::move(storage));
  }
  return outcome;
}

}  // namespace lamina::frontend
