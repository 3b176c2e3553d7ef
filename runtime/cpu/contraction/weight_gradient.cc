#include "runtime/cpu/contraction/weight_gradient.h"

#include <atomic>
#include <utility>

#include "runtime/cpu/contraction/patches.h"

namespace lamina::runtime::cpu::contraction {
namespace {

constexpr int64_t kTaps = 9;

ProductShape AsProduct(const WeightGradientShape& shape) {
  const int64_t pitch = shape.per_output() * BytesOf(shape.format);
  return {.rows = shape.output_channels,
          .columns = shape.per_output(),
          .depth = shape.windows.count(),
          .left = std::make_shared<Matrix>(shape.outputs.format, false,
                                           shape.outputs.Merged().axes.back().stride),
          .right = PatchesOf(shape.windows, false),
          .result = {shape.format, {{{}, {}, {}, {shape.output_channels, pitch}}}},
          .batch = shape.batch};
}

}  // namespace

WeightGradient::WeightGradient(const Microkernels& kernels, const WeightGradientShape& shape,
                               int threads)
    : product_(kernels, AsProduct(shape), threads) {
  const int64_t taps = shape.windows.taps();
  const int64_t channels = shape.windows.channels;
  if (!shape.taps_are_inner || taps == 1 || channels == 1) return;
  const int64_t outputs = shape.batch.count() * shape.output_channels;
  taps_inwards_.emplace(kernels, Dims{outputs, channels, taps},
                        StridedCopy::Side{shape.format, {channels * taps, taps, 1}},
                        StridedCopy::Side{shape.format, {channels * taps, 1, channels}});
  staged_bytes_ = RoundUp(outputs * channels * taps * BytesOf(shape.format), kCacheLine);
}

void WeightGradient::Run(const Arguments& arguments) const {
  if (!taps_inwards_) return product_.Run(arguments);
  product_.Run({.left = arguments.left,
                .right = arguments.right,
                .result = arguments.workspace,
                .workspace = arguments.workspace + staged_bytes_});
  taps_inwards_->Run({.left = arguments.workspace, .result = arguments.result});
}

WinogradWeightGradient::WinogradWeightGradient(const Microkernels& kernels,
                                               const WinogradTransforms& transforms,
                                               WeightGradientShape shape, int threads)
    : transforms_(transforms),
      multiplier_(kernels, Format::kFloat32),
      shape_(std::move(shape)),
      squares_(shape_.windows, shape_.outputs, transforms.outputs),
      direct_(kernels, shape_, threads),
      threads_(UsefulThreads(shape_.multiply_adds() / 2, threads)) {
  // Each block transforms its own inputs and outputs.
  constexpr int64_t kWidestBlock = 144;
  channel_blocks_ = DivideUp(shape_.windows.channels, kWidestBlock);
  column_blocks_ = DivideUp(shape_.output_channels, kWidestBlock);
  const int64_t split =
      SplitToBalance(shape_.batch.count() * channel_blocks_ * column_blocks_, threads_);
  const bool has_few_squares = squares_.count() < split * shape_.output_channels / 2 &&
                               shape_.output_channels >= column_blocks_ * split * kernels.lanes();
  if (has_few_squares) column_blocks_ *= split;
  pieces_ = has_few_squares ? 1 : std::min(split, squares_.count());
}

int64_t WinogradWeightGradient::workspace_bytes() const {
  const int64_t elements = shape_.batch.count() * shape_.output_channels * shape_.per_output();
  return std::max<int64_t>(pieces_ == 1 ? 0 : pieces_ * elements * sizeof(float),
                           direct_.workspace_bytes());
}

void WinogradWeightGradient::Run(const Arguments& arguments) const {
  const int64_t length = shape_.per_output();
  const int64_t outputs = shape_.batch.count() * shape_.output_channels;
  const Lines result = {arguments.result, length * BytesOf(shape_.format), shape_.format};
  const Lines pieces = {arguments.workspace, length * BytesOf(Format::kFloat32)};
  const int64_t lanes = multiplier_.arithmetic().lanes;
  std::atomic<bool> is_trusted = true;
  ForEachTask(
      pieces_ * shape_.batch.count() * column_blocks_ * channel_blocks_, threads_,
      [&](int64_t task) {
        const auto next = [&](int64_t count) { return std::exchange(task, task / count) % count; };
        const Interval channels = Interval{0, shape_.windows.channels}.Part(next(channel_blocks_),
                                                                            channel_blocks_, lanes);
        const Interval columns =
            Interval{0, shape_.output_channels}.Part(next(column_blocks_), column_blocks_, lanes);
        const int64_t index = next(shape_.batch.count());
        const Lines to = pieces_ == 1 ? result : pieces.From(task * outputs, 0);
        if (is_trusted && !SumBlock(arguments, shape_.batch.Locate(index),
                                    Interval{0, squares_.count()}.Part(task, pieces_), channels,
                                    columns, to.From(index * shape_.output_channels, 0))) {
          is_trusted = false;
        }
      });
  if (!is_trusted) return direct_.Run(arguments);
  if (pieces_ == 1) return;
  ParallelFor(outputs, 4096 / length, [&](int64_t begin, int64_t end) {
    for (int64_t piece = 1; piece < pieces_; ++piece)
      Accumulate(pieces.From(begin, 0), pieces.From((piece * outputs) + begin, 0), end - begin,
                 length);
    multiplier_.kernels().copy({result.From(begin, 0), pieces.From(begin, 0), end - begin, length});
  });
}

bool WinogradWeightGradient::SumBlock(const Arguments& arguments, const Batch::Offsets& offsets,
                                      Interval squares, Interval channels, Interval columns,
                                      Lines result) const {
  constexpr int64_t kSquaresAtOnce = 64;
  const int64_t points = transforms_.points();
  const int64_t groups = DivideUp(squares.size(), kSquaresAtOnce);
  const int64_t most = DivideUp(squares.size(), groups);
  const int64_t panels = multiplier_.PanelCount(columns.size());

  // Each has a matrix for every point.
  Scratch scratch;
  const int64_t input_pitch = PitchFor(channels.size(), Format::kFloat32);
  const int64_t pitch = PitchFor(columns.size(), Format::kFloat32);
  const Lines inputs = scratch.Matrix(points, most * input_pitch / sizeof(float), Format::kFloat32);
  const Lines outputs = scratch.Matrix(points, most * pitch / sizeof(float), Format::kFloat32);
  const Lines sums =
      scratch.Matrix(points, channels.size() * pitch / sizeof(float), Format::kFloat32);
  std::byte* input =
      arguments.right + offsets.right + (channels.begin * BytesOf(shape_.windows.format));
  std::byte* gradient =
      arguments.left + offsets.left + (columns.begin * BytesOf(shape_.outputs.format));
  for (int64_t group = 0; group < groups; ++group) {
    const Interval some = squares.Part(group, groups);
    squares_.ForEach(some, [&](int64_t i, Squares::Corner at) {
      transforms_.from_input({inputs.data + (i * input_pitch), inputs.pitch},
                             squares_.Inputs(input, at), channels.size());
      transforms_.from_output({outputs.data + (i * pitch), outputs.pitch},
                              squares_.Outputs(gradient, at), columns.size());
    });
    const Lookaheads pixels = {
        squares_.Ahead(input, some + some.size()),
        squares_.AheadInOutputs(gradient, some + some.size(), columns.size())};
    for (int64_t point = 0; point < points; ++point) {
      for (int64_t index = 0; index < panels; ++index) {
        const Interval panel = multiplier_.Panel(columns.size(), index, panels);
        const Lines to = {sums.At(point, panel.begin), pitch};
        const Lines& next = index == 0 ? inputs : outputs;
        multiplier_.Multiply(
            {.left = {inputs.At(point, 0), sizeof(float), input_pitch},
             .panel = {outputs.At(point, panel.begin), pitch},
             .sums = to,
             .addend = group == 0 ? Lines{} : to,
             .rows = channels.size(),
             .columns = RoundUp(panel.size(), multiplier_.arithmetic().lanes),
             .words = some.size(),
             .ahead = {
                 {next.From(point + 1, 0), point + 1 < points && index < 2 ? 1 : 0, next.pitch / 4},
                 (point % 2 == 0 ? pixels.first : pixels.second)
                     .Part((point / 2 * panels) + index, points / 2 * panels)}});
      }
    }
  }

  constexpr int64_t kChannelsAtOnce = 16;
  const Lines taps = scratch.Matrix(kTaps * kChannelsAtOnce, columns.size(), Format::kFloat32);
  const Microkernels& kernels = multiplier_.kernels();
  for (int64_t first = 0; first < channels.size(); first += kChannelsAtOnce) {
    const int64_t count = std::min(kChannelsAtOnce, channels.size() - first);
    for (int64_t i = 0; i < count; ++i) {
      if (!transforms_.to_taps(taps.From(i * kTaps, 0),
                               {sums.data + ((first + i) * pitch), sums.pitch}, columns.size()))
        return false;
    }
    const int64_t channel = channels.begin + first;
    if (shape_.taps_are_inner) {
      kernels.transpose(
          {result.From(columns.begin, channel * kTaps), taps, count * kTaps, columns.size()});
      continue;
    }
    for (int64_t tap = 0; tap < kTaps; ++tap) {
      kernels.transpose({result.From(columns.begin, (tap * shape_.windows.channels) + channel),
                         {taps.At(tap, 0), kTaps * taps.pitch},
                         count,
                         columns.size()});
    }
  }
  return true;
}

}  // namespace lamina::runtime::cpu::contraction
