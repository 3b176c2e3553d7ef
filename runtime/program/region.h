// The values of a program's dynamic sizes for which one of its variants is right.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/base/size.h"

namespace lamina::runtime {

// Both ends are included.
struct SizeRange {
  int64_t least = 0;
  int64_t most = 0;
  bool operator==(const SizeRange&) const = default;
};

// How an expression of the dynamic sizes compares with zero.
struct Condition {
  enum class Relation : uint8_t { kNotNegative, kZero, kNotZero };
  Size size;
  Relation relation = Relation::kNotNegative;

  bool Holds(std::span<const int64_t> symbols) const;
  Condition Negated() const;
  bool operator==(const Condition&) const = default;
};

// Such as "s0 >= s1 + 1" or "s0 != 2*floordiv(s0, 2)". `ParseCondition` reads it back, or throws.
std::string ToString(const Condition& condition);
Condition ParseCondition(std::string_view text);

struct Region {
  std::vector<SizeRange> ranges;  // For each symbol.
  std::vector<Condition> conditions;

  bool Contains(std::span<const int64_t> symbols) const;
};

// Such as "N=1, H from 2 to 512 if H != 224".
std::string Describe(const Region& region, const std::vector<std::string>& size_names);

// The text of a size or a condition, with names in place of s0, s1, ...
std::string WithNames(std::string_view text, const std::vector<std::string>& size_names);

}  // namespace lamina::runtime
