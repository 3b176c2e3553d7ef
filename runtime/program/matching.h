// Checks a run's inputs against a program, and finds the values of its dynamic sizes.
#pragma once

#include <span>

#include "runtime/program/array.h"
#include "runtime/program/code.h"

namespace lamina::runtime {

struct Match {
  size_t variant = 0;
  Dims symbols;
};

// Throws, naming the input and the rule, unless some variant takes `inputs`.
Match MatchInputs(const Code& code, std::span<const Array> inputs, Device device);

// c, if `size` is c times the symbol: the one form in which an input can give a symbol its value.
std::optional<int64_t> MultipleOfSymbol(Size size, int symbol);

}  // namespace lamina::runtime
