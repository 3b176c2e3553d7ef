#include <numeric>
#include <utility>

#include "runtime/base/text.h"
#include "runtime/cpu/contraction/depthwise.h"
#include "runtime/cpu/contraction/overlap_add.h"
#include "runtime/cpu/contraction/patches.h"
#include "runtime/cpu/contraction/weight_gradient.h"
#include "runtime/cpu/contraction/winograd.h"
#include "runtime/cpu/library/lowering.h"

namespace lamina::runtime::cpu::library {
namespace {

using contraction::DivideUp;
using contraction::Filter;
using contraction::FilterLayout;
using contraction::Rows;
using contraction::WindowAxis;
using contraction::Windows;

constexpr int64_t kAxes = 3;

struct Lowered : Convolution {
  bool is_depthwise = false;
};

// The dimension of a tensor along one of the three axes, unless it is less than 2.
int64_t DimOf(const Tensor& tensor, int64_t axis) {
  return std::ssize(tensor.layout.sizes) - kAxes + axis;
}

bool HasChannelsInside(const Tensor& images) {
  return images.size(1) == 1 || images.layout.strides[1] == 1;
}

bool IsChannelsLast(const Tensor& tensor) {
  return tensor.layout.SameAs(ChannelsLast(tensor.layout.sizes));
}

Tensor WithChannelsInside(StagedPlan& plan, const Tensor& images) {
  return HasChannelsInside(images) ? images
                                   : plan.Arrange(images, ChannelsLast(images.layout.sizes));
}

Rows RowsOf(const Tensor& images) {
  Rows rows = {images.format, {{{images.size(0), images.stride(0)}}}};
  for (int64_t axis = 0; axis < kAxes; ++axis) {
    if (const int64_t dim = DimOf(images, axis); dim >= 2)
      rows.axes[axis + 1] = {images.size(dim), images.stride(dim)};
  }
  return rows;
}

// Those of the forward pass.
Windows WindowsOf(const Lowered& convolution) {
  const auto& [strides, padding, dilations, groups] = convolution.geometry;
  const Tensor& input = convolution.input;
  Windows windows = {.format = input.format,
                     .images = input.size(0),
                     .image_stride = input.stride(0),
                     .channels = input.size(1) / (convolution.is_depthwise ? 1 : groups)};
  for (int64_t axis = 0; axis < kAxes; ++axis) {
    const int64_t dim = DimOf(input, axis);
    if (dim < 2) continue;
    windows.axes[axis] = {convolution.output.size(dim),
                          strides[dim - 2],
                          convolution.weight.size(dim),
                          dilations[dim - 2],
                          -padding[dim - 2],
                          input.size(dim),
                          input.stride(dim)};
  }
  return windows;
}

// A convolution that reads `source` through windows, and writes some positions of the result.
struct Pass {
  Windows windows;
  std::vector<int64_t> taps;  // Of the weight.
  Rows result;
  int64_t result_offset = 0;
};

// The positions of the input that are alike modulo the stride are a *phase*. They are reached by
// the same taps, so its gradient is a convolution with those alone, in reverse and without a
// stride.
std::vector<Pass> PhasesOf(const Lowered& convolution) {
  const Windows forward = WindowsOf(convolution);
  const Rows outputs = RowsOf(convolution.output);
  Pass whole = {
      .windows = {.format = outputs.format,
                  .images = forward.images,
                  .image_stride = outputs.axes[0].stride,
                  .channels = convolution.output.size(1) /
                              (convolution.is_depthwise ? 1 : convolution.geometry.groups)},
      .taps = {0},
      .result = RowsOf(convolution.input)};
  std::vector<Pass> passes = {whole};
  for (int64_t axis = 0; axis < kAxes; ++axis) {
    const WindowAxis& along = forward.axes[axis];
    std::vector<Pass> finer;
    for (int64_t phase = 0; phase < std::min(along.step, along.size); ++phase) {
      std::vector<int64_t> taps;
      for (int64_t tap = along.taps; tap-- > 0;) {
        if ((phase - along.Pixel(0, tap)) % along.step == 0) taps.push_back(tap);
      }
      const int64_t positions = DivideUp(along.size - phase, along.step);
      for (Pass pass : passes) {
        pass.windows.axes[axis] = {
            .positions = positions,
            .taps = std::ssize(taps),
            .tap_step = along.tap_step / std::gcd(along.tap_step, along.step),
            .origin = taps.empty() ? 0 : (phase - along.Pixel(0, taps[0])) / along.step,
            .size = along.positions,
            .stride = outputs.axes[axis + 1].stride};
        pass.result.axes[axis + 1] = {positions, along.step * along.stride};
        pass.result_offset += phase * along.stride;
        for (const int64_t outer : std::exchange(pass.taps, {})) {
          for (const int64_t tap : taps) pass.taps.push_back((outer * along.taps) + tap);
        }
        finer.push_back(std::move(pass));
      }
    }
    passes = std::move(finer);
  }
  return passes;
}

std::vector<Pass> PassesOf(const Lowered& convolution) {
  if (convolution.op == LibraryOp::kConvolutionInputGradient) return PhasesOf(convolution);
  Pass pass = {.windows = WindowsOf(convolution), .result = RowsOf(convolution.output)};
  pass.taps.resize(pass.windows.taps());
  std::iota(pass.taps.begin(), pass.taps.end(), 0);
  return {pass};
}

// Of a weight that is row-major or channels-last.
FilterLayout FilterOf(const Lowered& convolution, std::vector<int64_t> taps) {
  const Tensor& weight = convolution.weight;
  FilterLayout layout = {
      .format = weight.format,
      .taps = std::move(taps),
      .all_taps = weight.layout.element_count() / weight.size(0) / weight.size(1),
      .tap_stride = weight.stride(-1),
      .channels = weight.size(1),
      .channel_stride = weight.stride(1),
      .column_stride = weight.stride(0)};
  if (convolution.is_depthwise) {
    const int64_t count = std::ssize(layout.taps);
    for (int64_t i = count; i < layout.channels * count; ++i)
      layout.taps.push_back(layout.taps[i - count] + layout.all_taps);
    layout.all_taps *= std::exchange(layout.channels, 1);
  } else if (convolution.op == LibraryOp::kConvolutionInputGradient) {
    layout.channels = weight.size(0) / convolution.geometry.groups;
    std::swap(layout.channel_stride, layout.column_stride);
  }
  return layout;
}

std::shared_ptr<const contraction::Contraction> ContractionOf(const StagedPlan& plan,
                                                              const Lowered& convolution,
                                                              const Pass& pass,
                                                              std::optional<Format> bias) {
  const Windows& windows = pass.windows;
  const FilterLayout layout = FilterOf(convolution, pass.taps);
  if (convolution.is_depthwise) {
    return std::make_shared<contraction::Depthwise>(plan.kernels(), windows, Filter(layout), bias,
                                                    pass.result, convolution.weight.size(1),
                                                    plan.threads());
  }
  const Tensor& weight = convolution.weight;
  const int64_t groups = convolution.geometry.groups;
  const int64_t columns =
      convolution.op == LibraryOp::kConvolution ? weight.size(0) / groups : weight.size(1);
  const auto filter = std::make_shared<Filter>(layout);
  contraction::ProductShape shape = {windows.count(),
                                     columns,
                                     windows.taps() * windows.channels,
                                     PatchesOf(windows, true),
                                     filter,
                                     bias,
                                     pass.result};
  shape.batch.AddAxis(groups, {.left = windows.channels * BytesOf(windows.format),
                               .right = weight.size(0) / groups * weight.stride(0),
                               .result = columns * BytesOf(pass.result.format),
                               .column = columns});
  if (layout.all_taps == 1) {
    const bool depth_is_inner = convolution.op == LibraryOp::kConvolution;
    shape.right =
        std::make_shared<contraction::Matrix>(weight.format, depth_is_inner, weight.stride(0));
  }
  if (const auto* transforms = ChooseTransforms(plan.kernels(), windows, columns))
    return std::make_shared<contraction::Winograd>(plan.kernels(), *transforms, windows, filter,
                                                   shape, plan.threads());
  return std::make_shared<contraction::Product>(plan.kernels(), shape, plan.threads());
}

// Of a row-major weight whose groups are square.
Place WithGroupsTransposed(StagedPlan& plan, Tensor weight) {
  const int64_t members = weight.size(1);
  const Dims sizes = {weight.size(0) / members, members, members, weight.layout.strides[1]};
  weight.layout = Dense(sizes, {0, 2, 1, 3});
  return plan.Arrange(weight, RowMajor(sizes)).place;
}

// To the output, or to the gradient of the input.
void AddImages(StagedPlan& plan, Lowered convolution) {
  const bool is_forward = convolution.op == LibraryOp::kConvolution;
  Tensor& weight = convolution.weight;
  weight = plan.Arrange(weight, (IsChannelsLast(weight) && !convolution.is_depthwise
                                     ? ChannelsLast
                                     : RowMajor)(weight.layout.sizes));
  if (convolution.is_depthwise && !is_forward) weight.place = WithGroupsTransposed(plan, weight);
  Tensor& source = is_forward ? convolution.input : convolution.output;
  Tensor& target = is_forward ? convolution.output : convolution.input;
  source = WithChannelsInside(plan, source);
  const Bias bias(plan, convolution.bias);
  const Staged result(plan, target, IsChannelsLast(target), ChannelsLast(target.layout.sizes));
  target = result;
  target.layout = ChannelsLast(target.layout.sizes);

  const std::vector<Pass> passes = PassesOf(convolution);
  for (const Pass& pass : passes) {
    plan.Add(ContractionOf(plan, convolution, pass, bias.format),
             {.left = source.place,
              .right = weight.place,
              .bias = bias.place,
              .result = {result.place.tensor, result.place.byte_offset + pass.result_offset},
              .right_layout = Str(is_forward, static_cast<int>(weight.format), weight.layout.sizes,
                                  weight.layout.strides, convolution.geometry.groups,
                                  Dims(pass.taps.begin(), pass.taps.end())),
              .takes_epilogue = passes.size() == 1 && result.is_result()});
  }
  result.Deliver(plan);
}

// Phases waste lanes if the input has few channels, and launches if they are many. The terms must
// not be far more than the images that they come from or go to.
bool SuitsOverlapAdd(const Lowered& convolution) {
  if (convolution.op != LibraryOp::kConvolutionInputGradient || convolution.geometry.groups > 1 ||
      !ReadsAsFloat32(convolution.input.format))
    return false;
  const Windows windows = WindowsOf(convolution);
  const int64_t phases = windows.axes[0].step * windows.axes[1].step * windows.axes[2].step;
  const int64_t taps = windows.taps();
  return taps > 1 && (windows.channels < 8 || phases > 64) &&
         (taps <= 8 * phases || windows.channels * taps <= 4 * convolution.output.size(1)) &&
         convolution.output.size(1) >= 8;
}

// To the gradient of the input: one product gives the term of each tap at each position.
void AddOverlapped(StagedPlan& plan, const Lowered& convolution) {
  const Tensor source =
      plan.Arrange(convolution.output, ChannelsLast(convolution.output.layout.sizes));
  const Tensor weight = plan.Arrange(convolution.weight, RowMajor(convolution.weight.layout.sizes));
  const Windows windows = WindowsOf(convolution);
  const int64_t depth = source.size(1);
  const int64_t columns = windows.channels * windows.taps();
  const Tensor terms = plan.NewTensor(RowMajor({windows.count(), columns}), Format::kFloat32);
  const int64_t item = BytesOf(source.format);
  const contraction::ProductShape shape = {
      .rows = windows.count(),
      .columns = columns,
      .depth = depth,
      .left = std::make_shared<contraction::Matrix>(source.format, true, depth * item),
      .right = std::make_shared<contraction::Matrix>(weight.format, false,
                                                     columns * BytesOf(weight.format)),
      .result = {terms.format, {{{}, {}, {}, {terms.size(0), terms.stride(0)}}}}};
  plan.Add(std::make_shared<contraction::Product>(plan.kernels(), shape, plan.threads()),
           {.left = source.place, .right = weight.place, .result = terms.place});

  const Tensor& target = convolution.input;
  const Strided planes = RowMajor(target.layout.sizes);
  const bool is_float32 = target.format == Format::kFloat32;
  // Terms would be scattered too far between more channels.
  const bool is_channels_last = is_float32 && IsChannelsLast(target) && windows.channels < 8;
  const bool is_usable = is_channels_last || (is_float32 && target.layout.SameAs(planes));
  const Tensor sums = is_usable ? target : plan.NewTensor(planes, Format::kFloat32);
  plan.Add(std::make_shared<contraction::OverlapAdd>(windows, is_channels_last, plan.threads()),
           {.left = terms.place, .result = sums.place});
  if (!is_usable) plan.AddCopy(target, sums);
}

// Boxes stage the gaps between taps too.
bool HasSparseWindows(const Convolution& convolution) {
  const Windows windows = WindowsOf({convolution});
  const double pixels = static_cast<double>(windows.axes[1].Span({0, 1}).size()) *
                        static_cast<double>(windows.axes[2].Span({0, 1}).size());
  return pixels > 8192 && pixels > 16.0 * windows.taps();
}

void AddWeightGradient(StagedPlan& plan, Lowered convolution) {
  const Tensor input = convolution.input = WithChannelsInside(plan, convolution.input);
  const Tensor output = convolution.output =
      plan.Arrange(convolution.output, ChannelsLast(convolution.output.layout.sizes));
  const Convolution run = convolution.OfRun(0);
  const bool taps_are_inner = convolution.is_depthwise || !IsChannelsLast(run.weight);
  Strided wanted = (taps_are_inner ? RowMajor : ChannelsLast)(run.weight.layout.sizes);
  const int64_t per_run = wanted.element_count();
  Tensor stack = convolution.weight;
  for (auto [layout, stride] :
       {std::pair(&stack.layout, convolution.run_stride), {&wanted, per_run}}) {
    layout->sizes.insert(layout->sizes.begin(), convolution.runs);
    layout->strides.insert(layout->strides.begin(), stride);
  }
  const Staged result(plan, stack, stack.layout.SameAs(wanted), wanted);
  const StagedPlan::Operands operands = {
      .left = output.place, .right = input.place, .result = result.place};

  Windows windows = WindowsOf(convolution);
  windows.images /= convolution.runs;
  if (convolution.is_depthwise) {
    plan.Add(std::make_shared<contraction::DepthwiseWeightGradient>(
                 plan.kernels(), windows, RowsOf(output), result.format, run.weight.size(1),
                 plan.threads()),
             operands);
    return result.Deliver(plan);
  }
  const int64_t groups = convolution.geometry.groups;
  contraction::WeightGradientShape shape = {windows, RowsOf(run.output), output.size(1) / groups,
                                            result.format, taps_are_inner};
  const int64_t item = BytesOf(result.format);
  shape.batch.AddAxis(convolution.runs, {windows.images * output.stride(0),
                                         windows.images * input.stride(0), per_run * item});
  shape.batch.AddAxis(
      groups, {shape.output_channels * item, windows.channels * item, per_run / groups * item});
  if (const auto* transforms = ChooseTransforms(plan.kernels(), windows, shape.output_channels)) {
    plan.Add(std::make_shared<contraction::WinogradWeightGradient>(plan.kernels(), *transforms,
                                                                   shape, plan.threads()),
             operands);
  } else {
    plan.Add(std::make_shared<contraction::WeightGradient>(plan.kernels(), shape, plan.threads()),
             operands);
  }
  result.Deliver(plan);
}

}  // namespace

bool IsDepthwise(const Convolution& convolution, const contraction::Microkernels& kernels) {
  const int64_t groups = convolution.geometry.groups;
  const int64_t members = convolution.weight.size(1);
  return groups > 1 && convolution.weight.size(0) == groups * members &&
         kernels.lanes() % (2 * members) == 0 && convolution.runs == 1 &&
         ReadsAsFloat32(convolution.input.format) && !HasSparseWindows(convolution);
}

void AddContraction(StagedPlan& plan, const Convolution& convolution) {
  const Lowered lowered = {convolution, IsDepthwise(convolution, plan.kernels())};
  if (SuitsOverlapAdd(lowered)) return AddOverlapped(plan, lowered);
  (convolution.op == LibraryOp::kConvolutionWeightGradient ? AddWeightGradient : AddImages)(
      plan, lowered);
}

}  // namespace lamina::runtime::cpu::library
