// What a recurrent layer does between two products.
#pragma once

#include "runtime/cpu/contraction/simd/vectors.h"

namespace lamina::runtime::cpu::contraction {

template <typename Isa>
class Cells : Vectors<Isa> {
  using Base = Vectors<Isa>;
  using typename Base::Floats;

 public:
  static void Tanh(const CellJob& job) {
    ForEach(job, [&](auto at) LAMINA_INLINE {
      const Floats hidden = Squash(at.Gate(0));
      at.Put(job.after, 0, hidden);
      at.Put(job.slopes, 0, 1 - (hidden * hidden));
    });
  }

  static void Relu(const CellJob& job) {
    ForEach(job, [&](auto at) LAMINA_INLINE {
      const Floats sum = at.Gate(0);
      at.Put(job.after, 0, sum <= 0 ? 0 : sum);
      at.Put(job.slopes, 0, sum <= 0 ? Floats(0) : Floats(1));
    });
  }

  static void Gru(const CellJob& job) {
    ForEach(job, [&](auto at) LAMINA_INLINE {
      const Floats reset = Sigmoid(at.Gate(0));
      const Floats update = Sigmoid(at.Gate(1));
      const Floats projected = at.Get(job.from_hidden, 2);
      const Floats candidate = Squash(at.Get(job.from_input, 2) + (reset * projected));
      const Floats change = at.Get(job.before, 0) - candidate;
      at.Put(job.after, 0, candidate + (update * change));
      const Floats into_candidate = (1 - update) * (1 - (candidate * candidate));
      at.Put(job.slopes, 0, into_candidate * projected * reset * (1 - reset));
      at.Put(job.slopes, 1, change * update * (1 - update));
      at.Put(job.slopes, 2, into_candidate * reset);
      at.Put(job.slopes, 3, into_candidate);
      at.Put(job.slopes, 4, update);
    });
  }

  static void Lstm(const CellJob& job) {
    ForEach(job, [&](auto at) LAMINA_INLINE {
      const Floats admit = Sigmoid(at.Gate(0));
      const Floats forget = Sigmoid(at.Gate(1));
      const Floats candidate = Squash(at.Gate(2));
      const Floats emit = Sigmoid(at.Gate(3));
      const Floats old = at.Get(job.memory, 0);
      const Floats memory = (forget * old) + (admit * candidate);
      const Floats squashed = Squash(memory);
      at.Put(job.memory, 0, memory);
      at.Put(job.after, 0, emit * squashed);
      at.Put(job.slopes, 0, candidate * admit * (1 - admit));
      at.Put(job.slopes, 1, old * forget * (1 - forget));
      at.Put(job.slopes, 2, admit * (1 - (candidate * candidate)));
      at.Put(job.slopes, 3, squashed * emit * (1 - emit));
      at.Put(job.slopes, 4, emit * (1 - (squashed * squashed)));
      at.Put(job.slopes, 5, forget);
    });
  }

 private:
  // One vector of each part of the lines.
  template <typename Count>
  struct Place {
    const CellJob& job;
    int64_t row;
    int64_t first;
    Count count;

    LAMINA_INLINE Floats Get(const Lines& lines, int part) const {
      return Base::template Load<Floats>(lines.Floats(row) + (part * job.width) + first, count);
    }
    LAMINA_INLINE Floats Gate(int part) const {
      return Get(job.from_input, part) + Get(job.from_hidden, part);
    }
    LAMINA_INLINE void Put(const Lines& lines, int part, Floats value) const {
      Base::Store(lines.Floats(row) + (part * job.width) + first, value, count);
    }
  };

  template <typename Body>
  LAMINA_INLINE static void ForEach(const CellJob& job, const Body& body) {
    for (int64_t row = 0; row < job.rows; ++row) {
      Base::ForVectors(job.width, [&](int64_t first, auto count) LAMINA_INLINE {
        body(Place<decltype(count)>{job, row, first, count});
      });
    }
  }

  LAMINA_INLINE static Floats Sigmoid(Floats x) {
    const Floats small = Base::Exp(-Base::Abs(x));
    return (x < 0 ? small : 1) / (1 + small);
  }

  // The hyperbolic tangent. Near zero the quotient would cancel, so Taylor's series takes over.
  LAMINA_INLINE static Floats Squash(Floats x) {
    const Floats small = Base::Exp(-2 * Base::Abs(x));
    const Floats quotient = (1 - small) / (1 + small);
    const Floats square = x * x;
    const Floats series =
        x + (x * square * (-1.0F / 3 + (square * (2.0F / 15 - (square * (17.0F / 315))))));
    return square < 1.0F / 32 ? series : (x < 0 ? -quotient : quotient);
  }
};

}  // namespace lamina::runtime::cpu::contraction
