#include "runtime/cpu/routines/nms.h"

#include <algorithm>
#include <cmath>
#include <unordered_map>
#include <vector>

namespace lamina::runtime {
namespace {

template <typename T>
struct Box {
  T left, top, right, bottom;

  T Area() const { return (right - left) * (bottom - top); }

  T IntersectionOverUnion(const Box& other) const {
    const T width = std::max<T>(std::min(right, other.right) - std::max(left, other.left), 0);
    const T height = std::max<T>(std::min(bottom, other.bottom) - std::max(top, other.top), 0);
    const T shared = width * height;
    return shared / (Area() + other.Area() - shared);
  }
};

// The boxes that take part, best first. As in a sort, NaN is the greatest score and ties keep their
// order.
std::vector<int64_t> Ranked(const HostArray& scores, const HostArray& eligible) {
  std::vector<int64_t> order;
  std::vector<double> keys(scores.sizes[0]);
  for (int64_t i = 0; i < scores.sizes[0]; ++i) {
    if (!Load(eligible, i).ToBool()) continue;
    order.push_back(i);
    keys[i] = Load(scores, i).ToDouble();
  }
  std::ranges::stable_sort(order, [&](int64_t a, int64_t b) {
    return keys[a] > keys[b] || (std::isnan(keys[a]) && !std::isnan(keys[b]));
  });
  return order;
}

template <typename T>
void Suppress(HostArrays arrays) {
  const HostArray& result = arrays[5];
  const double threshold = Load(arrays[4]).ToDouble();
  std::unordered_map<int64_t, std::vector<Box<T>>> kept_by_group;
  int64_t count = 0;
  for (const int64_t i : Ranked(arrays[1], arrays[3])) {
    if (count == result.sizes[0]) break;
    const auto side = [&](int64_t j) { return static_cast<T>(Load(arrays[0], i, j).ToDouble()); };
    const Box<T> box = {side(0), side(1), side(2), side(3)};
    std::vector<Box<T>>& kept = kept_by_group[Load(arrays[2], i).ToInt()];
    const auto suppresses = [&](const Box<T>& better) {
      return better.IntersectionOverUnion(box) > threshold;
    };
    if (std::ranges::any_of(kept, suppresses)) continue;
    kept.push_back(box);
    Store(i, result, count++);
  }
  while (count < result.sizes[0]) Store(-1, result, count++);
}

}  // namespace

void SuppressBoxes(HostArrays arrays) {
  ComputeType(arrays[0].dtype) == DType::kFloat32 ? Suppress<float>(arrays)
                                                  : Suppress<double>(arrays);
}

}  // namespace lamina::runtime
