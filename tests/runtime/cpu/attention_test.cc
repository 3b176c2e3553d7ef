#include "tests/runtime/cpu/library_fixture.h"

namespace lamina::runtime::cpu::library {
namespace {

constexpr int kMask = 4;

// Gives the exact results of both calls, from the operands of the gradient. It fills in the
// statistics and the deltas among those.
class NaiveAttention {
 public:
  NaiveAttention(const AttentionForm& form, std::vector<Array>& arrays, size_t first_own)
      : output(arrays[first_own].layout), form_(form), arrays_(arrays), own_(first_own) {
    output = Array(RowMajorLayout(output.layout.sizes));
    for (Array& gradient : std::span(arrays).subspan(own_ + 3)) std::ranges::fill(gradient.data, 0);
    Dims rows = output.layout.sizes;
    rows.back() = 1;
    ForEachIndex(rows, [&](const Dims& row) { AddQuery(row[0], row[1], row[2]); });
  }

  Array output;

 private:
  double Kept(const Dims& row, int64_t key) const {
    if (!form_.has_dropout) return 1;
    const double probability = arrays_[own_ - 1].data[0];
    const auto seed = static_cast<uint64_t>(arrays_[own_ - 2][row]);
    auto bits = static_cast<uint32_t>(seed + (((seed >> 32) | 1) * key));
    bits = (bits ^ (bits >> 16)) * 0x7feb352d;
    bits = (bits ^ (bits >> 15)) * 0x846ca68b;
    return bits >> 8 >= probability * (1 << 24) ? 1 / (1 - probability) : 0;
  }

  void AddQuery(int64_t b, int64_t h, int64_t l) {
    const Array &query = arrays_[0], &key = arrays_[1], &value = arrays_[2], &grad = arrays_[own_];
    const double scale = arrays_[3].data[0];
    const int64_t g = h / (query.layout.sizes[1] / key.layout.sizes[1]);
    const int64_t depth = key.layout.sizes[3];
    const int64_t value_depth = value.layout.sizes[3];
    std::vector<double> weights(key.layout.sizes[2]);
    for (int64_t s = 0; s < std::ssize(weights); ++s) {
      for (int64_t e = 0; e < depth; ++e)
        weights[s] += query[{b, h, l, e}] * key[{b, g, s, e}] * scale;
      const double mask = form_.has_mask ? arrays_[kMask][{b, h, l, s}] : 0;
      weights[s] +=
          form_.has_mask && arrays_[kMask].layout.dtype == DType::kBool ? std::log(mask) : mask;
      if (form_.is_causal && s > l) weights[s] = -INFINITY;
    }
    const double greatest = std::ranges::max(weights) == -INFINITY ? 0 : std::ranges::max(weights);
    for (double& weight : weights) weight = std::exp(weight - greatest);
    const double total = std::reduce(weights.begin(), weights.end());
    const double inverse = total == 0 ? 0 : 1 / total;
    double delta = 0;
    for (int64_t s = 0; s < std::ssize(weights); ++s) {
      for (int64_t e = 0; e < value_depth; ++e) {
        const double term = weights[s] * inverse * Kept({b, h, l, 0}, s) * value[{b, g, s, e}];
        output[{b, h, l, e}] += term;
        delta += term * grad[{b, h, l, e}];
      }
    }
    arrays_[own_ + 1][{b, h, l, 0}] = greatest;
    arrays_[own_ + 1][{b, h, l, 1}] = inverse;
    arrays_[own_ + 2][{b, h, l, 0}] = delta;
    for (int64_t s = 0; s < std::ssize(weights); ++s) {
      const double kept = Kept({b, h, l, 0}, s);
      double slope = -delta;
      for (int64_t e = 0; e < value_depth; ++e) {
        slope += kept * grad[{b, h, l, e}] * value[{b, g, s, e}];
        arrays_[own_ + 5][{b, g, s, e}] += weights[s] * inverse * kept * grad[{b, h, l, e}];
      }
      slope *= weights[s] * inverse;
      for (int64_t e = 0; e < depth; ++e) {
        arrays_[own_ + 3][{b, h, l, e}] += slope * scale * key[{b, g, s, e}];
        arrays_[own_ + 4][{b, g, s, e}] += slope * scale * query[{b, h, l, e}];
      }
      if (arrays_.size() > own_ + 6) arrays_[own_ + 6][{b, h, l, s}] = slope;
    }
  }

  const AttentionForm& form_;
  std::vector<Array>& arrays_;
  size_t own_;
};

class Attention : public LibraryTest {
 protected:
  // Hides a band of keys, and all keys from one query.
  void Hide(Array& mask) {
    const int64_t first = Between(0, mask.layout.sizes[3]);
    const int64_t end = first + OneOf({0, 7, 200});
    const bool is_bool = mask.layout.dtype == DType::kBool;
    if (Between(0, 1) == 0) std::ranges::fill(mask.data, is_bool ? 1 : 0);
    ForEachIndex(mask.layout.sizes, [&](const Dims& index) {
      if ((index[3] >= first && index[3] < end) || (index[2] == 70 && mask.layout.strides[2] != 0))
        mask[index] = is_bool ? 0 : -INFINITY;
    });
  }
};

INSTANTIATE_TEST_SUITE_P(Engines, Attention, testing::ValuesIn(AllEngines()));

TEST_P(Attention, AgreesWithNaiveLoopsInBothDirections) {
  for (int trial = 0; trial < 60; ++trial) {
    const DType dtype = AnySingleOrHalf();
    const AttentionForm form = {Between(0, 2) == 0, Between(0, 1) == 0, Between(0, 2) == 0};
    const int64_t b = Between(1, 2), g = Between(1, 2), h = g * OneOf({1, 1, 3});
    const int64_t l = OneOf({1, 1, 9, 30, 101}), s = OneOf({1, 13, 101, 310});
    const int64_t e = OneOf({1, 7, 16, 37}), v = OneOf({e, e, 3, 70});
    const std::vector<Dims> shapes = {{b, h, l, e}, {b, g, s, e}, {b, g, s, v}};
    LibraryCall forward = {.op = LibraryOp::kAttention, .attention = form};
    for (const Dims& shape : shapes) forward.tensors.push_back(AnyOperand(shape, dtype));
    forward.tensors.emplace_back();
    if (form.has_mask)
      forward.tensors.push_back(
          AnyOperand({b, h, l, s}, OneOf({DType::kBool, dtype, DType::kFloat32})));
    if (form.has_dropout)
      forward.tensors.insert(forward.tensors.end(), {AnyOperand({b, h, l, 1}, DType::kInt64), {}});
    const size_t own = forward.tensors.size();

    LibraryCall backward = forward;
    backward.op = LibraryOp::kAttentionGradient;
    forward.tensors.insert(forward.tensors.end(),
                           {AnyResult({b, h, l, v}, dtype), AnyResult({b, h, l, 2})});
    backward.tensors.insert(
        backward.tensors.end(),
        {AnyOperand({b, h, l, v}, dtype), AnyResult({b, h, l, 2}), AnyResult({b, h, l, 1})});
    for (const Dims& shape : shapes) backward.tensors.push_back(AnyResult(shape, dtype));
    if (form.has_mask && IsFloat(forward.tensors[kMask].dtype))
      backward.tensors.push_back(AnyResult({b, h, l, s}, forward.tensors[kMask].dtype));

    std::vector<Array> arrays = RandomArrays(backward);
    if (form.has_mask) Hide(arrays[kMask]);
    if (form.has_dropout) {
      for (double& seed : arrays[own - 2].data)
        seed = static_cast<double>(Between(0, 1 << 20) * Between(0, 1 << 30));
      arrays[own - 1].data = {0.25};
    }
    const NaiveAttention exact(form, arrays, own);
    SCOPED_TRACE(Str(form.is_causal, form.has_mask, form.has_dropout, " ", Describe(backward)));

    // The weights of bfloat16 are rounded before they are multiplied.
    const double slack = dtype == DType::kBFloat16 ? 8e-3 : 4e-6;
    std::vector<Array> operands(arrays.begin(), arrays.begin() + own);
    operands.insert(operands.end(), {Array(forward.tensors[own]), Array(forward.tensors[own + 1])});
    const std::vector<Array> results = Loaded(operands, 2).Run(*Prepare(forward));
    EXPECT_TRUE(IsClose(results[own], exact.output, slack));
    EXPECT_TRUE(IsClose(results[own + 1], arrays[own + 1], 1e-5));
    const std::vector<Array> gradients =
        Loaded(arrays, arrays.size() - own - 3).Run(*Prepare(backward));
    for (size_t i = own + 3; i < arrays.size(); ++i)
      EXPECT_TRUE(IsClose(gradients[i], arrays[i],
                          slack * (2 + std::sqrt(h * l * v) + (h * l / (4.0 * s)))))
          << "tensor " << i;
  }
}

}  // namespace
}  // namespace lamina::runtime::cpu::library
