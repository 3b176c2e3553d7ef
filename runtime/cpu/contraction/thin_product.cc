#include "runtime/cpu/contraction/thin_product.h"

#include <utility>

namespace lamina::runtime::cpu::contraction {
namespace {

// Reading an element from memory takes as long as about this many multiplications.
constexpr double kCostOfReading = 8;

Lines At(Lines lines, std::byte* data) { return {data, lines.pitch, lines.format}; }

}  // namespace

bool ThinProduct::Suits(const ThinShape& shape) {
  // Short lines would spend their time on adding up lanes, or leave most of them empty.
  if (!shape.depth_is_inner) return shape.rows <= ThinJob::kMostRows && shape.columns >= 256;
  return shape.rows <= 3 * ThinJob::kMostRows && shape.depth >= 16 * shape.rows;
}

ThinProduct::ThinProduct(const Microkernels& kernels, ThinShape shape, int threads)
    : kernels_(kernels), shape_(std::move(shape)) {
  const int64_t batch = shape_.batch.count();
  threads_ = UsefulThreads((kCostOfReading + shape_.rows) * shape_.columns * shape_.depth * batch,
                           threads);
  // More rows than one pass takes find their weights in the cache.
  const int64_t most_columns = shape_.rows > ThinJob::kMostRows
                                   ? std::max<int64_t>(CoreCacheBytes() / 16 / shape_.depth, 16)
                                   : (shape_.depth_is_inner ? 2048 : 8192 / shape_.rows);
  parts_ = DivideUp(shape_.columns, most_columns);
  parts_ = std::min(parts_ * SplitToBalance(batch * parts_, threads_),
                    DivideUp(shape_.columns, kernels.lanes()));
}

void ThinProduct::Run(const Arguments& arguments) const {
  ForEachTask(part_count(), threads_, [&](int64_t part) { RunPart(arguments, part); });
}

void ThinProduct::RunPart(const Arguments& arguments, int64_t part) const {
  const Batch::Offsets offsets = shape_.batch.Locate(part / parts_);
  const Interval columns =
      Interval{0, shape_.columns}.Part(part % parts_, parts_, kernels_.lanes());
  const int64_t rows = shape_.rows;
  Scratch scratch;
  const Lines inputs = scratch.Matrix(rows, shape_.depth, Format::kFloat32);
  kernels_.copy({inputs, At(shape_.left, arguments.left + offsets.left), rows, shape_.depth, true});
  const Lines sums = scratch.Matrix(rows, columns.size(), Format::kFloat32);
  const Lines weights = At(shape_.right, arguments.right + offsets.right);

  ThinJob job = {.weights = shape_.depth_is_inner ? weights.From(columns.begin, 0)
                                                  : weights.From(0, columns.begin),
                 .quantized = shape_.quantized,
                 .columns = columns.size(),
                 .depth = shape_.depth};
  if (job.quantized.bits != 0)
    job.quantized.scales = At(job.quantized.scales, arguments.scales).From(columns.begin, 0);
  if (!shape_.depth_is_inner) FillWithZeros(sums, rows, RoundUp(columns.size(), kernels_.lanes()));
  for (int64_t pass = 0, passes = DivideUp(rows, ThinJob::kMostRows); pass < passes; ++pass) {
    const Interval some = Interval{0, rows}.Part(pass, passes);
    job.sums = sums.From(some.begin, 0);
    job.inputs = inputs.From(some.begin, 0);
    job.rows = some.size();
    (shape_.depth_is_inner ? kernels_.dot_products : kernels_.add_multiples)(job);
  }

  if (shape_.bias) {
    const Lines bias = {scratch.Matrix(1, columns.size(), Format::kFloat32).data, 0};
    const Interval read = shape_.is_transposed ? Interval{0, 1} : columns + offsets.column;
    kernels_.copy(
        {bias, Lines{arguments.bias, 0, *shape_.bias}.From(0, read.begin), 1, read.size()});
    std::fill(bias.Floats(0) + read.size(), bias.Floats(0) + columns.size(), *bias.Floats(0));
    Accumulate(sums, bias, rows, columns.size());
  }
  const Lines result = At(shape_.result, arguments.result + offsets.result);
  kernels_.copy({result.From(0, columns.begin), sums, rows, columns.size()});
  const Interval all_rows = {0, rows};
  shape_.is_transposed ? arguments.Finish(columns + offsets.row, all_rows)
                       : arguments.Finish(all_rows + offsets.row, columns + offsets.column);
}

}  // namespace lamina::runtime::cpu::contraction
