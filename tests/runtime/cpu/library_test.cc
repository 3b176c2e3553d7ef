// Values are small integers, so every order of summation is exact and results must be equal.
#include "runtime/cpu/library/library.h"

#include <gmock/gmock.h>

#include <cmath>
#include <numeric>
#include <random>
#include <thread>

#include "runtime/backend.h"
#include "runtime/cpu/products/tile_loops.h"
#include "tests/runtime/fixtures.h"

namespace lamina::runtime::cpu::library {
namespace {

template <typename Visit>
void ForEachIndex(const Dims& sizes, const Visit& visit) {
  Dims index(sizes.size());
  for (int64_t axis = 0; axis >= 0;) {
    visit(index);
    for (axis = std::ssize(sizes) - 1; axis >= 0 && ++index[axis] == sizes[axis]; --axis) {
      index[axis] = 0;
    }
  }
}

struct Array {
  TensorLayout layout;
  std::vector<float> data;

  int64_t Offset(const Dims& index) const {
    return std::inner_product(index.begin(), index.end(), layout.strides.begin(), int64_t{0});
  }
  float operator[](const Dims& index) const { return data[Offset(index)]; }
  float& operator[](const Dims& index) { return data[Offset(index)]; }
};

// `order` goes from the innermost dimension outwards. `gap` is left after each but the innermost.
TensorLayout Layout(const Dims& sizes, const Dims& order, int64_t gap = 0) {
  Dims strides(sizes.size());
  int64_t stride = 1;
  for (const int64_t axis : order) {
    strides[axis] = stride;
    stride = (stride * sizes[axis]) + gap;
  }
  return {DType::kFloat32, sizes, strides};
}

Dims RowMajorOrder(size_t rank) {
  Dims order;
  for (int64_t axis = rank - 1; axis >= 0; --axis) order.push_back(axis);
  return order;
}

Dims ChannelsLastOrder(size_t rank) {
  Dims order = RowMajorOrder(rank);
  std::rotate(order.begin(), order.end() - 2, order.end() - 1);
  return order;
}

std::vector<float> RunPlan(const LibraryPlan& plan, std::vector<Array> arrays) {
  // Results must not depend on what memory held before.
  std::ranges::fill(arrays.back().data, NAN);
  std::vector<void*> addresses(arrays.size());
  std::ranges::transform(arrays, addresses.begin(), [](Array& array) { return array.data.data(); });
  std::vector<float> workspace((plan.workspace_bytes() + 256) / 4, NAN);
  void* aligned = workspace.data() + ((-reinterpret_cast<uintptr_t>(workspace.data()) % 256) / 4);
  plan.Run(addresses, aligned, GetBackend({}).CurrentStream());
  return arrays.back().data;
}

std::vector<float> NaiveMatmul(const std::vector<Array>& arrays) {
  Array result = arrays.back();
  const size_t row = result.layout.sizes.size() - 2;
  ForEachIndex(result.layout.sizes, [&](const Dims& index) {
    float sum = arrays.size() == 4 ? arrays[2][{index.back()}] : 0;
    Dims left = index;
    Dims right = index;
    for (int64_t k = 0; k < arrays[0].layout.sizes.back(); ++k) {
      left[row + 1] = right[row] = k;
      sum += arrays[0][left] * arrays[1][right];
    }
    result[index] = sum;
  });
  return result.data;
}

std::vector<float> NaiveConvolution(const LibraryCall& call, std::vector<Array> arrays) {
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
  return result.data;
}

enum class Engine : uint8_t { kOneDnn, kNarrowTiles, kWideTiles, kHostTiles };

// The shapes of AVX-512 are also compiled for AVX2, so that any machine tests them.
const products::Tiles* TilesOf(Engine engine) {
  using products::Avx2;
  static constexpr auto kNarrow = products::TilesFor<Avx2<products::NarrowShapes>>();
  static constexpr auto kWide = products::TilesFor<Avx2<products::WideShapes>>();
  if (engine == Engine::kOneDnn || products::HostTiles() == nullptr) return nullptr;
  if (engine == Engine::kHostTiles) return products::HostTiles();
  return engine == Engine::kNarrowTiles ? &kNarrow : &kWide;
}

class Library : public testing::TestWithParam<Engine> {
 protected:
  static std::shared_ptr<const LibraryPlan> Prepare(const LibraryCall& call) {
    return library::Prepare(call, TilesOf(GetParam()));
  }

  int64_t Between(int64_t low, int64_t high) { return low + (random_() % (high - low + 1)); }
  int64_t OneOf(const Dims& choices) { return choices[random_() % choices.size()]; }

  Dims AnyOrder(size_t rank) {
    const int64_t kind = Between(0, 2);
    Dims order = kind == 0 && rank > 1 ? ChannelsLastOrder(rank) : RowMajorOrder(rank);
    if (kind == 1) std::shuffle(order.begin(), order.end(), random_);
    return order;
  }

  TensorLayout AnyResult(const Dims& sizes) {
    TensorLayout layout = Layout(sizes, AnyOrder(sizes.size()));
    for (size_t axis = 0; axis < sizes.size(); ++axis) {
      if (sizes[axis] == 1) layout.strides[axis] = Between(0, 50);
    }
    return layout;
  }

  // Dense, sliced, stepped, broadcast or overlapping.
  TensorLayout AnyOperand(const Dims& sizes) {
    const int64_t kind = Between(0, 7);
    if (kind == 0) return Layout(sizes, AnyOrder(sizes.size()), Between(1, 3));
    TensorLayout layout = AnyResult(sizes);
    for (int64_t& stride : layout.strides) {
      if (kind == 1) stride *= 2;
      if (kind == 2 && Between(0, 1) == 0) stride = 0;
      if (kind == 3 && Between(0, 2) == 0) stride = Between(1, 3);
    }
    return layout;
  }

  std::vector<Array> RandomArrays(const LibraryCall& call) {
    std::vector<Array> arrays;
    for (const TensorLayout& layout : call.tensors) {
      Array& array = arrays.emplace_back(Array{layout});
      Dims last = layout.sizes;
      for (int64_t& index : last) --index;
      array.data.resize(array.Offset(last) + 1);
      for (float& value : array.data) value = static_cast<float>(Between(-3, 3));
    }
    return arrays;
  }

  testing::AssertionResult AgreesWithNaiveLoops(const LibraryCall& call) {
    const std::vector<Array> arrays = RandomArrays(call);
    const auto plan = Prepare(call);
    if (plan && RunPlan(*plan, arrays) == (call.op == LibraryOp::kMatmul
                                               ? NaiveMatmul(arrays)
                                               : NaiveConvolution(call, arrays))) {
      return testing::AssertionSuccess();
    }
    const auto& [strides, padding, dilations, groups] = call.geometry;
    std::string text = Str(plan ? Describe(*plan) : "refused", "; op ", static_cast<int>(call.op),
                           " ", strides, padding, dilations, groups);
    for (const TensorLayout& tensor : call.tensors) text += Str(" ", tensor.sizes, tensor.strides);
    return testing::AssertionFailure() << text;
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

  ScopedThreadCount threads_{3};
  // --gtest_random_seed explores other cases.
  std::mt19937 random_{static_cast<uint32_t>(GTEST_FLAG_GET(random_seed))};
};

INSTANTIATE_TEST_SUITE_P(Engines, Library,
                         testing::Values(Engine::kOneDnn, Engine::kNarrowTiles, Engine::kWideTiles,
                                         Engine::kHostTiles));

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
    const Dims lengths = {1, 2, 5, 16, 33, 70};
    const int64_t m = OneOf(lengths);
    const int64_t k = OneOf(lengths);
    const int64_t n = OneOf(lengths);
    LibraryCall call = {.tensors = {AnyOperand(matrices(m, k)), AnyOperand(matrices(k, n))}};
    if (Between(0, 2) == 0) call.tensors.push_back(AnyOperand({n}));
    call.tensors.push_back(AnyResult(matrices(m, n)));
    EXPECT_TRUE(AgreesWithNaiveLoops(call));
  }
}

TEST_P(Library, ConvolutionTakesAnyGeometryAndStrides) {
  for (int trial = 0; trial < 250; ++trial) {
    ConvolutionGeometry geometry = {.groups = OneOf({1, 1, 1, 2, 8})};
    const Dims widths = geometry.groups == 1 ? Dims{1, 3, 8, 18, 35} : Dims{1, 1, 3, 8};
    Dims weight = {geometry.groups * OneOf(widths), OneOf(widths)};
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
    LibraryCall forward = {
        LibraryOp::kConvolution, {AnyOperand(input), AnyOperand(weight)}, geometry};
    if (Between(0, 1) == 0) forward.tensors.push_back(AnyOperand({weight[0]}));
    forward.tensors.push_back(AnyResult(output));
    EXPECT_TRUE(AgreesWithNaiveLoops(forward));
    EXPECT_TRUE(AgreesWithNaiveLoops({LibraryOp::kConvolutionInputGradient,
                                      {AnyOperand(output), AnyOperand(weight), AnyResult(input)},
                                      geometry}));
    EXPECT_TRUE(AgreesWithNaiveLoops({LibraryOp::kConvolutionWeightGradient,
                                      {AnyOperand(output), AnyOperand(input), AnyResult(weight)},
                                      geometry}));
    weight.insert(weight.begin(), Between(1, 3));
    output[0] = input[0] *= weight[0];
    EXPECT_TRUE(AgreesWithNaiveLoops({LibraryOp::kConvolutionWeightGradient,
                                      {AnyOperand(output), AnyOperand(input), AnyResult(weight)},
                                      geometry}));
  }
}

TEST_P(Library, NarrowGroupsAvoidTheReferenceKernel) {
  if (TilesOf(GetParam()) == nullptr) GTEST_SKIP() << "there is nothing else to take them";
  const LibraryCall call = {
      LibraryOp::kConvolutionWeightGradient,
      {Layout({1, 64, 8, 8}, ChannelsLastOrder(4)), Layout({1, 12, 8, 8}, ChannelsLastOrder(4)),
       Layout({64, 3, 3, 3}, RowMajorOrder(4))},
      {{1, 1}, {1, 1}, {1, 1}, 4}};
  EXPECT_TRUE(AgreesWithNaiveLoops(call));
  EXPECT_THAT(Describe(*Prepare(call)), testing::Not(testing::HasSubstr("ref")));
}

TEST_P(Library, HrNetLayersAreRightAndNeedNoCopies) {
  for (const auto& shape : kHrNetLayers) {
    for (const LibraryCall& call : Layer(3, shape)) EXPECT_TRUE(AgreesWithNaiveLoops(call));
    if (TilesOf(GetParam()) == nullptr) continue;
    for (const LibraryCall& call : Layer(16, shape)) {
      EXPECT_THAT(Describe(*Prepare(call)), testing::AnyOf("tiles", "winograd"));
    }
  }
}

TEST_P(Library, WeightsOfManyBlocksAreRight) {
  for (const auto& [m, k, n] :
       {std::array<int64_t, 3>{130, 300, 290}, {7, 600, 530}, {610, 270, 20}}) {
    for (const Dims& a : {Dims{0, 1}, Dims{1, 0}}) {
      for (const Dims& b : {Dims{0, 1}, Dims{1, 0}}) {
        EXPECT_TRUE(AgreesWithNaiveLoops({.tensors = {Layout({m, k}, a), Layout({k, n}, b),
                                                      Layout({n}, {0}), Layout({m, n}, {1, 0})}}));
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
  if (TilesOf(GetParam()) == nullptr) GTEST_SKIP() << "oneDNN has none on the CPU";
  int taken = 0;
  for (int trial = 0; trial < 12; ++trial) {
    const int64_t groups = OneOf({1, 1, 2});
    const Dims padding = {Between(0, 2), Between(0, 2)};
    const Dims weight = {groups * OneOf({35, 70}), OneOf({37, 48, 67}), 3, 3};
    const Dims input = {2, groups * weight[1], Between(12, 15), Between(12, 15)};
    const Dims output = {2, weight[0], input[2] + (2 * padding[0]) - 2,
                         input[3] + (2 * padding[1]) - 2};
    const ConvolutionGeometry geometry = {{1, 1}, padding, {1, 1}, groups};
    const LibraryCall forward = {
        LibraryOp::kConvolution,
        {AnyOperand(input), AnyOperand(weight), AnyOperand({weight[0]}), AnyResult(output)},
        geometry};
    const LibraryCall backward = {LibraryOp::kConvolutionInputGradient,
                                  {AnyOperand(output), AnyOperand(weight), AnyResult(input)},
                                  geometry};
    const LibraryCall& call = trial % 2 == 0 ? forward : backward;
    EXPECT_TRUE(AgreesWithNaiveLoops(call));
    taken += Describe(*Prepare(call)).find("winograd") != std::string::npos ? 1 : 0;
  }
  EXPECT_GE(taken, 6);
}

TEST_P(Library, RefusesOtherDTypesAndCachesPlans) {
  LibraryCall call = Layer(1, kHrNetLayers[0])[0];
  EXPECT_EQ(Prepare(call), Prepare(call));
  for (TensorLayout& tensor : call.tensors) tensor.dtype = DType::kBFloat16;
  EXPECT_EQ(Prepare(call), nullptr);
}

TEST_P(Library, APlanGivesTheSameBitsWhereverItRuns) {
  for (const LibraryCall& call : Layer(16, {18, 36, 16, 3, 2})) {
    SetNumThreads(3);
    const auto plan = Prepare(call);
    std::vector<Array> arrays = RandomArrays(call);
    for (float& value : arrays[0].data) value /= 7;  // So that the order of summation shows.
    const std::vector<float> expected = RunPlan(*plan, arrays);
    const auto agrees = [&] { return RunPlan(*plan, arrays) == expected; };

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
