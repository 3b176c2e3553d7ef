#include "runtime/cpu/contraction/attention.h"
#include "runtime/cpu/contraction/query_block.h"

namespace lamina::runtime::cpu::contraction {
namespace {

// The queries' lines of a tensor as the panels of a product that sums over the queries.
class QueryPanels {
 public:
  QueryPanels(const Multiplier& multiplier, Lines rows, int64_t queries, int64_t length,
              Scratch& scratch)
      : multiplier_(multiplier), queries_(queries), length_(length), lines_(rows) {
    if (multiplier.arithmetic().per_word() == 1) return;
    lines_ = multiplier.NewPanel(scratch, length, queries);
    multiplier.Pack(lines_, {rows, false, length, queries});
  }

  // sums[key, :] += the sum over the queries of weights[key, query] * rows[query, :]
  void AddTo(Lines sums, Lines weights, int64_t keys) const {
    Scratch scratch;
    const TileJob::Left left = multiplier_.Arrange({weights, true, keys, queries_}, scratch);
    for (int64_t i = 0, count = multiplier_.PanelCount(length_); i < count; ++i) {
      const Interval panel = multiplier_.Panel(length_, i, count);
      const Lines to = sums.From(0, panel.begin);
      multiplier_.Multiply({left, lines_.From(0, panel.begin * multiplier_.arithmetic().per_word()),
                            to, to, keys, panel.size(), multiplier_.Words(queries_)});
    }
  }

 private:
  const Multiplier& multiplier_;
  int64_t queries_;
  int64_t length_;
  Lines lines_;
};

}  // namespace

AttentionGradient::AttentionGradient(const Microkernels& kernels, const AttentionShape& shape,
                                     int threads)
    : plan_(kernels, shape, threads),
      pieces_(std::min(SplitToBalance(shape.pairs(), plan_.threads), plan_.blocks)) {}

Lines AttentionGradient::SumsAt(std::byte* memory, int64_t index) const {
  const AttentionShape& shape = plan_.shape;
  return Lines{memory, PitchFor(shape.depth + shape.value_depth, Format::kFloat32)}.From(
      index * shape.keys, 0);
}

int64_t AttentionGradient::workspace_bytes() const {
  return pieces_ == 1 ? 0
                      : plan_.shape.pairs() * pieces_ * plan_.shape.keys * SumsAt(nullptr, 0).pitch;
}

void AttentionGradient::Run(const AttentionTensors& tensors, std::byte* workspace) const {
  const AttentionShape& shape = plan_.shape;
  const int64_t length = shape.depth + shape.value_depth;
  ForEachTask(shape.pairs() * pieces_, plan_.threads, [&](int64_t task) {
    Scratch scratch;
    const Lines sums = pieces_ == 1 ? scratch.Matrix(shape.keys, length, Format::kFloat32)
                                    : SumsAt(workspace, task);
    FillWithZeros(sums, 1, shape.keys * sums.pitch / sizeof(float));
    for (int64_t index = task % pieces_; index < plan_.blocks; index += pieces_)
      AddBlock(tensors, task / pieces_, index, sums);
    if (pieces_ == 1) Deliver(tensors, task, sums);
  });
  ForEachTask(pieces_ == 1 ? 0 : shape.pairs(), plan_.threads, [&](int64_t pair) {
    const Lines sums = SumsAt(workspace, pair * pieces_);
    for (int64_t piece = 1; piece < pieces_; ++piece)
      Accumulate(sums, SumsAt(workspace, (pair * pieces_) + piece), shape.keys, length);
    Deliver(tensors, pair, sums);
  });
}

void AttentionGradient::Deliver(const AttentionTensors& tensors, int64_t pair, Lines sums) const {
  const AttentionShape& shape = plan_.shape;
  const Microkernels& kernels = plan_.multiplier.kernels();
  const int64_t batch = pair / shape.key_heads;
  const int64_t head = pair % shape.key_heads;
  kernels.copy({tensors.value_gradient.At(batch, head), sums.From(0, shape.depth), shape.keys,
                shape.value_depth});
  Scratch scratch;
  const int64_t padded = RoundUp(shape.depth, kernels.lanes());
  auto* scales = scratch.Array<float>(padded);
  std::fill_n(scales, padded, *tensors.scale.lines.Floats(0));
  kernels.scale_lanes(sums, shape.keys, scales, shape.depth);
  kernels.copy({tensors.key_gradient.At(batch, head), sums, shape.keys, shape.depth});
}

void AttentionGradient::AddBlock(const AttentionTensors& tensors, int64_t pair, int64_t index,
                                 Lines sums) const {
  const AttentionShape& shape = plan_.shape;
  const Microkernels& kernels = plan_.multiplier.kernels();
  Scratch scratch;
  const QueryBlock block(plan_, tensors, pair, index, scratch);
  const Lines query_rows = block.Gather(tensors.query, shape.depth);
  const Lines gradient_rows = block.Gather(tensors.output_gradient, shape.value_depth);
  const Lines queries = block.NewPanel(query_rows, shape.depth);
  const Lines gradients = block.NewPanel(gradient_rows, shape.value_depth);
  const QueryPanels to_keys(plan_.multiplier, query_rows, block.size(), shape.depth, scratch);
  const QueryPanels to_values(plan_.multiplier, gradient_rows, block.size(), shape.value_depth,
                              scratch);
  auto* greatest = block.Column<float>(tensors.statistics, 0);
  auto* inverse = block.Column<float>(tensors.statistics, 1);
  const auto* deltas = block.Column<float>(tensors.deltas, 0);
  const Lines slopes = block.NewLines(AttentionPlan::kKeysAtOnce);
  const Lines query_sums = block.NewLines(shape.depth);
  FillWithZeros(query_sums, 1, shape.depth * query_sums.pitch / sizeof(float));
  const bool has_mask_gradient = tensors.mask_gradient.lines.data != nullptr;
  if (has_mask_gradient) {
    block.ForHeads(tensors.mask_gradient, [&](Lines lines, int64_t, int64_t count) {
      FillWithZeros(lines, count, shape.keys);
    });
  }

  const Interval all_keys = block.keys();
  block.ForScores(all_keys, queries, [&](Interval keys, ScoresJob& job, Lines key, Lines value) {
    const Lines own_sums = sums.From(keys.begin, 0);
    block.Multiply(slopes, {}, {value, true, keys.size(), shape.value_depth}, gradients,
                   {own_sums, keys.size(), shape.depth + shape.value_depth});
    job.greatest = greatest;
    job.total = inverse;
    kernels.softmax_gradient(job, slopes, deltas);
    to_values.AddTo(own_sums.From(0, shape.depth), job.scores, keys.size());
    to_keys.AddTo(own_sums, slopes, keys.size());
    block.Multiply(
        query_sums, query_sums, {key, false, shape.depth, keys.size()}, slopes,
        {key.From(keys.size(), 0), std::min(all_keys.end - keys.end, keys.size()), shape.depth});
    if (!has_mask_gradient) return;
    block.ForHeads(tensors.mask_gradient, [&](Lines lines, int64_t lane, int64_t count) {
      kernels.transpose({lines.From(0, keys.begin), slopes.From(0, lane), keys.size(), count});
    });
  });

  kernels.scale_lanes(query_sums, shape.depth, block.NewLanes(*tensors.scale.lines.Floats(0)),
                      block.size());
  block.ForHeads(tensors.query_gradient, [&](Lines lines, int64_t lane, int64_t count) {
    kernels.transpose({lines, query_sums.From(0, lane), shape.depth, count});
  });
}

}  // namespace lamina::runtime::cpu::contraction
