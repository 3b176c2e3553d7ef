#include "runtime/skyline.h"

#include <algorithm>
#include <bit>
#include <iterator>
#include <map>
#include <numeric>
#include <optional>
#include <set>
#include <utility>

namespace lamina::runtime {
namespace {

// The ranges that are yet to be placed.
class Waiting {
 public:
  explicit Waiting(std::span<const LiveRange> ranges)
      : ranges_(ranges),
        order_(ranges.size()),
        leaves_(std::bit_ceil(ranges.size())),
        least_last_(2 * leaves_, kGone) {
    std::iota(order_.begin(), order_.end(), 0);
    std::ranges::stable_sort(order_, {},
                             [&](int i) { return std::pair(ranges[i].first, -ranges[i].last); });
    for (size_t rank = 0; rank < order_.size(); ++rank) Set(rank, ranges[order_[rank]].last);
  }

  bool empty() const { return least_last_[1] == kGone; }

  // Of those that lie within these steps, the one that starts first, and then ends last.
  std::optional<int> TakeWithin(int first, int last) {
    const auto start =
        std::ranges::lower_bound(order_, first, {}, [&](int i) { return ranges_[i].first; });
    if (start == order_.end()) return std::nullopt;
    size_t node = leaves_ + (start - order_.begin());
    while (least_last_[node] > last) {
      node >>= std::countr_one(node);  // Up, past each right child.
      if (node == 0) return std::nullopt;
      ++node;
    }
    while (node < leaves_) node = (2 * node) + (least_last_[2 * node] > last ? 1 : 0);
    Set(node - leaves_, kGone);
    return order_[node - leaves_];
  }

 private:
  static constexpr int kGone = INT32_MAX;

  void Set(size_t rank, int last) {
    size_t node = leaves_ + rank;
    least_last_[node] = last;
    while ((node /= 2) > 0)
      least_last_[node] = std::min(least_last_[2 * node], least_last_[(2 * node) + 1]);
  }

  std::span<const LiveRange> ranges_;
  std::vector<int> order_;
  size_t leaves_;
  std::vector<int> least_last_;  // A segment tree over `order_`.
};

// For each step, the offset below which all memory is taken or given up.
class Skyline {
 public:
  struct Segment {
    int first;
    int last;
    int64_t height;
  };

  explicit Skyline(int last) : last_(last) { Insert(0, 0); }

  Segment Lowest() const {
    const auto [height, first] = *by_height_.begin();
    const auto next = heights_.upper_bound(first);
    return {first, next == heights_.end() ? last_ : next->first - 1, height};
  }

  // The lower of those on either side. There must be one.
  int64_t HeightBeside(const Segment& segment) const {
    const auto own = heights_.find(segment.first);
    const int64_t left = own == heights_.begin() ? INT64_MAX : std::prev(own)->second;
    return segment.last == last_ ? left : std::min(left, std::next(own)->second);
  }

  // `part` lies within `segment`.
  void Raise(const Segment& segment, const Segment& part) {
    if (part.last < segment.last) Insert(part.last + 1, segment.height);
    if (part.first == segment.first) Erase(part.first);
    Insert(part.first, part.height);
    for (const int step : {part.last + 1, part.first}) {
      const auto edge = heights_.find(step);
      if (step > 0 && edge != heights_.end() && std::prev(edge)->second == edge->second)
        Erase(step);
    }
  }

 private:
  void Insert(int first, int64_t height) {
    heights_.emplace(first, height);
    by_height_.emplace(height, first);
  }

  void Erase(int first) { by_height_.erase({heights_.extract(first).mapped(), first}); }

  int last_;
  std::map<int, int64_t> heights_;  // By the first step of each segment.
  std::set<std::pair<int64_t, int>> by_height_;
};

}  // namespace

std::vector<int64_t> PackBySkyline(std::span<const LiveRange> ranges) {
  std::vector<int64_t> offsets(ranges.size());
  if (ranges.empty()) return offsets;
  Skyline skyline(std::ranges::max(ranges, {}, &LiveRange::last).last);
  for (Waiting waiting(ranges); !waiting.empty();) {
    const Skyline::Segment lowest = skyline.Lowest();
    if (const std::optional<int> next = waiting.TakeWithin(lowest.first, lowest.last)) {
      const LiveRange& range = ranges[*next];
      offsets[*next] = lowest.height;
      skyline.Raise(lowest, {range.first, range.last, lowest.height + range.bytes});
    } else {
      skyline.Raise(lowest, {lowest.first, lowest.last, skyline.HeightBeside(lowest)});
    }
  }
  return offsets;
}

}  // namespace lamina::runtime
