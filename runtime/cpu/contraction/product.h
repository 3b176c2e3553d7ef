// The tiled schedule, which serves matrix products, convolutions and both their gradients:
//
//   result[row, column] = bias[column] + the sum over the depth of left[row, :] * right[:, column]
//
// A task has some rows and some panels. For each block of the depth it arranges its rows, which
// then stay in the core's cache while one panel after another passes by.
#pragma once

#include <optional>

#include "runtime/cpu/contraction/contraction.h"
#include "runtime/cpu/contraction/operand.h"
#include "runtime/cpu/contraction/windows.h"

namespace lamina::runtime::cpu::contraction {

struct ProductShape {
  int64_t rows = 1;
  int64_t columns = 1;
  int64_t depth = 0;
  std::shared_ptr<const Operand> left;  // Its format decides the arithmetic.
  std::shared_ptr<const Operand> right;
  std::optional<Format> bias;
  Rows result;
  Batch batch;

  double multiply_adds() const {
    return static_cast<double>(rows * columns) * std::max<int64_t>(depth, 1) * batch.count();
  }
};

// How a product is cut up.
struct Blocking {
  Blocking(const ProductShape& shape, const Multiplier& multiplier, int threads);

  enum class Packing : uint8_t {
    kNone,   // Tiles read the right operand where it lies.
    kLate,   // A task packs each panel just before it is used.
    kEarly,  // All panels are packed first, in the workspace.
  };
  Packing packing = Packing::kLate;
  bool copies_left = false;
  int64_t row_blocks = 1;
  int64_t panels = 1;
  int64_t panel_blocks = 1;
  int64_t depth_blocks = 1;
  int64_t pieces = 1;  // Of the depth blocks. Each has sums of its own in the workspace.
};

class Product final : public Contraction {
 public:
  Product(const Microkernels& kernels, ProductShape shape, int threads);

  std::string_view name() const override { return "tiles"; }
  int64_t workspace_bytes() const override { return EarlyBytes() + PiecesBytes(); }
  bool prepares_weights() const override;
  void Run(const Arguments& arguments) const override;
  int64_t part_count() const override { return threads_ == 1 ? 1 : 0; }

  // Computes a part of one product on this thread, without the workspace and the epilogue.
  void Recompute(Arguments arguments, int64_t index, Interval rows, Interval columns) const;

 private:
  struct Task;

  int64_t PackedBytes() const;  // Of one product.
  int64_t EarlyBytes() const;
  int64_t PiecesBytes() const;
  Interval Depth(int64_t block) const;
  Interval Panel(int64_t index) const;
  Lines PieceSums(const Arguments& arguments, int64_t index, int64_t piece) const;

  void PackAll(const Arguments& arguments, std::byte* packed) const;
  void Pack(Operand::Memory right, Interval columns, Interval depth, Lines panel) const;
  void RunTask(const Arguments& arguments, const Task& task) const;
  Lookahead NextLeft(const Task& task, Operand::Memory left, int64_t block) const;
  Lookahead NextRight(const Task& task, Operand::Memory right, int64_t panel, int64_t block) const;
  void Deliver(const Arguments& arguments, const Batch::Offsets& offsets, Interval rows,
               Interval columns, Lines sums) const;
  void AddPieces(const Arguments& arguments) const;

  ProductShape shape_;
  Multiplier multiplier_;
  int threads_;
  Blocking blocking_;
};

}  // namespace lamina::runtime::cpu::contraction
