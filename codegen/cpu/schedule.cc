#include "codegen/cpu/schedule.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "codegen/kernel/split_reduction.h"

namespace lamina::codegen {
namespace {

using ir::NodeId;
using Order = CpuSchedule::Order;

// In the units of `Cost`.
constexpr int kLightBody = 24;
constexpr int kHeavyBody = 64;
constexpr int kWorthKeeping = 8;
constexpr int kCombineLanesCost = 12;
constexpr int kOneStripBudget = 400;

constexpr int64_t kLongestSingleStrip = 80;
constexpr int64_t kSavedBytes = 64 << 10;
constexpr int64_t kLongestSavedSymbolicRow = 8192;
constexpr int64_t kPointsPerPiece = 16384;

const Work& Hottest(const Kernel& kernel, const Phases& phases) {
  if (phases.passes.empty()) return phases.epilogue;
  return *std::ranges::max_element(phases.passes, {},
                                   [&](const Work& pass) { return Cost(kernel, pass); });
}

int RegisterLanes(const Kernel& kernel, const Processor& processor) {
  const bool all_wide =
      std::ranges::all_of(kernel.buffers, [](DType dtype) { return ItemSize(dtype) == 8; });
  return processor.vector_bytes / (all_wide ? 8 : 4);
}

// Estimates the time per point for each choice of the vector axis.
class AxisCosts {
 public:
  AxisCosts(const Kernel& kernel, const Phases& phases, int lanes)
      : kernel_(kernel),
        phases_(phases),
        lanes_(lanes),
        variation_(Variation(kernel)),
        sequential_(SequentialAxes(kernel)) {}

  double PerPoint(int axis) const {
    const auto extent = static_cast<double>(Length(axis));
    const double filled_lanes = extent / std::ceil(extent / lanes_);
    double row_length = 1;
    for (const int along : sequential_) row_length *= Length(along);

    double per_vector = 0;
    double per_row = 0;
    for (const Work& pass : phases_.passes) {
      per_vector += PerVector(pass, axis);
      per_row += kCombineLanesCost * pass.reductions.size();
    }
    if (kernel_.axes[axis].sequential) {
      return (per_vector / filled_lanes) +
             ((per_row + Cost(kernel_, phases_.epilogue)) / row_length);
    }
    return (per_vector + (PerVector(phases_.epilogue, axis) / row_length)) / filled_lanes;
  }

 private:
  int64_t Length(int axis) const {
    return std::max<int64_t>(Estimate(kernel_.axes[axis].extent), 1);
  }

  double PerVector(const Work& work, int axis) const {
    double cost = Cost(kernel_, work);
    for (const MemoryUse& use : MemoryUses(kernel_, work)) cost += Surcharge(use, axis, work);
    return cost;
  }

  // What an access costs beyond a plain vector load or store.
  double Surcharge(const MemoryUse& use, int axis, const Work& work) const {
    const Affine& element = kernel_.accesses[use.access].element;
    const AxisSet moved = use.offset == ir::kNoNode ? 0 : variation_[use.offset];
    const Size stride = element.strides[axis];
    double cost = 3.0 * lanes_;
    if ((moved & Only(axis)) == 0 && stride.is_static()) {
      const int64_t step = std::abs(stride.value());
      if (stride == 0 || stride == 1) return 0;
      if (step <= 4 && !use.is_store) cost = 4.0 * step;
    }
    // A load that the whole row shares leaves the loops over it.
    const bool shared = ((UsedAxes(element) | moved) & ToSet(sequential_)) == 0;
    if (shared && &work != &phases_.epilogue) {
      for (const int along : sequential_) cost /= Length(along);
    }
    return cost;
  }

  const Kernel& kernel_;
  const Phases& phases_;
  int lanes_;
  std::vector<AxisSet> variation_;
  AxisList sequential_;
};

// An axis along which some access is contiguous although the vector axis makes it jump.
int TransposedAxis(const Kernel& kernel, const Work& work, int vector_axis) {
  for (const MemoryUse& use : MemoryUses(kernel, work)) {
    const Shape& strides = kernel.accesses[use.access].element.strides;
    if (std::abs(Estimate(strides[vector_axis])) <= 4) continue;
    for (size_t axis = 0; axis < strides.size(); ++axis) {
      if (strides[axis] == 1) return static_cast<int>(axis);
    }
  }
  return kNoAxis;
}

// The cost of the nodes that vary with the vector axis but not with `rows`.
int RepeatedCost(const Kernel& kernel, const Work& work, int vector_axis, int rows) {
  const std::vector<AxisSet> variation = Variation(kernel);
  int cost = 0;
  for (const NodeId id : work.nodes) {
    const bool repeats = (variation[id] & (Only(vector_axis) | Only(rows))) == Only(vector_axis);
    if (repeats && kernel.nodes[id].op != ir::ScalarOp::kLoad) cost += Cost(kernel.nodes[id]);
  }
  return cost;
}

void ChooseOrder(const Kernel& kernel, const Work& body, CpuSchedule& schedule) {
  const int axis = schedule.vector_axis;
  const AxisList rows = Without(schedule.parallel, axis);
  const Size extent = kernel.axes[axis].extent;
  const int64_t registers = CeilDiv(Estimate(extent), schedule.register_lanes).value();
  const auto code_size = registers * static_cast<int64_t>(body.nodes.size());
  if (extent.is_static() && extent.value() <= kLongestSingleStrip &&
      (registers <= 2 || code_size <= kOneStripBudget)) {
    schedule.order = Order::kOneStrip;
    schedule.parallel = rows;
    schedule.strip_lanes = static_cast<int>(std::bit_ceil<uint64_t>(extent.value() + 1));
    return;
  }
  if (rows.empty() || !schedule.sequential.empty()) return;
  if (const int transposed = TransposedAxis(kernel, body, axis); transposed != kNoAxis) {
    schedule.order = Order::kTiled;
    schedule.parallel = Without(rows, transposed);
    schedule.parallel.push_back(transposed);
    schedule.strip_lanes = schedule.register_lanes;
  } else if (Estimate(kernel.axes[rows.back()].extent) >= 4 &&
             RepeatedCost(kernel, body, axis, rows.back()) >= kWorthKeeping) {
    schedule.order = Order::kTiled;
    schedule.parallel = rows;
    // A few cache lines at a time suit the prefetcher better than one.
    if (Cost(kernel, body) <= kHeavyBody) schedule.strip_lanes = 4 * schedule.register_lanes;
  }
}

// Several registers side by side hide the latency of an accumulator or of a long formula, but take
// longer to compile.
int RegistersPerStrip(const Kernel& kernel, const Work& body, const Processor& processor) {
  const int cost = Cost(kernel, body);
  if (cost > kHeavyBody || body.reductions.empty()) return processor.vector_bytes < 64 ? 2 : 1;
  return cost <= kLightBody && body.reductions.size() <= 2 ? 4 : 2;
}

// The cost of the part of `node` that varies within the row.
int CostPerPoint(const Kernel& kernel, NodeId node, const std::vector<bool>& per_point) {
  std::vector<bool> needed(node + 1);
  needed[node] = true;
  int cost = 0;
  for (NodeId id = node; id >= 0; --id) {
    if (!needed[id] || !per_point[id]) continue;
    cost += Cost(kernel.nodes[id]);
    for (const NodeId operand : kernel.nodes[id].operands) {
      if (operand != ir::kNoNode) needed[operand] = true;
    }
  }
  return cost;
}

// Softmax would otherwise compute each exponential twice.
void SaveCostlyValues(const Kernel& kernel, const Phases& phases, CpuSchedule& schedule) {
  const int axis = schedule.sequential.front();
  const Size extent = kernel.axes[axis].extent;
  const int64_t rows = axis == schedule.vector_axis ? 1 : schedule.strip_lanes;
  const int64_t length = extent.is_static() ? extent.value() : kLongestSavedSymbolicRow / rows;
  if (length > kSavedBytes) return;
  std::vector<bool> per_point;
  for (const AxisSet axes : Variation(kernel)) per_point.push_back((axes & Only(axis)) != 0);
  const auto computes = [](const Work& pass, NodeId id) {
    return std::ranges::binary_search(pass.nodes, id);
  };

  std::vector<SavedValue>& saved = schedule.saved;
  std::vector<Work> passes = phases.passes;
  int64_t bytes = 0;
  for (auto pass = passes.begin() + 1; pass != passes.end(); ++pass) {
    // From the results back, so that a saved value makes its own operands needless.
    for (NodeId id = static_cast<NodeId>(kernel.nodes.size()) - 1; id >= 0; --id) {
      if (!per_point[id] || !computes(*pass, id)) continue;
      if (std::ranges::find(saved, id, &SavedValue::node) == saved.end()) {
        const auto first = std::find_if(passes.begin(), pass,
                                        [&](const Work& earlier) { return computes(earlier, id); });
        const int64_t more = length * rows * ItemSize(kernel.nodes[id].dtype);
        if (first == pass || bytes + more > kSavedBytes) continue;
        if (CostPerPoint(kernel, id, per_point) < 2 * kWorthKeeping) continue;
        bytes += more;
        saved.push_back({id, static_cast<size_t>(first - passes.begin())});
      }
      pass->given.push_back(id);
      CollectNodes(kernel, *pass);
    }
  }
  schedule.saved_length = length;
  if (!saved.empty()) schedule.saving_passes = std::move(passes);
}

int64_t BandLength(const Kernel& kernel, const Phases& phases, const CpuSchedule& schedule) {
  constexpr int64_t kWideEnough = 128;
  constexpr int64_t kCachedPoints = 1 << 17;
  if (schedule.order != Order::kMemory || !CanSplit(phases) || schedule.sequential.size() != 1 ||
      schedule.parallel.back() != schedule.vector_axis) {
    return 0;
  }
  const int64_t width = Estimate(kernel.axes[schedule.vector_axis].extent);
  const int64_t length = Estimate(kernel.axes[schedule.sequential.front()].extent);
  if (width < kWideEnough || length < kCachedPoints / width) return 0;
  // The processor follows only so many streams of memory.
  return MemoryUses(kernel, phases.passes[0]).size() <= 2 ? 8 : 4;
}

void Vectorize(const Kernel& kernel, const Phases& phases, const Processor& processor,
               CpuSchedule& schedule) {
  const int vector_axis = schedule.vector_axis;
  const Axis& axis = kernel.axes[vector_axis];
  const Work& body = Hottest(kernel, phases);
  schedule.register_lanes = RegisterLanes(kernel, processor);
  schedule.strip_lanes = schedule.register_lanes * RegistersPerStrip(kernel, body, processor);
  if (axis.sequential) {
    schedule.sequential = Without(schedule.sequential, vector_axis);
    schedule.sequential.push_back(vector_axis);
  } else if (kernel.is_epilogue) {
    schedule.parallel = Without(schedule.parallel, vector_axis);
  } else {
    ChooseOrder(kernel, body, schedule);
    schedule.band_length = BandLength(kernel, phases, schedule);
  }
  if (schedule.sequential.size() == 1 && phases.passes.size() > 1)
    SaveCostlyValues(kernel, phases, schedule);
}

int64_t PointsPerThread(const Kernel& kernel, const Phases& phases, const CpuSchedule& schedule) {
  constexpr int64_t kCostPerThread = 300'000;  // Some microseconds.
  int64_t cost = phases.passes.empty() ? Cost(kernel, phases.epilogue) : 0;
  for (const Work& pass : phases.passes) cost += Cost(kernel, pass);
  if (phases.passes.empty() && schedule.order != Order::kMemory && !schedule.parallel.empty()) {
    cost -= RepeatedCost(kernel, phases.epilogue, schedule.vector_axis, schedule.parallel.back());
  }
  if (schedule.vector_axis == kNoAxis) cost *= 8;
  return std::clamp<int64_t>(kCostPerThread / std::max<int64_t>(cost, 1), 512, 32768);
}

}  // namespace

int ChooseVectorAxis(const Kernel& kernel, const Phases& phases, const Processor& processor) {
  if (kernel.is_epilogue) return static_cast<int>(kernel.axes.size()) - 1;
  const AxisCosts costs(kernel, phases, RegisterLanes(kernel, processor));
  int best = kNoAxis;
  double best_cost = 0;
  for (int axis = static_cast<int>(kernel.axes.size()) - 1; axis >= 0; --axis) {
    // Lanes along a scatter's sequential axis could collide.
    if (kernel.axes[axis].sequential && IsScatter(kernel)) continue;
    // The estimate knows nothing of caches, which favour inner axes.
    const double cost = costs.PerPoint(axis);
    if (best == kNoAxis || cost < 0.6 * best_cost) {
      best = axis;
      best_cost = cost;
    }
  }
  return best;
}

CpuSchedule ChooseSchedule(const Kernel& kernel, const Phases& phases, int vector_axis,
                           const Processor& processor) {
  CpuSchedule schedule{.vector_axis = vector_axis,
                       .parallel = ParallelAxes(kernel),
                       .sequential = SequentialAxes(kernel)};
  if (vector_axis != kNoAxis) Vectorize(kernel, phases, processor, schedule);
  schedule.points_per_thread = PointsPerThread(kernel, phases, schedule);
  return schedule;
}

CpuSchedule ChooseCombiningSchedule(const Kernel& kernel, const Processor& processor) {
  CpuSchedule schedule{
      .terms_per_block = 1, .parallel = ParallelAxes(kernel), .sequential = SequentialAxes(kernel)};
  if (schedule.parallel.empty()) return schedule;
  schedule.vector_axis = schedule.parallel.back();
  schedule.register_lanes = schedule.strip_lanes = RegisterLanes(kernel, processor);
  schedule.always_masked = true;
  return schedule;
}

Size ChoosePieces(const Kernel& kernel, const Phases& phases, int vector_axis) {
  if (!CanSplit(phases)) return 1;
  const Size rows = Volume(kernel, ParallelAxes(kernel));
  const Size length = Volume(kernel, SequentialAxes(kernel));
  if (kernel.axes[vector_axis].sequential) {
    constexpr int64_t kEnoughUnits = 128;
    return Max(1, Min(FloorDiv(length, kPointsPerPiece), FloorDiv(kEnoughUnits, rows)));
  }
  // Columns are split even where there are many: a piece is then a block of memory that stays in
  // the cache while one strip after another runs down it.
  constexpr int64_t kShortestColumn = 256;
  constexpr int64_t kMostPieces = 256;
  const Size wanted =
      Min(FloorDiv(length, kShortestColumn), FloorDiv(length * rows, kPointsPerPiece));
  return Max(1, Min(wanted, kMostPieces));
}

// The more pieces, the more sums there are to combine. But rounding errors grow with a piece's
// rows.
Size ChoosePiecesOfRows(const Kernel& kernel) {
  constexpr int64_t kEnoughPieces = 64;
  constexpr int64_t kMostRows = 64;
  const Size rows = Volume(kernel, ParallelAxes(kernel));
  return Max(Min(CeilDiv(rows, 4), kEnoughPieces), CeilDiv(rows, kMostRows));
}

}  // namespace lamina::codegen
