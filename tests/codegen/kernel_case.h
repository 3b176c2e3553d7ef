// A kernel together with arguments to run it on, and a builder for both.
#pragma once

#include <cstddef>
#include <functional>
#include <random>
#include <vector>

#include "codegen/kernel/kernel.h"
#include "ir/ops/scalar_math.h"
#include "runtime/kernel_image.h"

namespace lamina::codegen::testing {

// All but the complex ones.
inline std::vector<DType> KernelDTypes() {
  std::vector<DType> dtypes(kAllDTypes.begin(), kAllDTypes.end());
  std::erase_if(dtypes, IsComplex);
  return dtypes;
}

using Bytes = std::vector<std::byte>;

struct Case {
  Kernel kernel;
  std::vector<Bytes> buffers;  // Each spans exactly the elements that the kernel may touch.
  std::vector<Number> numbers;
  Dims symbols;
};

struct Outcome {
  std::vector<Bytes> buffers;
  runtime::Status status;  // Check i has the code i + 1.
};

Number ElementAt(const Bytes& buffer, DType dtype, int64_t index);

// Makes a symbol of every size but the strides 0 and 1, as eager mode does.
Case WithSymbolicSizes(Case test);

inline Axis Parallel(int64_t extent) { return {extent, false}; }
inline Axis Sequential(int64_t extent) { return {extent, true}; }

class CaseBuilder {
 public:
  // Gives element i of a buffer.
  using Fill = std::function<Number(int64_t)>;

  explicit CaseBuilder(std::vector<Axis> axes, uint64_t seed = 1);

  // Row-major strides over the given axes, in that order; the other axes get 0.
  Dims Over(const SmallVector<int>& axes) const;
  Dims Dense() const;
  Dims PerRow() const;

  // Each of these makes a buffer. By default it holds small multiples of 1/4, whose sums are exact.
  ir::Scalar Load(DType dtype, const Dims& strides, const Fill& fill = nullptr);
  // `offset` lies in [0, reach].
  ir::Scalar Gather(DType dtype, const Dims& strides, ir::Scalar offset, int64_t reach);
  void Store(ir::Scalar value) { Store(value, Dense()); }
  void Store(ir::Scalar value, const Dims& strides);
  void StoreRow(ir::Scalar value);
  // Along the last axis.
  void SumColumns(ir::Scalar value, DType dtype, int64_t stride = 1);
  void Scatter(codegen::Store::Mode mode, ir::Scalar value, const Dims& strides, ir::Scalar offset,
               int64_t reach);
  void Scan(codegen::Store::Mode mode, ir::Scalar value, const Dims& strides);
  void Sort(ir::Scalar key, const Dims& strides, int64_t count);

  ir::Scalar Constant(Number value, DType dtype) { return program_.Constant(value, dtype); }
  ir::Scalar Argument(Number value);
  ir::Scalar Index(const Dims& strides, int64_t offset = 0);
  ir::Scalar Reduce(ir::Reduction reduction, ir::Scalar x);
  // Checks that `index` is in [0, limit), and gives 0 where it is not.
  ir::Scalar Checked(ir::Scalar index, int64_t limit);

  // Drops the nodes that nothing uses.
  Case Finish();

 private:
  int AddAccess(DType dtype, const Dims& strides, int64_t reach, const Fill& fill);
  Number SmallNumber(DType dtype);

  ir::ScalarProgram program_;
  Case case_;
  std::mt19937_64 random_;
};

}  // namespace lamina::codegen::testing
