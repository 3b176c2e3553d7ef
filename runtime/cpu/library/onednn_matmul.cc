#include "runtime/cpu/library/onednn_matmul.h"

#include <vector>

namespace lamina::runtime::cpu::library {
namespace {

// oneDNN broadcasts a batch dimension of size 1, in one operand or the other.
void ShrinkBroadcastBatches(Strided& a, Strided& b) {
  for (size_t axis = 0; axis + 2 < a.sizes.size(); ++axis) {
    if (b.strides[axis] == 0) {
      b.sizes[axis] = 1;
    } else if (a.strides[axis] == 0) {
      a.sizes[axis] = 1;
    }
  }
}

// The layout to try first for an operand: its own, unless no fast kernel could take it.
Strided Preferred(const Strided& layout) {
  const bool usable =
      layout.IsNested() && (layout.HasContiguousRows() || Transposed(layout).HasContiguousRows());
  return usable ? layout : RowMajor(layout.sizes);
}

}  // namespace

void AddOneDnn(StagedPlan& plan, Matmul matmul) {
  auto& [a, b, bias, result, is_transposed] = matmul;
  ShrinkBroadcastBatches(a.layout, b.layout);

  std::vector<StagedPlan::Argument> operands;
  const Format format = a.format;
  Descriptor bias_format;
  if (bias) {
    Dims sizes(a.layout.sizes.size(), 1);
    sizes.back() = bias->layout.sizes[0];
    const Place place = plan.Arrange(*bias, RowMajor(bias->layout.sizes)).place;
    operands.push_back({DNNL_ARG_BIAS, {place, RowMajor(sizes), bias->format}});
    bias_format = DescriptorOf(RowMajor(sizes), format);
  }

  const Strided dense_a = RowMajor(a.layout.sizes);
  const Strided dense_b = RowMajor(b.layout.sizes);
  const Strided dense_result = RowMajor(result.layout.sizes);
  const auto describe = [&](const Strided& left, const Strided& right, const Strided& product,
                            bool may_refuse) {
    return dnnl::matmul::primitive_desc(Engine(), DescriptorOf(left, format),
                                        DescriptorOf(right, format), bias_format,
                                        DescriptorOf(product, format), Attributes(), may_refuse);
  };
  auto primitive = describe(Preferred(a.layout), Preferred(b.layout), result.layout, true);
  if (QualityOf(primitive) <= Quality::kReference) {
    primitive = describe(Preferred(a.layout), Preferred(b.layout), dense_result, true);
  }
  if (QualityOf(primitive) <= Quality::kReference) {
    primitive = describe(dense_a, dense_b, dense_result, false);
  }
  operands.push_back({DNNL_ARG_SRC, a});
  operands.push_back({DNNL_ARG_WEIGHTS, b});
  plan.Add(primitive, operands, {DNNL_ARG_DST, result});
}

}  // namespace lamina::runtime::cpu::library
