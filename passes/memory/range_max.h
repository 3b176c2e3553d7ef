// An array that adds to a range of its elements, and gives the greatest in one, in O(log n) each.
#pragma once

#include <algorithm>
#include <cstdint>
#include <limits>
#include <vector>

namespace lamina::passes {

// A segment tree. All elements start as 0. Ranges include both ends, and may be empty.
class RangeMax {
 public:
  explicit RangeMax(int size) : last_(size - 1), nodes_(4 * static_cast<size_t>(size)) {}

  void Add(int first, int last, int64_t amount) { Add({1, 0, last_}, first, last, amount); }
  // Very low for an empty range.
  int64_t Max(int first, int last) const { return Max({1, 0, last_}, first, last); }

 private:
  struct Node {
    int64_t added = 0;  // To all of its span.
    int64_t max = 0;    // Within its span, not counting what its ancestors add.
  };
  struct Span {
    size_t node;
    int first;
    int last;

    Span left() const { return {2 * node, first, (first + last) / 2}; }
    Span right() const { return {(2 * node) + 1, ((first + last) / 2) + 1, last}; }
  };

  void Add(Span span, int first, int last, int64_t amount) {
    if (std::max(first, span.first) > std::min(last, span.last)) return;
    Node& node = nodes_[span.node];
    if (first <= span.first && span.last <= last) {
      node = {node.added + amount, node.max + amount};
      return;
    }
    Add(span.left(), first, last, amount);
    Add(span.right(), first, last, amount);
    node.max = node.added + std::max(nodes_[span.left().node].max, nodes_[span.right().node].max);
  }

  int64_t Max(Span span, int first, int last) const {
    if (std::max(first, span.first) > std::min(last, span.last))
      return std::numeric_limits<int64_t>::min() / 2;
    const Node& node = nodes_[span.node];
    if (first <= span.first && span.last <= last) return node.max;
    return node.added + std::max(Max(span.left(), first, last), Max(span.right(), first, last));
  }

  int last_;
  std::vector<Node> nodes_;
};

}  // namespace lamina::passes
