// A contraction with all its sizes and strides known, and its work divided. How it adds up its
// terms follows from those, the processor and the number of threads that it is planned for.
#pragma once

#include <functional>
#include <memory>
#include <string_view>

#include "runtime/base/hash.h"
#include "runtime/base/small_vector.h"
#include "runtime/cpu/contraction/multiplier.h"
#include "runtime/library_call.h"
#include "runtime/thread_pool.h"

namespace lamina::runtime::cpu::contraction {

struct Arguments {
  std::byte* left = nullptr;
  std::byte* right = nullptr;
  std::byte* scales = nullptr;  // Of a quantized right operand.
  std::byte* bias = nullptr;
  std::byte* result = nullptr;
  std::byte* workspace = nullptr;
  const Epilogue* epilogue = nullptr;
  // If the right operand's packed form may be kept: where, and what tells its layout from others.
  PreparedWeights* prepared = nullptr;
  Digest layout;

  // Runs the epilogue, if there is one, on a finished part of the result.
  void Finish(Interval rows, Interval columns) const {
    if (epilogue != nullptr && !rows.empty())
      epilogue->entry(epilogue->words, rows.begin, rows.end, columns.begin, columns.end);
  }
};

class Contraction {
 public:
  virtual ~Contraction() = default;
  virtual std::string_view name() const = 0;
  virtual int64_t workspace_bytes() const { return 0; }
  // Whether it gains much from `Arguments::prepared`.
  virtual bool prepares_weights() const { return false; }
  virtual void Run(const Arguments& arguments) const = 0;
  // As in `LibraryPlan`.
  virtual int64_t part_count() const { return 0; }
  virtual void RunPart(const Arguments& arguments, int64_t /*part*/) const { Run(arguments); }
};

// The packed form of the right operand for one run: the one that is kept, or else one in
// `otherwise`, unless that is null. `form` tells the ways of packing apart.
class PackedWeights {
 public:
  PackedWeights(const Arguments& arguments, uint64_t form, int64_t bytes, std::byte* otherwise,
                const std::function<void(std::byte*)>& pack);
  std::byte* data() const { return data_; }

 private:
  std::shared_ptr<std::byte> kept_;
  std::byte* data_ = nullptr;
};

// Contractions that are independent: the matrices of a batch, or the groups of a convolution.
class Batch {
 public:
  struct Offsets {
    int64_t left = 0;  // These three count bytes.
    int64_t right = 0;
    int64_t result = 0;
    int64_t row = 0;     // Of the epilogue.
    int64_t column = 0;  // Of the epilogue and the bias.
  };

  void AddAxis(int64_t count, Offsets strides);
  int64_t count() const { return count_; }
  Offsets Locate(int64_t index) const;

 private:
  struct Axis {
    int64_t count = 1;
    Offsets strides;
  };
  SmallVector<Axis, 2> axes_;
  int64_t count_ = 1;
};

// How many threads that much work keeps busy, up to `threads`.
int UsefulThreads(double multiply_adds, int threads);

// By how much to multiply a number of equal tasks, so that no thread is left waiting long.
int64_t SplitToBalance(int64_t tasks, int threads);

template <typename Body>
void ForEachTask(int64_t count, int threads, const Body& body) {
  ParallelFor(count, threads == 1 ? count : 1, [&](int64_t begin, int64_t end) {
    for (int64_t task = begin; task < end; ++task) body(task);
  });
}

}  // namespace lamina::runtime::cpu::contraction
