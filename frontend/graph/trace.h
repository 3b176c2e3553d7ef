// A list of ops on values: what the tape records, and what one eager op is. It becomes MLIR only if
// no executable for it is cached.
//
// Control flow does not nest the list. An op may have a predicate, and a loop is a pair of marks.
#pragma once

#include <functional>
#include <vector>

#include "frontend/host.h"
#include "ir/ops/boundary.h"
#include "runtime/base/hash.h"

namespace lamina::frontend {

using ValueId = int32_t;
using ValueIds = SmallVector<ValueId, 8>;

inline constexpr ValueId kAlways = -1;

// The marks. The first takes the initial values of what the loop carries, and gives those of the
// current iteration. The second takes the next values, and gives the last. The loop runs while the
// first of them is true. No other value from between the marks is used after them.
extern const ir::OpDef kLoopStart;
extern const ir::OpDef kLoopEnd;

struct Trace {
  // A tensor, or a number that is passed at run time.
  struct Input {
    ValueId value = 0;
    ir::BoundaryLayout layout;
  };
  struct Literal {
    ValueId value = 0;
    Number number;
  };
  struct Op {
    const ir::OpDef* def = nullptr;
    ir::Attrs attrs;
    ValueIds operands;
    ValueIds results;
    const SourceLine* line = nullptr;
    bool can_fail = false;
    // A 0-d bool. If it is false, the op does not run, and its results hold anything.
    ValueId predicate = kAlways;
    bool checks_hold = false;  // They have been run or proved, so the graph leaves them out.
  };
  struct Output {
    ValueId value = 0;
    ir::BoundaryLayout layout;
    std::optional<ir::Overwrite> overwrite;  // Counts among all inputs, numbers included.
  };

  // The start of an op at which a run may stop, with the outputs that have changed since the last
  // such op. None is inside a loop.
  struct Safepoint {
    struct Store {
      int64_t output = 0;
      ValueId value = 0;
      Dims order;  // It is dense.
    };
    size_t op = 0;
    std::vector<Store> stores;
  };

  // Where a value is defined: a position in one of the lists below.
  struct Origin {
    enum class Kind : uint8_t { kInput, kLiteral, kOp } kind = Kind::kInput;
    size_t position = 0;
  };

  ir::Types types;              // By `ValueId`.
  std::vector<Origin> origins;  // Likewise.
  std::vector<Input> inputs;
  std::vector<Literal> literals;
  std::vector<Op> ops;
  std::vector<Output> outputs;
  // Without any, a run writes to existing memory only after its last check.
  std::vector<Safepoint> safepoints;

  ValueId AddInput(ir::TensorType type, ir::BoundaryLayout layout = {});
  ValueId AddLiteral(Number number);
  ValueIds AddOp(Op op, const ir::Types& results);

  // Visits every size that may become a symbol, always in the same order.
  void ForEachSize(const std::function<void(Size&)>& visit);
  // Whether every tensor spans fewer than 2^31 elements. The sizes must be concrete.
  bool HasSmallTensors() const;

 private:
  ValueId AddValue(ir::TensorType type, Origin origin);
};

// Builds a key from words, and reduces it to a digest.
class KeyWriter {
 public:
  void Add(int64_t word) { words_.push_back(word); }
  void Add(const void* pointer) { Add(reinterpret_cast<intptr_t>(pointer)); }
  template <typename T, uint32_t kInline>
  void Add(const SmallVector<T, kInline>& items) {
    Add(std::ssize(items));
    for (const T item : items) {
      if constexpr (std::same_as<T, Size>) {
        Add(item.bits());
      } else {
        Add(item);
      }
    }
  }
  // `with_sizes` says whether the values in a `Shape` count, or only their number.
  void Add(const ir::Attrs& attrs, bool with_sizes);

  Digest Finish() const {
    return Hash({reinterpret_cast<const char*>(words_.data()), words_.size() * sizeof(int64_t)});
  }

 private:
  SmallVector<int64_t, 96> words_;
};

// A concrete trace, split into what a compiled graph must match and what it may take as arguments.
struct Fingerprint {
  // All but the sizes, of which it holds only whether each is 0 or 1: those change what ops mean.
  Digest structure;
  std::vector<int64_t> sizes;  // In the order of `ForEachSize`.
};

Fingerprint TakeFingerprint(Trace& trace);

}  // namespace lamina::frontend
