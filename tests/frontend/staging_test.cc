// Guards, choices and loops with no Python around them.
#include <gtest/gtest.h>

#include "frontend/autograd/gradient_predicate.h"
#include "frontend/capture/host_access.h"
#include "frontend/dispatch/dispatch.h"
#include "frontend/staging/arms.h"
#include "frontend/staging/loop.h"
#include "ir/ops/elementwise.h"

namespace lamina::frontend {
namespace {

Tensor Scalar(int64_t value) {
  return CopyFromHost(&value, DType::kInt64, {}, DType::kInt64, Device{});
}

Tensor With(const ir::OpDef& op, const Tensor& x, int64_t number, const Tensor& out = nullptr) {
  return Apply(op, {x, WrapNumber(number)}, {}, out).front();
}

void InOneGraph(const std::function<void(Tape&)>& body) {
  Tape::Run(std::make_shared<Capture>(), /*fullgraph=*/true, [&] { body(*CurrentModes().tape); });
}

TEST(Staging, AWriteInAnArmHappensOnlyIfItRuns) {
  for (const int64_t sign : {-1, 1}) {
    const Tensor total = Scalar(10);
    InOneGraph([&](Tape& tape) {
      tape.TraceSpeculatively([&] {
        const Tensor flag = Truth(With(ir::kGt, Scalar(sign), 0));
        RecordArm(tape, flag, true, [&] { With(ir::kAdd, total, 1, total); });
        RecordArm(tape, flag, false, [&] { With(ir::kMul, total, 3, total); });
      });
    });
    EXPECT_EQ(Item(total).ToInt(), sign > 0 ? 11 : 30);
  }
}

TEST(Staging, AnAbandonedSpeculativeTraceLeavesNothingOnTheTape) {
  const Tensor total = Scalar(10);
  InOneGraph([&](Tape& tape) {
    const auto write_and_read = [&] { Item(With(ir::kAdd, total, 1, total)); };
    EXPECT_THROW(tape.TraceSpeculatively(write_and_read), Abandoned);
    EXPECT_FALSE(tape.Writes(*total->storage));
  });
  EXPECT_EQ(Item(total).ToInt(), 10);
}

TEST(Staging, AChoiceMovesToTheMemoryOfItsOption) {
  const Tensors options = {Scalar(1), Scalar(2), Scalar(3)};
  Tensor chosen;
  InOneGraph([&](Tape& /*tape*/) {
    chosen = Choose(With(ir::kAdd, Scalar(1), 1), options);
    With(ir::kMul, chosen, 10, chosen);
  });
  EXPECT_EQ(Chosen(chosen), options[2]);
  EXPECT_EQ(Item(options[1]).ToInt(), 2);
  EXPECT_EQ(Item(options[2]).ToInt(), 30);
}

TEST(Staging, ALoopLearnsWhatItsBodyWrites) {
  const Tensor count = Scalar(4);
  const Tensor power = Scalar(1);
  int runs = 0;
  InOneGraph([&](Tape& tape) {
    tape.TraceSpeculatively([&] {
      Loop loop(tape, Truth(With(ir::kGt, count, 0)));
      const auto body = [&] {
        ++runs;
        With(ir::kMul, power, 2, power);
        return Loop::Iteration{Truth(With(ir::kSub, count, 1, count))};
      };
      EXPECT_FALSE(loop.Record(tape, body));
      EXPECT_TRUE(loop.Record(tape, body));
    });
  });
  EXPECT_EQ(runs, 2);
  EXPECT_EQ(Item(power).ToInt(), 16);
}

TEST(GradientPredicate, PathsThatCoverEveryCaseAreAlwaysThere) {
  InOneGraph([](Tape& /*tape*/) {
    const Tensor outer = With(ir::kAdd, Scalar(0), 0);
    const Tensor inner = With(ir::kAdd, Scalar(0), 1);
    const auto narrowed = [](const GradientPredicate& presence, const Tensor& selector,
                             int64_t value) {
      return presence.If(selector, value, 2).value_or(GradientPredicate());
    };
    const GradientPredicate left = narrowed({}, outer, 0);
    const GradientPredicate right = narrowed({}, outer, 1);
    const GradientPredicate partly = narrowed(left, inner, 0).Or(right);
    EXPECT_FALSE(partly.IsAlways());
    EXPECT_TRUE(partly.Or(narrowed(left, inner, 1)).IsAlways());
    EXPECT_EQ(narrowed(left, inner, 0).Or(left), left);
    EXPECT_EQ(left.If(outer, 1, 2), std::nullopt);
  });
}

}  // namespace
}  // namespace lamina::frontend
