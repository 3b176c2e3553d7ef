// What ranks must agree on before the data of a collective moves, and how to tell the user.
#pragma once

#include <span>
#include <string>

#include "runtime/collective.h"

namespace lamina::runtime::distributed {

struct Fingerprint {
  // Equal for calls that go together.
  uint64_t hash = 0;
  // Adds up to zero over the ranks if each expects of an all-to-all what the others send it.
  uint64_t balance = 0;
};

// A call that moves no data, as a barrier is.
Collective Meeting(int64_t group, std::string label, std::string location);

// `rank` is the caller's, within the group.
Fingerprint FingerprintOf(const Collective& call, int rank);

// Such as "all_reduce(op=SUM) of f32[3, 4] at train.py:17".
std::string Describe(const Collective& call);

// "rank 1" or "ranks 0, 2, 3".
std::string NameRanks(std::span<const int> ranks);

// One indented line for each distinct text, which begins with the ranks that have it.
std::string ListByRank(std::span<const int> ranks, std::span<const std::string> texts);

}  // namespace lamina::runtime::distributed
