#include "codegen/cpu/emitter.h"

#include <algorithm>
#include <map>

#include "codegen/cpu/loops.h"
#include "codegen/llvm/accumulators.h"
#include "codegen/llvm/scan.h"

namespace lamina::codegen {
namespace {

using Order = CpuSchedule::Order;

constexpr int64_t kRowsPerTile = 16;
constexpr int64_t kRowsPerBand = 1024;

class CpuEmitter {
 public:
  CpuEmitter(KernelModule& module, const Kernel& kernel, const Phases& phases,
             const CpuSchedule& schedule, const SplitReduction* split)
      : module_(module),
        b_(module.builder()),
        kernel_(kernel),
        phases_(phases),
        schedule_(schedule),
        split_(split),
        loops_(module, kernel, schedule, phases.hoistable),
        vector_axis_(schedule.vector_axis),
        lanes_along_row_(schedule.sequential.contains(vector_axis_)),
        row_{schedule.sequential, lanes_along_row_ ? schedule.strip_lanes : 1} {}

  runtime::Launch Emit() {
    for (const SavedValue& saved : schedule_.saved) {
      saved_arrays_[saved.node] =
          NewArray(kernel_.nodes[saved.node].dtype, schedule_.saved_length * RowsPerStrip());
    }
    Strip top = {Scope(module_, kernel_)};
    top[0].Advance(phases_.hoistable);

    const Range units = module_.Units();
    const Nest nest = UnitNest();
    b_.If(b_.CreateICmpSLT(units.begin, units.end), [&] { EmitUnits(top, nest, units); });
    return {.grid = {loops_.UnitCount(nest), 1, 1},
            .grain = CeilDiv(schedule_.points_per_thread, Max(PointsPerUnit(nest), 1))};
  }

 private:
  // A few points of each of some rows. The results of earlier bands wait on the stack.
  struct Band {
    Range points;
    Value* first_row = nullptr;
    Value* is_first = nullptr;
    Value* is_last = nullptr;
  };

  Size Extent(int axis) const { return kernel_.axes[axis].extent; }
  int RowsPerStrip() const { return lanes_along_row_ ? 1 : schedule_.strip_lanes; }

  Value* NewArray(DType dtype, int64_t count) {
    llvm::AllocaInst* array = b_.Stack(llvm::ArrayType::get(b_.MemoryTypeOf(dtype), count));
    array->setAlignment(llvm::Align(64));
    return array;
  }

  // In memory order, the axes inside the vector axis belong to its strip's unit.
  Nest UnitNest() const {
    const AxisList& axes = schedule_.parallel;
    if (HasColumnSums(kernel_)) return {{kPieceAxis}};
    if (!axes.contains(vector_axis_)) return {axes};
    return {{axes.begin(), std::ranges::find(axes, vector_axis_) + 1}, schedule_.strip_lanes};
  }

  Size PointsPerUnit(const Nest& nest) const {
    Size points = nest.step;
    for (size_t axis = 0; axis < kernel_.axes.size(); ++axis) {
      if (!nest.axes.contains(axis)) points *= Extent(axis);
    }
    return split_ || HasColumnSums(kernel_) ? FloorDiv(points, Max(Extent(kPieceAxis), 1)) : points;
  }

  void EmitUnits(const Strip& top, const Nest& nest, Range units) {
    const auto emit_rows = [&](Strip& rows) { EmitRows(rows); };
    const auto strips_outermost = [&](Range some_units) {
      loops_.ForStrips(top, loops_.Whole(vector_axis_), [&](Strip& strip) {
        loops_.ForPoints(strip, nest.axes, some_units, emit_rows);
      });
    };
    if (HasColumnSums(kernel_))
      return loops_.ForPoints(top, nest.axes, units, [&](Strip& piece) { EmitPieceOfRows(piece); });
    if (kernel_.is_epilogue) {
      const Range given = module_.Columns();
      const Range columns = {given.begin, b_.Least(given.end, module_.Index(Extent(vector_axis_)))};
      return loops_.ForPoints(top, nest.axes, units,
                              [&](Strip& row) { loops_.ForStrips(row, columns, emit_rows); });
    }
    if (schedule_.order == Order::kOneStrip) return strips_outermost(units);
    if (schedule_.order == Order::kTiled) {
      return loops_.ForBlocks(units, kRowsPerTile, strips_outermost);
    }
    if (!nest.axes.contains(vector_axis_))
      return loops_.ForPoints(top, nest.axes, units, emit_rows);

    const AxisList inner(schedule_.parallel.begin() + nest.axes.size(), schedule_.parallel.end());
    loops_.ForRuns(top, nest, units, [&](const Strip& outer, Range run) {
      if (schedule_.band_length > 0) return EmitBands(outer, run);
      loops_.ForStrips(outer, run, [&](Strip& strip) {
        loops_.ForPoints(strip, inner, std::nullopt, emit_rows);
      });
    });
  }

  void EmitPieceOfRows(const Strip& piece) {
    const Work nothing;
    const Loops columns(module_, kernel_, schedule_, nothing);
    columns.ForStrips(piece, columns.Whole(vector_axis_), [&](Strip& strip) {
      for (const Store& store : kernel_.stores) {
        if (store.mode != Store::Mode::kColumnSum) continue;
        for (const Scope& sums : strip) {
          llvm::Type* type = b_.TypeOf(kernel_.nodes[store.value].dtype, sums.lanes().width);
          sums.Write({.access = store.access}, llvm::Constant::getNullValue(type));
        }
      }
    });
    const Nest rows = {Without(schedule_.parallel, kPieceAxis)};
    const Range some = PieceOf(loops_.UnitCount(rows), piece[0]);
    b_.If(b_.CreateICmpSLT(some.begin, some.end),
          [&] { loops_.ForPoints(piece, rows.axes, some, [&](Strip& row) { EmitRows(row); }); });
  }

  void EmitBands(const Strip& outer, Range run) {
    const Range row = PieceOfRow(outer[0]).value_or(loops_.Whole(row_.axes[0]));
    // An empty row has one band, for its epilogue.
    Value* one_on = b_.CreateAdd(row.begin, b_.getInt64(1));
    Value* end = b_.CreateSelect(b_.CreateICmpSLT(row.begin, row.end), row.end, one_on);
    loops_.ForBlocks(run, kRowsPerBand, [&](Range rows) {
      loops_.ForBlocks({row.begin, end}, schedule_.band_length, [&](Range points) {
        band_ = {{points.begin, b_.Least(points.end, row.end)},
                 rows.begin,
                 b_.CreateICmpEQ(points.begin, row.begin),
                 b_.CreateICmpEQ(points.end, end)};
        loops_.ForStrips(outer, rows, [&](Strip& strip) { EmitRows(strip); });
      });
    });
  }

  void CarryOverBands(const Band& band, const Scope& rows, Accumulators& totals) {
    std::vector<Elements> places;
    for (size_t i = 0; i < totals.size(); ++i) {
      if (i == band_arrays_.size()) band_arrays_.push_back(NewArray(totals.dtype(i), kRowsPerBand));
      places.push_back({.dtype = totals.dtype(i),
                        .buffer = band_arrays_[i],
                        .offset = b_.CreateSub(rows.position(vector_axis_), band.first_row),
                        .width = totals.width()});
    }
    b_.If(b_.CreateNot(band.is_first), [&] {
      for (size_t i = 0; i < totals.size(); ++i) totals.Include(i, LoadElements(b_, places[i]));
    });
    for (size_t i = 0; i < totals.size(); ++i) StoreElements(b_, places[i], totals.Get(i));
  }

  // All parallel axes are bound.
  void EmitRows(Strip& rows) {
    if (IsScan(kernel_)) return EmitScan(rows);
    for (size_t pass = 0; pass < phases_.passes.size(); ++pass) EmitPass(rows, pass);
    band_ ? b_.If(band_->is_last, [&] { EmitEpilogue(rows); }) : EmitEpilogue(rows);
  }

  void EmitEpilogue(const Strip& rows) {
    const auto finish = [&](const Work& work) {
      for (Scope row : rows) row.Complete(work);
    };
    if (!split_) return finish(phases_.epilogue);
    b_.If(
        b_.CreateIsNull(module_.Index(split_->combines)), [&] { finish(phases_.epilogue); },
        [&] { finish(split_->save_partials); });
  }

  // Always goes along the row in order, so the results do not depend on the vector axis.
  void EmitScan(const Strip& rows) {
    const Scan scan(b_, kernel_, phases_.passes[0]);
    const int axis = row_.axes[0];
    std::vector<Variable> carries;
    for (const Scope& row : rows) carries.emplace_back(b_, scan.Identity(row.lanes().width));
    if (lanes_along_row_) {
      return loops_.ForStrips(rows, loops_.Whole(axis), [&](Strip& strip) {
        for (Scope& points : strip) {
          Value* results = scan.AcrossLanes(carries[0].Get(), scan.Terms(points));
          scan.Write(points, results);
          carries[0].Set(LastLane(b_, results));
        }
      });
    }
    loops_.ForPositions(rows, axis, loops_.Whole(axis), [&](Strip& strip) {
      for (size_t i = 0; i < strip.size(); ++i) {
        carries[i].Set(scan.Combine(carries[i].Get(), scan.Terms(strip[i])));
        scan.Write(strip[i], carries[i].Get());
      }
    });
  }

  // Those of `count` units that belong to the scope's piece. The last pieces may have none.
  Range PieceOf(Size count, const Scope& scope) {
    Value* each = module_.Index(CeilDiv(count, Max(Extent(kPieceAxis), 1)));
    Value* begin = b_.CreateMul(scope.position(kPieceAxis), each);
    return {begin, b_.Least(b_.CreateAdd(begin, each), module_.Index(count))};
  }

  std::optional<Range> PieceOfRow(const Scope& row) {
    if (!split_) return std::nullopt;
    return PieceOf(loops_.UnitCount(row_), row);
  }

  bool NeedsBlocks(const Work& pass) const {
    const Size terms = loops_.UnitCount(row_);
    return SumsFloats(kernel_, pass) && Estimate(terms) > schedule_.terms_per_block;
  }

  // One set for each scope of `rows`; along a row, that is one, of width `lanes`.
  std::vector<Accumulators> NewAccumulators(const Strip& rows, const Work& pass, int lanes,
                                            Precision precision) {
    std::vector<Accumulators> sets;
    for (const Scope& row : rows) {
      sets.emplace_back(b_, kernel_, pass, lanes_along_row_ ? lanes : row.lanes().width, precision);
    }
    return sets;
  }

  // No more than a short row can fill.
  int LanesUpTo(int lanes) const {
    if (!lanes_along_row_ || !Extent(vector_axis_).is_static()) return lanes;
    while (lanes > 1 && lanes / 2 >= Extent(vector_axis_).value()) lanes /= 2;
    return lanes;
  }

  void EmitPass(Strip& rows, size_t index) {
    const Work& pass = phases_.passes[index];
    const bool in_blocks = NeedsBlocks(pass);
    std::vector<Accumulators> totals =
        NewAccumulators(rows, pass, LanesUpTo(schedule_.register_lanes),
                        in_blocks ? Precision::kExtended : Precision::kPlain);
    const bool fills_parts = LanesUpTo(schedule_.strip_lanes) == schedule_.strip_lanes;

    const std::optional<Range> piece = band_ ? band_->points : PieceOfRow(rows[0]);
    const Range units =
        piece.value_or(Range{b_.getInt64(0), module_.Index(loops_.UnitCount(row_))});
    b_.If(b_.CreateICmpSLT(units.begin, units.end), [&] {
      Strip outer = rows;
      for (Scope& scope : outer) scope.Advance(pass);
      // Along the row, binding the vector axis must not compute what may have been saved.
      const Work nothing;
      const Loops loops(module_, kernel_, schedule_, schedule_.saved.empty() ? pass : nothing);
      loops.ForRuns(outer, row_, piece, [&](const Strip& inner, Range run) {
        if (!in_blocks && !lanes_along_row_)
          return EmitRun(loops, inner, run, index, totals, totals);
        const auto emit_block = [&](Range block) {
          std::vector<Accumulators> parts =
              NewAccumulators(rows, pass, schedule_.strip_lanes, Precision::kPlain);
          EmitRun(loops, inner, block, index, parts, totals);
          if (!fills_parts) return;
          for (size_t i = 0; i < parts.size(); ++i) totals[i].Merge(parts[i]);
        };
        in_blocks && !band_
            ? loops.ForBlocks(run, schedule_.terms_per_block * row_.step, emit_block)
            : emit_block(run);
      });
    });
    for (size_t i = 0; i < rows.size(); ++i) {
      if (band_) CarryOverBands(*band_, rows[i], totals[i]);
      totals[i].Publish(rows[i]);
    }
  }

  // Visits a run of the innermost sequential axis. Its tail goes straight to `totals`.
  void EmitRun(const Loops& loops, const Strip& outer, Range run, size_t index,
               std::vector<Accumulators>& parts, std::vector<Accumulators>& totals) {
    if (!lanes_along_row_) {
      return loops.ForPositions(outer, row_.axes.back(), run, [&](Strip& points) {
        int first_lane = 0;
        for (size_t i = 0; i < points.size(); ++i) {
          EmitPoints(points[i], first_lane, index, parts[i]);
          first_lane += points[i].lanes().width;
        }
      });
    }
    loops.ForStrips(outer, run, [&](Strip& strip) {
      for (const Scope& points : strip) {
        Accumulators& sums = (points.lanes().width == parts[0].width() ? parts : totals)[0];
        EmitPoints(points, 0, index, sums);
      }
    });
  }

  // `first_lane` is the place of the scope's first row in its strip.
  void EmitPoints(Scope points, int first_lane, size_t index, Accumulators& sums) {
    const auto finish = [&](Scope& scope, const Work& pass) {
      scope.Complete(pass);
      sums.Add(scope);
    };
    if (schedule_.saved.empty()) return finish(points, phases_.passes[index]);

    Value* saves =
        b_.CreateICmpULE(module_.Index(Extent(row_.axes[0])), b_.getInt64(schedule_.saved_length));
    const Work& saving_pass = schedule_.saving_passes[index];
    const auto save = [&](const Scope& scope) {
      for (const auto& [id, pass] : schedule_.saved) {
        if (pass == index) StoreElements(b_, SavedElements(scope, first_lane, id), scope.Get(id));
      }
    };
    if (saving_pass.given.empty()) {
      finish(points, saving_pass);
      return b_.If(saves, [&] { save(points); });
    }
    const auto reuse = [&] {
      Scope scope = points;
      for (const ir::NodeId id : saving_pass.given)
        scope.Define(id, LoadElements(b_, SavedElements(scope, first_lane, id)));
      finish(scope, saving_pass);
      save(scope);
    };
    b_.If(saves, reuse, [&] { finish(points, phases_.passes[index]); });
  }

  Elements SavedElements(const Scope& points, int first_lane, ir::NodeId id) const {
    Value* first = b_.CreateMul(points.position(row_.axes[0]), b_.getInt64(RowsPerStrip()));
    return {.dtype = kernel_.nodes[id].dtype,
            .buffer = saved_arrays_.at(id),
            .offset = b_.CreateAdd(first, b_.getInt64(first_lane)),
            .width = points.lanes().width,
            .mask = lanes_along_row_ ? points.lanes().mask : nullptr};
  }

  KernelModule& module_;
  Builder& b_;
  const Kernel& kernel_;
  const Phases& phases_;
  const CpuSchedule& schedule_;
  const SplitReduction* split_;
  Loops loops_;
  int vector_axis_;
  bool lanes_along_row_;
  Nest row_;
  std::map<ir::NodeId, Value*> saved_arrays_;
  std::optional<Band> band_;
  std::vector<Value*> band_arrays_;  // One for each reduction.
};

}  // namespace

runtime::Launch EmitCpuEntry(KernelModule& module, const Kernel& kernel, const Phases& phases,
                             const CpuSchedule& schedule, const SplitReduction* split) {
  return CpuEmitter(module, kernel, phases, schedule, split).Emit();
}

}  // namespace lamina::codegen
