#include "runtime/cpu/contraction/winograd.h"

#include <utility>

namespace lamina::runtime::cpu::contraction {

Winograd::Winograd(const Microkernels& kernels, const WinogradTransforms& transforms,
                   const Windows& windows, std::shared_ptr<const Filter> filter,
                   const ProductShape& direct, int threads)
    : transforms_(transforms),
      multiplier_(kernels, Format::kFloat32),
      squares_(windows, direct.result, transforms.outputs),
      channels_(windows.channels),
      filter_(std::move(filter)),
      shape_(direct),
      direct_(kernels, direct, 1),
      threads_(UsefulThreads(direct.multiply_adds() / 2, threads)),
      panels_(multiplier_.PanelCount(direct.columns)) {
  // Each time, all weights pass by. The farther away they are, the more squares must share them.
  const int64_t cache = CoreCacheBytes();
  squares_at_once_ = PackedBytes() <= cache * 3 / 4 ? 12 : (PackedBytes() <= 4 * cache ? 30 : 54);
  const int64_t batch = shape_.batch.count();
  const int64_t rows = squares_.count() / squares_.across();
  row_blocks_ = std::clamp<int64_t>(squares_.count() / (8 * squares_at_once_), 1, rows);
  const int64_t split = SplitToBalance(batch * row_blocks_, threads_);
  const int64_t few = std::clamp<int64_t>(
      6 * cache / transforms.points() / channels_ / sizeof(float), squares_at_once_ * split, 160);
  transforms_late_ = squares_.count() <= std::min(few, direct.columns * split) &&
                     row_blocks_ == 1 && direct.columns >= 2 * split * kernels.lanes();
  if (transforms_late_) {
    squares_at_once_ = squares_.count();
    panel_blocks_ = split;
    panels_ = std::min(RoundUp(panels_, split), DivideUp(direct.columns, kernels.lanes()));
  } else {
    while (row_blocks_ < rows && SplitToBalance(batch * row_blocks_, threads_) > 1) ++row_blocks_;
  }
}

// A spare cache line keeps the points out of each other's sets in the cache.
int64_t Winograd::PackedBytes() const {
  return RoundUp(transforms_.points() * ((multiplier_.PanelPitch(shape_.columns) * channels_) +
                                         (panels_ * kCacheLine)),
                 kCacheLine);
}

Lines Winograd::PointsOfPanel(std::byte* packed, int64_t panel) const {
  const Interval columns = Panel(panel);
  const int64_t before = (multiplier_.PanelPitch(columns.begin) * channels_) + (panel * kCacheLine);
  return {packed + (transforms_.points() * before),
          (multiplier_.PanelPitch(columns.size()) * channels_) + kCacheLine};
}

void Winograd::Run(const Arguments& arguments) const {
  const PackedWeights packed(arguments, (transforms_.outputs << 32) + panels_,
                             shape_.batch.count() * PackedBytes(),
                             transforms_late_ ? nullptr : arguments.workspace,
                             [&](std::byte* to) { TransformWeights(arguments, to); });
  const Interval rows = {0, squares_.count() / squares_.across()};
  ForEachTask(shape_.batch.count() * panel_blocks_ * row_blocks_, threads_, [&](int64_t task) {
    const int64_t index = task / row_blocks_ / panel_blocks_;
    RunTask(arguments, index,
            packed.data() == nullptr ? nullptr : packed.data() + (index * PackedBytes()),
            rows.Part(task % row_blocks_, row_blocks_),
            Interval{0, panels_}.Part(task / row_blocks_ % panel_blocks_, panel_blocks_));
  });
}

void Winograd::TransformWeights(const Arguments& arguments, std::byte* packed) const {
  const int64_t batch = shape_.batch.count();
  const int threads = UsefulThreads(4.0 * batch * PackedBytes(), threads_);
  const int64_t parts = std::min(SplitToBalance(batch * panels_, threads), channels_);
  ForEachTask(batch * panels_ * parts, threads, [&](int64_t task) {
    const int64_t index = task / parts / panels_;
    const int64_t panel = task / parts % panels_;
    TransformPanel(arguments.right + shape_.batch.Locate(index).right,
                   Interval{0, channels_}.Part(task % parts, parts), Panel(panel),
                   PointsOfPanel(packed + (index * PackedBytes()), panel));
  });
}

void Winograd::TransformPanel(std::byte* weights, Interval channels, Interval columns,
                              Lines points) const {
  constexpr int64_t kChannelsAtOnce = 16;
  Scratch scratch;
  const Lines taps = multiplier_.NewPanel(scratch, columns.size(), 9 * kChannelsAtOnce);
  for (int64_t first = channels.begin; first < channels.end; first += kChannelsAtOnce) {
    const Interval some = Interval{first, first + kChannelsAtOnce}.Within(channels);
    filter_->ReadChannels(multiplier_.kernels(), weights, some, columns, taps);
    // The lines of the channels follow one another on both sides.
    const int64_t bytes = some.size() * taps.pitch;
    transforms_.from_taps({points.data + (first * taps.pitch), points.pitch}, {taps.data, bytes},
                          bytes / sizeof(float));
  }
}

void Winograd::RunTask(const Arguments& arguments, int64_t index, std::byte* packed, Interval rows,
                       Interval panels) const {
  const Batch::Offsets offsets = shape_.batch.Locate(index);
  const Interval columns = {Panel(panels.begin).begin, Panel(panels.end - 1).end};
  const Interval all = rows * squares_.across();
  const int64_t groups =
      std::max<int64_t>((all.size() + (squares_at_once_ * 2 / 3)) / squares_at_once_, 1);
  const int64_t unit = all.size() >= 12 * groups ? 6 : 1;
  const int64_t most = DivideUp(all.size(), groups) + unit;
  const int64_t points = transforms_.points();
  const Arithmetic& arithmetic = multiplier_.arithmetic();

  // Each has a matrix for every point, with a line for every square.
  Scratch scratch;
  const int64_t input_pitch = PitchFor(channels_, Format::kFloat32);
  const int64_t sum_pitch =
      multiplier_.PanelPitch(std::min(arithmetic.most_vectors * arithmetic.lanes, columns.size()));
  const Lines inputs = scratch.Matrix(points, most * input_pitch / sizeof(float), Format::kFloat32);
  const Lines sums = scratch.Matrix(points, most * sum_pitch / sizeof(float), Format::kFloat32);
  float* bias = shape_.bias ? scratch.Array<float>(columns.size()) : nullptr;
  if (shape_.bias) {
    const Lines from =
        Lines{arguments.bias, 0, *shape_.bias}.From(0, offsets.column + columns.begin);
    multiplier_.kernels().copy({{reinterpret_cast<std::byte*>(bias)}, from, 1, columns.size()});
  }

  int64_t finished = rows.begin;
  int64_t doubted_until = rows.begin;
  for (int64_t group = 0; group < groups; ++group) {
    const Interval squares = all.Part(group, groups, unit);
    squares_.ForEach(squares, [&](int64_t i, Squares::Corner at) {
      transforms_.from_input({inputs.data + (i * input_pitch), inputs.pitch},
                             squares_.Inputs(arguments.left + offsets.left, at), channels_);
    });
    const Lookahead next_inputs =
        squares_.Ahead(arguments.left + offsets.left, squares + squares.size());
    for (int64_t index_of_panel = panels.begin; index_of_panel < panels.end; ++index_of_panel) {
      const Interval panel = Panel(index_of_panel);
      Scratch for_panel;
      Lines weights = packed == nullptr ? Lines() : PointsOfPanel(packed, index_of_panel);
      Lookahead next = index_of_panel + 1 == panels.end ? next_inputs : Lookahead();
      if (packed == nullptr) {
        weights = for_panel.Matrix(points,
                                   multiplier_.PanelPitch(panel.size()) * channels_ / sizeof(float),
                                   Format::kFloat32);
        TransformPanel(arguments.right + offsets.right, {0, channels_}, panel, weights);
        if (index_of_panel + 1 < panels.end)
          next = filter_->ColumnsAhead(arguments.right + offsets.right, Panel(index_of_panel + 1));
      }
      for (int64_t point = 0; point < points; ++point) {
        const bool has_next =
            point + 1 < points || (packed != nullptr && index_of_panel + 1 < panels.end);
        const bool looks_ahead = has_next && PackedBytes() > CoreCacheBytes() * 3 / 4;
        multiplier_.Multiply(
            {.left = {inputs.At(point, 0), input_pitch, sizeof(float)},
             .panel = multiplier_.PanelAt(weights.At(point, 0), panel.size()),
             .sums = {sums.At(point, 0), sum_pitch},
             .rows = squares.size(),
             .columns = RoundUp(panel.size(), arithmetic.lanes),
             .words = channels_,
             .ahead = {{weights.From(point + 1, 0), looks_ahead ? 1 : 0, weights.pitch / 4},
                       next.Part(point, points)}});
      }
      std::byte* result =
          arguments.result + offsets.result + (panel.begin * BytesOf(shape_.result.format));
      squares_.ForEach(squares, [&](int64_t i, Squares::Corner at) {
        if (!transforms_.to_output(
                squares_.Outputs(result, at), {sums.data + (i * sum_pitch), sums.pitch},
                bias == nullptr ? nullptr : bias + (panel.begin - columns.begin), panel.size())) {
          doubted_until = std::max(doubted_until, ((squares.begin + i) / squares_.across()) + 1);
        }
      });
    }
    const Interval whole = {finished, squares.end / squares_.across()};
    const Interval doubted = Interval{finished, doubted_until}.Within(whole);
    if (!doubted.empty()) direct_.Recompute(arguments, index, squares_.Positions(doubted), columns);
    arguments.Finish(squares_.Positions(whole), columns + offsets.column);
    finished = whole.end;
  }
}

}  // namespace lamina::runtime::cpu::contraction
