#include "runtime/cpu/contraction/attention.h"

#include <cmath>

#include "runtime/cpu/contraction/query_block.h"

namespace lamina::runtime::cpu::contraction {
namespace {

// The state of an online softmax, with a lane for each query. After the sums of the weighted values
// come a line with the greatest scores and one with the total weights.
struct Running {
  Lines lines;
  int64_t depth = 0;

  float* greatest() const { return lines.Floats(depth); }
  float* total() const { return lines.Floats(depth + 1); }
};

// With too few queries for the lanes, as in writing a token, the lanes go along the depth and the
// keys.
void AttendWithFewQueries(const AttentionPlan& plan, const AttentionTensors& tensors,
                          const QueryBlock& block, Interval all_keys, Running running) {
  constexpr int64_t kKeysAtOnce = 256;
  const Microkernels& kernels = plan.multiplier.kernels();
  const int64_t depth = plan.shape.depth;
  const int64_t rows = block.size();
  Scratch scratch;
  const Lines queries = scratch.Matrix(rows, depth, Format::kFloat32);
  block.ForHeads(tensors.query, [&](Lines lines, int64_t row, int64_t count) {
    kernels.copy({queries.From(row, 0), lines, count, depth, true});
  });
  const Lines scores = scratch.Matrix(rows, kKeysAtOnce, Format::kFloat32);
  const Lines mask = scratch.Matrix(rows, kKeysAtOnce, Format::kFloat32);
  const Lines sums = scratch.Matrix(rows, running.depth, Format::kFloat32);
  FillWithZeros(sums, 1, rows * sums.pitch / sizeof(float));
  const auto multiply = [&](auto kernel, Lines to, Lines inputs, Lines weights, int64_t columns,
                            int64_t terms) {
    for (int64_t row = 0; row < rows; row += ThinJob::kMostRows)
      kernel({to.From(row, 0),
              inputs.From(row, 0),
              weights,
              {},
              std::min(rows - row, ThinJob::kMostRows),
              columns,
              terms});
  };

  for (int64_t part = 0, parts = DivideUp(all_keys.size(), kKeysAtOnce); part < parts; ++part) {
    const Interval keys = all_keys.Part(part, parts);
    multiply(kernels.dot_products, scores, queries,
             block.OfKeyHead(tensors.key).From(keys.begin, 0), keys.size(), depth);
    if (block.job().mask.data != nullptr) {
      block.ForHeads(tensors.mask, [&](Lines lines, int64_t row, int64_t count) {
        kernels.copy({mask.From(row, 0), lines.From(0, keys.begin), count, keys.size(), true});
      });
    }
    for (int64_t row = 0; row < rows; ++row) {
      const ScoresJob& all = block.job();
      const float factor = kernels.softmax_along_line(
          {.scores = scores.From(row, 0),
           .mask = all.mask.data == nullptr ? Lines() : mask.From(row, 0),
           .first_key = keys.begin,
           .keys = keys.size(),
           .last_keys = all.last_keys == nullptr ? nullptr : all.last_keys + row,
           .scale = all.scale,
           .greatest = running.greatest() + row,
           .total = running.total() + row});
      for (float& sum : std::span(sums.Floats(row), part == 0 ? 0 : running.depth)) sum *= factor;
    }
    multiply(kernels.add_multiples, sums, scores,
             block.OfKeyHead(tensors.value).From(keys.begin, 0), running.depth, keys.size());
  }
  kernels.transpose({running.lines, sums, rows, running.depth, true});
}

void Attend(const AttentionPlan& plan, const AttentionTensors& tensors, const QueryBlock& block,
            Interval all_keys, Running running) {
  const AttentionShape& shape = plan.shape;
  const int64_t lanes = running.lines.pitch / sizeof(float);
  FillWithZeros(running.lines, 1, (running.depth + 2) * lanes);
  std::fill_n(running.greatest(), lanes, -INFINITY);
  if (2 * block.size() <= plan.multiplier.kernels().lanes() && tensors.seeds.lines.data == nullptr)
    return AttendWithFewQueries(plan, tensors, block, all_keys, running);
  const Lines queries = block.NewPanel(block.Gather(tensors.query, shape.depth), shape.depth);
  block.ForScores(all_keys, queries, [&](Interval keys, ScoresJob& job, Lines key, Lines value) {
    job.greatest = running.greatest();
    job.total = running.total();
    plan.multiplier.kernels().softmax_step(job, running.lines, running.depth);
    block.Multiply(
        running.lines, running.lines, {value, false, shape.value_depth, keys.size()}, job.scores,
        {key.From(keys.size(), 0), std::min(all_keys.end - keys.end, keys.size()), shape.depth});
  });
}

void Merge(Running into, Running other, int64_t queries) {
  for (int64_t lane = 0; lane < queries; ++lane) {
    const float greatest = std::max(into.greatest()[lane], other.greatest()[lane]);
    const float shift = greatest == -INFINITY ? 0 : greatest;
    const float own = std::exp(into.greatest()[lane] - shift);
    const float others = std::exp(other.greatest()[lane] - shift);
    for (int64_t line = 0; line < into.depth + 2; ++line) {
      float& sum = into.lines.Floats(line)[lane];
      sum = line == into.depth ? greatest : (sum * own) + (other.lines.Floats(line)[lane] * others);
    }
  }
}

// A query that sees no key gets zeros.
void Finish(const AttentionPlan& plan, const AttentionTensors& tensors, const QueryBlock& block,
            Running running) {
  const int64_t queries = block.size();
  float* inverse = running.total();
  for (int64_t lane = 0; lane < queries; ++lane) {
    if (running.greatest()[lane] == -INFINITY) running.greatest()[lane] = 0;
    inverse[lane] = inverse[lane] == 0 ? 0 : 1 / inverse[lane];
  }
  const Microkernels& kernels = plan.multiplier.kernels();
  kernels.scale_lanes(running.lines, running.depth, inverse, queries);
  block.ForHeads(tensors.output, [&](Lines output, int64_t lane, int64_t count) {
    kernels.transpose({output, running.lines.From(0, lane), running.depth, count});
  });
  block.ForHeads(tensors.statistics, [&](Lines statistics, int64_t lane, int64_t count) {
    for (int64_t i = 0; i < count; ++i) {
      statistics.Floats(i)[0] = running.greatest()[lane + i];
      statistics.Floats(i)[1] = inverse[lane + i];
    }
  });
}

}  // namespace

AttentionPlan::AttentionPlan(const Microkernels& kernels, const AttentionShape& shape, int threads)
    : shape(shape), multiplier(kernels, shape.format) {
  // Few queries take as long as a whole vector of them.
  const double lanes = std::max(shape.group() * shape.queries, kernels.lanes());
  this->threads = UsefulThreads(
      lanes * shape.pairs() * shape.keys * (shape.depth + shape.value_depth), threads);
  heads_together = multiplier.PanelCount(shape.queries) == 1 ? shape.group() : 1;
  blocks = shape.group() / heads_together * multiplier.PanelCount(heads_together * shape.queries);
}

Interval AttentionPlan::Lanes(int64_t block) const {
  const int64_t lanes = heads_together * shape.queries;
  const int64_t panels = multiplier.PanelCount(lanes);
  return multiplier.Panel(lanes, block % panels, panels) + (block / panels * lanes);
}

Attention::Attention(const Microkernels& kernels, const AttentionShape& shape, int threads)
    : plan_(kernels, shape, threads),
      pieces_(std::clamp<int64_t>(shape.keys / AttentionPlan::kKeysAtOnce, 1,
                                  SplitToBalance(shape.pairs() * plan_.blocks, plan_.threads))) {}

int64_t Attention::workspace_bytes() const {
  const Arithmetic& arithmetic = plan_.multiplier.arithmetic();
  const int64_t each =
      (plan_.shape.value_depth + 2) * arithmetic.most_vectors * arithmetic.lanes * sizeof(float);
  return pieces_ == 1 ? 0 : plan_.shape.pairs() * plan_.blocks * pieces_ * each;
}

void Attention::Run(const AttentionTensors& tensors, std::byte* workspace) const {
  const int64_t blocks = plan_.shape.pairs() * plan_.blocks;
  const int64_t depth = plan_.shape.value_depth;
  const auto piece_of = [&](const QueryBlock& block, int64_t task) {
    return Running{{workspace + (task * (workspace_bytes() / blocks / pieces_)),
                    plan_.multiplier.PanelPitch(block.size())},
                   depth};
  };
  ForEachTask(blocks * pieces_, plan_.threads, [&](int64_t task) {
    // Early and late queries take turns, so that every run of tasks has as much causal work.
    const int64_t turn = task / pieces_ % plan_.blocks;
    const int64_t index =
        pieces_ > 1 ? turn : (turn % 2 == 0 ? turn / 2 : plan_.blocks - 1 - (turn / 2));
    Scratch scratch;
    const QueryBlock block(plan_, tensors, task / pieces_ / plan_.blocks, index, scratch);
    const Running running =
        pieces_ == 1 ? Running{block.NewLines(depth + 2), depth} : piece_of(block, task);
    Attend(plan_, tensors, block, block.keys().Part(task % pieces_, pieces_), running);
    if (pieces_ == 1) Finish(plan_, tensors, block, running);
  });
  for (int64_t index = 0; index < blocks && pieces_ > 1; ++index) {
    Scratch scratch;
    const QueryBlock block(plan_, tensors, index / plan_.blocks, index % plan_.blocks, scratch);
    const Running running = piece_of(block, index * pieces_);
    for (int64_t piece = 1; piece < pieces_; ++piece)
      Merge(running, piece_of(block, (index * pieces_) + piece), block.size());
    Finish(plan_, tensors, block, running);
  }
}

}  // namespace lamina::runtime::cpu::contraction
