#include <memory>
#include <utility>
#include <vector>

#include "runtime/program/program.h"
#include "tests/runtime/matchers.h"

namespace lamina::runtime {
namespace {

// Stores and loads a program of one step, two temporaries and one number.
void Reload(decltype(Step::work) work) {
  const Plan plan = {0, std::vector<Buffer>(2), {{.work = std::move(work)}}};
  const Variant variant = {.signature = {.result = {.kind = Structure::Kind::kNone}},
                           .plan = std::make_shared<Plan>(plan),
                           .numbers = {RunNumber::kRandomSeed}};
  const Program program(DecodeCode(EncodeCode({variant})), {}, {});
}

KernelStep KernelOn(int buffer, int number) {
  return {std::make_shared<KernelImage>(), {{buffer}}, {number}};
}

LibraryStep LibraryOn(int buffer, const Plan& fallback = {3, std::vector<Buffer>(3)}) {
  return {.tensors = {{{0}}, {{0}}, {{buffer}}}, .fallback = [fallback] { return fallback; }};
}

TEST(StoredPlan, MayNameTheLastOfEverything) {
  EXPECT_NO_THROW(Reload(KernelOn(1, 0)));
  EXPECT_NO_THROW(Reload(LibraryOn(1)));
  EXPECT_NO_THROW(Reload(CopyStep{{1}, {1}}));
  EXPECT_NO_THROW(Reload(JumpStep{Address{1}, 1}));
}

TEST(StoredPlan, IsRefusedIfItNamesWhatIsNotThere) {
  const auto is_refused = Fails(ErrorKind::kRuntime, "do not fit together");
  EXPECT_THAT([] { Reload(KernelOn(2, 0)); }, is_refused);
  EXPECT_THAT([] { Reload(KernelOn(1, 1)); }, is_refused);
  EXPECT_THAT([] { Reload(LibraryOn(2)); }, is_refused);
  EXPECT_THAT([] { Reload(CopyStep{{2}, {1}}); }, is_refused);
  EXPECT_THAT([] { Reload(CopyStep{{1}, {2}}); }, is_refused);
  EXPECT_THAT([] { Reload(JumpStep{Address{2}, 1}); }, is_refused);
  EXPECT_THAT([] { Reload(JumpStep{.target = 2}); }, is_refused);
}

TEST(StoredPlan, IsRefusedIfAFallbackDoes) {
  const std::vector<Buffer> three(3);
  for (const Plan& fallback :
       {Plan{2, three}, Plan{3, {}}, Plan{3, three, {{.work = KernelOn(0, 0)}}},
        Plan{3, three, {{.work = JumpStep{.target = 2}}}}}) {
    EXPECT_THAT([&] { Reload(LibraryOn(1, fallback)); }, Fails(ErrorKind::kRuntime, "malformed"));
  }
}

}  // namespace
}  // namespace lamina::runtime
