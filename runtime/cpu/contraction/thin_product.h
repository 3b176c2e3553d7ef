// A product with a few rows, as in writing one token. It reads its right operand once, where it
// lies and as it is stored, and is as fast as memory.
#pragma once

#include <optional>

#include "runtime/cpu/contraction/contraction.h"

namespace lamina::runtime::cpu::contraction {

// None of its lines has an address, and all read as float32.
struct ThinShape {
  int64_t rows = 1;
  int64_t columns = 1;
  int64_t depth = 1;
  Lines left;  // A line for each row, as the result has.
  Lines right;
  bool depth_is_inner = true;  // Of the right operand.
  Quantized quantized;
  std::optional<Format> bias;
  Lines result;
  Batch batch;
  // The result is one column, which is computed as a row. It then has one bias for all.
  bool is_transposed = false;
};

class ThinProduct final : public Contraction {
 public:
  static bool Suits(const ThinShape& shape);
  ThinProduct(const Microkernels& kernels, ThinShape shape, int threads);

  std::string_view name() const override { return "thin"; }
  void Run(const Arguments& arguments) const override;
  int64_t part_count() const override { return shape_.batch.count() * parts_; }
  void RunPart(const Arguments& arguments, int64_t part) const override;

 private:
  const Microkernels& kernels_;
  ThinShape shape_;
  int threads_;
  int64_t parts_;  // Of the columns.
};

}  // namespace lamina::runtime::cpu::contraction
