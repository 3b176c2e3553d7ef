#include "runtime/cpu/contraction/recurrence.h"

#include <cstring>

#include "runtime/base/text.h"
#include "runtime/cpu/contraction/product.h"
#include "runtime/prepared_weights.h"

namespace lamina::runtime::cpu::contraction {
namespace {

// Positions among the tensors.
enum Position : uint8_t { kProjections, kWeight, kBias, kHidden, kMemory, kOwn };

// to = a * b, or to += a * b
template <bool kAdds = false>
void Multiply(float* to, const float* a, const float* b, int64_t count) {
  for (int64_t i = 0; i < count; ++i) to[i] = kAdds ? to[i] + (a[i] * b[i]) : a[i] * b[i];
}

}  // namespace

Recurrence::Recurrence(const Microkernels& kernels, const RecurrenceShape& shape, int threads)
    : kernels_(kernels), shape_(shape) {
  const int64_t gates = GatesOf(shape.form.cell) * shape.width;
  const auto [depth, columns] =
      shape.is_gradient ? std::pair(gates, shape.width) : std::pair(shape.width, gates);
  constexpr Format kFormat = Format::kFloat32;
  const ProductShape product = {
      shape.batch,
      columns,
      depth,
      std::make_shared<Matrix>(kFormat, true, depth * sizeof(float)),
      std::make_shared<Matrix>(kFormat, !shape.is_gradient, shape.width * sizeof(float)),
      shape.is_gradient ? std::nullopt : std::optional(kFormat),
      {kFormat, {{{}, {}, {}, {shape.batch, columns * BytesOf(kFormat)}}}}};
  product_ = std::make_shared<Product>(kernels, product, threads);
}

int64_t Recurrence::ProjectedBytes() const {
  return RoundUp(shape_.batch * LinesOf(nullptr, GatesOf(shape_.form.cell)).pitch, kCacheLine);
}

Lines Recurrence::LinesOf(std::byte* data, int64_t parts, int64_t step) const {
  return Lines{data, parts * shape_.width * BytesOf(Format::kFloat32)}.From(step * shape_.batch, 0);
}

template <typename Body>
void Recurrence::ForRows(const Body& body) const {
  ParallelFor(shape_.batch, DivideUp(4096, shape_.width * GatesOf(shape_.form.cell)), body);
}

void Recurrence::Run(std::span<std::byte* const> tensors, std::byte* workspace,
                     PreparedWeights* prepared) const {
  PreparedWeights for_this_run;
  const Arguments product = {.right = tensors[kWeight],
                             .bias = tensors[kBias],
                             .result = workspace,
                             .workspace = workspace + ProjectedBytes(),
                             .prepared = !product_->prepares_weights()
                                             ? nullptr
                                             : (prepared != nullptr ? prepared : &for_this_run),
                             .layout = Hash(Str(kernels_.name, shape_.is_gradient, shape_.width,
                                                ' ', GatesOf(shape_.form.cell)))};
  shape_.is_gradient ? Backward(tensors, product) : Forward(tensors, product);
}

void Recurrence::Forward(std::span<std::byte* const> tensors, Arguments product) const {
  const auto [cell, is_reversed] = shape_.form;
  const Lines memory = LinesOf(tensors[kOwn + 1], 1);
  std::memcpy(memory.data, tensors[kMemory], shape_.batch * memory.pitch);
  Lines before = LinesOf(tensors[kHidden], 1);
  for (int64_t turn = 0; turn < shape_.steps; ++turn) {
    const int64_t step = is_reversed ? shape_.steps - 1 - turn : turn;
    product.left = before.data;
    product_->Run(product);
    const Lines after = LinesOf(tensors[kOwn], 1, step);
    ForRows([&](int64_t begin, int64_t end) {
      kernels_.cells[static_cast<int>(cell)](
          {end - begin, shape_.width,
           LinesOf(tensors[kProjections], GatesOf(cell), step).From(begin, 0),
           LinesOf(product.result, GatesOf(cell)).From(begin, 0), before.From(begin, 0),
           after.From(begin, 0), memory.From(begin, 0),
           LinesOf(tensors[kOwn + 2], SlopesOf(cell), step).From(begin, 0)});
    });
    before = after;
  }
}

void Recurrence::Backward(std::span<std::byte* const> tensors, Arguments product) const {
  const auto [cell, is_reversed] = shape_.form;
  const int64_t width = shape_.width;
  const Lines hidden = LinesOf(tensors[kOwn + 5], 1);
  const Lines memory = LinesOf(tensors[kOwn + 6], 1);
  FillWithZeros(hidden, shape_.batch, width);
  std::memcpy(memory.data, tensors[kOwn + 2], shape_.batch * memory.pitch);
  const Lines through_weight = LinesOf(product.result, 1);
  FillWithZeros(through_weight, shape_.batch, width);
  for (int64_t turn = 0; turn < shape_.steps; ++turn) {
    const int64_t step = is_reversed ? turn : shape_.steps - 1 - turn;
    const Lines of_gates = LinesOf(tensors[kOwn + 3], GatesOf(cell), step);
    ForRows([&](int64_t begin, int64_t end) {
      for (int64_t row = begin; row < end; ++row) {
        const float* slopes = LinesOf(tensors[kOwn], SlopesOf(cell), step).Floats(row);
        const float* given = LinesOf(tensors[kOwn + 1], 1, step).Floats(row);
        float* total = LinesOf(tensors[kOwn + 4], 1, step).Floats(row);
        const float* direct = hidden.Floats(row);
        const float* indirect = through_weight.Floats(row);
        for (int64_t i = 0; i < width; ++i) total[i] = given[i] + direct[i] + indirect[i];
        if (cell == Cell::kLstm)
          Multiply<true>(memory.Floats(row), total, slopes + (4 * width), width);
        for (int64_t gate = 0; gate < GatesOf(cell); ++gate) {
          Multiply(of_gates.Floats(row) + (gate * width),
                   cell == Cell::kLstm && gate < 3 ? memory.Floats(row) : total,
                   slopes + (gate * width), width);
        }
        if (cell == Cell::kGru) Multiply(hidden.Floats(row), total, slopes + (4 * width), width);
        if (cell == Cell::kLstm)
          Multiply(memory.Floats(row), memory.Floats(row), slopes + (5 * width), width);
      }
    });
    product.left = of_gates.data;
    product_->Run(product);
  }
  Accumulate(hidden, through_weight, shape_.batch, width);
}

}  // namespace lamina::runtime::cpu::contraction
