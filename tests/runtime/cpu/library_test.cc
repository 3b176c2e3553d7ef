// Products and convolutions.
#include <atomic>
#include <thread>

#include "runtime/prepared_weights.h"
#include "tests/runtime/cpu/library_fixture.h"

namespace lamina::runtime::cpu::library {
namespace {

using testing::HasSubstr;

Array NaiveMatmul(const std::vector<Array>& arrays) {
  Array result = arrays.back();
  const size_t row = result.layout.sizes.size() - 2;
  ForEachIndex(result.layout.sizes, [&](const Dims& index) {
    double sum = arrays.size() == 4 ? arrays[2][{index.back()}] : 0;
    Dims left = index;
    Dims right = index;
    for (int64_t k = 0; k < arrays[0].layout.sizes.back(); ++k) {
      left[row + 1] = right[row] = k;
      sum += arrays[0][left] * arrays[1][right];
    }
    result[index] = sum;
  });
  return result;
}

Array NaiveConvolution(const LibraryCall& call, std::vector<Array> arrays) {
  const bool forward = call.op == LibraryOp::kConvolution;
  const bool to_input = call.op == LibraryOp::kConvolutionInputGradient;
  Array& result = arrays.back();
  Array& input = forward ? arrays[0] : (to_input ? result : arrays[1]);
  Array& weight = forward || to_input ? arrays[1] : result;
  Array& output = forward ? result : arrays[0];
  const auto& [strides, padding, dilations, groups] = call.geometry;
  std::ranges::fill(result.data, 0);

  Dims window = weight.layout.sizes;
  const bool is_stacked = window.size() > input.layout.sizes.size();
  const int64_t images_per_run = input.layout.sizes[0] / (is_stacked ? window[0] : 1);
  if (is_stacked) window.erase(window.begin());
  window[0] = 1;
  ForEachIndex(output.layout.sizes, [&](const Dims& y) {
    if (arrays.size() == 4) output[y] = arrays[2][{y[1]}];
    const int64_t group = y[1] / (output.layout.sizes[1] / groups);
    Dims x = y;
    ForEachIndex(window, [&](Dims w) {
      w[0] = y[1];
      x[1] = (group * window[1]) + w[1];
      for (size_t i = 2; i < x.size(); ++i) {
        x[i] = (y[i] * strides[i - 2]) + (w[i] * dilations[i - 2]) - padding[i - 2];
        if (x[i] < 0 || x[i] >= input.layout.sizes[i]) return;
      }
      if (forward) {
        output[y] += input[x] * weight[w];
      } else if (to_input) {
        input[x] += output[y] * weight[w];
      } else {
        if (is_stacked) w.insert(w.begin(), y[0] / images_per_run);
        weight[w] += output[y] * input[x];
      }
    });
  });
  return result;
}

// With the weight and the bias cast to the type of the first operand.
Array Exact(const LibraryCall& call, std::vector<Array> arrays) {
  for (Array& array : std::span(arrays).first(arrays.size() - 1)) {
    for (double& value : array.data) value = Rounded(value, call.tensors[0].dtype);
  }
  return call.op == LibraryOp::kMatmul ? NaiveMatmul(arrays) : NaiveConvolution(call, arrays);
}

// What a sum of terms from -1 to 1 may lose.
double Slack(const LibraryCall& call, const LibraryPlan& plan) {
  const auto count = [](const TensorLayout& tensor) {
    return std::reduce(tensor.sizes.begin(), tensor.sizes.end(), 1.0, std::multiplies());
  };
  const DType dtype = call.tensors[0].dtype;
  if (!IsFloat(dtype)) return 0;
  const TensorLayout& first = call.tensors[0];
  const double terms = call.op == LibraryOp::kMatmul ? first.sizes.back()
                       : call.op == LibraryOp::kConvolutionWeightGradient
                           ? count(first) / first.sizes[1]
                           : count(call.tensors[1]) / call.tensors.back().sizes[1];
  const double unit =
      dtype == DType::kFloat64
          ? 1e-15
          : (library::Describe(plan).find("winograd 4x4") == std::string::npos ? 6e-7 : 4e-6);
  // Each addition rounds a sum that has grown with the root of the number of terms.
  return unit * (2 + std::sqrt(terms) + (terms / 25));
}

// Counts how often each element of the result is handed to it.
struct CountingEpilogue {
  CountingEpilogue(int64_t rows, int64_t columns)
      : counts(rows * columns),
        words{reinterpret_cast<uintptr_t>(counts.data()), static_cast<uint64_t>(columns)} {}

  static void Count(const uint64_t* words, int64_t begin, int64_t end, int64_t first_column,
                    int64_t end_column) {
    for (int64_t row = begin; row < end; ++row) {
      for (int64_t column = first_column; column < end_column; ++column)
        ++reinterpret_cast<std::atomic<int>*>(words[0])[(row * words[1]) + column];
    }
  }

  std::vector<std::atomic<int>> counts;
  std::array<uint64_t, 2> words;
  Epilogue epilogue = {Count, words.data()};
};

class Library : public LibraryTest {
 protected:
  // Also when its weights are kept packed, and with each element finished once.
  testing::AssertionResult AgreesWithNaiveLoops(const LibraryCall& call,
                                                std::vector<Array> arrays = {}) {
    if (arrays.empty()) arrays = RandomArrays(call);
    const auto plan = Prepare(call);
    if (plan == nullptr) return testing::AssertionFailure() << "refused " << Describe(call);
    const Loaded loaded(arrays, 1);
    const Array found = loaded.Run(*plan).back();
    testing::AssertionResult result = IsClose(found, Exact(call, arrays), Slack(call, *plan));

    PreparedWeights prepared;
    const int64_t columns =
        found.layout.sizes[call.op == LibraryOp::kMatmul ? found.layout.sizes.size() - 1 : 1];
    for (int run = 0; result && run < (plan->prepares_weights() ? 3 : 1); ++run) {
      const CountingEpilogue counter(found.data.size() / columns, columns);
      result = IsClose(loaded.Run(*plan, {&counter.epilogue, &prepared}).back(), found, 0);
      if (std::ranges::any_of(counter.counts, [&](const auto& count) {
            return count != (plan->takes_epilogue() ? 1 : 0);
          }))
        result = testing::AssertionFailure() << "the epilogue does not cover the result once; ";
    }
    if (result && plan->part_count() > 0 && plan->part_count() < 10) {
      const Loaded again(arrays, 1);
      for (int64_t part = plan->part_count(); part-- > 1;) again.Run(*plan, {.part = part});
      result = IsClose(again.Run(*plan, {.part = 0}).back(), found, 0);
    }
    return result ? result : result << library::Describe(*plan) << "; " << Describe(call);
  }

  // Of a weight or a bias.
  DType MaybeUncast(DType dtype) {
    return IsHalf(dtype) && Between(0, 1) == 0 ? DType::kFloat32 : dtype;
  }

  // A square convolution, channels-last with weights as PyTorch keeps them, and both gradients.
  static std::vector<LibraryCall> Layer(int64_t batch, const std::array<int64_t, 5>& shape) {
    const auto [inputs, outputs, side, kernel, stride] = shape;
    const auto x = Layout({batch, inputs, side, side}, ChannelsLastOrder(4));
    const auto w = Layout({outputs, inputs, kernel, kernel}, RowMajorOrder(4));
    const auto y = Layout({batch, outputs, side / stride, side / stride}, ChannelsLastOrder(4));
    const ConvolutionGeometry geometry = {{stride, stride}, {kernel / 2, kernel / 2}, {1, 1}};
    return {{LibraryOp::kConvolution, {x, w, y}, geometry},
            {LibraryOp::kConvolutionInputGradient, {y, w, x}, geometry},
            {LibraryOp::kConvolutionWeightGradient, {y, x, w}, geometry}};
  }
};

INSTANTIATE_TEST_SUITE_P(Engines, Library, testing::ValuesIn(AllEngines()));

// Input channels, output channels, side, kernel, stride.
constexpr std::array<int64_t, 5> kHrNetLayers[] = {
    {3, 64, 16, 3, 2},  {64, 32, 8, 1, 1},   {18, 18, 16, 3, 1}, {36, 36, 8, 3, 1},
    {72, 72, 4, 3, 1},  {144, 144, 2, 3, 1}, {36, 18, 8, 1, 1},  {144, 72, 2, 1, 1},
    {18, 36, 16, 3, 2}, {128, 36, 8, 3, 2},  {36, 72, 8, 3, 2},  {72, 144, 4, 3, 2}};

TEST_P(Library, MatmulTakesAnyStrides) {
  for (int trial = 0; trial < 600; ++trial) {
    Dims batch(Between(0, 3));
    for (int64_t& size : batch) size = Between(1, 3);
    const auto matrices = [&](int64_t rows, int64_t columns) {
      Dims sizes = batch;
      sizes.push_back(rows);
      sizes.push_back(columns);
      return sizes;
    };
    const DType dtype = OneOf({AnySingleOrHalf(), AnySingleOrHalf(), AnySingleOrHalf(),
                               DType::kFloat64, DType::kInt8, DType::kUInt8});
    const Dims lengths = {1, 1, 2, 5, 16, 33, 70};
    const int64_t m = OneOf(lengths);
    const int64_t k = OneOf(lengths);
    const int64_t n = m < 5 && Between(0, 3) == 0 ? 300 : OneOf(lengths);
    LibraryCall call = {.tensors = {AnyOperand(matrices(m, k), dtype),
                                    AnyOperand(matrices(k, n), MaybeUncast(dtype))}};
    const bool widens = dtype == DType::kInt8 && Between(0, 1) == 0;
    if (!widens && Between(0, 2) == 0) call.tensors.push_back(AnyOperand({n}, MaybeUncast(dtype)));
    call.tensors.push_back(AnyResult(matrices(m, n), widens ? DType::kInt32 : dtype));
    EXPECT_TRUE(AgreesWithNaiveLoops(call));
  }
}

TEST_P(Library, ConvolutionTakesAnyGeometryAndStrides) {
  for (int trial = 0; trial < 200; ++trial) {
    ConvolutionGeometry geometry = {.groups = OneOf({1, 1, 1, 2, 8, 70})};
    const Dims widths = geometry.groups == 1 ? Dims{1, 3, 8, 18, 35}
                                             : (geometry.groups == 70 ? Dims{1} : Dims{1, 1, 3, 8});
    const DType dtype =
        geometry.groups > 1
            ? AnySingleOrHalf()
            : OneOf({AnySingleOrHalf(), AnySingleOrHalf(), DType::kFloat64, DType::kInt8});
    Dims weight = {geometry.groups * OneOf(widths), OneOf(widths)};
    if (geometry.groups > 1 && Between(0, 2) == 0) {
      geometry.groups = Between(2, 19);
      weight[1] = OneOf({2, 4, 8});
      weight[0] = geometry.groups * weight[1];
    }
    Dims input = {Between(1, 3), geometry.groups * weight[1]};
    Dims output = {input[0], weight[0]};
    for (int64_t rank = Between(1, 3), axis = 0; axis < rank; ++axis) {
      weight.push_back(Between(1, 5 - rank));
      geometry.strides.push_back(OneOf({1, 1, 2, 3}));
      geometry.padding.push_back(OneOf({0, 1, 1, 3}));
      geometry.dilations.push_back(OneOf({1, 1, 2}));
      const int64_t reach = ((weight.back() - 1) * geometry.dilations.back()) + 1;
      const int64_t unpadded = reach - (2 * geometry.padding.back());
      input.push_back(std::max<int64_t>(unpadded, 1) + Between(0, 12 / rank));
      output.push_back(((input.back() - unpadded) / geometry.strides.back()) + 1);
    }
    LibraryCall forward = {LibraryOp::kConvolution,
                           {AnyOperand(input, dtype), AnyOperand(weight, MaybeUncast(dtype))},
                           geometry};
    if (Between(0, 1) == 0) forward.tensors.push_back(AnyOperand({weight[0]}, MaybeUncast(dtype)));
    forward.tensors.push_back(AnyResult(output, dtype));
    EXPECT_TRUE(AgreesWithNaiveLoops(forward));
    EXPECT_TRUE(
        AgreesWithNaiveLoops({LibraryOp::kConvolutionInputGradient,
                              {AnyOperand(output, dtype), AnyOperand(weight, MaybeUncast(dtype)),
                               AnyResult(input, dtype)},
                              geometry}));
    const auto to_weight = [&] {
      return LibraryCall{
          LibraryOp::kConvolutionWeightGradient,
          {AnyOperand(output, dtype), AnyOperand(input, dtype), AnyResult(weight, dtype)},
          geometry};
    };
    EXPECT_TRUE(AgreesWithNaiveLoops(to_weight()));
    weight.insert(weight.begin(), Between(1, 3));
    output[0] = input[0] *= weight[0];
    EXPECT_TRUE(AgreesWithNaiveLoops(to_weight()));
  }
}

TEST_P(Library, DepthwiseTakesImagesOfManyBoxes) {
  for (const auto& [height, width, kernel, stride] :
       {std::array<int64_t, 4>{40, 75, 3, 1}, {45, 140, 5, 2}, {1, 1500, 7, 3}}) {
    const DType dtype = AnySingleOrHalf();
    const int64_t rows = height == 1 ? 1 : kernel;
    const auto x = Typed(Layout({1, 19, height, width}, ChannelsLastOrder(4)), dtype);
    const auto w = RowMajorLayout({19, 1, rows, kernel}, dtype);
    const auto y = Typed(Layout({1, 19, ((height - 1) / stride) + 1, ((width - 1) / stride) + 1},
                                ChannelsLastOrder(4)),
                         dtype);
    const ConvolutionGeometry geometry = {{stride, stride}, {rows / 2, kernel / 2}, {1, 1}, 19};
    EXPECT_TRUE(AgreesWithNaiveLoops({LibraryOp::kConvolution, {x, w, y}, geometry}));
    EXPECT_TRUE(AgreesWithNaiveLoops({LibraryOp::kConvolutionInputGradient, {y, w, x}, geometry}));
    EXPECT_TRUE(AgreesWithNaiveLoops({LibraryOp::kConvolutionWeightGradient, {y, x, w}, geometry}));
  }
}

TEST_P(Library, ADilatedDepthwiseDoesNotStageItsGaps) {
  const auto x = Layout({1, 8, 5, 5}, ChannelsLastOrder(4));
  const LibraryCall call = {LibraryOp::kConvolution,
                            {x, Layout({8, 1, 3, 3}, RowMajorOrder(4)), x},
                            {{1, 1}, {300, 300}, {300, 300}, 8}};
  EXPECT_TRUE(AgreesWithNaiveLoops(call));
  EXPECT_THAT(library::Describe(*Prepare(call)), testing::Not(HasSubstr("depthwise")));
}

TEST_P(Library, AGradientOfFewChannelsOrManyPhasesIsOneProduct) {
  for (const auto& [channels, kernel, stride, padding, dilation] :
       {std::array<int64_t, 5>{3, 7, 2, 3, 1},
        {1, 3, 1, 4, 2},
        {2, 2, 3, 1, 3},
        {9, 12, 9, 2, 1}}) {
    const DType dtype = AnySingleOrHalf();
    const auto positions = [&](int64_t size) {
      return ((size + (2 * padding) - (dilation * (kernel - 1)) - 1) / stride) + 1;
    };
    const auto order = channels % 2 == 0 ? RowMajorOrder(4) : ChannelsLastOrder(4);
    const auto x = Typed(Layout({2, channels, 17, 26}, order), dtype);
    const auto y = Typed(Layout({2, 37, positions(17), positions(26)}, order), dtype);
    const LibraryCall call = {LibraryOp::kConvolutionInputGradient,
                              {y, RowMajorLayout({37, channels, kernel, kernel}, dtype), x},
                              {{stride, stride}, {padding, padding}, {dilation, dilation}, 1}};
    EXPECT_TRUE(AgreesWithNaiveLoops(call));
    EXPECT_THAT(library::Describe(*Prepare(call)), HasSubstr("overlap-add"));
  }
}

TEST_P(Library, NarrowGroupsAvoidTheReferenceKernel) {
  const LibraryCall call = {
      LibraryOp::kConvolutionWeightGradient,
      {Layout({1, 64, 8, 8}, ChannelsLastOrder(4)), Layout({1, 12, 8, 8}, ChannelsLastOrder(4)),
       Layout({64, 3, 3, 3}, RowMajorOrder(4))},
      {{1, 1}, {1, 1}, {1, 1}, 4}};
  EXPECT_TRUE(AgreesWithNaiveLoops(call));
  EXPECT_THAT(library::Describe(*Prepare(call)), testing::Not(HasSubstr("ref")));
}

TEST_P(Library, HrNetLayersAreRightAndNeedNoCopies) {
  for (const auto& shape : kHrNetLayers) {
    for (const LibraryCall& call : Layer(3, shape)) EXPECT_TRUE(AgreesWithNaiveLoops(call));
    for (const LibraryCall& call : Layer(16, shape)) {
      EXPECT_THAT(library::Describe(*Prepare(call)), testing::Not(HasSubstr("copy")));
    }
  }
}

TEST_P(Library, WeightsOfManyBlocksAreRight) {
  for (const auto& [m, k, n] : {std::array<int64_t, 3>{30, 1700, 150},
                                {7, 600, 530},
                                {610, 70, 40},
                                {20, 9000, 17},
                                {1, 300, 4500}}) {
    for (const Dims& a : {Dims{0, 1}, Dims{1, 0}}) {
      for (const Dims& b : {Dims{0, 1}, Dims{1, 0}}) {
        LibraryCall call = {.tensors = {Layout({m, k}, a), Layout({k, n}, b), Layout({n}, {0}),
                                        Layout({m, n}, {1, 0})}};
        const DType dtype = AnySingleOrHalf();
        for (TensorLayout& tensor : call.tensors) tensor.dtype = dtype;
        EXPECT_TRUE(AgreesWithNaiveLoops(call));
      }
    }
  }
  for (const auto& shape :
       {std::array<int64_t, 5>{130, 150, 2, 3, 1}, {3, 20, 40, 7, 2}, {300, 20, 4, 1, 2}}) {
    for (LibraryCall& call : Layer(3, shape)) {
      EXPECT_TRUE(AgreesWithNaiveLoops(call));
      TensorLayout& weight = call.tensors[call.op == LibraryOp::kConvolutionWeightGradient ? 2 : 1];
      weight = Layout(weight.sizes, ChannelsLastOrder(4));
      EXPECT_TRUE(AgreesWithNaiveLoops(call));
    }
  }
}

TEST_P(Library, WinogradTakesAnyEdges) {
  std::string stages;
  for (int trial = 0; trial < 18; ++trial) {
    const DType dtype = OneOf({DType::kFloat32, AnySingleOrHalf()});
    const int64_t groups = OneOf({1, 1, 2});
    const Dims padding = {Between(0, 2), Between(0, 2)};
    const Dims weight = {groups * OneOf({35, 70}), OneOf({17, 48}), 3, 3};
    const int64_t side = trial % 2 == 0 ? 11 : 3;
    const Dims input = {2, groups * weight[1], side + Between(0, 3), side + Between(0, 3)};
    const Dims output = {2, weight[0], input[2] + (2 * padding[0]) - 2,
                         input[3] + (2 * padding[1]) - 2};
    const auto any = [&](const Dims& sizes) { return AnyOperand(sizes, dtype); };
    const ConvolutionGeometry geometry = {{1, 1}, padding, {1, 1}, groups};
    const LibraryCall calls[] = {
        {LibraryOp::kConvolution,
         {any(input), any(weight), any({weight[0]}), AnyResult(output, dtype)},
         geometry},
        {LibraryOp::kConvolutionInputGradient,
         {any(output), any(weight), AnyResult(input, dtype)},
         geometry},
        {LibraryOp::kConvolutionWeightGradient,
         {any(output), any(input), AnyResult(weight, dtype)},
         geometry}};
    EXPECT_TRUE(AgreesWithNaiveLoops(calls[trial % 3]));
    stages += library::Describe(*Prepare(calls[trial % 3]));
  }
  for (const LibraryCall& call : Layer(1, {70, 90, 6, 3, 1})) {
    EXPECT_TRUE(AgreesWithNaiveLoops(call));
    stages += library::Describe(*Prepare(call));
  }
  EXPECT_THAT(stages, testing::AllOf(HasSubstr("winograd 2x2"), HasSubstr("winograd 4x4")));
}

// Only the sums that have the value among their terms may show it.
TEST_P(Library, WinogradKeepsAnExtremeValueToItsOwnWindows) {
  for (const double extreme : {1e12, -3e38, double{INFINITY}, double{NAN}}) {
    for (const LibraryCall& call : Layer(2, {32, 80, 16, 3, 1})) {
      ASSERT_THAT(library::Describe(*Prepare(call)), HasSubstr("winograd 4x4"));
      std::vector<Array> arrays = RandomArrays(call);
      const bool to_weight = call.op == LibraryOp::kConvolutionWeightGradient;
      // In a corner, it is not among the terms of five of the nine taps.
      arrays[to_weight ? 1 : 0][{1, 3, to_weight ? 0 : 9, to_weight ? 0 : 6}] =
          Rounded(extreme, DType::kFloat32);
      const Array found = Loaded(arrays, 1).Run(*Prepare(call)).back();
      const Array exact = Exact(call, arrays);
      ForEachIndex(found.layout.sizes, [&](const Dims& index) {
        if (std::isfinite(exact[index])) {
          ASSERT_NEAR(found[index], exact[index], 1e-4 + (1e-5 * std::abs(exact[index])));
        } else {
          ASSERT_THAT(found[index], testing::NanSensitiveDoubleEq(exact[index]));
        }
      });
    }
  }
}

TEST_P(Library, QuantizedWeightsAreTheirCodesTimesTheirScales) {
  for (int trial = 0; trial < 60; ++trial) {
    const DType dtype = AnySingleOrHalf();
    const int64_t bits = OneOf({4, 8});
    const int64_t m = OneOf({1, 2, 3, 7, 30});
    const int64_t k = 32 * OneOf({1, 3, 18, 35});
    const int64_t n = OneOf({1, 6, 75});
    const LibraryCall call = {
        LibraryOp::kQuantizedMatmul,
        {AnyOperand({m, k}, dtype),
         AnyOperand({n, k * bits / 8}, bits == 8 ? DType::kInt8 : DType::kUInt8),
         AnyOperand({n, k / 32}, AnySingleOrHalf()), AnyOperand({n}, dtype),
         AnyResult({m, n}, dtype)}};
    const std::vector<Array> arrays = RandomArrays(call);
    Array weights(RowMajorLayout({k, n}));
    ForEachIndex({k, n}, [&](const Dims& index) {
      const int64_t i = index[0];
      const auto byte =
          static_cast<int64_t>(arrays[1][{index[1], bits == 8 ? i : (i / 32 * 16) + (i % 16)}]);
      weights[index] = (bits == 8 ? byte : ((byte >> (i % 32 / 16 * 4)) & 15) - 8) *
                       arrays[2][{index[1], i / 32}];
    });
    // With many rows, the weights are rounded to the type of the input.
    const double slack = std::sqrt(k) * (1 << bits) * (dtype == DType::kBFloat16 ? 2e-3 : 3e-7);
    EXPECT_TRUE(IsClose(Loaded(arrays, 1).Run(*Prepare(call)).back(),
                        NaiveMatmul({arrays[0], weights, arrays[3], arrays[4]}), slack))
        << Describe(call);
  }
}

TEST_P(Library, LeavesManyTinyMatricesToAPlainLoop) {
  const auto product = [&](int64_t count, int64_t side) {
    const auto stack = Layout({count, side, side}, RowMajorOrder(3));
    return Prepare({LibraryOp::kMatmul, {stack, stack, stack}});
  };
  EXPECT_EQ(product(1000, 3), nullptr);
  EXPECT_NE(product(2, 3), nullptr);
  EXPECT_NE(product(1000, 16), nullptr);
}

TEST_P(Library, RefusesOtherDTypesAndCachesPlans) {
  LibraryCall call = Layer(1, kHrNetLayers[0])[0];
  EXPECT_EQ(Prepare(call), Prepare(call));
  for (TensorLayout& tensor : call.tensors) tensor.dtype = DType::kInt64;
  EXPECT_EQ(Prepare(call), nullptr);
}

TEST_P(Library, AWeightIsPackedAtItsSecondUseAndThenNotReadAgain) {
  const LibraryCall call = {.tensors = {RowMajorLayout({40, 200}), Layout({200, 100}, {0, 1}),
                                        RowMajorLayout({40, 100})}};
  const auto plan = Prepare(call);
  const Loaded loaded(RandomArrays(call), 1);
  const int64_t before = PreparedWeights::TotalBytes();
  {
    PreparedWeights prepared;
    const Array first = loaded.Run(*plan, {.prepared = &prepared}).back();
    EXPECT_EQ(PreparedWeights::TotalBytes(), before);
    loaded.Run(*plan, {.prepared = &prepared});
    EXPECT_GT(PreparedWeights::TotalBytes(), before);
    std::memset(loaded.address(1), 0, sizeof(float) * 200 * 100);
    EXPECT_EQ(loaded.Run(*plan, {.prepared = &prepared}).back().data, first.data);
  }
  EXPECT_EQ(PreparedWeights::TotalBytes(), before);
}

TEST_P(Library, APlanGivesTheSameBitsWhereverItRuns) {
  for (const LibraryCall& call : Layer(16, {18, 36, 16, 3, 2})) {
    SetNumThreads(3);
    const auto plan = Prepare(call);
    const std::vector<Array> arrays = RandomArrays(call);
    const std::vector<double> expected = Loaded(arrays, 1).Run(*plan).back().data;
    const auto agrees = [&] { return Loaded(arrays, 1).Run(*plan).back().data == expected; };

    for (const int threads : {1, 8, 2}) {
      SetNumThreads(threads);
      EXPECT_TRUE(agrees()) << threads << " threads";
    }
    EXPECT_TRUE(HoldsInForkedChild(agrees));
    std::vector<std::jthread> callers(3);
    for (std::jthread& caller : callers) {
      caller = std::jthread([&] {
        for (int i = 0; i < 5; ++i) EXPECT_TRUE(agrees());
      });
    }
  }
}

TEST_P(Library, AChildForkedWhilePlansAreMadeCanMakeItsOwn) {
  const std::jthread busy([](const std::stop_token& stop) {
    for (int64_t batch = 1; !stop.stop_requested(); ++batch) {
      Prepare(Layer(batch, kHrNetLayers[2])[0]);
      std::this_thread::yield();
    }
  });
  const LibraryCall call = Layer(2, {5, 7, 6, 3, 1})[0];
  for (int i = 0; i < 5; ++i) {
    EXPECT_TRUE(HoldsInForkedChild([&] { return static_cast<bool>(AgreesWithNaiveLoops(call)); }));
  }
}

}  // namespace
}  // namespace lamina::runtime::cpu::library
