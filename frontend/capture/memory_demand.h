// Foresees that a tape may run out of memory, while its ops are still being recorded.
//
// The demand is what eager mode would hold at this point: the tape's tensors that are alive, and
// the temporaries of the present op. Each time that has grown by a good part, the device is asked
// whether it has the room. Nothing is allocated.
#pragma once

#include <map>

#include "frontend/tensor/storage.h"

namespace lamina::frontend {

// Whether `bytes` more could be allocated now.
bool HasRoom(Device device, int64_t bytes);

class MemoryDemand {
 public:
  enum class Outlook : uint8_t {
    kAmple,
    kTight,  // A graph, which needs its arena and its results at once, might not fit.
    kShort,  // Eager mode would fail here.
  };

  // Counts a pending storage for as long as it is alive and pending.
  void Add(Storage& storage);
  // kAmple unless the outlook has become worse than it has been since `Reset`.
  Outlook Check(Device device, int64_t temporary_bytes);
  // Of all pending storages.
  int64_t bytes() const;
  // Once no storage is pending.
  void Reset() { devices_.clear(); }

 private:
  struct OnDevice {
    int64_t bytes = 0;
    int64_t checked_up_to = 1 << 20;
    bool is_tight = false;
  };

  std::map<int, OnDevice> devices_;  // By ordinal. Storages point into it.
};

}  // namespace lamina::frontend
