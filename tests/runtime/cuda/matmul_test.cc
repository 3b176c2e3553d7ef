#include <algorithm>
#include <cstdlib>
#include <random>

#include "runtime/cuda/gemm.h"
#include "tests/runtime/cuda/library_harness.h"

namespace lamina::runtime::cuda {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

using MatmulTest = SimulatedTest;

constexpr DType kF32 = DType::kFloat32;

LibraryCall Product(DType dtype, int64_t m, int64_t k, int64_t n) {
  return {.tensors = {Dense(dtype, {m, k}), Dense(dtype, {k, n}), Dense(dtype, {m, n})}};
}

LibraryCall WithBias(LibraryCall call, int64_t stride = 1) {
  const TensorLayout bias = {call.tensors[0].dtype, {call.tensors[1].sizes.back()}, {stride}};
  call.tensors.insert(call.tensors.begin() + 2, bias);
  return call;
}

TEST_F(MatmulTest, EveryTranspositionOfEveryTypeNeedsNoCopy) {
  const std::vector<Dims> orders = {{0, 1, 2}, {0, 2, 1}};
  for (const DType dtype : kFloatTypes) {
    for (int choice = 0; choice < 8; ++choice) {
      ExpectMatchesLoops({.tensors = {Dense(dtype, {2, 3, 5}, orders[choice & 1]),
                                      Dense(dtype, {2, 5, 7}, orders[(choice >> 1) & 1]),
                                      Dense(dtype, {2, 3, 7}, orders[choice >> 2])}});
    }
  }
  EXPECT_EQ(LaminaSimCounter("library_calls"), 32);
  EXPECT_EQ(LaminaSimCounter("kernel_launches"), 0);
}

TEST_F(MatmulTest, TheBiasIsAnEpilogue) {
  for (const DType dtype : kFloatTypes) {
    for (const LibraryCall& call : {Product(dtype, 4, 3, 5), WithBias(Product(dtype, 4, 3, 5))}) {
      ExpectMatchesLoops(call);
      ExpectMatchesLoops(call, {.device = 1});
    }
  }
  EXPECT_EQ(LaminaSimCounter("kernel_launches"), 0);
}

TEST_F(MatmulTest, ABatchWithOneWeightIsOneProduct) {
  const LibraryCall call = WithBias({.tensors = {Dense(kF32, {2, 3, 4, 5}),
                                                 {kF32, {2, 3, 5, 6}, {0, 0, 1, 5}},
                                                 Dense(kF32, {2, 3, 4, 6})}});
  EXPECT_EQ(ToGemm(call).batch, 1);
  ExpectMatchesLoops(call);
}

// Permuted, sliced, broadcast and overlapping operands, sizes of 1, and odd addresses.
TEST_F(MatmulTest, TakesAnyLayoutAtAnyAddress) {
  std::mt19937 random(3);
  const auto pick = [&](int64_t count) { return static_cast<int64_t>(random() % count); };
  for (int round = 0; round < 600; ++round) {
    const DType dtype = kFloatTypes[pick(4)];
    Dims batch(pick(3));
    for (int64_t& size : batch) size = 1 + pick(3);
    const auto make = [&](int64_t rows, int64_t columns, bool dense) {
      Dims sizes = batch;
      sizes.push_back(rows);
      sizes.push_back(columns);
      Dims order;
      while (order.size() < sizes.size()) order.push_back(order.size());
      if (pick(2) == 0) std::ranges::shuffle(order, random);
      TensorLayout layout = Dense(dtype, sizes, order);
      for (size_t i = 0; i < sizes.size(); ++i) {
        if (sizes[i] == 1) layout.strides[i] = pick(9);
        if (!dense && pick(4) == 0) layout.strides[i] *= pick(3);
      }
      return layout;
    };
    const int64_t m = 1 + pick(4);
    const int64_t k = 1 + pick(4);
    const int64_t n = 1 + pick(4);
    const LibraryCall call = {.tensors = {make(m, k, false), make(k, n, false), make(m, n, true)}};
    ExpectMatchesLoops(pick(2) == 0 ? call : WithBias(call, pick(3)), {.offset = pick(2)});
  }
}

TEST_F(MatmulTest, HalfTypesAccumulateInFloat) {
  Values a(64, 1.0 / 64);
  a[0] = 256;
  a[63] = -256;
  for (const DType dtype : {DType::kFloat16, DType::kBFloat16}) {
    EXPECT_THAT(RunOnDevice(Product(dtype, 1, 64, 1), {a, Values(64, 1)}), ElementsAre(62.0 / 64));
  }
}

TEST_F(MatmulTest, Tf32IsOffUntilItIsAllowed) {
  const double fine = 1 + (1.0 / 4096);
  EXPECT_THAT(RunOnDevice(Product(kF32, 1, 1, 1), {{fine}, {1}}), ElementsAre(fine));
  SetLibrarySettings({.matmul_tf32 = true});
  EXPECT_THAT(RunOnDevice(Product(kF32, 1, 1, 1), {{fine}, {1}}), ElementsAre(1));
  EXPECT_THAT(RunOnDevice(Product(DType::kFloat64, 1, 1, 1), {{fine}, {1}}), ElementsAre(fine));
}

TEST_F(MatmulTest, PlansAreCachedForEachDevice) {
  const LibraryCall call = Product(kF32, 2, 3, 4);
  EXPECT_EQ(GetBackend(0).Prepare(call), GetBackend(0).Prepare(call));
  EXPECT_NE(GetBackend(0).Prepare(call), GetBackend(1).Prepare(call));
}

TEST_F(MatmulTest, ThreadsShareAPlanButNotItsBias) {
  OnThreads(4, [](int id) {
    const double bias = 10.0 * id;
    for (int i = 0; i < 50; ++i) {
      EXPECT_THAT(RunOnDevice(WithBias(Product(kF32, 1, 1, 1)), {{2}, {3}, {bias}}),
                  ElementsAre(6 + bias));
    }
  });
}

TEST_F(MatmulTest, RefusalsGiveNoPlanAndAReason) {
  EXPECT_EQ(GetBackend(0).Prepare(Product(DType::kInt32, 2, 2, 2)), nullptr);
  EXPECT_THAT(WhyRefused(0, Product(DType::kInt32, 2, 2, 2)), HasSubstr("i32"));
  EXPECT_THAT(WhyRefused(0, Product(kF32, int64_t{1} << 31, 1, 1)), HasSubstr("32-bit"));
  setenv("LAMINA_SIM_REFUSE", "matmul", 1);
  EXPECT_THAT(WhyRefused(0, Product(kF32, 91, 92, 93)), HasSubstr("NOT_SUPPORTED"));
}

}  // namespace
}  // namespace lamina::runtime::cuda
