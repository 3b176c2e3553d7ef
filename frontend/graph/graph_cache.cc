#include "frontend/graph/graph_cache.h"

#include <map>

#include "frontend/graph/recent_cache.h"
#include "frontend/profiling.h"

namespace lamina::frontend {
namespace {

constexpr size_t kFamiliesPerGeneration = 2048;
constexpr size_t kVariantsPerFamily = 32;
constexpr size_t kBindingsPerGeneration = 32;

// What a compiled graph assumes of each size of a fingerprint.
class Pattern {
 public:
  // Exactly these sizes.
  explicit Pattern(const std::vector<int64_t>& sizes) : slots_(sizes.size()) {
    for (size_t i = 0; i < sizes.size(); ++i) slots_[i].constant = sizes[i];
  }

  // The narrowest pattern that matches `sizes` and all that this one matches. With `free_all`, no
  // size but 0 and 1 stays constant.
  Pattern Widened(const std::vector<int64_t>& sizes, bool free_all) const {
    Pattern wider(sizes);
    std::map<std::tuple<int, int64_t, int64_t>, int> symbols;
    for (size_t i = 0; i < sizes.size(); ++i) {
      const Slot& slot = slots_[i];
      const bool has_changed = slot.symbol != kConstant || slot.constant != sizes[i];
      if (!has_changed && (!free_all || sizes[i] == 0 || sizes[i] == 1)) continue;
      const auto [entry, is_new] =
          symbols.try_emplace({slot.symbol, slot.constant, sizes[i]}, wider.symbol_count_);
      if (is_new) ++wider.symbol_count_;
      wider.slots_[i] = {.symbol = entry->second};
    }
    return wider;
  }

  // The value of each symbol, if the sizes match.
  std::optional<Dims> Match(const std::vector<int64_t>& sizes) const {
    Dims symbols;
    for (size_t i = 0; i < sizes.size(); ++i) {
      const Slot& slot = slots_[i];
      // Symbols are numbered in the order in which they first appear.
      if (slot.symbol == std::ssize(symbols)) symbols.push_back(sizes[i]);
      if (sizes[i] != (slot.symbol == kConstant ? slot.constant : symbols[slot.symbol]))
        return std::nullopt;
    }
    return symbols;
  }

  Trace Abstract(Trace trace) const {
    Shape symbols;
    for (int symbol = 0; symbol < symbol_count_; ++symbol) symbols.push_back(Size::Symbol(symbol));
    auto slot = slots_.begin();
    trace.ForEachSize([&](Size& size) {
      if (slot->symbol != kConstant) size = symbols[slot->symbol];
      ++slot;
    });
    return trace;
  }

 private:
  static constexpr int kConstant = -1;
  struct Slot {
    int symbol = kConstant;
    int64_t constant = 0;
  };

  std::vector<Slot> slots_;
  int symbol_count_ = 0;
};

struct Variant {
  Pattern pattern;
  std::shared_ptr<const Graph> graph;
  RecentCache<std::shared_ptr<const runtime::Executable>> bindings{kBindingsPerGeneration};
};

// From the first that was compiled, which is the most specialized, to the most general.
using Family = std::vector<std::shared_ptr<Variant>>;

std::shared_ptr<Family> FamilyOf(Digest structure, Dynamism dynamism) {
  static auto& families = *new RecentCache<std::shared_ptr<Family>>(kFamiliesPerGeneration);
  structure.low += static_cast<uint64_t>(dynamism);
  std::shared_ptr<Family> family = families.Find(structure);
  return family ? family : families.Insert(structure, std::make_shared<Family>());
}

std::shared_ptr<Variant> CompileVariant(const Trace& trace, const std::vector<int64_t>& sizes,
                                        const Family& family, Dynamism dynamism) {
  const runtime::Profiled profiled = ProfileStage("[compile]");
  const bool learns = !family.empty() && dynamism != Dynamism::kNone;
  Pattern pattern =
      (learns ? family.back()->pattern : Pattern(sizes)).Widened(sizes, dynamism == Dynamism::kAll);
  const Unlocked unlocked;
  auto graph = std::make_shared<Graph>(Compile(pattern.Abstract(trace), trace.HasSmallTensors()));
  return std::make_shared<Variant>(std::move(pattern), std::move(graph));
}

std::shared_ptr<const runtime::Executable> Bind(Variant& variant, const Dims& symbols) {
  KeyWriter writer;
  writer.Add(symbols);

  const Digest key = writer.Finish();
  if (auto executable = variant.bindings.Find(key)) return executable;
  std::shared_ptr<const runtime::Executable> executable;
  {
    const runtime::Profiled profiled = ProfileStage("[bind sizes]");
    const Unlocked unlocked;
    executable = std::make_shared<runtime::Executable>(variant.graph->code.plan, symbols);
  }
  return variant.bindings.Insert(key, std::move(executable));
}

}  // namespace

CompiledTrace FindOrCompile(Trace& trace, Dynamism dynamism) {
  const Fingerprint fingerprint = TakeFingerprint(trace);
  const std::shared_ptr<Family> family = FamilyOf(fingerprint.structure, dynamism);
  for (const std::shared_ptr<Variant>& candidate : *family) {
    if (const std::optional<Dims> symbols = candidate->pattern.Match(fingerprint.sizes)) {
      // A copy, since another thread may change the family while this one binds.
      const std::shared_ptr<Variant> variant =
          candidate;  // NOLINT(performance-unnecessary-copy-initialization)
      return {variant->graph, Bind(*variant, *symbols)};
    }
  }
  const std::shared_ptr<Variant> variant =
      CompileVariant(trace, fingerprint.sizes, *family, dynamism);
  if (family->size() >= kVariantsPerFamily) family->erase(family->begin());
  family->push_back(variant);
  return {variant->graph,
          Bind(*variant, variant->pattern.Match(fingerprint.sizes).value_or(Dims{})), true};
}

}  // namespace lamina::frontend
