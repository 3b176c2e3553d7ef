#include "runtime/executable.h"

#include <numeric>
#include <thread>

#include "runtime/backend.h"
#include "runtime/base/counters.h"
#include "runtime/checks.h"
#include "runtime/interrupt.h"
#include "tests/runtime/fixtures.h"
#include "tests/runtime/matchers.h"

namespace lamina::runtime {
namespace {

using testing::Each;
using testing::ElementsAre;
using Values = std::vector<int64_t>;

constexpr Device kSecondCpu = {DeviceKind::kCpu, 1};

// Every plan here has this one symbol: the length of its vectors.
Size Length() { return Size::Symbol(0); }

// Buffer 0 is the input and buffer 1 the output.
Plan WithTemporaries(int count, std::vector<Step> steps) {
  return {2, std::vector<Buffer>(2 + count, {.bytes = 8 * Length()}), std::move(steps)};
}

Step KernelOf(KernelImage image, KernelStep step) {
  image.code = SampleKernels();
  step.image = std::make_shared<KernelImage>(std::move(image));
  step.symbols = {Length()};
  return {.work = std::move(step)};
}

Step AddNumber(Address to, Address from, int number = 0) {
  return KernelOf({.launches = {{"AddNumber", {Length(), 1, 1}}}},
                  {.buffers = {to, from}, .numbers = {number}});
}

Step Reverse(Address to, Address from) {
  return KernelOf({.launches = {{"Stash", {Length(), 1, 1}}, {"UnstashReversed", {Length(), 1, 1}}},
                   .size_arguments = {Length()},
                   .scratch_bytes = 8 * Length()},
                  {.buffers = {to, from}});
}

Step CheckRange(Address values, const std::string& location) {
  Step step = KernelOf({.launches = {{"CheckRange", {Length(), 1, 1}}}, .has_checks = true},
                       {.buffers = {values},
                        .numbers = {0},
                        .checks = {{ErrorKind::kValue, "{value} is negative"},
                                   {ErrorKind::kIndex, "{value} is not below {limit}"}}});
  step.location = location;
  return step;
}

Executable Bind(Plan plan, int64_t length) {
  return {std::make_shared<Plan>(std::move(plan)), Values{length}};
}

Values Apply(const Executable& executable, Values input,
             const std::vector<uint64_t>& numbers = {}) {
  Values output(input.size());
  executable.Run(std::array<void*, 2>{input.data(), output.data()}, numbers);
  return output;
}

TEST(Executable, OnePlanServesSeveralBindings) {
  const Plan plan = WithTemporaries(1, {AddNumber({2}, {0}, 1), Reverse({1}, {2})});
  EXPECT_THAT(Apply(Bind(plan, 3), {1, 2, 3}, {0, 10}), ElementsAre(13, 12, 11));
  EXPECT_THAT(Apply(Bind(plan, 2), {1, 2}, {0, 20}), ElementsAre(22, 21));
}

// The low byte of a buffer's first element serves as the condition.
Step JumpUnless(int buffer, int target) { return {.work = JumpStep{Address{buffer}, target}}; }

TEST(Executable, SkipsStepsUnlessTheConditionHolds) {
  const Executable executable =
      Bind(WithTemporaries(0, {AddNumber({1}, {0}), JumpUnless(0, 3), AddNumber({1}, {1})}), 1);
  const int64_t launched = CounterValue(Counter::kKernelsLaunched);
  EXPECT_THAT(Apply(executable, {1}, {10}), ElementsAre(21));
  EXPECT_THAT(Apply(executable, {0}, {10}), ElementsAre(10));
  EXPECT_EQ(CounterValue(Counter::kKernelsLaunched), launched + 3);
}

TEST(Executable, ALoopKeepsWhatItReadsFromBeforeIt) {
  // Buffer 3 is last named before buffer 4 is first, but the next iteration reads it again.
  const Plan plan = WithTemporaries(3, {AddNumber({2}, {0}),
                                        AddNumber({3}, {0}),
                                        JumpUnless(2, 7),
                                        AddNumber({1}, {3}),
                                        AddNumber({4}, {2}, 1),
                                        AddNumber({2}, {4}),
                                        {.work = JumpStep{.target = 2}}});
  EXPECT_THAT(Apply(Bind(plan, 1), {5}, {0, ~uint64_t{0}}), ElementsAre(5));
}

// Adds 1 to buffer 1 before each of two checks of the input, and once after them.
Plan WritesAmongChecks() {
  Plan plan = WithTemporaries(
      1, {AddNumber({2}, {0}, 1), AddNumber({1}, {1}, 1), CheckRange({0}, "first"),
          AddNumber({1}, {1}, 1), CheckRange({2}, "second"), AddNumber({1}, {1}, 1)});
  plan.safepoints = {2, 4};
  plan.first_effect = 1;
  return plan;
}

TEST(Executable, StopsAtAFailedCheckAndCountsTheSafepointsBeforeIt) {
  const Executable executable = Bind(WritesAmongChecks(), 1);
  for (const auto [input, passed] : {std::pair<int64_t, int>{10, 1}, {9, 2}, {8, 3}}) {
    int64_t buffers[] = {input, 0};
    const std::optional<Stop> stop = executable.TryRun(std::vector<void*>{buffers, buffers + 1},
                                                       std::vector<uint64_t>{10, 1}, nullptr);
    EXPECT_EQ(stop.value_or(Stop{3}).safepoints, passed);
    EXPECT_EQ(buffers[1], passed);
  }
}

TEST(Executable, IsInterruptedOnlyBeforeItsFirstEffect) {
  for (const int first_effect : {0, 1}) {
    Plan plan = WritesAmongChecks();
    plan.first_effect = first_effect;
    const Executable executable = Bind(plan, 1);
    int64_t buffers[] = {0, 0};
    SetInterruptCheck([] { throw std::bad_exception(); });
    // A new thread has not polled lately.
    std::jthread([&] {
      try {
        executable.TryRun(std::vector<void*>{buffers, buffers + 1}, std::vector<uint64_t>{10, 1},
                          nullptr);
      } catch (const std::bad_exception&) {
        buffers[0] = -1;
      }
    }).join();
    SetInterruptCheck(nullptr);
    EXPECT_THAT(buffers, first_effect == 0 ? ElementsAre(0, 3) : ElementsAre(-1, 0));
  }
}

TEST(Executable, ALoopPausesAndStopsIfThatThrows) {
  Plan plan = WithTemporaries(0, {AddNumber({1}, {1}), {.work = JumpStep{.target = 0}}});
  plan.safepoints = {0};
  int64_t buffers[] = {0, 0};
  std::vector<int> pauses;
  const std::optional<Stop> stop = Bind(plan, 1).TryRun(
      std::vector<void*>{buffers, buffers + 1}, std::vector<uint64_t>{1}, [&](int safepoints) {
        pauses.push_back(safepoints);
        if (pauses.size() == 2) throw std::bad_exception();
      });
  EXPECT_THAT(pauses, ElementsAre(1, 1));
  EXPECT_EQ(stop.value_or(Stop{}).safepoints, 1);
}

TEST(Executable, AddsOffsetsToAddresses) {
  Plan plan = WithTemporaries(1, {AddNumber({2, 8}, {0, 16}), AddNumber({1, 8}, {2, 8})});
  plan.buffers[2].bytes = 24;
  EXPECT_THAT(Apply(Bind(plan, 2), {1, 2, 3, 4}, {5}), ElementsAre(0, 13, 14, 0));
}

TEST(Executable, ReusesTemporariesAndGivesThemBack) {
  std::vector<Step> steps = {AddNumber({2}, {0})};
  for (int i = 2; i < 11; ++i) steps.push_back(AddNumber({i + 1}, {i}));
  steps.push_back(AddNumber({1}, {11}));
  const Executable executable = Bind(WithTemporaries(20, steps), 1024);
  EXPECT_EQ(executable.arena_bytes(), 2 * 8 * 1024);

  const int64_t allocated = GetBackend({}).memory_stats().allocated;
  const int64_t launched = CounterValue(Counter::kKernelsLaunched);
  EXPECT_THAT(Apply(executable, Values(1024), {1}), Each(11));
  EXPECT_EQ(GetBackend({}).memory_stats().allocated, allocated);
  EXPECT_EQ(CounterValue(Counter::kKernelsLaunched) - launched, 11);
}

TEST(Executable, SkipsEmptyLaunches) {
  const int64_t launched = CounterValue(Counter::kKernelsLaunched);
  Apply(Bind(WithTemporaries(0, {Reverse({1}, {0})}), 0), {});
  EXPECT_EQ(CounterValue(Counter::kKernelsLaunched), launched);
}

TEST(Executable, AFailedCheckStopsTheRunAndNamesTheLine) {
  const Executable executable = Bind(
      WithTemporaries(1, {Reverse({2}, {0}), CheckRange({2}, "model.py:12"), AddNumber({0}, {0})}),
      2);
  const int64_t allocated = GetBackend({}).memory_stats().allocated;
  Values input = {1, 7};
  EXPECT_THAT(
      [&] { executable.Run(std::array<void*, 2>{input.data()}, std::array<uint64_t, 1>{5}); },
      Fails(ErrorKind::kIndex, "7 is not below 5 (at model.py:12)"));
  EXPECT_THAT(input, ElementsAre(1, 7));
  EXPECT_EQ(GetBackend({}).memory_stats().allocated, allocated);
  EXPECT_THAT([&] { Apply(executable, {-3, 1}, {5}); }, Fails(ErrorKind::kValue, "-3 is negative"));
  EXPECT_NO_THROW(Apply(executable, {0, 4}, {5}));
}

TEST(Executable, ThreadsSeeOnlyTheirOwnResultsAndFailures) {
  const Executable executable =
      Bind(WithTemporaries(1, {CheckRange({0}, ""), AddNumber({2}, {0}), Reverse({1}, {2})}), 500);
  std::vector<std::jthread> threads(4);
  for (int64_t id = 0; id < 4; ++id) {
    threads[id] = std::jthread([&, id] {
      for (int i = 0; i < 200; ++i) {
        if (id == 3) {
          ASSERT_THROW(Apply(executable, Values(500, id), {3}), Error);
        } else {
          ASSERT_EQ(Apply(executable, Values(500, id), {3}), Values(500, id + 3));
        }
      }
    });
  }
}

TEST(Executable, KeepsAnArenaOnEachDevice) {
  Plan plan = WithTemporaries(
      2, {AddNumber({2}, {0}), {.work = CopyStep{{3}, {2}, 8 * Length()}}, AddNumber({1}, {3})});
  plan.buffers[1].device = plan.buffers[3].device = plan.steps[2].device = kSecondCpu;
  EXPECT_THAT(Apply(Bind(plan, 2), {1, 2}, {10}), ElementsAre(21, 22));
}

TEST(Executable, CallsTheHostBetweenKernels) {
  const auto prefix_sum = [](std::span<const HostTensor> tensors) {
    ASSERT_EQ(tensors.size(), 2);
    const auto* from = static_cast<const int64_t*>(tensors[0].data);
    std::partial_sum(from, from + tensors[0].layout.sizes[0],
                     static_cast<int64_t*>(tensors[1].data));
  };
  const auto vector = [](int buffer) {
    return TensorRef{{buffer}, DType::kInt64, {Length()}, {1}};
  };
  const Plan plan = WithTemporaries(2, {AddNumber({2}, {0}),
                                        {.work = HostStep{prefix_sum, {vector(2)}, {vector(3)}}},
                                        Reverse({1}, {3})});
  const int64_t fallbacks = CounterValue(Counter::kFallbacks);
  EXPECT_THAT(Apply(Bind(plan, 3), {0, 1, 2}, {1}), ElementsAre(6, 3, 1));
  EXPECT_EQ(CounterValue(Counter::kFallbacks) - fallbacks, 1);
}

// Multiplies a row, the input, by itself as a column.
Step DotProduct(DType dtype, std::function<Plan()> fallback) {
  return {.work = LibraryStep{.tensors = {{{0}, dtype, {1, Length()}, {0, 1}},
                                          {{0}, dtype, {Length(), 1}, {1, 0}},
                                          {{1}, dtype, {1, 1}, {1, 1}}},
                              .fallback = std::move(fallback)}};
}

TEST(Executable, CallsTheLibrary) {
  std::array<float, 3> input = {1, 2, 3};
  float output = 0;
  Bind(WithTemporaries(0, {DotProduct(DType::kFloat32, nullptr)}), 3)
      .Run(std::array<void*, 2>{input.data(), &output}, {});
  EXPECT_EQ(output, 14);
}

TEST(Executable, RunsTheFallbackOfARefusedCall) {
  const auto fallback = [] {
    return Plan{3,
                std::vector<Buffer>(4, {.bytes = 8 * Length()}),
                {Reverse({3}, {1}), {.work = CopyStep{{2}, {3}, 8}}}};
  };
  const Plan plan = WithTemporaries(0, {DotProduct(DType::kInt64, fallback)});
  EXPECT_THAT(Apply(Bind(plan, 3), {1, 2, 3}), ElementsAre(3, 0, 0));
}

TEST(Executable, NeverGivesTheLibraryAnEmptyOperand) {
  bool fell_back = false;
  const auto fallback = [&] {
    fell_back = true;
    return Plan{3, std::vector<Buffer>(3)};
  };
  Bind(WithTemporaries(0, {DotProduct(DType::kFloat32, fallback)}), 0);
  EXPECT_TRUE(fell_back);
}

TEST(Executable, RefusesMissingArguments) {
  const Executable executable = Bind(WithTemporaries(0, {AddNumber({1}, {0})}), 1);
  EXPECT_THAT([&] { Apply(executable, {1}); }, Fails(ErrorKind::kInternal, "1 numbers"));
}

TEST(Checks, EqualListsShareTheirCodes) {
  const std::vector<CheckMessage> checks = {{ErrorKind::kValue, "a"}, {ErrorKind::kIndex, "b"}};
  const int64_t code = RegisterChecks(checks, "x.py:1");
  EXPECT_EQ(RegisterChecks(checks, "x.py:1"), code);
  EXPECT_GE(RegisterChecks(checks, "x.py:2"), code + 2);
  EXPECT_THAT([&] { ThrowFailedCheck({code + 1}); }, Fails(ErrorKind::kIndex, "b (at x.py:1)"));
}

}  // namespace
}  // namespace lamina::runtime
