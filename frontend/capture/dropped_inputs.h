// A graph holds its inputs until it ends, whereas eager mode frees each as soon as the host drops
// it. So a call that replaces tensors one by one, as `cache = cat([cache, key])` does in each
// layer, would need room for the old and the new at once. This tells when to run the ops so far
// instead.
//
// The answer follows from the call's own tensors alone, so equal calls become equal graphs.
#pragma once

#include "frontend/capture/recording.h"

namespace lamina::frontend {

class DroppedInputs {
 public:
  // `pending` is the bytes of the results that are alive.
  bool AreTooMany(const Recording& recording, int64_t pending) {
    return pending > unchecked_up_to_ && Check(recording, pending);
  }
  // When the recording has run.
  void Restart();

 private:
  // Less than this is not worth another graph.
  static constexpr int64_t kLeastAllowance = int64_t{32} << 20;

  bool Check(const Recording& recording, int64_t pending);

  int64_t earlier_inputs_ = 0;  // The bytes that the call's earlier graphs have read.
  int64_t inputs_ = 0;          // And those of this one.
  int64_t eager_growth_ = 0;    // The most that eager mode would have added to them.
  int64_t unchecked_up_to_ = kLeastAllowance;
};

}  // namespace lamina::frontend
