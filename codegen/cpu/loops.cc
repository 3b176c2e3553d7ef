#include "codegen/cpu/loops.h"

#include <bit>

namespace lamina::codegen {

// A range of units as the coordinates of its first and last. They limit a level only while all
// levels around it are at theirs.
struct Loops::Bounds {
  llvm::ArrayRef<Value*> first;
  llvm::ArrayRef<Value*> last;
  Value* at_first = nullptr;
  Value* at_last = nullptr;
};

Size Loops::Count(const Nest& nest, size_t level) const {
  const Size extent = kernel_.axes[nest.axes[level]].extent;
  return level + 1 == nest.axes.size() ? CeilDiv(extent, nest.step) : extent;
}

Size Loops::UnitCount(const Nest& nest) const {
  Size count = 1;
  for (size_t level = 0; level < nest.axes.size(); ++level) count *= Count(nest, level);
  return count;
}

Range Loops::Whole(int axis) const {
  return {b_.getInt64(0), module_.Index(kernel_.axes[axis].extent)};
}

std::vector<Value*> Loops::Coordinates(const Nest& nest, Value* unit) const {
  std::vector<Value*> coordinates(nest.axes.size());
  for (size_t level = nest.axes.size() - 1; level > 0; --level) {
    Value* count = module_.Index(Count(nest, level));
    coordinates[level] = b_.CreateURem(unit, count);
    unit = b_.CreateUDiv(unit, count);
  }
  coordinates[0] = unit;
  return coordinates;
}

void Loops::ForRuns(const Strip& outer, const Nest& nest, std::optional<Range> units,
                    function_ref<void(const Strip&, Range)> body) const {
  if (!units) return ForLevel(outer, nest, 0, {}, body);
  const std::vector<Value*> first = Coordinates(nest, units->begin);
  const std::vector<Value*> last = Coordinates(nest, b_.CreateSub(units->end, b_.getInt64(1)));
  ForLevel(outer, nest, 0, {first, last, b_.getTrue(), b_.getTrue()}, body);
}

void Loops::ForLevel(const Strip& outer, const Nest& nest, size_t level, Bounds bounds,
                     function_ref<void(const Strip&, Range)> body) const {
  const int axis = nest.axes[level];
  const bool is_last = level + 1 == nest.axes.size();
  const bool is_bounded = !bounds.first.empty();
  Range range = Whole(axis);
  if (is_bounded) {
    Value* begin = bounds.first[level];
    Value* end = b_.CreateAdd(bounds.last[level], b_.getInt64(1));
    if (is_last && nest.step > 1) {
      begin = b_.CreateMul(begin, b_.getInt64(nest.step));
      end = b_.Least(b_.CreateMul(end, b_.getInt64(nest.step)), range.end);
    }
    range = {b_.CreateSelect(bounds.at_first, begin, range.begin),
             b_.CreateSelect(bounds.at_last, end, range.end)};
  }
  if (is_last) return body(outer, range);

  ForPositions(outer, axis, range, [&](Strip& inner) {
    Bounds narrowed = bounds;
    if (is_bounded) {
      Value* position = inner[0].position(axis);
      narrowed.at_first =
          b_.CreateAnd(bounds.at_first, b_.CreateICmpEQ(position, bounds.first[level]));
      narrowed.at_last =
          b_.CreateAnd(bounds.at_last, b_.CreateICmpEQ(position, bounds.last[level]));
    }
    ForLevel(inner, nest, level + 1, narrowed, body);
  });
}

void Loops::ForPoints(const Strip& outer, const AxisList& axes, std::optional<Range> units,
                      function_ref<void(Strip&)> body) const {
  if (axes.empty()) {
    Strip point = outer;
    return body(point);
  }
  ForRuns(outer, {axes}, units,
          [&](const Strip& inner, Range run) { ForPositions(inner, axes.back(), run, body); });
}

void Loops::ForPositions(const Strip& outer, int axis, Range positions,
                         function_ref<void(Strip&)> body) const {
  b_.For(positions, 1, [&](Value* position) {
    Strip inner = outer;
    for (Scope& scope : inner) {
      scope.Bind(axis, position);
      scope.Advance(hoistable_);
    }
    body(inner);
  });
}

void Loops::ForStrips(const Strip& outer, Range positions, function_ref<void(Strip&)> body) const {
  const Size extent = kernel_.axes[schedule_.vector_axis].extent;
  const int width = schedule_.strip_lanes;
  const auto whole_strips = [&](Value* end) {
    b_.For({positions.begin, end}, width, [&](Value* position) {
      Strip strip = {WithLanes(outer, position, width, nullptr)};
      body(strip);
    });
  };

  if (extent.is_static() && !schedule_.always_masked && !kernel_.is_epilogue) {
    const int64_t end = extent.value();
    const int64_t tail = end / width * width;
    if (tail == end) return whole_strips(positions.end);
    if (tail > 0) whole_strips(b_.Least(positions.end, b_.getInt64(tail)));
    b_.If(b_.CreateICmpEQ(positions.end, b_.getInt64(end)), [&] {
      Strip strip = StaticTail(outer, tail, end);
      body(strip);
    });
    return;
  }

  Value* tail = positions.begin;
  if (!schedule_.always_masked) {
    Value* whole = b_.CreateAnd(b_.CreateSub(positions.end, positions.begin), b_.getInt64(-width));
    tail = b_.CreateAdd(positions.begin, whole);
    whole_strips(tail);
  }
  const int lanes = schedule_.register_lanes;
  b_.For({tail, positions.end}, lanes, [&](Value* position) {
    Value* active = b_.Least(b_.CreateSub(positions.end, position), b_.getInt64(lanes));
    Strip strip = {WithLanes(outer, position, lanes, active)};
    body(strip);
  });
}

void Loops::ForBlocks(Range range, int64_t size, function_ref<void(Range)> body) const {
  b_.For(range, size, [&](Value* begin) {
    body({begin, b_.Least(b_.CreateAdd(begin, b_.getInt64(size)), range.end)});
  });
}

Scope Loops::WithLanes(const Strip& outer, Value* position, int width, Value* active_lanes) const {
  Lanes lanes{.width = width};
  if (active_lanes) {
    lanes.mask = b_.CreateICmpSLT(b_.Iota(b_.getInt32Ty(), width),
                                  b_.Widen(b_.CreateTrunc(active_lanes, b_.getInt32Ty()), width));
  }
  Scope scope = outer[0];
  scope.Bind(schedule_.vector_axis, position, lanes);
  scope.Advance(hoistable_);
  return scope;
}

// LLVM handles widths well only if they are powers of two, so at most the last vector is masked.
Strip Loops::StaticTail(const Strip& outer, int64_t begin, int64_t end) const {
  Strip strip;
  while (begin < end) {
    const auto left = static_cast<unsigned>(end - begin);
    const bool masked = left < unsigned(schedule_.register_lanes) && !std::has_single_bit(left);
    const auto width = static_cast<int>(masked ? std::bit_ceil(left) : std::bit_floor(left));
    strip.push_back(
        WithLanes(outer, b_.getInt64(begin), width, masked ? b_.getInt64(left) : nullptr));
    begin += width;
  }
  return strip;
}

}  // namespace lamina::codegen
