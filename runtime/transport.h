// What moves the data of collectives between the ranks of one group: MPI, or NCCL between GPUs.
//
// A transport checks nothing and never blocks. By the time it sees a collective, every rank has
// issued it and their fingerprints have been compared. It sees them in the same order on every
// rank. Calls come from any thread, one at a time.
#pragma once

#include <memory>
#include <string>

#include "runtime/backend.h"
#include "runtime/collective.h"

namespace lamina::runtime {

// A collective whose data is on its way.
class Transfer {
 public:
  virtual ~Transfer() = default;
  // Does what can be done without waiting, and tells whether the host's part is over.
  virtual bool Advance() = 0;
  // From then on: the point after which a GPU has finished with both buffers. Null on the CPU.
  virtual std::shared_ptr<Event> completion() const { return nullptr; }
};

class Transport {
 public:
  virtual ~Transport() = default;
  // The buffers are on `call.device`, and may be null where they are empty. On a GPU, they may be
  // touched only after `ready`, which is null on the CPU. `call` outlives the transfer.
  virtual std::unique_ptr<Transfer> Start(const Collective& call, const void* input, void* output,
                                          const Event* ready) = 0;
  // Throws if work that a device still has to do can no longer succeed.
  virtual void Check() {}
  // Gives up such work, so that nothing waits for it for ever. The next wait for the device then
  // throws `reason`, since the results are not valid. No other call follows.
  virtual void Abort(const std::string& /*reason*/) noexcept {}
};

}  // namespace lamina::runtime
