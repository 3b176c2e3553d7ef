// Interval arithmetic on sizes.
#pragma once

#include <span>

#include "runtime/base/size_terms.h"
#include "runtime/program/region.h"

namespace lamina::frontend {

// A long double holds every size exactly, and a product of several without overflow.
struct Interval {
  long double least = 0;
  long double most = 0;
};

using Ranges = std::span<const runtime::SizeRange>;

// Holds each value that it takes within the ranges. It is exact if each range is one value.
Interval BoundsOf(Size size, Ranges ranges);
Interval BoundsOf(const Atom& atom, Ranges ranges);

// Absent unless the bounds show that the condition holds everywhere in the ranges, or nowhere.
std::optional<bool> Judge(const runtime::Condition& condition, Ranges ranges);

// Bit i is set if symbol i appears in it.
uint64_t SymbolsIn(Size size);

}  // namespace lamina::frontend
