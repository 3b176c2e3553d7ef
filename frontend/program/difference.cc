#include "frontend/program/difference.h"

#include <cstring>

namespace lamina::frontend {
namespace {

using Source = TracedCall::Source;
using Ops = std::vector<const Trace::Op*>;

constexpr std::string_view kOtherResult = "gives another result";

bool DoSameWork(const Trace& a, const Trace::Op& x, const Trace& b, const Trace::Op& y) {
  const auto have_same_type = [&](ValueId i, ValueId j) { return a.types[i] == b.types[j]; };
  return x.def == y.def && x.attrs == y.attrs &&
         std::ranges::equal(x.operands, y.operands, have_same_type);
}

// Null stands for the end of a trace.
std::string DescribeOtherOp(const Trace::Op* x, const Trace::Op* y) {
  const SourceLine* first = x == nullptr ? nullptr : x->line;
  const SourceLine* second = y == nullptr ? nullptr : y->line;
  // Of two lines in one file, the earlier one is nearer to what chose between them.
  const bool prefers_second =
      first == nullptr ||
      (second != nullptr && second->file == first->file && second->line < first->line);
  return Str(first == second ? "does other work" : "takes another path",
             At(prefers_second ? second : first));
}

template <typename Same>
std::optional<std::string> FindOtherOp(const Ops& a, const Ops& b, const Same& same) {
  const auto [x, y] = std::ranges::mismatch(
      a, b, [&](const Trace::Op* first, const Trace::Op* second) { return same(*first, *second); });
  if (x == a.end() && y == b.end()) return std::nullopt;
  return DescribeOtherOp(x == a.end() ? nullptr : *x, y == b.end() ? nullptr : *y);
}

Ops OpsOf(const TracedCall& call, bool only_on_arguments) {
  const std::vector<bool> needs_arguments = call.NeedsArguments();
  Ops ops;
  for (const Trace::Op& op : call.trace.ops) {
    const auto needs = [&](ValueId value) { return needs_arguments[value]; };
    if (!only_on_arguments || std::ranges::any_of(op.operands, needs)) ops.push_back(&op);
  }
  return ops;
}

// The number that Python has given, unless it is of the random stream or no number at all.
std::optional<uint64_t> GivenNumber(const TracedCall& call, ValueId value) {
  const auto [kind, position] = call.trace.origins[value];
  if (kind != Trace::Origin::Kind::kInput || call.sources[position].kind != Source::Kind::kNumber)
    return std::nullopt;
  const uint64_t bits = call.sources[position].number.bits();
  const bool is_random = std::cmp_equal(bits, call.random.seed) ||
                         std::cmp_less(bits - call.random.offset, call.draws);
  return is_random ? std::nullopt : std::optional(bits);
}

bool HaveSameContent(const TracedWeight& a, const TracedWeight& b) {
  return a == b || (a.dtype == b.dtype && a.storage->size() == b.storage->size() &&
                    std::memcmp(OnHost(a).data(), OnHost(b).data(),
                                BytesOf(a.dtype, a.storage->CountOf(a.dtype)).value()) == 0);
}

bool HaveSamePlace(const Source& a, const Source& b) {
  return a.kind == b.kind && a.index == b.index && a.offset == b.offset;
}

std::optional<std::string> FindOtherInput(const TracedCall& a, const TracedCall& b, size_t input) {
  const Source& x = a.sources[input];
  const Source& y = b.sources[input];
  const auto place = [&] { return At(FirstLineWith(a.trace, a.trace.inputs[input].value)); };
  if (!HaveSamePlace(x, y) ||
      a.trace.inputs[input].layout.strides != b.trace.inputs[input].layout.strides ||
      (x.kind == Source::Kind::kWeight &&
       !HaveSameContent(a.weights[x.index], b.weights[y.index]))) {
    return Str("uses a tensor with other values", place());
  }
  if (x.number.bits() == y.number.bits() || AsRandomNumber(a, b, input)) return std::nullopt;
  return Str("uses another number", place(), ": first ", x.number, ", and then ", y.number);
}

}  // namespace

std::optional<RandomNumber> AsRandomNumber(const TracedCall& a, const TracedCall& b, size_t input) {
  for (const auto base : {runtime::RunNumber::kRandomSeed, runtime::RunNumber::kRandomOffset}) {
    const auto shift = [&](const TracedCall& call) {
      return call.sources[input].number.bits() -
             (base == runtime::RunNumber::kRandomSeed ? call.random.seed : call.random.offset);
    };
    if (shift(a) == shift(b)) return RandomNumber{base, static_cast<int64_t>(shift(a))};
  }
  return std::nullopt;
}

std::optional<std::string> FindDifference(const TracedCall& a, const TracedCall& b) {
  const auto same = [&](const Trace::Op& x, const Trace::Op& y) {
    return DoSameWork(a.trace, x, b.trace, y) && x.operands == y.operands &&
           x.predicate == y.predicate;
  };
  if (auto found = FindOtherOp(OpsOf(a, false), OpsOf(b, false), same)) return found;
  if (a.sources.size() != b.sources.size()) return std::string(kOtherResult);
  for (size_t input = 0; input < a.sources.size(); ++input) {
    if (auto found = FindOtherInput(a, b, input)) return found;
  }
  const bool have_same_results = std::ranges::equal(a.trace.outputs, b.trace.outputs, {},
                                                    &Trace::Output::value, &Trace::Output::value) &&
                                 a.steps == b.steps && a.results == b.results &&
                                 a.updated == b.updated && a.draws == b.draws &&
                                 std::ranges::equal(a.written, b.written, HaveSamePlace);
  return have_same_results ? std::nullopt : std::optional(std::string(kOtherResult));
}

std::optional<std::string> FindDifferenceOnArguments(const TracedCall& first,
                                                     const TracedCall& later) {
  const auto have_same_number = [&](ValueId i, ValueId j) {
    return GivenNumber(first, i) == GivenNumber(later, j);
  };
  const auto same = [&](const Trace::Op& x, const Trace::Op& y) {
    return DoSameWork(first.trace, x, later.trace, y) &&
           std::ranges::equal(x.operands, y.operands, have_same_number);
  };
  if (auto found = FindOtherOp(OpsOf(first, true), OpsOf(later, true), same)) return found;
  if (first.written.size() != later.written.size()) return "writes to other tensors";
  return first.steps == later.steps ? std::nullopt : std::optional(std::string(kOtherResult));
}

}  // namespace lamina::frontend
