// From traces to plans: when a graph is compiled, and where its values are put.
#include <gtest/gtest.h>

#include "frontend/graph/graph_cache.h"
#include "frontend/graph/recent_cache.h"
#include "ir/ops/elementwise.h"
#include "ir/ops/view_map.h"
#include "ir/ops/views.h"

namespace lamina::frontend {
namespace {

using Floats = std::vector<float>;

// Builds a trace of f32 vectors.
class Tracer {
 public:
  ValueId Input(int64_t size) { return trace.AddInput({DType::kFloat32, {size}}, {{0}}); }

  ValueId Apply(const ir::OpDef& op, const ValueIds& operands, const ir::Attrs& attrs = {}) {
    ir::TypeRefs types;
    for (const ValueId operand : operands) types.push_back(&trace.types[operand]);
    return trace.AddOp({&op, attrs, operands}, ir::Infer({op, types, attrs})).front();
  }

  void Output(ValueId value) { trace.outputs.push_back({value, {{0}}}); }
  void WriteBack(ValueId value, int64_t input) {
    trace.outputs.push_back({value, {{0}}, ir::Overwrite{{input}, input}});
  }

  // Takes the inputs and then the outputs.
  std::shared_ptr<const runtime::Plan> Run(std::initializer_list<Floats*> tensors) {
    std::vector<void*> addresses;
    for (Floats* tensor : tensors) addresses.push_back(tensor->data());
    const CompiledTrace compiled_trace = FindOrCompile(trace, Dynamism::kNone);
    compiled_trace.executable->Run(addresses, {});
    return compiled_trace.graph->code.plan;
  }

  Trace trace;
};

int64_t Temporaries(const runtime::Plan& plan) {
  return std::ssize(plan.buffers) - plan.external_count;
}

ir::Attrs Part(int64_t size, int64_t start, int64_t length) {
  return ir::ViewMap::Slice({size}, 0, start, length).ToAttrs();
}

TEST(Plans, AnElementwiseUpdateRunsInPlace) {
  Tracer tracer;
  const ValueId input = tracer.Input(3);
  tracer.WriteBack(tracer.Apply(ir::kMul, {input, input}), 0);
  Floats x = {1, 2, 3};
  const auto plan = tracer.Run({&x, &x});
  EXPECT_EQ(x, (Floats{1, 4, 9}));
  EXPECT_EQ(plan->steps.size(), 1);
  EXPECT_EQ(Temporaries(*plan), 0);
}

TEST(Plans, AReversalDoesNotReadWhatItHasWritten) {
  Tracer tracer;
  tracer.WriteBack(tracer.Apply(*ir::FindOp("flip"), {tracer.Input(3)}, {Dims{0}}), 0);
  Floats x = {1, 2, 3};
  EXPECT_EQ(Temporaries(*tracer.Run({&x, &x})), 1);
  EXPECT_EQ(x, (Floats{3, 2, 1}));
}

TEST(Plans, TwoInputsCanBeSwapped) {
  Tracer tracer;
  const ValueId first = tracer.Input(2);
  tracer.WriteBack(tracer.Input(2), 0);
  tracer.WriteBack(first, 1);
  Floats x = {1, 2};
  Floats y = {3, 4};
  tracer.Run({&x, &y, &x, &y});
  EXPECT_EQ(x, (Floats{3, 4}));
  EXPECT_EQ(y, (Floats{1, 2}));
}

TEST(Plans, APartialWriteDoesNotCopyTheRest) {
  Tracer tracer;
  const ValueId base = tracer.Input(4);
  tracer.WriteBack(tracer.Apply(ir::kViewUpdate, {base, tracer.Input(2)}, Part(4, 1, 2)), 0);
  Floats x = {1, 2, 3, 4};
  Floats part = {8, 9};
  EXPECT_EQ(tracer.Run({&x, &part, &x})->steps.size(), 1);
  EXPECT_EQ(x, (Floats{1, 8, 9, 4}));
}

TEST(Plans, AnUpdateSparesABaseThatIsStillNeeded) {
  Tracer tracer;
  const ValueId base = tracer.Apply(ir::kNeg, {tracer.Input(3)});
  tracer.Output(tracer.Apply(ir::kViewUpdate, {base, tracer.Input(2)}, Part(3, 0, 2)));
  tracer.Output(base);
  Floats x = {1, 2, 3};
  Floats part = {8, 9};
  Floats after(3);
  Floats before(3);
  tracer.Run({&x, &part, &after, &before});
  EXPECT_EQ(after, (Floats{8, 9, -3}));
  EXPECT_EQ(before, (Floats{-1, -2, -3}));
}

TEST(Plans, ConcatenatedPartsAreComputedInTheOutput) {
  Tracer tracer;
  const ValueId input = tracer.Input(2);
  const ValueIds parts = {tracer.Apply(ir::kNeg, {input}), tracer.Apply(ir::kAdd, {input, input})};
  tracer.Output(tracer.Apply(ir::kCat, parts, {0}));
  Floats x = {1, 2};
  Floats both(4);
  EXPECT_EQ(Temporaries(*tracer.Run({&x, &both})), 0);
  EXPECT_EQ(both, (Floats{-1, -2, 2, 4}));
}

// For each pair of sizes in turn, "c" if `op` on two vectors of those sizes is compiled, else "-".
std::string Compilations(const ir::OpDef& op, Dynamism dynamism,
                         std::initializer_list<std::pair<int64_t, int64_t>> calls) {
  std::string history;
  for (const auto& [first, second] : calls) {
    Tracer tracer;
    for (const int64_t size : {first, second}) {
      tracer.Output(tracer.Apply(op, {tracer.Input(size)}));
    }
    history += FindOrCompile(tracer.trace, dynamism).was_compiled ? 'c' : '-';
  }
  return history;
}

TEST(GraphCache, FreesEachSizeOnceItChanges) {
  EXPECT_EQ(Compilations(ir::kNeg, Dynamism::kWhenTheyChange,
                         {{2, 3}, {2, 3}, {4, 3}, {5, 3}, {5, 6}, {7, 8}, {9, 9}}),
            "c-c-c--");
}

TEST(GraphCache, SizesShareASymbolUntilTheyDiffer) {
  EXPECT_EQ(
      Compilations(ir::kAbs, Dynamism::kWhenTheyChange, {{2, 2}, {3, 3}, {4, 4}, {4, 5}, {6, 7}}),
      "cc-c-");
}

TEST(GraphCache, ZeroAndOneAreNeverSymbols) {
  EXPECT_EQ(Compilations(ir::kNeg, Dynamism::kAll, {{2, 3}, {4, 5}, {1, 5}, {0, 5}, {1, 6}}),
            "c-cc-");
}

TEST(GraphCache, StaticGraphsStayStatic) {
  EXPECT_EQ(Compilations(ir::kNeg, Dynamism::kNone, {{2, 3}, {4, 3}, {5, 3}, {2, 3}}), "ccc-");
}

TEST(RecentCache, ForgetsOnlyWhatIsNotUsed) {
  RecentCache<std::shared_ptr<int>> cache(2);
  for (int i = 0; i < 10; ++i) {
    cache.Insert(Hash(Str(i)), std::make_shared<int>(i));
    ASSERT_NE(cache.Find(Hash("0")), nullptr);
  }
  EXPECT_EQ(cache.Find(Hash("1")), nullptr);
  EXPECT_EQ(*cache.Find(Hash("9")), 9);
}

TEST(RecentCache, KeepsItsSizeOnceItIsFull) {
  RecentCache<std::shared_ptr<int>> cache(8);
  const auto value = std::make_shared<int>();
  for (int i = 1; i < 100; ++i) {
    cache.Insert(Hash(Str(i)), value);
    ASSERT_EQ(value.use_count() - 1, std::min(i, 16));
  }
}

}  // namespace
}  // namespace lamina::frontend
