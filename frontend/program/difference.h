// Compares traces of one call at the same sizes. They differ if the model has state in Python.
#pragma once

#include "frontend/program/traced_call.h"

namespace lamina::frontend {

// A number that is the seed or the offset of a run's random stream, plus a constant.
struct RandomNumber {
  runtime::RunNumber base = runtime::RunNumber::kRandomSeed;
  int64_t shift = 0;
};

// For an input that is a number. The calls have had different random streams.
std::optional<RandomNumber> AsRandomNumber(const TracedCall& a, const TracedCall& b, size_t input);

// Such as "takes another path at model.py:7". Absent if only their random streams differ.
std::optional<std::string> FindDifference(const TracedCall& a, const TracedCall& b);

// The same for what they do with their arguments, since a first call may also make the tables that
// later ones only read.
std::optional<std::string> FindDifferenceOnArguments(const TracedCall& first,
                                                     const TracedCall& later);

}  // namespace lamina::frontend
