#include "ir/ops/view_map.h"

namespace lamina::ir {

void ViewMap::Append(Size size, int64_t axis, Size step) {
  // One spelling for each map lets equal views be recognized.
  const bool moves = axis != kNoAxis && size != 1 && step != 0;
  sizes.push_back(size);
  axes.push_back(moves ? axis : kNoAxis);
  steps.push_back(moves ? step : 0);
}

ViewMap ViewMap::Identity(const Shape& shape) {
  return Permutation(shape, DimRange(0, std::ssize(shape)));
}

ViewMap ViewMap::Permutation(const Shape& shape, const Dims& order) {
  ViewMap map{.offsets = Shape(shape.size())};
  for (const int64_t dim : order) map.Append(shape[dim], dim, 1);
  return map;
}

ViewMap ViewMap::Broadcast(const Shape& shape, const Shape& target) {
  ViewMap map{.offsets = Shape(shape.size())};
  int64_t dim = std::ssize(shape) - std::ssize(target);
  for (const Size size : target) {
    map.Append(size, dim >= 0 && shape[dim] != 1 ? dim : kNoAxis, 1);
    ++dim;
  }
  return map;
}

ViewMap ViewMap::Slice(const Shape& shape, int64_t dim, Size start, Size length, Size step) {
  ViewMap map{.offsets = Shape(shape.size())};
  map.offsets[dim] = start;
  for (int64_t d = 0; d < std::ssize(shape); ++d) {
    map.Append(d == dim ? length : shape[d], d, d == dim ? step : 1);
  }
  return map;
}

std::optional<ViewMap> ViewMap::Split(const Shape& shape, const Shape& target) {
  ViewMap map{.offsets = Shape(shape.size())};
  int64_t dim = -1;
  Size remaining = 1;  // Of the operand's dimension that is being split.
  for (const Size size : target) {
    while (size != 1 && remaining == 1) {
      if (++dim == std::ssize(shape)) return std::nullopt;
      remaining = shape[dim];
    }
    const std::optional<Size> step = ExactDiv(remaining, size);
    if (!step || *step == 0) return std::nullopt;
    remaining = *step;
    map.Append(size, dim, remaining);
  }
  while (++dim < std::ssize(shape)) remaining *= shape[dim];
  return remaining == 1 ? std::optional(map) : std::nullopt;
}

std::vector<AttrSpec> ViewMap::Specs() {
  return {{"sizes", AttrKind::kSizes},
          {"axes", AttrKind::kInts},
          {.name = "steps", .kind = AttrKind::kSizes, .holds_offsets = true},
          {.name = "offsets", .kind = AttrKind::kSizes, .holds_offsets = true}};
}

ViewMap ViewMap::FromAttrs(const Signature& op) {
  return {op.Sizes("sizes"), op.Ints("axes"), op.Sizes("steps"), op.Sizes("offsets")};
}

ViewMap ViewMap::Then(const ViewMap& outer) const {
  ViewMap map{.offsets = offsets};
  for (size_t dim = 0; dim < sizes.size(); ++dim) {
    if (axes[dim] != kNoAxis) map.offsets[axes[dim]] += outer.offsets[dim] * steps[dim];
  }
  for (size_t dim = 0; dim < outer.sizes.size(); ++dim) {
    const int64_t middle = outer.axes[dim];
    if (middle == kNoAxis) {
      map.Append(outer.sizes[dim], kNoAxis, 0);
    } else {
      map.Append(outer.sizes[dim], axes[middle], outer.steps[dim] * steps[middle]);
    }
  }
  return map;
}

Shape ViewMap::Strides(const Shape& operand_strides) const {
  Shape strides;
  for (size_t dim = 0; dim < sizes.size(); ++dim) {
    strides.push_back(axes[dim] == kNoAxis ? 0 : steps[dim] * operand_strides[axes[dim]]);
  }
  return strides;
}

Size ViewMap::Offset(const Shape& operand_strides) const {
  Size offset = 0;
  for (size_t dim = 0; dim < offsets.size(); ++dim) offset += offsets[dim] * operand_strides[dim];
  return offset;
}

std::optional<ViewMap> ViewMap::Inverse(const Shape& shape) const {
  if (Product(sizes) != Product(shape) || offsets != Shape(shape.size())) return std::nullopt;
  ViewMap inverse{.offsets = Shape(sizes.size())};
  for (int64_t dim = 0; dim < std::ssize(shape); ++dim) {
    const int64_t source = std::ranges::find(axes, dim) - axes.begin();
    const bool is_kept =
        source < std::ssize(axes) && sizes[source] == shape[dim] && steps[source] == 1;
    if (!is_kept && shape[dim] != 1) return std::nullopt;
    inverse.Append(shape[dim], is_kept ? source : kNoAxis, 1);
  }
  return inverse;
}

bool ViewMap::MayOverlap() const {
  for (size_t dim = 0; dim < sizes.size(); ++dim) {
    if (axes[dim] == kNoAxis) continue;
    // A step must clear all that the finer dimensions on its axis can reach.
    Size reach = 0;
    for (size_t other = 0; other < sizes.size(); ++other) {
      if (other != dim && axes[other] == axes[dim] && MayBeAtMost(steps[other], steps[dim])) {
        reach += steps[other] * (sizes[other] - 1);
      }
    }
    if (reach != 0 && MayBeAtMost(steps[dim], reach)) return true;
  }
  return false;
}

bool ViewMap::Fits(const Shape& shape) const {
  if (offsets.size() != shape.size() || axes.size() != sizes.size() ||
      steps.size() != sizes.size()) {
    return false;
  }
  Shape last = offsets;
  for (size_t dim = 0; dim < sizes.size(); ++dim) {
    if (axes[dim] < kNoAxis || axes[dim] >= std::ssize(shape) || !MayBeAtMost(0, sizes[dim]) ||
        !MayBeAtMost(0, steps[dim])) {
      return false;
    }
    if (axes[dim] != kNoAxis) last[axes[dim]] += steps[dim] * (sizes[dim] - 1);
  }
  if (sizes.contains(0)) return true;
  for (size_t dim = 0; dim < shape.size(); ++dim) {
    if (!MayBeAtMost(0, offsets[dim]) || !MayBeAtMost(last[dim], shape[dim] - 1)) return false;
  }
  return true;
}

}  // namespace lamina::ir
