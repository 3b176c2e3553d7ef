#include "runtime/base/text.h"
#include "runtime/cpu/contraction/product.h"
#include "runtime/cpu/contraction/thin_product.h"
#include "runtime/cpu/library/lowering.h"

namespace lamina::runtime::cpu::library {
namespace {

using contraction::Batch;
using contraction::Lines;
using contraction::Matrix;
using contraction::Product;
using contraction::ProductShape;
using contraction::ThinProduct;
using contraction::ThinShape;

// An operand with lines in one direction or the other.
struct Side {
  // `depth` is the dimension that the product sums over: -1 or -2.
  Side(StagedPlan& plan, Tensor given, int64_t depth) : tensor(std::move(given)) {
    const int64_t width = -3 - depth;
    const auto is_dense = [&](int64_t dim) {
      return tensor.stride(dim) == BytesOf(tensor.format) && tensor.size(dim) > 1;
    };
    const auto may_be_inner = [&](int64_t dim) { return is_dense(dim) || tensor.size(dim) == 1; };
    if (!may_be_inner(depth) && !may_be_inner(width))
      tensor = plan.Arrange(tensor, RowMajor(tensor.layout.sizes));
    depth_is_inner = is_dense(depth) || (may_be_inner(depth) && !is_dense(width));
    lines = {nullptr, tensor.stride(depth_is_inner ? width : depth), tensor.format};
  }

  std::shared_ptr<Matrix> AsOperand() const {
    return std::make_shared<Matrix>(lines.format, depth_is_inner, lines.pitch);
  }

  Tensor tensor;
  bool depth_is_inner;
  Lines lines;
};

Lines RowsOf(const Tensor& tensor) { return {nullptr, tensor.stride(-2), tensor.format}; }

contraction::Rows ResultRows(const Tensor& result) {
  return {result.format, {{{}, {}, {}, {result.size(-2), result.stride(-2)}}}};
}

Batch BatchOf(const Tensor& left, const Tensor& right, const Tensor& result) {
  Batch batch;
  for (int64_t dim = 0; dim + 2 < std::ssize(result.layout.sizes); ++dim) {
    batch.AddAxis(result.size(dim), {left.stride(dim), right.stride(dim), result.stride(dim),
                                     result.layout.strides[dim] / result.size(-1)});
  }
  return batch;
}

bool IsRowMajor(const Tensor& tensor) {
  return tensor.layout.SameAs(RowMajor(tensor.layout.sizes));
}

}  // namespace

void AddContraction(StagedPlan& plan, const Matmul& matmul) {
  const Side left(plan, matmul.a, -1);
  const Side right(plan, matmul.b, -2);
  const Bias bias(plan, matmul.bias);
  const int64_t rows = matmul.a.size(-2);
  const int64_t columns = matmul.b.size(-1);
  const int64_t depth = matmul.a.size(-1);
  const bool is_column = columns == 1 && rows > 1;
  const Strided& layout = matmul.result.layout;
  const Staged result(plan, matmul.result,
                      (is_column ? Transposed(layout) : layout).HasContiguousRows(),
                      RowMajor(layout.sizes));
  StagedPlan::Operands operands = {
      .left = left.tensor.place,
      .right = right.tensor.place,
      .bias = bias.place,
      .result = result.place,
      .takes_epilogue = result.is_result() && !matmul.is_transposed && IsRowMajor(result)};

  const Side& few = is_column ? right : left;
  const Side& many = is_column ? left : right;
  const ThinShape thin = {.rows = is_column ? 1 : rows,
                          .columns = is_column ? rows : columns,
                          .depth = depth,
                          .left = few.lines,
                          .right = many.lines,
                          .depth_is_inner = many.depth_is_inner,
                          .bias = bias.format,
                          .result = RowsOf(result),
                          .batch = BatchOf(few.tensor, many.tensor, result),
                          .is_transposed = is_column};
  if (ReadsAsFloat32(result.format) && few.depth_is_inner && ThinProduct::Suits(thin)) {
    if (is_column) std::swap(operands.left, operands.right);
    plan.Add(std::make_shared<ThinProduct>(plan.kernels(), thin, plan.threads()), operands);
  } else {
    const ProductShape shape = {rows,
                                columns,
                                depth,
                                left.AsOperand(),
                                right.AsOperand(),
                                bias.format,
                                ResultRows(result),
                                BatchOf(left.tensor, right.tensor, result)};
    operands.right_layout = Str(static_cast<int>(right.tensor.format), right.tensor.layout.sizes,
                                right.tensor.layout.strides);
    plan.Add(std::make_shared<Product>(plan.kernels(), shape, plan.threads()), operands);
  }
  result.Deliver(plan);
}

void AddQuantizedMatmul(StagedPlan& plan, const LibraryCall& call) {
  const Tensor left = WithDenseRows(plan, TensorOf(call, 0));
  const Tensor codes = WithDenseRows(plan, TensorOf(call, 1));
  const Tensor scales = WithDenseRows(plan, TensorOf(call, 2));
  const Bias bias(plan, call.tensors.size() == 5 ? std::optional(TensorOf(call, 3)) : std::nullopt);
  const Staged result = WithDenseResultRows(plan, TensorOf(call, call.tensors.size() - 1));
  const StagedPlan::Operands operands = {left.place,   codes.place, scales.place,      bias.place,
                                         result.place, "",          result.is_result()};
  const ThinShape thin = {
      .rows = left.size(0),
      .columns = codes.size(0),
      .depth = left.size(1),
      .left = RowsOf(left),
      .right = RowsOf(codes),
      .quantized = {static_cast<int>(8 * codes.size(1) / left.size(1)), RowsOf(scales)},
      .bias = bias.format,
      .result = RowsOf(result)};
  if (ThinProduct::Suits(thin)) {
    plan.Add(std::make_shared<ThinProduct>(plan.kernels(), thin, plan.threads()), operands);
  } else {
    const ProductShape shape = {
        thin.rows,
        thin.columns,
        thin.depth,
        std::make_shared<Matrix>(left.format, true, left.stride(0)),
        std::make_shared<contraction::QuantizedMatrix>(codes.stride(0), thin.quantized),
        bias.format,
        ResultRows(result)};
    plan.Add(std::make_shared<Product>(plan.kernels(), shape, plan.threads()), operands);
  }
  result.Deliver(plan);
}

}  // namespace lamina::runtime::cpu::library
