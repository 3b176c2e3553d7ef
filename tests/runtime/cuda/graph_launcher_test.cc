// The executor on a GPU: CUDA graphs, fallbacks and changes of the libraries' settings.

#include "runtime/executable.h"
#include "tests/runtime/cuda/simulated.h"

namespace lamina::runtime::cuda {
namespace {

using testing::ElementsAre;

using GraphLauncherTest = SimulatedTest;

int64_t GraphLaunches() { return LaminaSimCounter("graph_launches"); }

// Builds plans over buffers of 8 bytes on one device.
struct PlanBuilder {
  explicit PlanBuilder(int externals, int index = 0) : device(Gpu(index)) {
    plan.external_count = externals;
    plan.buffers.assign(externals, {device});
  }

  int Temporary() {
    plan.buffers.push_back({device, 8});
    return static_cast<int>(plan.buffers.size()) - 1;
  }
  void Add(int to, int from, int number) {
    plan.steps.push_back({device, KernelStep{AddImage(), {{to}, {from}}, {number}, {1}}});
  }
  // Adds number 0 that many times, through temporaries.
  void Chain(int to, int from, int length) {
    for (int i = 1; i < length; ++i) {
      const int next = Temporary();
      Add(next, std::exchange(from, next), 0);
    }
    Add(to, from, 0);
  }
  // Of 1 x 1 floats.
  void Multiply(int to, int a, int b, std::function<Plan()> fallback = nullptr) {
    const auto matrix = [](int buffer) {
      return TensorRef{{buffer}, DType::kFloat32, {1, 1}, {1, 1}};
    };
    plan.steps.push_back({device, LibraryStep{.tensors = {matrix(a), matrix(b), matrix(to)},
                                              .fallback = std::move(fallback)}});
  }
  Executable Build() const { return {std::make_shared<Plan>(plan), {}}; }

  Device device;
  Plan plan;
};

void Execute(const Executable& executable, const std::vector<void*>& externals,
             const std::vector<uint64_t>& numbers = {}) {
  executable.Run(externals, numbers);
}

// Buffer 1 = buffer 0 + 7 * number 0 + number 1.
Executable Sum(int device = 0) {
  PlanBuilder builder(2, device);
  const int middle = builder.Temporary();
  builder.Add(middle, 0, 1);
  builder.Chain(1, middle, 7);
  return builder.Build();
}

// Buffer 1 = buffer 0 to the fourth power.
Executable FourthPower() {
  PlanBuilder builder(2);
  const int square = builder.Temporary();
  const int cube = builder.Temporary();
  const int fourth = builder.Temporary();
  builder.Multiply(square, 0, 0);
  builder.Multiply(cube, square, 0);
  builder.Multiply(fourth, cube, 0);
  builder.plan.steps.push_back({builder.device, CopyStep{{1}, {fourth}, 4}});
  return builder.Build();
}

TEST_F(GraphLauncherTest, ARunThatRepeatsIsOneGraphLaunch) {
  const Executable sum = Sum();
  const DeviceMemory total(Integers{0});
  for (int i = 0; i < 10; ++i) Execute(sum, {total.data(), total.data()}, {1, 3});
  EXPECT_EQ(LaminaSimCounter("kernel_launches"), 8);
  EXPECT_EQ(GraphLaunches(), 9);
  EXPECT_THAT(total.Read(), ElementsAre(100));
}

// Nothing runs until the end, so a patch that reached an earlier launch would show.
TEST_F(GraphLauncherTest, NumbersAndKernelAddressesArePatched) {
  const Executable sum = Sum();
  const DeviceMemory input(Integers{100});
  const DeviceMemory outputs(6 * 8);
  for (uint64_t i = 0; i < 6; ++i) {
    Execute(sum, {input.data(), static_cast<int64_t*>(outputs.data()) + i}, {1, 10 * i});
  }
  EXPECT_EQ(GraphLaunches(), 5);
  EXPECT_THAT(outputs.Read(), ElementsAre(107, 117, 127, 137, 147, 157));
}

TEST_F(GraphLauncherTest, MostlyChangedRunsAreLaunchedPlainly) {
  const Executable sum = Sum();
  const DeviceMemory total(Integers{0});
  for (uint64_t i = 0; i < 5; ++i) Execute(sum, {total.data(), total.data()}, {i, 0});
  EXPECT_EQ(GraphLaunches(), 0);
  EXPECT_THAT(total.Read(), ElementsAre(70));
}

TEST_F(GraphLauncherTest, AnArenaThatHasMovedIsNotWrittenAgain) {
  const Executable sum = Sum();
  const DeviceMemory total(Integers{0});
  for (int i = 0; i < 3; ++i) Execute(sum, {total.data(), total.data()}, {1, 3});
  const Integers pattern(sum.arena_bytes() / 8, -1);
  const DeviceMemory in_the_old_arena(pattern);
  for (int i = 0; i < 3; ++i) Execute(sum, {total.data(), total.data()}, {1, 3});
  EXPECT_EQ(GraphLaunches(), 4);
  EXPECT_THAT(total.Read(), ElementsAre(60));
  EXPECT_EQ(in_the_old_arena.Read(), pattern);
}

TEST_F(GraphLauncherTest, LibraryCallsGetAGraphForEachSetOfAddresses) {
  const Executable power = FourthPower();
  const DeviceMemory two(std::vector<float>{2});
  const DeviceMemory three(std::vector<float>{3});
  const DeviceMemory output(4);
  for (int i = 0; i < 10; ++i) {
    Execute(power, {(i % 2 == 0 ? two : three).data(), output.data()});
    EXPECT_THAT(output.Read<float>(), ElementsAre(i % 2 == 0 ? 16 : 81));
  }
  EXPECT_EQ(GraphLaunches(), 8);
}

TEST_F(GraphLauncherTest, OneCopyThatDiffersRulesOutAGraph) {
  const Executable power = FourthPower();
  const DeviceMemory two(std::vector<float>{2});
  const DeviceMemory outputs(2 * 4);
  for (const int i : {0, 0, 1})
    Execute(power, {two.data(), static_cast<float*>(outputs.data()) + i});
  EXPECT_EQ(GraphLaunches(), 1);
  EXPECT_THAT(outputs.Read<float>(), ElementsAre(16, 16));
}

TEST_F(GraphLauncherTest, AddressesThatKeepMovingAreRarelyRecorded) {
  const Executable power = FourthPower();
  const DeviceMemory inputs(std::vector<float>(128 * 4, 2));
  const DeviceMemory output(4);
  for (int i = 0; i < 256; ++i) {
    Execute(power, {static_cast<float*>(inputs.data()) + (i / 2 * 4), output.data()});
  }
  EXPECT_EQ(GraphLaunches(), 8);  // Each was a recording's only use.
  EXPECT_THAT(output.Read<float>(), ElementsAre(16));
}

TEST_F(GraphLauncherTest, ALibraryCallThatBorrowsMemoryIsNotRecorded) {
  const Executable power = FourthPower();
  const DeviceMemory input(std::vector<float>{0, 2});
  const DeviceMemory output(4);
  for (int i = 0; i < 4; ++i)
    Execute(power, {static_cast<float*>(input.data()) + 1, output.data()});
  EXPECT_EQ(GraphLaunches(), 0);
  EXPECT_THAT(output.Read<float>(), ElementsAre(16));
}

TEST_F(GraphLauncherTest, ConvolutionsAreRecordedWithTheirHelperKernels) {
  PlanBuilder builder(3);
  const auto row = [](int buffer, int64_t width) {
    return TensorRef{{buffer}, DType::kFloat32, {1, 1, width}, {1, 1, 1}};
  };
  const TensorRef bias = {{1}, DType::kFloat32, {1}, {1}};
  for (int i = 0; i < 4; ++i) {  // Each doubles and adds 2, from buffer 0 to 2 and back.
    builder.plan.steps.push_back(
        {builder.device, LibraryStep{LibraryOp::kConvolution,
                                     {row(i % 2 * 2, 2), row(1, 1), bias, row(2 - (i % 2 * 2), 2)},
                                     {{1}, {0}, {1}}}});
  }
  const Executable executable = builder.Build();
  const DeviceMemory values(std::vector<float>{-1, -3});
  const DeviceMemory two(std::vector<float>{2});
  const DeviceMemory other(8);
  for (int i = 0; i < 2; ++i) Execute(executable, {values.data(), two.data(), other.data()});
  EXPECT_EQ(GraphLaunches(), 1);
  EXPECT_THAT(values.Read<float>(), ElementsAre(254, -258));
}

TEST_F(GraphLauncherTest, ChecksReportToTheStreamThatLaunches) {
  PlanBuilder builder(1);
  builder.Chain(0, 0, 4);
  builder.plan.steps.push_back(
      {builder.device,
       KernelStep{CheckImage(), {}, {1}, {}, {{ErrorKind::kIndex, "got {value}"}}}});
  const Executable executable = builder.Build();
  Stream& side = NewStream(0);
  const StreamScope scope(side);
  const DeviceMemory total(Integers{0});
  for (const uint64_t index : {1, 2, 42}) Execute(executable, {total.data()}, {1, index});
  EXPECT_EQ(GraphLaunches(), 2);
  EXPECT_THAT([&] { side.Synchronize(); }, Raises(ErrorKind::kIndex, "got 42"));
}

TEST_F(GraphLauncherTest, ShortPlansAndThoseThatLeaveTheDeviceAreNotRecorded) {
  std::vector<PlanBuilder> builders(3, PlanBuilder(1));
  builders[0].Chain(0, 0, 1);
  builders[1].Chain(0, 0, 5);
  builders[1].plan.steps.push_back({Gpu(0), HostStep{[](std::span<const HostTensor>) {}}});
  builders[2].Chain(0, 0, 5);
  builders[2].plan.buffers.push_back({Gpu(1), 8});
  builders[2].plan.steps.push_back({Gpu(1), CopyStep{{5}, {0}, 8}});
  const DeviceMemory total(Integers{0});
  for (const PlanBuilder& builder : builders) {
    const Executable executable = builder.Build();
    for (int i = 0; i < 3; ++i) Execute(executable, {total.data()}, {1});
  }
  EXPECT_EQ(GraphLaunches(), 0);
  EXPECT_THAT(total.Read(), ElementsAre(33));
}

TEST_F(GraphLauncherTest, ThreadsRecordAndLaunchWhileOthersWaitForTheDevice) {
  const Executable shared = Sum(1);
  OnThreads(4, [&](int id) {
    if (id % 2 == 0) SetCurrentStream(NewStream(1));
    const DeviceMemory total(Integers{0}, 1);
    for (int round = 0; round < 30; ++round) {
      const Executable own = Sum(1);
      for (uint64_t i = 0; i < 3; ++i) {
        Execute(own, {total.data(), total.data()}, {1, i});
        Execute(shared, {total.data(), total.data()}, {1, i});
      }
      if (id == 0) Synchronize(1);
      if (id == 1) GetBackend(1).EmptyCache();
    }
    EXPECT_THAT(total.Read(), ElementsAre(30 * 2 * 24));
  });
  EXPECT_GT(GraphLaunches(), 0);
}

TEST_F(GraphLauncherTest, AnExecutableFollowsTheLibrarySettings) {
  PlanBuilder builder(3);
  builder.Multiply(2, 0, 1);
  const Executable product = builder.Build();
  const float fine = 1 + (1.0F / 4096);
  const DeviceMemory a(std::vector<float>{fine});
  const DeviceMemory one(std::vector<float>{1});
  const DeviceMemory output(4);
  for (const bool tf32 : {false, true, false, true}) {
    SetLibrarySettings({.matmul_tf32 = tf32});
    Execute(product, {a.data(), one.data(), output.data()});
    EXPECT_THAT(output.Read<float>(), ElementsAre(tf32 ? 1 : fine));
  }
}

TEST_F(GraphLauncherTest, ARefusedCallRunsItsFallback) {
  PlanBuilder builder(3);
  builder.Multiply(2, 0, 1, [] {
    PlanBuilder fallback(3);
    fallback.Add(2, 0, 0);
    return fallback.plan;
  });
  for (TensorRef& tensor : std::get<LibraryStep>(builder.plan.steps[0].work).tensors) {
    tensor.dtype = DType::kInt64;
  }
  const DeviceMemory input(Integers{4});
  const DeviceMemory output(8);
  Execute(builder.Build(), {input.data(), input.data(), output.data()}, {5});
  EXPECT_THAT(output.Read(), ElementsAre(9));
}

}  // namespace
}  // namespace lamina::runtime::cuda
