#include "frontend/capture/dropped_inputs.h"

#include <utility>

namespace lamina::frontend {

bool DroppedInputs::Check(const Recording& recording, int64_t pending) {
  int64_t dropped = inputs_ = 0;
  for (const std::shared_ptr<Storage>& storage : recording.kept_alive()) {
    if (!recording.Reads(*storage)) continue;  // A copy of shared memory.
    inputs_ += storage->bytes();
    if (storage.use_count() == 1) dropped += storage->bytes();
  }
  eager_growth_ = std::max(eager_growth_, pending - dropped);
  const int64_t eager_peak = earlier_inputs_ + inputs_ + eager_growth_;
  unchecked_up_to_ = eager_growth_ + std::max(eager_peak / 10, kLeastAllowance);
  return pending > unchecked_up_to_;
}

void DroppedInputs::Restart() {
  earlier_inputs_ += std::exchange(inputs_, 0);
  eager_growth_ = 0;
  unchecked_up_to_ = kLeastAllowance;
}

}  // namespace lamina::frontend
