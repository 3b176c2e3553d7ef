#include "runtime/cpu/contraction/contraction.h"

#include <numeric>

#include "runtime/prepared_weights.h"

namespace lamina::runtime::cpu::contraction {

PackedWeights::PackedWeights(const Arguments& arguments, uint64_t form, int64_t bytes,
                             std::byte* otherwise, const std::function<void(std::byte*)>& pack) {
  if (arguments.prepared != nullptr)
    kept_ = arguments.prepared->Find({arguments.right, arguments.layout, form}, bytes, pack);
  data_ = kept_ ? kept_.get() : otherwise;
  if (!kept_ && otherwise != nullptr) pack(otherwise);
}

void Batch::AddAxis(int64_t count, Offsets strides) {
  if (count > 1) axes_.push_back({count, strides});
  count_ *= count;
}

Batch::Offsets Batch::Locate(int64_t index) const {
  Offsets sum;
  for (size_t level = axes_.size(); level-- > 0;) {
    const auto& [count, strides] = axes_[level];
    const int64_t i = index % count;
    index /= count;
    sum = {sum.left + (i * strides.left), sum.right + (i * strides.right),
           sum.result + (i * strides.result), sum.row + (i * strides.row),
           sum.column + (i * strides.column)};
  }
  return sum;
}

int UsefulThreads(double multiply_adds, int threads) {
  // A few microseconds of work, which is what it takes to gain from another thread.
  constexpr double kMultiplyAddsPerThread = 1 << 17;
  return static_cast<int>(std::clamp<double>(multiply_adds / kMultiplyAddsPerThread, 1, threads));
}

int64_t SplitToBalance(int64_t tasks, int threads) {
  constexpr double kEnoughInUse = 0.94;
  int64_t split = 1;
  while (static_cast<double>(tasks * split) < kEnoughInUse * RoundUp(tasks * split, threads))
    ++split;
  return split;
}

}  // namespace lamina::runtime::cpu::contraction
