#include "runtime/cpu/contraction/strided_copy.h"

#include <vector>

namespace lamina::runtime::cpu::contraction {
namespace {

constexpr int64_t kElementsAtOnce = 8192;
constexpr int64_t kPartUnit = 32;

}  // namespace

StridedCopy::StridedCopy(const Microkernels& kernels, const Dims& sizes, const Side& to,
                         const Side& from)
    : kernels_(kernels), to_(to.format), from_(from.format) {
  std::vector<Axis> axes;
  for (size_t dim = 0; dim < sizes.size(); ++dim) {
    if (sizes[dim] > 1)
      axes.push_back(
          {sizes[dim], to.strides[dim] * BytesOf(to_), from.strides[dim] * BytesOf(from_)});
  }
  std::ranges::sort(axes, std::greater(), &Axis::to);
  for (size_t i = axes.size(); i-- > 1;) {
    if (axes[i - 1].to != axes[i].to * axes[i].size ||
        axes[i - 1].from != axes[i].from * axes[i].size)
      continue;
    axes[i].size *= axes[i - 1].size;
    axes.erase(axes.begin() + i - 1);
  }
  const auto take = [&](auto position) {
    const Axis axis = *position;
    axes.erase(position);
    return axis;
  };
  if (!axes.empty()) inner_ = take(axes.end() - 1);
  transposes_ = inner_.size > 1 && inner_.from != BytesOf(from_);
  const auto other = transposes_ || axes.empty()
                         ? std::ranges::find(axes, BytesOf(from_), &Axis::from)
                         : axes.end() - 1;
  if (other != axes.end()) other_ = take(other);
  for (const Axis& axis : axes) planes_.AddAxis(axis.size, {.left = axis.from, .result = axis.to});
  parts_ = std::min(DivideUp(inner_.size * other_.size, kElementsAtOnce),
                    DivideUp(std::max(inner_.size, other_.size), kPartUnit));
}

void StridedCopy::Run(const Arguments& arguments) const {
  const int64_t grain = kElementsAtOnce * parts_ / (inner_.size * other_.size);
  ParallelFor(planes_.count() * parts_, grain, [&](int64_t begin, int64_t end) {
    for (int64_t task = begin; task < end; ++task) {
      const Batch::Offsets plane = planes_.Locate(task / parts_);
      Interval inner = {0, inner_.size};
      Interval other = {0, other_.size};
      Interval& longer = inner_.size > other_.size ? inner : other;
      longer = longer.Part(task % parts_, parts_, kPartUnit);
      const Lines to =
          Lines{arguments.result + plane.result, other_.to, to_}.From(other.begin, inner.begin);
      std::byte* from =
          arguments.left + plane.left + (inner.begin * inner_.from) + (other.begin * other_.from);
      transposes_ ? kernels_.transpose({to, {from, inner_.from, from_}, inner.size(), other.size()})
                  : kernels_.copy({to, {from, other_.from, from_}, other.size(), inner.size()});
    }
  });
}

}  // namespace lamina::runtime::cpu::contraction
