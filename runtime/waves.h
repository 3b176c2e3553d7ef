// Finds the small commands that can run side by side on the CPU: the updates of an optimizer, the
// scales of many batch norms, or the products for a token's query, key and value. One launch of the
// threads then serves them all. No result changes.
#pragma once

#include "runtime/bound_plan.h"

namespace lamina::runtime {

// Needs words that still name their temporaries, which must then all live through a whole stretch.
// No stretch goes on past one of `borders`, the commands at which a run may start or stop.
std::vector<Stretch> FindStretches(const BoundPlan& plan, std::span<const Buffer> externals,
                                   std::vector<int> borders);

}  // namespace lamina::runtime
