#include "runtime/cpu/library/onednn_convolution.h"

#include <vector>

namespace lamina::runtime::cpu::library {
namespace {

// oneDNN gives groups a leading dimension of their own.
Tensor SplitGroups(Tensor weight, int64_t groups) {
  if (groups == 1) return weight;
  auto& [sizes, strides] = weight.layout;
  sizes[0] /= groups;
  strides.insert(strides.begin(), strides[0] * sizes[0]);
  sizes.insert(sizes.begin(), groups);
  return weight;
}

// By name, since strides cannot tell oneDNN the layout of a 1x1 map or of a single channel.
Descriptor ChannelsLastLayout(const Dims& sizes, Format format) {
  using enum dnnl::memory::format_tag;
  const auto tag = sizes.size() == 3 ? nwc : (sizes.size() == 4 ? nhwc : ndhwc);
  return {{sizes.begin(), sizes.end()}, DataTypeOf(format), tag};
}

// Empty if oneDNN has no implementation for these formats.
dnnl::primitive_desc Describe(const Convolution& convolution, const Descriptor& input,
                              const Descriptor& output) {
  const ConvolutionGeometry& geometry = convolution.geometry;
  const dnnl::memory::dims strides(geometry.strides.begin(), geometry.strides.end());
  const dnnl::memory::dims padding(geometry.padding.begin(), geometry.padding.end());
  dnnl::memory::dims gaps(geometry.dilations.begin(), geometry.dilations.end());
  for (int64_t& gap : gaps) --gap;
  const Format format = convolution.input.format;
  const Descriptor weight =
      AnyLayout(SplitGroups(convolution.weight, geometry.groups).layout.sizes, format);
  const Descriptor bias = convolution.bias
                              ? DescriptorOf(RowMajor(convolution.bias->layout.sizes), format)
                              : Descriptor();

  constexpr auto kAlgorithm = dnnl::algorithm::convolution_direct;
  constexpr bool kMayRefuse = true;
  dnnl::convolution_forward::primitive_desc forward(
      Engine(), dnnl::prop_kind::forward_training, kAlgorithm, input, weight, bias, output, strides,
      gaps, padding, padding, Attributes(), kMayRefuse);
  if (!forward || convolution.op == LibraryOp::kConvolution) return forward;
  if (convolution.op == LibraryOp::kConvolutionInputGradient) {
    return dnnl::convolution_backward_data::primitive_desc(Engine(), kAlgorithm, input, weight,
                                                           output, strides, gaps, padding, padding,
                                                           forward, Attributes(), kMayRefuse);
  }
  return dnnl::convolution_backward_weights::primitive_desc(Engine(), kAlgorithm, input, weight,
                                                            output, strides, gaps, padding, padding,
                                                            forward, Attributes(), kMayRefuse);
}

// Channels-last comes first even for operands that must be converted: oneDNN is fastest there, and
// its blocked layouts would need a conversion too.
dnnl::primitive_desc ChoosePrimitive(const Convolution& convolution) {
  const Dims& input = convolution.input.layout.sizes;
  const Dims& output = convolution.output.layout.sizes;
  const Format format = convolution.input.format;
  dnnl::primitive_desc best =
      Describe(convolution, ChannelsLastLayout(input, format), ChannelsLastLayout(output, format));
  const auto consider = [&](const Descriptor& input_format, const Descriptor& output_format) {
    if (QualityOf(best) == Quality::kDirect) return;
    const dnnl::primitive_desc other = Describe(convolution, input_format, output_format);
    if (QualityOf(other) > QualityOf(best)) best = other;
  };
  consider(AnyLayout(input, format), AnyLayout(output, format));
  consider(DescriptorOf(RowMajor(input), format), DescriptorOf(RowMajor(output), format));
  return best;
}

void AddPrimitive(StagedPlan& plan, const dnnl::primitive_desc& primitive,
                  const Convolution& convolution) {
  const auto& [op, input, ungrouped_weight, output, bias, geometry, runs, run_stride] = convolution;
  const Tensor weight = SplitGroups(ungrouped_weight, geometry.groups);
  if (op == LibraryOp::kConvolutionInputGradient) {
    plan.Add(primitive, {{DNNL_ARG_DIFF_DST, output}, {DNNL_ARG_WEIGHTS, weight}},
             {DNNL_ARG_DIFF_SRC, input});
  } else if (op == LibraryOp::kConvolutionWeightGradient) {
    plan.Add(primitive, {{DNNL_ARG_DIFF_DST, output}, {DNNL_ARG_SRC, input}},
             {DNNL_ARG_DIFF_WEIGHTS, weight});
  } else {
    std::vector<StagedPlan::Argument> operands = {{DNNL_ARG_SRC, input},
                                                  {DNNL_ARG_WEIGHTS, weight}};
    if (bias) operands.push_back({DNNL_ARG_BIAS, *bias});
    plan.Add(primitive, operands, {DNNL_ARG_DST, output});
  }
}

}  // namespace

bool AddOneDnn(StagedPlan& plan, const Convolution& convolution, Quality least) {
  const dnnl::primitive_desc primitive = ChoosePrimitive(convolution.OfRun(0));
  if (QualityOf(primitive) < least) return false;
  for (int64_t run = 0; run < convolution.runs; ++run)
    AddPrimitive(plan, primitive, convolution.OfRun(run));
  return true;
}

}  // namespace lamina::runtime::cpu::library
