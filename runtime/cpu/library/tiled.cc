#include "runtime/cpu/library/tiled.h"

#include <algorithm>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "runtime/cpu/products/product.h"
#include "runtime/cpu/products/weight_gradient.h"
#include "runtime/cpu/products/winograd.h"

namespace lamina::runtime::cpu::library {
namespace {

using products::ProductShape;

// A result, or else the place from which it is copied.
class Staged : public Tensor {
 public:
  Staged(StagedPlan& plan, const Tensor& result, bool is_usable, const Strided& otherwise)
      : Tensor(is_usable ? result : plan.NewTensor(otherwise)),
        result_(result),
        is_usable_(is_usable) {}

  void Deliver(StagedPlan& plan) const {
    if (!is_usable_) plan.AddCopy(result_, *this);
  }

 private:
  Tensor result_;
  bool is_usable_;
};

template <typename Product>
void AddProduct(StagedPlan& plan, std::string_view name, Product product, const Tensor& a,
                const Tensor& b, const std::optional<Tensor>& bias, const Staged& c) {
  std::vector<Place> places = {a.place, b.place, c.place};
  if (bias) places.push_back(plan.Arrange(*bias, RowMajor(bias->layout.sizes)).place);
  const auto run = [product = std::move(product)](StagedPlan::Addresses at) {
    product.Run(at[0], at[1], at.size() > 3 ? at[3] : nullptr, at[2]);
  };
  plan.Add(name, run, std::move(places));
  c.Deliver(plan);
}

bool HasChannelsInside(const Tensor& images) {
  return images.layout.sizes[1] == 1 || images.layout.strides[1] == 1;
}

Tensor WithChannelsInside(StagedPlan& plan, const Tensor& images) {
  return HasChannelsInside(images) ? images
                                   : plan.Arrange(images, ChannelsLast(images.layout.sizes));
}

Staged StagedImages(StagedPlan& plan, const Tensor& images) {
  return {plan, images, HasChannelsInside(images), ChannelsLast(images.layout.sizes)};
}

// The taps as one dimension, if they are evenly spaced.
std::optional<int64_t> TapStride(const Strided& weight) {
  int64_t stride = 0;
  int64_t taps = 1;
  for (size_t dim = weight.sizes.size(); dim-- > 2;) {
    if (weight.sizes[dim] == 1) continue;
    if (taps == 1) stride = weight.strides[dim];
    if (weight.strides[dim] != stride * taps) return std::nullopt;
    taps *= weight.sizes[dim];
  }
  return stride;
}

int64_t TapCount(const Strided& weight) {
  return weight.element_count() / weight.sizes[0] / weight.sizes[1];
}

TensorLayout LayoutOf(const Tensor& tensor) {
  return {.sizes = tensor.layout.sizes, .strides = tensor.layout.strides};
}

// With `to_input`, the product reads the output and gives the input.
ProductShape ShapeOf(const Tensor& input, const Strided& weight, const Tensor& output,
                     const ConvolutionGeometry& geometry, bool to_input) {
  const auto rows_of = to_input ? products::InputRows : products::OutputRows;
  ProductShape shape = {rows_of(LayoutOf(input), weight.sizes, LayoutOf(output), geometry)};
  products::Weight& b = shape.b;
  b = {.taps = TapCount(weight),
       .channels = weight.sizes[1],
       .columns = weight.sizes[0] / geometry.groups,
       .tap_stride = TapStride(weight).value_or(0),
       .channel_stride = weight.strides[1],
       .column_stride = weight.strides[0]};
  const int64_t group_stride = b.columns * b.column_stride;
  if (to_input) {
    std::swap(b.channels, b.columns);
    std::swap(b.channel_stride, b.column_stride);
  }
  shape.batch.AddAxis(geometry.groups, {b.channels, group_stride, b.columns, b.columns});
  return shape;
}

std::optional<products::WinogradShape> AsWinograd(const Tensor& a, const Dims& weight,
                                                  const Tensor& c,
                                                  const ConvolutionGeometry& geometry,
                                                  bool to_input) {
  const Dims ones = {1, 1};
  if (geometry.strides != ones || geometry.dilations != ones || weight[2] != 3 || weight[3] != 3)
    return std::nullopt;
  const auto padding = [&](int i) {
    return to_input ? 2 - geometry.padding[i] : geometry.padding[i];
  };
  return products::WinogradShape{LayoutOf(a), LayoutOf(c), {padding(0), padding(1)}, to_input};
}

void AddWeightGradient(StagedPlan& plan, Convolution convolution, const products::Tiles& tiles) {
  const Tensor input = convolution.input = WithChannelsInside(plan, convolution.input);
  const Tensor output = convolution.output = WithChannelsInside(plan, convolution.output);
  Tensor stack = convolution.weight;
  stack.layout.sizes.insert(stack.layout.sizes.begin(), convolution.runs);
  stack.layout.strides.insert(stack.layout.strides.begin(), convolution.run_stride);
  const bool is_usable = TapStride(convolution.weight.layout).has_value();
  const Staged weight(plan, stack, is_usable, RowMajor(stack.layout.sizes));

  const Convolution run = convolution.OfRun(0);
  const Strided layout = is_usable ? run.weight.layout : RowMajor(run.weight.layout.sizes);
  ProductShape shape = ShapeOf(run.input, layout, run.output, run.geometry, /*to_input=*/false);
  const int64_t images = run.input.layout.sizes[0];
  shape.batch.AddAxis(convolution.runs, {.a = images * input.layout.strides[0],
                                         .b = weight.layout.strides[0],
                                         .c = images * output.layout.strides[0]});
  const products::WeightGradient gradient(tiles, std::move(shape), plan.threads());
  const Tensor partial_sums = plan.NewTensor(RowMajor({gradient.workspace_elements()}));
  plan.Add("tiles",
           [gradient](StagedPlan::Addresses at) { gradient.Run(at[0], at[1], at[2], at[3]); },
           {input.place, output.place, weight.place, partial_sums.place});
  weight.Deliver(plan);
}

}  // namespace

bool SuitsTiles(const Matmul& matmul, const products::Tiles& tiles) {
  const Dims& sizes = matmul.result.layout.sizes;
  const int64_t rows = sizes[sizes.size() - 2];
  const int64_t columns = sizes.back();
  const double multiply_adds = static_cast<double>(rows * columns) * matmul.a.layout.sizes.back();
  // Any call of oneDNN takes longer than this.
  if (multiply_adds <= 1 << 14) return true;
  // A vector would leave most lanes empty, or not repay the packing of a matrix.
  if (columns < 4 || rows == 1) return false;
  // With AVX-512, oneDNN has its best kernels, and large products pay for calling them.
  return tiles.lanes < 16 || multiply_adds <= 1 << 22;
}

void AddTiled(StagedPlan& plan, const Matmul& matmul, const products::Tiles& tiles) {
  const Strided& a = matmul.a.layout;
  const Strided& b = matmul.b.layout;
  const Strided& result = matmul.result.layout;
  const Staged c(plan, matmul.result, result.HasContiguousRows(), RowMajor(result.sizes));
  const size_t row = a.sizes.size() - 2;
  const products::RowClass rows = {.axes = {{a.sizes[row], a.strides[row], c.layout.strides[row]}},
                                   .taps = {{}}};
  ProductShape shape = {.rows = {rows},
                        .a_channel_stride = a.strides.back(),
                        .b = {.channels = b.sizes[row],
                              .columns = b.sizes.back(),
                              .channel_stride = b.strides[row],
                              .column_stride = b.strides.back()}};
  for (size_t dim = 0; dim < row; ++dim)
    shape.batch.AddAxis(a.sizes[dim], {a.strides[dim], b.strides[dim], 0, c.layout.strides[dim]});
  AddProduct(plan, "tiles", products::Product(tiles, std::move(shape), plan.threads()), matmul.a,
             matmul.b, matmul.bias, c);
}

bool SuitsTiles(const Convolution& convolution) {
  const Strided& weight = convolution.weight.layout;
  const Dims& padding = convolution.geometry.padding;
  // Wide padding leaves too few rows in each class.
  int64_t classes = 1;
  for (size_t i = 0; i < padding.size(); ++i)
    classes *= (2 * std::min(padding[i], weight.sizes[i + 2] - 1)) + 1;
  return TapCount(weight) <= products::Block::kMostRows && classes <= 128;
}

void AddTiled(StagedPlan& plan, const Convolution& convolution, const products::Tiles& tiles) {
  if (convolution.op == LibraryOp::kConvolutionWeightGradient)
    return AddWeightGradient(plan, convolution, tiles);
  Tensor weight = convolution.weight;
  if (!TapStride(weight.layout)) weight = plan.Arrange(weight, RowMajor(weight.layout.sizes));
  const bool to_input = convolution.op == LibraryOp::kConvolutionInputGradient;
  const Tensor a = WithChannelsInside(plan, to_input ? convolution.output : convolution.input);
  const Staged c = StagedImages(plan, to_input ? convolution.input : convolution.output);
  const ConvolutionGeometry& geometry = convolution.geometry;
  ProductShape shape =
      ShapeOf(to_input ? c : a, weight.layout, to_input ? a : c, geometry, to_input);
  const auto patches = AsWinograd(a, weight.layout.sizes, c, geometry, to_input);
  if (patches && products::Winograd::IsFaster(tiles, *patches, shape)) {
    return AddProduct(plan, "winograd", products::Winograd(tiles, *patches, shape, plan.threads()),
                      a, weight, convolution.bias, c);
  }
  AddProduct(plan, "tiles", products::Product(tiles, std::move(shape), plan.threads()), a, weight,
             convolution.bias, c);
}

}  // namespace lamina::runtime::cpu::library
