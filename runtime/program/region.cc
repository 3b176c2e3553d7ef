#include "runtime/program/region.h"

#include <algorithm>
#include <charconv>

#include "runtime/base/error.h"
#include "runtime/base/size_terms.h"

namespace lamina::runtime {
namespace {

using Relation = Condition::Relation;

constexpr std::string_view kOperators[] = {" >= ", " == ", " != "};  // By `Relation`.

}  // namespace

bool Condition::Holds(std::span<const int64_t> symbols) const {
  const int64_t value = size.Evaluate(symbols);
  return relation == Relation::kNotNegative ? value >= 0
                                            : (value == 0) == (relation == Relation::kZero);
}

Condition Condition::Negated() const {
  if (relation == Relation::kNotNegative) return {-size - 1};
  return {size, relation == Relation::kZero ? Relation::kNotZero : Relation::kZero};
}

std::string ToString(const Condition& condition) {
  Size left = condition.size;
  if (!left.is_static()) {
    Terms added = TermsOf(left);
    std::erase_if(added, [](const auto& term) { return term.second < 0; });
    left = FromTerms(std::move(added));
  }
  return Str(Spell(left), kOperators[static_cast<size_t>(condition.relation)],
             Spell(left - condition.size));
}

Condition ParseCondition(std::string_view text) {
  for (const Relation relation : {Relation::kNotNegative, Relation::kZero, Relation::kNotZero}) {
    const std::string_view spelling = kOperators[static_cast<size_t>(relation)];
    const size_t at = text.find(spelling);
    if (at == std::string_view::npos) continue;
    return {ParseSize(text.substr(0, at)) - ParseSize(text.substr(at + spelling.size())), relation};
  }
  constexpr size_t kMostQuoted = 100;
  Fail(ErrorKind::kValue, "a condition compares two sizes with >=, == or !=, but got '",
       text.substr(0, kMostQuoted), "'");
}

bool Region::Contains(std::span<const int64_t> symbols) const {
  const auto covers = [](SizeRange range, int64_t value) {
    return range.least <= value && value <= range.most;
  };
  return std::ranges::equal(ranges, symbols, covers) &&
         std::ranges::all_of(conditions, [&](const Condition& it) { return it.Holds(symbols); });
}

std::string Describe(const Region& region, const std::vector<std::string>& size_names) {
  std::vector<std::string> ranges;
  for (size_t i = 0; i < std::min(region.ranges.size(), size_names.size()); ++i) {
    const auto [least, most] = region.ranges[i];
    ranges.push_back(
        Str(size_names[i], least == most ? Str("=", least) : Str(" from ", least, " to ", most)));
  }
  if (region.conditions.empty()) return Join(ranges);
  std::vector<std::string> conditions;
  conditions.reserve(region.conditions.size());
  for (const Condition& condition : region.conditions)
    conditions.push_back(WithNames(ToString(condition), size_names));
  return Str(Join(ranges), " if ", Join(conditions, " and "));
}

// The letter s comes before a digit only in a symbol.
std::string WithNames(std::string_view text, const std::vector<std::string>& size_names) {
  std::string named;
  for (size_t at = text.find('s'); at != std::string_view::npos; at = text.find('s')) {
    size_t symbol = size_names.size();
    const char* end = std::from_chars(text.data() + at + 1, text.data() + text.size(), symbol).ptr;
    const auto length = static_cast<size_t>(end - text.data());
    named += symbol < size_names.size() ? Str(text.substr(0, at), size_names[symbol])
                                        : Str(text.substr(0, length));
    text.remove_prefix(length);
  }
  return Str(named, text);
}

}  // namespace lamina::runtime
