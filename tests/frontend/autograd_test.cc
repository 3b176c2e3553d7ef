// Autograd and the tape with no Python around them.
#include <gtest/gtest.h>

#include "frontend/autograd/engine.h"
#include "frontend/autograd/history.h"
#include "frontend/capture/host_access.h"
#include "frontend/capture/tape.h"
#include "frontend/dispatch/dispatch.h"
#include "ir/ops/elementwise.h"
#include "runtime/base/counters.h"
#include "tests/runtime/matchers.h"

namespace lamina::frontend {
namespace {

Tensor Leaf(float value) {
  Tensor leaf = CopyFromHost(&value, DType::kFloat32, {}, DType::kFloat32, Device{});
  SetRequiresGrad(leaf, true);
  return leaf;
}

Tensor Cube(const Tensor& x) { return Apply(ir::kMul, {Apply(ir::kMul, {x, x})[0], x})[0]; }

void Backward(const Tensor& root) { RunBackward({.roots = {root}, .grads = {nullptr}}); }

TEST(Autograd, SumsOverPathsAndPasses) {
  const Tensor x = Leaf(2);
  Backward(Cube(x));
  EXPECT_EQ(Item(x->grad).ToDouble(), 12);
  Backward(Cube(x));
  EXPECT_EQ(Item(x->grad).ToDouble(), 24);
}

TEST(Autograd, FreesWhatItSavedAfterOnePass) {
  const Tensor x = Leaf(2);
  const Tensor y = Cube(x);
  EXPECT_GT(x->storage.use_count(), 1);
  Backward(y);
  EXPECT_EQ(x->storage.use_count(), 1);
  EXPECT_THAT([&] { Backward(y); }, Fails(ErrorKind::kRuntime, "a second time"));
}

TEST(Autograd, ASavedResultMakesNoCycle) {
  const std::weak_ptr<Storage> result = Apply(ir::kExp, {Leaf(1)}).front()->storage;
  EXPECT_TRUE(result.expired());
}

// Gives (x * x, scale * x, x + 1), the last as a by-product.
const ir::OpDef& DefineSquareAndMultiple(int scale) {
  return ir::Define({
      .name = Str("square_and_", scale, "_times"),
      .expand =
          [scale](const ir::Call& c) {
            return ir::Values{c.input(0) * c.input(0), c.input(0) * scale, c.input(0) + 1};
          },
      .differentiable_results = 2,
      .gradient =
          [scale](const ir::Backward& b) {
            return ir::Values{(b.grad(0) * 2 * b.output(1) / scale) + (b.grad(1) * scale)};
          },
  });
}

TEST(Autograd, FollowsEachDifferentiableResultOfAnOpDefinedAtRunTime) {
  const ir::OpDef& op = DefineSquareAndMultiple(4);
  EXPECT_EQ(ir::FindOp("square_and_4_times"), &op);
  const auto gradient = [&](const auto& choose) {
    const Tensor x = Leaf(3);
    Backward(choose(Apply(op, {x})));
    return Item(x->grad).ToDouble();
  };
  EXPECT_EQ(gradient([](const Tensors& y) { return y[0]; }), 6);
  EXPECT_EQ(gradient([](const Tensors& y) { return y[1]; }), 4);
  EXPECT_EQ(gradient([](const Tensors& y) { return Apply(ir::kAdd, {y[0], y[1]})[0]; }), 10);
  EXPECT_FALSE(RequiresGrad(Apply(op, {Leaf(3)})[2]));
}

TEST(Autograd, ASecondDerivativePassesThroughASavedSecondResult) {
  const Tensor x = Leaf(3);
  const Tensors first = RunBackward({.roots = {Apply(DefineSquareAndMultiple(8), {x})[0]},
                                     .grads = {nullptr},
                                     .inputs = {x},
                                     .retain_graph = true,
                                     .create_graph = true,
                                     .accumulate = false});
  Backward(first.front());
  EXPECT_EQ(Item(x->grad).ToDouble(), 2);
}

TEST(Autograd, BothPassesOfACompiledCallAreOneGraph) {
  const Tensor x = Leaf(3);
  const int64_t graphs = CounterValue(Counter::kGraphsRun);
  const int64_t eager_ops = CounterValue(Counter::kEagerOps);
  Tape::Run(std::make_shared<Capture>(), /*fullgraph=*/true, [&] { Backward(Cube(x)); });
  EXPECT_EQ(CounterValue(Counter::kGraphsRun), graphs + 1);
  EXPECT_EQ(CounterValue(Counter::kEagerOps), eager_ops);
  EXPECT_EQ(Item(x->grad).ToDouble(), 27);
}

}  // namespace
}  // namespace lamina::frontend
