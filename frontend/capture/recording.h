// The ops of a compiled call that have not run yet, as a trace.
//
// Tensors share and overwrite memory, whereas a trace has only values. The recording bridges the
// two by keeping, for each storage that has been written, the value that is now its whole content.
// Reading a tensor takes a view of that value, and writing to one gives the storage a new value.
// Where a tensor's dtype is not that of the value, the two meet in the narrower one, by `bitcast`.
#pragma once

#include <span>
#include <unordered_map>

#include "frontend/graph/trace.h"
#include "frontend/tensor/tensor.h"

namespace lamina::frontend {

// What a run passes for an input: the address of a tensor, or the bits of a number.
using Argument = std::variant<void*, uint64_t>;

// Arguments, sorted into the two lists that an executable takes.
struct RunArguments {
  std::vector<void*> addresses;
  std::vector<uint64_t> numbers;

  void Add(const Argument& argument) {
    if (void* const* address = std::get_if<void*>(&argument)) return addresses.push_back(*address);
    numbers.push_back(std::get<uint64_t>(argument));
  }
};

class Recording {
 public:
  // What the storages hold after the first few ops, ready to run.
  struct Outcome {
    std::vector<Trace::Output> outputs;
    std::vector<std::shared_ptr<Storage>> storages;  // One for each output.
    std::vector<Trace::Safepoint> safepoints;
  };

  // How much has been recorded.
  struct Mark {
    size_t values = 0;
    size_t inputs = 0;
    size_t literals = 0;
    size_t ops = 0;
  };

  explicit Recording(const Tape* tape) : tape_(tape) {}

  // Makes `storage`, which has no memory, one that the recording is going to compute.
  void Adopt(const std::shared_ptr<Storage>& storage);
  // Ends that for every storage. Those that were never written get their memory now.
  void Disown();

  ValueId Read(const TensorImpl& tensor, const SourceLine* line);
  // Makes a storage that is about to be written in part one value. If this comes before the op's
  // reads, the compiler can see which elements they are, and may write in place.
  void PrepareWrite(const TensorImpl& tensor);
  void Write(const TensorImpl& tensor, ValueId value, const SourceLine* line);

  // `value` where `predicate` holds, and else what the tensor has now.
  ValueId Predicated(ValueId predicate, ValueId value, const TensorImpl& tensor,
                     const SourceLine* line);
  // Whether the two are sure to be equal, because the same few ops have made them.
  bool AreSame(ValueId a, ValueId b, int depth) const;

  Mark Now() const;
  // Forgets all that came after the mark.
  void Rewind(const Mark& mark);
  // A tensor over the whole of each storage that has been written since.
  Tensors WrittenSince(const Mark& mark) const;

  // The ops between the two calls repeat while the first of `state` is true. Each of `state` covers
  // its storage, and takes its value in `next` after an iteration. Other writes do not outlast one.
  Mark StartLoop(const Tensors& state, const SourceLine* line);
  void EndLoop(const Mark& start, const Tensors& state, const Tensors& next);

  // That of the ops which reads and writes add.
  ValueId predicate = kAlways;

  bool Reads(const Storage& storage) const { return outside_.contains(&storage); }
  bool Writes(const Storage& storage) const;

  // Covers the storages that are still alive.
  Outcome OutcomeAfter(size_t op_count) const;

  Trace& trace() { return trace_; }
  const Trace& trace() const { return trace_; }
  // One for each of the trace's inputs.
  const std::vector<Argument>& arguments() const { return arguments_; }
  // The storage that an input shows. Null for a number, or a snapshot of shared memory.
  Storage* StorageOf(size_t input) const {
    return input < sources_.size() ? sources_[input] : nullptr;
  }
  // The storages that the addresses among those point into.
  const std::vector<std::shared_ptr<Storage>>& kept_alive() const { return kept_alive_; }

 private:
  // The content of a storage from the end of op `op_count - 1` on.
  struct Content {
    size_t op_count = 0;
    ValueId value = 0;
    Geometry whole;  // How the value's dimensions lie in the storage.
  };
  // A tensor that entered the trace before its storage was written.
  struct Entry {
    DType dtype = DType::kFloat32;
    Geometry geometry;
    int64_t input = 0;
  };
  struct Slot {
    std::weak_ptr<Storage> storage;
    bool is_outside = false;  // It had memory before the call.
    std::vector<Content> contents;
    std::vector<Entry> entries;
  };

  // Has each safepoint store the content that is then current, if new. Returns whether any does.
  bool AddStores(std::span<const Content> contents, int64_t output,
                 std::span<Trace::Safepoint> safepoints) const;
  Slot& SlotOf(const std::shared_ptr<Storage>& storage);
  void ForgetContentsSince(const Mark& mark);
  void AddLoopMark(const ir::OpDef& mark, ValueIds operands, const Tensors& state,
                   const SourceLine* line);
  ValueId Enter(const std::shared_ptr<Storage>& storage, DType dtype, const Geometry& geometry);
  ValueId Apply(const ir::OpDef& op, const ValueIds& operands, ir::Attrs attrs,
                const SourceLine* line);
  DType DTypeOf(const Content& content) const { return trace_.types[content.value].dtype; }
  ValueId Bitcast(ValueId value, DType dtype, const Shape& shape, const SourceLine* line);
  // The content with elements no wider than the tensor's, and the tensor's geometry in those.
  std::pair<Content, Geometry> InCommonUnits(Content content, const TensorImpl& tensor,
                                             const SourceLine* line);
  // The storage's content in the dimensions that `geometry` has a map into, and that map.
  std::pair<Content, ir::ViewMap> Locate(Content content, const Geometry& geometry,
                                         const SourceLine* line);

  const Tape* tape_;
  Trace trace_;
  std::vector<Slot> slots_;
  std::unordered_map<const Storage*, int> outside_;  // To the slot.
  std::vector<std::shared_ptr<Storage>> kept_alive_;
  std::vector<Argument> arguments_;
  std::vector<Storage*> sources_;  // By input. They are among `kept_alive_`.
};

}  // namespace lamina::frontend
