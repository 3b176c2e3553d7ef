// The loops that CPU kernels are made of. Each binds an axis in a copy of the scopes around it.
#pragma once

#include <optional>
#include <vector>

#include "codegen/cpu/schedule.h"
#include "codegen/llvm/scope.h"

namespace lamina::codegen {

// Vectors that lie side by side on the vector axis and go through the inner loops together: 18
// channels are one of 16 lanes and one of 2. Until that axis is bound, a single scalar scope.
using Strip = std::vector<Scope>;

// Consecutive units of a nest of axes. The last axis counts in steps of `step` positions.
struct Nest {
  AxisList axes;
  int64_t step = 1;
};

class Loops {
 public:
  // Each loop computes what it can of `hoistable` before it enters the next.
  Loops(KernelModule& module, const Kernel& kernel, const CpuSchedule& schedule,
        const Work& hoistable)
      : module_(module),
        b_(module.builder()),
        kernel_(kernel),
        schedule_(schedule),
        hoistable_(hoistable) {}

  Size UnitCount(const Nest& nest) const;
  Range Whole(int axis) const;

  // Loops over the given units, which are not none, or else over all. `body` gets each run of
  // positions on the last axis, which it has to bind itself. Division happens only at the start.
  void ForRuns(const Strip& outer, const Nest& nest, std::optional<Range> units,
               function_ref<void(const Strip&, Range)> body) const;
  // Likewise, but binds every axis. With no axes, there is one point.
  void ForPoints(const Strip& outer, const AxisList& axes, std::optional<Range> units,
                 function_ref<void(Strip&)> body) const;

  void ForPositions(const Strip& outer, int axis, Range positions,
                    function_ref<void(Strip&)> body) const;
  // Binds the vector axis. Except in an epilogue, `positions` starts at a whole strip, and ends at
  // one or with the axis.
  void ForStrips(const Strip& outer, Range positions, function_ref<void(Strip&)> body) const;
  // Cuts a range into blocks of at most `size`.
  void ForBlocks(Range range, int64_t size, function_ref<void(Range)> body) const;

 private:
  struct Bounds;

  Size Count(const Nest& nest, size_t level) const;
  std::vector<Value*> Coordinates(const Nest& nest, Value* unit) const;
  void ForLevel(const Strip& outer, const Nest& nest, size_t level, Bounds bounds,
                function_ref<void(const Strip&, Range)> body) const;
  Scope WithLanes(const Strip& outer, Value* position, int width, Value* active_lanes) const;
  Strip StaticTail(const Strip& outer, int64_t begin, int64_t end) const;

  KernelModule& module_;
  Builder& b_;
  const Kernel& kernel_;
  const CpuSchedule& schedule_;
  const Work& hoistable_;
};

}  // namespace lamina::codegen
