#include "runtime/cpu/contraction/depthwise.h"

#include <utility>

namespace lamina::runtime::cpu::contraction {
namespace {

constexpr int64_t kChannels = DepthwiseJob::kChannels;
constexpr int64_t kPixelBytes = kChannels * sizeof(float);

Lines NewPixels(Scratch& scratch, int64_t count) {
  return {scratch.Bytes(count * kPixelBytes), kPixelBytes};
}

// Copying an element takes about as long as this many taps.
int ThreadsFor(const Windows& windows, int members, int threads) {
  return UsefulThreads((windows.taps() + 16.0) * members * windows.count() * windows.channels,
                       threads);
}

}  // namespace

Boxes::Boxes(const Microkernels& kernels, const Windows& windows, const Rows& outputs, int members,
             int threads)
    : kernels_(kernels),
      windows_(windows),
      outputs_(outputs),
      members_(members),
      chunks_(DivideUp(windows.channels, kChannels)) {
  const auto& [deep, high, wide] = windows.axes;
  const int64_t pixels = CoreCacheBytes() / 8 / kPixelBytes /
                         std::max<int64_t>(members, std::min<int64_t>(chunks_, 2));
  across_ =
      DivideUp(wide.positions,
               std::max<int64_t>((high.positions == 1 ? pixels : 128 / members) / wide.step, 1));
  staged_width_ = std::max<int64_t>(wide.Span({0, DivideUp(wide.positions, across_)}).size(), 1);
  // Well above the halo, which each box copies again.
  const int64_t halo = std::max<int64_t>(high.Span({0, 1}).size(), 1);
  const int64_t height = std::max(pixels / staged_width_ / std::max<int64_t>(deep.taps, 1),
                                  (5 * halo / 2) + high.step - 1);
  down_ = DivideUp(high.positions, DivideUp(height - halo + 1, high.step));
  const int64_t split = SplitToBalance(count(), threads);
  if (high.positions < 4 * halo * split * down_ && chunks_ >= split) {
    chunk_blocks_ = split;
    chunks_ = std::min(RoundUp(chunks_, split), DivideUp(windows.channels, kernels.lanes()));
  }
  while (down_ < high.positions && SplitToBalance(count() * chunk_blocks_, threads) > 1) ++down_;
  staged_height_ = std::max<int64_t>(high.Span({0, DivideUp(high.positions, down_)}).size(), 1);
  // The planes of one member follow those of another.
  for (int64_t tap = 0; tap < members * windows.taps(); ++tap) {
    const int64_t row = (tap / wide.taps / high.taps * staged_height_) +
                        (tap / wide.taps % high.taps * high.tap_step);
    taps_.push_back((row * staged_width_) + (tap % wide.taps * wide.tap_step));
  }
}

// Boxes side by side share their rows out between them.
Lookaheads Boxes::Ahead(std::byte* input, std::byte* output, int64_t index) const {
  index += across_ - 1;
  if (index >= count() || chunk_blocks_ > 1) return {};
  const Box box = At(index);
  const Interval positions =
      (box.rows + (box.plane * windows_.axes[1].positions)) * windows_.axes[2].positions;
  const Lookaheads both = {
      windows_.Ahead(input, positions),
      {outputs_.LinesAt(output, positions.begin), positions.size(), windows_.channels}};
  const Lookaheads part = both.Part(index % across_, across_);
  return part.first.bytes() + part.second.bytes() <= CoreCacheBytes() / 2 ? part : Lookaheads();
}

Boxes::Box Boxes::At(int64_t index) const {
  return {index / across_ / down_,
          Interval{0, windows_.axes[1].positions}.Part(index / across_ % down_, down_),
          Interval{0, windows_.axes[2].positions}.Part(index % across_, across_)};
}

DepthwiseJob Boxes::Stage(std::byte* input, const Box& box, Interval channels,
                          Scratch& scratch) const {
  const auto& [deep, high, wide] = windows_.axes;
  const int64_t per_member = deep.taps * staged_height_ * staged_width_;
  const Lines staged = NewPixels(scratch, members_ * per_member);
  const Interval rows = high.Span(box.rows);
  const Interval columns = wide.Span(box.columns);
  const int64_t padded = RoundUp(channels.size(), kernels_.lanes());
  const auto clear = [&](Lines first, int64_t count) {
    static constexpr std::array<float, kChannels> kZeros = {};
    if (count > 0)
      kernels_.copy({first,
                     {reinterpret_cast<std::byte*>(const_cast<float*>(kZeros.data())), 0},
                     count,
                     padded});
  };
  input += (box.plane / deep.positions * windows_.image_stride) +
           (channels.begin * BytesOf(windows_.format));
  for (int64_t tap = 0; tap < deep.taps && !taps_.empty(); ++tap) {
    const int64_t z = deep.Pixel(box.plane % deep.positions, tap);
    for (int64_t y = rows.begin; y < rows.end; ++y) {
      const Lines row = staged.From(((tap * staged_height_) + y - rows.begin) * staged_width_, 0);
      const Interval inside =
          Interval{0, deep.Has(z) && high.Has(y) ? wide.size : 0}.Within(columns);
      clear(row, inside.begin - columns.begin);
      clear(row.From(inside.end - columns.begin, 0), columns.end - inside.end);
      if (inside.empty()) continue;
      std::byte* first =
          input + (z * deep.stride) + (y * high.stride) + (inside.begin * wide.stride);
      kernels_.copy({row.From(inside.begin - columns.begin, 0),
                     {first, wide.stride, windows_.format},
                     inside.size(),
                     channels.size(),
                     true});
    }
  }
  for (int member = members_; members_ > 1 && member-- > 0;)
    kernels_.spread_member(staged.Floats(member * per_member), staged.Floats(0), per_member,
                           channels.size(), members_, member);
  return {.input = staged.Floats(0),
          .taps = taps_,
          .across = wide.step,
          .down = high.step * staged_width_,
          .height = box.rows.size(),
          .width = box.columns.size(),
          .channels = channels.size()};
}

Lines Boxes::Outputs(std::byte* data, const Box& box, Interval channels) const {
  const int64_t row = (box.plane * outputs_.axes[2].count) + box.rows.begin;
  return outputs_.LinesAt(data, row * outputs_.axes[3].count)
      .From(box.columns.begin, channels.begin);
}

Depthwise::Depthwise(const Microkernels& kernels, const Windows& windows, Filter filter,
                     std::optional<Format> bias, const Rows& result, int members, int threads)
    : threads_(ThreadsFor(windows, members, threads)),
      boxes_(kernels, windows, result, members, threads_),
      filter_(std::move(filter)),
      bias_(bias) {}

void Depthwise::Run(const Arguments& arguments) const {
  const Microkernels& kernels = boxes_.kernels();
  const auto& [deep, high, wide] = boxes_.windows().axes;
  const int64_t taps = boxes_.taps();
  ParallelFor(
      boxes_.chunk_blocks() * boxes_.count(), threads_ == 1 ? INT64_MAX : 1,
      [&](int64_t begin, int64_t end) {
        // For each chunk, its taps and then its bias.
        Scratch scratch;
        const Lines weights = NewPixels(scratch, boxes_.chunks() * (taps + 1));
        const auto read_weights = [&](Lines to, Interval channels) {
          filter_.ReadChannels(kernels, arguments.right, {0, 1}, channels, to);
          FillWithZeros(to.From(taps, 0), 1, kChannels);
          if (bias_)
            kernels.copy({to.From(taps, 0),
                          Lines{arguments.bias, 0, *bias_}.From(0, channels.begin), 1,
                          channels.size()});
        };
        for (int64_t task = begin; task < end; ++task) {
          const int64_t index = task % boxes_.count();
          const Boxes::Box box = boxes_.At(index);
          const Interval chunks =
              Interval{0, boxes_.chunks()}.Part(task / boxes_.count(), boxes_.chunk_blocks());
          const Lookaheads ahead = boxes_.Ahead(arguments.left, arguments.result, index + 1);
          for (int64_t chunk = chunks.begin; chunk < chunks.end; ++chunk) {
            const Interval channels = boxes_.Channels(chunk);
            const Lines own = weights.From(chunk * (taps + 1), 0);
            if (task == begin || index == 0) read_weights(own, channels);
            Scratch for_chunk;
            DepthwiseJob job = boxes_.Stage(arguments.left, box, channels, for_chunk);
            job.weights = own.Floats(0);
            job.bias = own.Floats(taps);
            job.result = boxes_.Outputs(arguments.result, box, channels);
            job.result_down = boxes_.output_down();
            job.ahead = ahead.Part(chunk - chunks.begin, chunks.size());
            kernels.depthwise(job);
          }
          const Interval channels = {boxes_.Channels(chunks.begin).begin,
                                     boxes_.Channels(chunks.end - 1).end};
          const Interval rows = box.rows + (box.plane * high.positions);
          const int64_t together = box.columns.size() == wide.positions ? rows.size() : 1;
          for (int64_t row = rows.begin; row < rows.end; row += together)
            arguments.Finish(
                Interval{box.columns.begin, box.columns.end * together} + (row * wide.positions),
                channels);
        }
      });
}

DepthwiseWeightGradient::DepthwiseWeightGradient(const Microkernels& kernels,
                                                 const Windows& windows, const Rows& outputs,
                                                 Format format, int members, int threads)
    : threads_(ThreadsFor(windows, members, threads)),
      boxes_(kernels, windows, outputs, members, threads_),
      format_(format),
      pieces_(std::min<int64_t>(boxes_.count(), threads_)) {}

int64_t DepthwiseWeightGradient::workspace_bytes() const {
  return pieces_ * boxes_.chunks() * boxes_.taps() * kPixelBytes;
}

void DepthwiseWeightGradient::Run(const Arguments& arguments) const {
  const Microkernels& kernels = boxes_.kernels();
  const int64_t taps = boxes_.taps();
  const int64_t chunks = boxes_.chunks();
  const Lines sums = {arguments.workspace, kPixelBytes};
  // With a single piece, threads share its chunks.
  const int64_t parts = DivideUp(threads_, pieces_);
  ForEachTask(pieces_ * parts, threads_, [&](int64_t task) {
    const int64_t piece = task / parts;
    const Interval own = Interval{0, chunks}.Part(task % parts, parts);
    const Interval some = Interval{0, boxes_.count()}.Part(piece, pieces_);
    FillWithZeros(sums.From(((piece * chunks) + own.begin) * taps, 0), own.size() * taps,
                  kChannels);
    for (int64_t index = some.begin; index < some.end; ++index) {
      const Boxes::Box box = boxes_.At(index);
      const Lookaheads ahead = boxes_.Ahead(arguments.right, arguments.left, index + 1);
      for (int64_t chunk = own.begin; chunk < own.end; ++chunk) {
        const Interval channels = boxes_.Channels(chunk);
        Scratch scratch;
        DepthwiseJob job = boxes_.Stage(arguments.right, box, channels, scratch);
        job.weights = sums.Floats(((piece * chunks) + chunk) * taps);
        job.result = NewPixels(scratch, job.height * job.width);
        job.result_down = job.width * kPixelBytes;
        Lines gradient = boxes_.Outputs(arguments.left, box, channels);
        for (int64_t y = 0; y < job.height; ++y, gradient.data += boxes_.output_down())
          kernels.copy(
              {job.result.From(y * job.width, 0), gradient, job.width, job.channels, true});
        job.ahead = ahead.Part(chunk - own.begin, own.size());
        kernels.depthwise_weight_gradient(job);
      }
    }
  });
  for (int64_t piece = 1; piece < pieces_; ++piece)
    Accumulate(sums, sums.From(piece * chunks * taps, 0), chunks * taps, kChannels);
  const Lines result = {arguments.result, taps * BytesOf(format_), format_};
  for (int64_t chunk = 0; chunk < chunks; ++chunk) {
    const Interval channels = boxes_.Channels(chunk);
    kernels.transpose(
        {result.From(channels.begin, 0), sums.From(chunk * taps, 0), taps, channels.size()});
  }
}

}  // namespace lamina::runtime::cpu::contraction
