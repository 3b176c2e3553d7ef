// What NVIDIA's own cuDNN, cuBLASLt, NCCL and ptxas say without a GPU. Nothing here runs on one.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstdlib>
#include <fstream>

#include "runtime/cuda/convolution_descriptor.h"
#include "runtime/cuda/convolution_engine.h"
#include "runtime/cuda/matmul_descriptors.h"
#include "runtime/cuda/nccl_api.h"
#include "runtime/cuda/refusal.h"
#include "runtime/cuda/strided_kernel.h"
#include "tests/runtime/cuda/layouts.h"

namespace lamina::runtime::cuda {
namespace {

// What cuDNN's heuristics need to know of a card of that compute capability.
EngineTarget Card(int major) {
  const std::string json = Str(R"({"deviceVer": )", major * 100, R"(, "multiProcessorCount": )",
                               major == 9 ? 132 : 108, R"(, "maxSharedMemoryPerBlockOptin": )",
                               major == 9 ? 232448 : 166912, R"(, "warpSize": 32,
      "maxSharedMemoryPerBlock": 49152, "reservedSharedMemoryPerBlock": 1024, "maxCtasPerSM": 32,
      "maxRegistersPerSM": 65536, "regsPerBlock": 65536, "maxThreadsPerBlock": 1024,
      "maxThreadsPerSM": 2048, "maxBlockSize": [1024, 1024, 64], "l2CacheSize": 41943040,
      "maxGridSize": [2147483647, 65535, 65535], "totalGlobalMem": 85000000000,
      "smClockRateKHz": 1400000, "memClockRateKHz": 1600000, "supportCoopLaunch": 1,
      "pciDeviceId": 0, "isTccDriver": 0, "cudaDeviceId": 0, "driverVer": 13000,
      "deviceName": "card"})");
  Descriptor card(CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR);
  RefuseUnless(
      GetCudnn().BackendSetAttribute(card.handle(), CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION,
                                     CUDNN_TYPE_CHAR, std::ssize(json) + 1, json.c_str()),
      "describe a card");
  return {.card = card.Finalize()};
}

const std::vector<ConvolutionCase>& Cases() {
  static const std::vector<ConvolutionCase> kCases = {
      {{8, 3, 256, 192}, {64, 3, 3, 3}, {{2, 2}, {1, 1}, {1, 1}}},
      {{8, 18, 64, 48}, {18, 18, 3, 3}, {{1, 1}, {1, 1}, {1, 1}}},
      {{8, 64, 32, 24}, {17, 64, 1, 1}, {{1, 1}, {0, 0}, {1, 1}}},
      {{4, 32, 17, 19}, {64, 8, 3, 2}, {{2, 1}, {0, 2}, {1, 2}, 4}},
      {{4, 32, 14, 14}, {32, 1, 3, 3}, {{1, 1}, {1, 1}, {1, 1}, 32}},
      {{4, 16, 100}, {8, 16, 5}, {{2}, {2}, {1}}},
      {{2, 8, 6, 7, 8}, {16, 8, 3, 3, 3}, {{1, 2, 1}, {1, 1, 1}, {1, 1, 1}}},
  };
  return kCases;
}

class ToolchainTest : public testing::Test {
 protected:
  void SetUp() override {
    ASSERT_NE(toolchain_, nullptr) << "CONDA_PREFIX must name the toolchain";
    AddLibrarySearchPath(Str(toolchain_, "/lib"));
  }

  const char* toolchain_ = std::getenv("CONDA_PREFIX");
};

TEST_F(ToolchainTest, NcclHasEveryFunctionAndSpellsItsVersionAsExpected) {
  const LibraryInfo info = FindNccl().info;
  EXPECT_EQ(info.problem, "");
  EXPECT_EQ(info.version, Str(NCCL_MAJOR, ".", NCCL_MINOR, ".", NCCL_PATCH));
  EXPECT_THAT([] { Check(ncclInvalidUsage, "start"); },
              testing::ThrowsMessage<std::exception>(testing::HasSubstr("start: invalid usage")));
}

TEST_F(ToolchainTest, TheLibrariesHaveEveryFunction) {
  EXPECT_EQ(GetCublas().info.problem, "");
  EXPECT_THAT(GetCublas().info.version, testing::StartsWith("13."));
  EXPECT_EQ(GetCudnn().info.problem, "");
  EXPECT_EQ(GetCudnn().info.version, Str(CUDNN_MAJOR, ".", CUDNN_MINOR, ".", CUDNN_PATCHLEVEL));
}

TEST_F(ToolchainTest, CudnnAcceptsTheShapesAndNoOthers) {
  for (const ConvolutionCase& shape : Cases()) {
    for (LibraryCall call : shape.Calls(DType::kFloat32, false, false)) {
      EXPECT_NO_THROW(DescribeConvolution(call, true)) << ToString(call);
      ++call.tensors[call.op == LibraryOp::kConvolution ? 2 : 0].sizes.back();
      EXPECT_THROW(DescribeConvolution(call, true), Refusal) << ToString(call);
    }
  }
}

void ExpectPlans(const EngineTarget& card, const LibraryCall& call) {
  const LibrarySettings strict = {.convolution_tf32 = false, .cudnn_deterministic = true};
  for (const bool channels_last : {false, true}) {
    const Descriptor operation = DescribeConvolution(call, channels_last);
    EXPECT_NO_THROW(ChooseEngine(card, operation, LimitsFor(call, {}))) << ToString(call);
    EXPECT_NO_THROW(ChooseEngine(card, operation, LimitsFor(call, strict))) << ToString(call);
  }
}

TEST_F(ToolchainTest, CudnnBuildsAPlanForEveryCase) {
  for (const EngineTarget& card : {Card(8), Card(9)}) {
    for (const ConvolutionCase& shape : Cases()) {
      for (const DType dtype : kFloatTypes) {
        for (const LibraryCall& call : shape.Calls(dtype, false, false)) ExpectPlans(card, call);
      }
    }
  }
}

TEST_F(ToolchainTest, CublasAcceptsEveryAttribute) {
  for (const DType dtype : kFloatTypes) {
    const Gemm gemm =
        ToGemm({.tensors = {Dense(dtype, {2, 3, 4}, {0, 2, 1}), Dense(dtype, {2, 4, 5}),
                            Dense(dtype, {5}), Dense(dtype, {2, 3, 5})}});
    EXPECT_NO_THROW(DescribeMatmul(gemm, {.matmul_tf32 = true}, {.major = 9}));
  }
}

TEST_F(ToolchainTest, PtxasAssemblesTheStridedKernels) {
  const std::string path = testing::TempDir() + "strided.ptx";
  for (const auto op : {StridedKernel::Op::kCopy, StridedKernel::Op::kAdd}) {
    for (const DType dtype : kFloatTypes) {
      std::ofstream(path) << StridedKernel::Ptx(op, dtype, 3);
      for (const char* architecture : {"sm_80", "sm_90"}) {
        const std::string command =
            Str(toolchain_, "/bin/ptxas --warning-as-error -arch=", architecture, " -o ", path,
                ".cubin ", path);
        EXPECT_EQ(std::system(command.c_str()), 0) << command;
      }
    }
  }
}

}  // namespace
}  // namespace lamina::runtime::cuda
