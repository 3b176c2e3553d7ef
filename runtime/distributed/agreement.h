// The first phase of a collective: its ranks compare fingerprints. It ends only once all of them
// have issued the call, and then all have the same verdict.
#pragma once

#include "runtime/distributed/group.h"

namespace lamina::runtime::distributed {

struct Verdict {
  std::string mismatch;  // Empty if the ranks agree. Else it shows the call of each.
  int peer = 0;          // As in the call, unless that was a receive from any rank.
};

class Agreement {
 public:
  virtual ~Agreement() = default;
  // Does what can be done without waiting.
  virtual std::optional<Verdict> Advance() = 0;
};

// Both arguments outlive the agreement.
std::unique_ptr<Agreement> StartAgreement(const Group& group, const Collective& call);

}  // namespace lamina::runtime::distributed
