// What attention does between its two products. Each query has a lane, so nothing is reduced across
// lanes.
#pragma once

#include "runtime/cpu/contraction/simd/vectors.h"

namespace lamina::runtime::cpu::contraction {

template <typename Isa>
class Softmax : Vectors<Isa> {
  using Base = Vectors<Isa>;
  using Base::Exp;
  using Base::kLanes;
  using typename Base::Floats;
  using typename Base::Ints;
  using typename Base::Words;

 public:
  static void Step(const ScoresJob& given, Lines outputs, int64_t count) {
    const ScoresJob job = given;
    for (int64_t query = 0; query < job.queries; query += kLanes) {
      const Floats before = Get(job.greatest + query);
      // Two chains, since each maximum waits for the one before.
      Floats greatest = before;
      Floats other = before;
      ForScores(job, query, [&](int64_t key, Floats score) LAMINA_INLINE {
        Base::Store(job.scores.Floats(key) + query, score);
        const Floats next = Base::Max(score, other);
        other = greatest;
        greatest = next;
      });
      greatest = Base::Max(greatest, other);
      const Floats shift = greatest == -INFINITY ? 0 : greatest;
      Floats total = 0;
      WithDropout(job, query, [&](const auto& drop) LAMINA_INLINE {
        for (int64_t key = 0; key < job.keys; ++key) {
          float* score = job.scores.Floats(key) + query;
          const Floats weight = Exp(Get(score) - shift);
          total += weight;
          Base::Store(score, drop(key, weight));
        }
      });
      const Floats factor = Exp(before - shift);
      Base::Store(job.greatest + query, greatest);
      Base::Store(job.total + query, Isa::Fma(Get(job.total + query), factor, total));
      if (Isa::CountTrue(factor != 1) > 0) Scale(outputs.From(0, query), count, factor);
    }
  }

  static void Gradient(const ScoresJob& given, Lines gradient, const float* deltas) {
    const ScoresJob job = given;
    for (int64_t query = 0; query < job.queries; query += kLanes) {
      const Floats shift = Get(job.greatest + query);
      const Floats inverse = Get(job.total + query);
      const Floats delta = Get(deltas + query);
      WithDropout(job, query, [&](const auto& drop) LAMINA_INLINE {
        ForScores(job, query, [&](int64_t key, Floats score) LAMINA_INLINE {
          const Floats weight = Exp(score - shift) * inverse;
          float* slope = gradient.Floats(key) + query;
          Base::Store(slope, weight * (drop(key, Get(slope)) - delta));
          Base::Store(job.scores.Floats(key) + query, drop(key, weight));
        });
      });
    }
  }

  static float AlongLine(const ScoresJob& job) {
    float* scores = job.scores.Floats(0);
    const int64_t seen = job.last_keys == nullptr
                             ? job.keys
                             : std::min(*job.last_keys + 1 - job.first_key, job.keys);
    Floats greatest = *job.greatest;
    for (int64_t key = 0; key < job.keys; key += kLanes) {
      const Floats addend = job.mask.data == nullptr ? 0 : Get(job.mask.Floats(0) + key);
      Floats score = addend == -INFINITY ? addend : (Get(scores + key) * job.scale) + addend;
      score = Base::Iota() < static_cast<int32_t>(seen - key) ? score : -INFINITY;
      Base::Store(scores + key, score);
      greatest = Base::Max(score, greatest);
    }
    const float most = __builtin_reduce_max(greatest);
    const float shift = most == -INFINITY ? 0 : most;
    Floats totals = 0;
    for (int64_t key = 0; key < job.keys; key += kLanes) {
      const Floats weights = Exp(Get(scores + key) - shift);
      Base::Store(scores + key, weights);
      totals += weights;
    }
    const float factor = Exp(std::exchange(*job.greatest, most) - shift)[0];
    *job.total *= factor;
    for (int lane = 0; lane < kLanes; ++lane) *job.total += totals[lane];
    return factor;
  }

  static void ScaleLanes(Lines lines, int64_t count, const float* factors, int64_t length) {
    for (int64_t i = 0; i < length; i += kLanes) Scale(lines.From(0, i), count, Get(factors + i));
  }

 private:
  LAMINA_INLINE static void Scale(Lines lines, int64_t count, Floats factor) {
    for (int64_t line = 0; line < count; ++line)
      Base::Store(lines.Floats(line), Get(lines.Floats(line)) * factor);
  }
  LAMINA_INLINE static Floats Get(const float* from) { return Base::template Load<Floats>(from); }

  // Calls `body(key, score)` with each scaled and masked score.
  template <typename Body>
  LAMINA_INLINE static void ForScores(const ScoresJob& job, int64_t query, const Body& body) {
    const auto scaled = [&](int64_t key) LAMINA_INLINE {
      return Get(job.scores.Floats(key) + query) * job.scale;
    };
    if (job.mask.data == nullptr && job.last_keys == nullptr) {
      for (int64_t key = 0; key < job.keys; ++key) body(key, scaled(key));
      return;
    }
    const Ints last =
        job.last_keys == nullptr ? INT32_MAX : Base::template Load<Ints>(job.last_keys + query);
    for (int64_t key = 0; key < job.keys; ++key) {
      const Floats addend = job.mask.data == nullptr ? 0 : Get(job.mask.Floats(key) + query);
      const Floats score = addend == -INFINITY ? addend : scaled(key) + addend;
      body(key, static_cast<int32_t>(job.first_key + key) > last ? Floats(-INFINITY) : score);
    }
  }

  template <typename Body>
  LAMINA_INLINE static void WithDropout(const ScoresJob& job, int64_t query, const Body& body) {
    if (job.seeds[0] == nullptr) return body([](int64_t, Floats x) LAMINA_INLINE { return x; });
    const auto start = Base::template Load<Words>(job.seeds[0] + query);
    const Words step = Base::template Load<Words>(job.seeds[1] + query) | 1;
    body([&](int64_t key, Floats x) LAMINA_INLINE {
      Words bits = start + (step * static_cast<uint32_t>(job.first_key + key));
      bits = (bits ^ (bits >> 16)) * 0x7feb352d;
      bits = (bits ^ (bits >> 15)) * 0x846ca68b;
      return x * (bits >> 8 >= job.threshold ? Floats(job.kept_factor) : 0);
    });
  }
};

}  // namespace lamina::runtime::cpu::contraction
