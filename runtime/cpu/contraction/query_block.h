// The queries that go through the keys together, one in each lane of a panel. They may be of
// several heads, if those share their keys.
#pragma once

#include <optional>

#include "runtime/cpu/contraction/attention.h"

namespace lamina::runtime::cpu::contraction {

class QueryBlock {
 public:
  // `pair` counts through the key heads of all batch entries.
  QueryBlock(const AttentionPlan& plan, const AttentionTensors& tensors, int64_t pair,
             int64_t index, Scratch& scratch);

  int64_t size() const { return lanes_.size(); }
  // All that any of the queries sees.
  Interval keys() const { return keys_; }
  Lines OfKeyHead(const HeadTensor& tensor) const { return tensor.At(batch_, key_head_); }

  // Calls `body(lines, lane, count)` for each head, with the line of its first query in `tensor`.
  template <typename Body>
  void ForHeads(const HeadTensor& tensor, const Body& body) const {
    const int64_t queries = plan_.shape.queries;
    for (int64_t lane = lanes_.begin; lane < lanes_.end;) {
      const int64_t count = std::min(queries - (lane % queries), lanes_.end - lane);
      const int64_t head = (key_head_ * plan_.shape.group()) + (lane / queries);
      body(tensor.At(batch_, head).From(lane % queries, 0), lane - lanes_.begin, count);
      lane += count;
    }
  }

  // A line for each query, as an operand.
  Lines Gather(const HeadTensor& tensor, int64_t length) const;
  // One word for each lane: the `index`-th of its query's line.
  template <typename T>
  T* Column(const HeadTensor& tensor, int64_t index) const {
    T* column = NewLanes(T());
    ForHeads(tensor, [&](Lines lines, int64_t lane, int64_t count) {
      for (int64_t i = 0; i < count; ++i)
        column[lane + i] = reinterpret_cast<const T*>(lines.At(i, 0))[index];
    });
    return column;
  }
  template <typename T>
  T* NewLanes(T value) const {
    T* lanes = scratch_.Array<T>(padded_);
    std::fill_n(lanes, padded_, value);
    return lanes;
  }
  // Float32s, with a lane for each query.
  Lines NewLines(int64_t count) const { return {scratch_.Bytes(count * padded_ * 4), padded_ * 4}; }
  // The transpose of what `Gather` gives, as a panel.
  Lines NewPanel(Lines gathered, int64_t length) const;

  // sums = addend + left * panel, over all lanes. Float32 lines may stand for the panel.
  void Multiply(Lines sums, Lines addend, const Block& left, Lines panel,
                Lookahead ahead = {}) const;

  // Calls `body(keys, job, key, value)` for each part of `all` of which a query sees any. The job
  // has the part's scores, and lacks only the softmax's own state.
  template <typename Body>
  void ForScores(Interval all, Lines queries, const Body& body) const {
    const int64_t parts = DivideUp(all.size(), AttentionPlan::kKeysAtOnce);
    for (int64_t part = 0; part < parts; ++part) {
      const Interval keys = all.Part(part, parts, 12);
      std::optional<ScoresJob> job = ScoresOf(keys);
      if (!job) continue;
      const Lines key = OfKeyHead(tensors_.key).From(keys.begin, 0);
      const Lines value = OfKeyHead(tensors_.value).From(keys.begin, 0);
      Multiply(job->scores, {}, {key, true, keys.size(), plan_.shape.depth}, queries,
               {value, keys.size(), plan_.shape.value_depth});
      body(keys, *job, key, value);
    }
  }

  // Without looking at the mask.
  const ScoresJob& job() const { return job_; }

 private:
  // What a part of the mask does to the scores.
  struct MaskEffects {
    bool shows = false;    // It lets some through.
    bool changes = false;  // It hides some, or adds to them.
  };
  MaskEffects EffectsOn(Interval keys) const;
  // Nothing if no query sees any of these keys.
  std::optional<ScoresJob> ScoresOf(Interval keys) const;

  const AttentionPlan& plan_;
  const AttentionTensors& tensors_;
  Scratch& scratch_;
  int64_t batch_;
  int64_t key_head_;
  Interval lanes_;  // Counts through the queries of all heads that share the key head.
  int64_t padded_;
  Interval keys_;
  int64_t keys_seen_by_all_;
  ScoresJob job_;
};

}  // namespace lamina::runtime::cpu::contraction
