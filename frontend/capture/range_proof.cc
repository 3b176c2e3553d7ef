#include "frontend/capture/range_proof.h"

#include "frontend/graph/recent_cache.h"
#include "ir/ops/ranges.h"

namespace lamina::frontend {
namespace {

// How far a proof looks back, so that recording stays linear.
constexpr int kMostOps = 32;
constexpr size_t kFactsPerGeneration = 1024;

class Prover {
 public:
  Prover(const Recording& recording, ValueId predicate)
      : recording_(recording), trace_(recording.trace()), predicate_(predicate) {}

  std::shared_ptr<const ir::RangeFacts> FactsOf(const Trace::Op& op) {
    // Each traced call asks the same, and expanding an op takes far longer than recording it.
    static auto& known =
        *new RecentCache<std::shared_ptr<const ir::RangeFacts>>(kFactsPerGeneration);
    KeyWriter key;
    key.Add(op.def);
    key.Add(op.attrs, /*with_sizes=*/true);
    ir::TypeRefs types;
    SmallVector<ir::ValueRange> ranges;
    for (const ValueId operand : op.operands) {
      const ir::TensorType& type = trace_.types[operand];
      const ir::ValueRange range = RangeOf(operand);
      types.push_back(&type);
      ranges.push_back(range);
      key.Add(type.shape);
      key.Add(Dims{static_cast<int64_t>(type.dtype), type.is_number(), range.least, range.most});
    }
    const Digest digest = key.Finish();
    if (auto facts = known.Find(digest)) return facts;
    return known.Insert(digest, std::make_shared<ir::RangeFacts>(
                                    ir::PropagateRanges({*op.def, types, op.attrs}, ranges)));
  }

 private:
  ir::ValueRange RangeOf(ValueId value) {
    const ir::TensorType& type = trace_.types[value];
    const ir::ValueRange any = ir::ValueRange::Of(type.dtype);
    if (!ir::ValueRange::Tracks(type.dtype)) return any;
    const auto [kind, position] = trace_.origins[value];
    if (kind == Trace::Origin::Kind::kLiteral)
      return ir::ValueRange::Of(trace_.literals[position].number);
    if (kind == Trace::Origin::Kind::kInput) {
      const auto* bits = std::get_if<uint64_t>(&recording_.arguments()[position]);
      return bits == nullptr ? any : ir::ValueRange::Of(Number::Load(type.dtype, bits));
    }
    const Trace::Op& op = trace_.ops[position];
    // The results of an arm that has not run hold anything.
    if (++op_count_ > kMostOps || op.def == &kLoopStart || op.def == &kLoopEnd ||
        (op.predicate != kAlways && op.predicate != predicate_)) {
      return any;
    }
    return FactsOf(op)->results[value - op.results.front()];
  }

  const Recording& recording_;
  const Trace& trace_;
  ValueId predicate_;
  int op_count_ = 0;
};

}  // namespace

bool RangesProveChecks(const Recording& recording, const Trace::Op& op,
                       const ir::FailureCause& failure_cause) {
  return !failure_cause.calls_host && Prover(recording, op.predicate).FactsOf(op)->checks_hold;
}

}  // namespace lamina::frontend
