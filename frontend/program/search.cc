#include "frontend/program/search.h"

#include <algorithm>
#include <array>
#include <bit>

#include "frontend/program/bounds.h"
#include "frontend/program/prover.h"

namespace lamina::frontend {
namespace {

using runtime::Condition;
using runtime::Region;
using runtime::SizeRange;

// Enough to bisect any range, and to step over a few excluded values.
constexpr int64_t kSmallBudget = 400;

// A depth-first search over some symbols, with the conditions that they appear in.
class Bisection {
 public:
  Bisection(const Region& region, uint64_t symbols, int64_t budget)
      : ranges_(region.ranges), symbols_(symbols), budget_(budget) {
    for (const Condition& condition : region.conditions) {
      const uint64_t own = SymbolsIn(condition.size);
      if (own == 0 || (own & symbols) != 0) conditions_.emplace_back(condition, own);
    }
  }

  bool gave_up() const { return budget_ < 0; }
  int64_t budget() const { return budget_; }
  const std::vector<SizeRange>& ranges() const { return ranges_; }

  // Whether it has found ranges that cannot be ruled out, or has given up at them. All that it has
  // passed over are ruled out.
  bool Descend(const Dims& preferred) {
    uint64_t open = 0;
    for (const auto& [condition, symbols] : conditions_) {
      const std::optional<bool> holds = Judge(condition, ranges_);
      if (holds == false) return false;
      if (!holds) open |= symbols & symbols_;
    }
    while (open != 0 && IsOneValue(std::countr_zero(open))) open &= open - 1;
    if (open == 0 || --budget_ < 0) return true;

    const int symbol = std::countr_zero(open);
    const SizeRange whole = ranges_[symbol];
    const int64_t middle = whole.least + ((whole.most - whole.least) / 2);
    std::array<SizeRange, 2> halves = {{{whole.least, middle}, {middle + 1, whole.most}}};
    if (preferred[symbol] > middle) std::swap(halves[0], halves[1]);
    for (const SizeRange half : halves) {
      ranges_[symbol] = half;
      if (Descend(preferred)) return true;
    }
    ranges_[symbol] = whole;
    return false;
  }

 private:
  bool IsOneValue(int symbol) const { return ranges_[symbol].least == ranges_[symbol].most; }

  std::vector<std::pair<Condition, uint64_t>> conditions_;
  std::vector<SizeRange> ranges_;
  uint64_t symbols_;
  int64_t budget_;
};

// The symbols that conditions tie to this one, directly or not.
uint64_t TiedTo(int symbol, const Region& region) {
  uint64_t tied = uint64_t{1} << symbol;
  for (uint64_t before = 0; tied != before;) {
    before = tied;
    for (const Condition& condition : region.conditions) {
      const uint64_t own = SymbolsIn(condition.size);
      if ((own & tied) != 0) tied |= own;
    }
  }
  return tied;
}

// A symbol that is divided by a small constant.
struct Period {
  int symbol = 0;
  int64_t length = 0;
};

void FindShortestPeriod(Size size, int64_t divisor, Ranges ranges, std::optional<Period>& found) {
  constexpr int64_t kLongest = 64;
  if (size.is_static()) return;
  for (const auto& [monomial, coefficient] : TermsOf(size)) {
    for (const Atom* atom : monomial) {
      if (atom->kind != Atom::Kind::kSymbol) {
        const bool divides = atom->kind == Atom::Kind::kFloorDiv && atom->right.is_static();
        FindShortestPeriod(atom->left, divides ? atom->right.value() : 1, ranges, found);
        FindShortestPeriod(atom->right, 1, ranges, found);
        continue;
      }
      const int symbol = static_cast<int>(atom->left.value());
      if (ranges[symbol].least == ranges[symbol].most) continue;
      // One prime at a time, so that most cases are ruled out early.
      for (int64_t prime = 2; prime <= std::min(divisor, found ? found->length : kLongest);
           ++prime) {
        if (divisor % prime == 0 && coefficient % divisor != 0) found = {symbol, prime};
      }
    }
  }
}

// The region in terms of k, where the symbol is `length * k + remainder`.
std::optional<Region> WithRemainder(Region region, Period period, int64_t remainder) {
  auto& [least, most] = region.ranges[period.symbol];
  least = CeilDiv(least - remainder, period.length).value();
  most = FloorDiv(most - remainder, period.length).value();
  if (least > most) return std::nullopt;
  Shape symbols = SymbolsOf(region);
  symbols[period.symbol] = (symbols[period.symbol] * period.length) + remainder;
  for (Condition& condition : region.conditions)
    condition.size = condition.size.Substitute(std::span<const Size>(symbols));
  return region;
}

// Bounds say little about remainders, so where those matter each is tried apart.
Found Solve(const Region& region, const Dims& preferred, int64_t& budget) {
  constexpr int64_t kCostOfSplit = 40;
  std::optional<Period> period;
  for (const Condition& condition : region.conditions)
    FindShortestPeriod(condition.size, 1, region.ranges, period);
  const int64_t share = std::min(budget, period ? kCostOfSplit : budget / 2);
  Bisection search(region, ~uint64_t{0}, share);
  const bool is_open = search.Descend(preferred);
  budget -= share - search.budget();
  if (!is_open) return {};
  if (!search.gave_up()) {
    Dims point;
    for (const auto [least, most] : search.ranges())
      point.push_back(std::clamp(preferred[point.size()], least, most));
    return {point};
  }
  if (!period) return {std::nullopt, true};

  const auto [symbol, length] = *period;
  Dims scaled = preferred;
  scaled[symbol] /= length;
  bool gave_up = false;
  for (int64_t step = 0; step < length; ++step) {
    budget -= kCostOfSplit;
    if (budget < 0) return {std::nullopt, true};
    const int64_t remainder = (preferred[symbol] + step) % length;
    const std::optional<Region> part = WithRemainder(region, *period, remainder);
    Found found = part ? Solve(*part, scaled, budget) : Found{};
    gave_up |= found.gave_up;
    if (!found.point) continue;
    (*found.point)[symbol] = ((*found.point)[symbol] * length) + remainder;
    return found;
  }
  return {std::nullopt, gave_up};
}

}  // namespace

bool Narrow(Region& region, uint64_t symbols) {
  for (size_t symbol = 0; symbol < region.ranges.size(); ++symbol) {
    const uint64_t bit = uint64_t{1} << symbol;
    if ((symbols & bit) == 0) continue;
    for (const auto end : {&SizeRange::least, &SizeRange::most}) {
      Bisection search(region, bit, kSmallBudget);
      if (!search.Descend(Dims(region.ranges.size(), region.ranges[symbol].*end))) return false;
      region.ranges[symbol].*end = search.ranges()[symbol].*end;
    }
  }
  return std::ranges::none_of(region.conditions, [&](const Condition& condition) {
    return Judge(condition, region.ranges) == false;
  });
}

Found FindPoint(const Region& region, const Dims& preferred, int64_t budget) {
  Dims point(region.ranges.size());
  bool gave_up = false;
  uint64_t done = 0;
  for (int first = 0; first < std::ssize(point); ++first) {
    if (((done >> first) & 1) != 0) continue;
    const uint64_t tied = TiedTo(first, region);
    done |= tied;
    Region part = region;
    std::erase_if(part.conditions,
                  [&](const Condition& it) { return (SymbolsIn(it.size) & ~tied) != 0; });
    int64_t left = budget;
    const Found found = Solve(part, preferred, left);
    if (!found.point && !found.gave_up) return {};
    gave_up |= found.gave_up;
    for (int symbol = first; found.point && symbol < std::ssize(point); ++symbol) {
      if (((tied >> symbol) & 1) != 0) point[symbol] = (*found.point)[symbol];
    }
  }
  if (gave_up || !region.Contains(point)) return {std::nullopt, true};
  return {point};
}

Shape SymbolsOf(const Region& region) {
  Shape symbols;
  for (const auto [least, most] : region.ranges)
    symbols.push_back(least == most ? least : Size::Symbol(static_cast<int>(symbols.size())));
  return symbols;
}

Region Simplified(Region region, const Dims& example) {
  const Shape symbols = SymbolsOf(region);
  for (Condition& condition : region.conditions)
    condition.size = condition.size.Substitute(std::span<const Size>(symbols));
  std::erase_if(region.conditions,
                [&](const Condition& it) { return Judge(it, region.ranges) == true; });
  for (size_t i = region.conditions.size(); i-- > 0;) {
    Region others = region;
    others.conditions.erase(others.conditions.begin() + static_cast<ptrdiff_t>(i));
    bool follows = Prover(others, example).Proves(region.conditions[i]);
    if (!follows) {
      Region outside = others;
      outside.conditions.push_back(region.conditions[i].Negated());
      const Found found = FindPoint(outside, example, 10 * kSmallBudget);
      follows = !found.point && !found.gave_up;
    }
    if (follows) region = std::move(others);
  }
  return region;
}

}  // namespace lamina::frontend
