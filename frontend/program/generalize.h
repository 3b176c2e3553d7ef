// Turns samples that differ only in sizes and numbers into one trace with formulas for those.
#pragma once

#include <variant>

#include "frontend/program/sample.h"
#include "frontend/program/size_fit.h"

namespace lamina::frontend {

// The seed or the offset of a run's random stream, plus a constant.
struct RandomNumber {
  runtime::RunNumber base = runtime::RunNumber::kRandomSeed;
  int64_t shift = 0;
};

// For a number, its value. For a tensor, a `Size`: its offset in its weight.
using InputFormula = std::variant<Number, Size, RealFormula, RandomNumber>;

struct GeneralTrace {
  Trace trace;
  std::vector<InputFormula> formulas;  // For each input of the trace.
};

// There must be two samples or more, without a `Difference`. Throws, naming the user's line, if a
// size or a number follows no formula.
GeneralTrace Generalize(std::span<const std::shared_ptr<const Sample>> samples);

}  // namespace lamina::frontend
