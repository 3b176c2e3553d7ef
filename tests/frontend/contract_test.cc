#include "codegen/plan/contract.h"

#include "ir/dialect/dialect.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/Parser/Parser.h"
#include "tests/runtime/matchers.h"

namespace lamina::codegen {
namespace {

void Verify(std::string_view op) {
  mlir::MLIRContext context(mlir::MLIRContext::Threading::DISABLED);
  context.loadDialect<ir::LaminaDialect, mlir::func::FuncDialect>();
  const std::string source =
      Str("!x = tensor<2x2xf32>\nfunc.func @graph(%x: !x, %n: i64) {\n", op, "\nreturn\n}");
  auto module = mlir::parseSourceString<mlir::ModuleOp>(source, &context, "model.py");
  ASSERT_TRUE(module);
  VerifyContract(module->lookupSymbol<mlir::func::FuncOp>("graph"));
}

void ExpectBreach(std::string_view op, const std::string& message) {
  EXPECT_THAT([&] { Verify(op); }, Fails(ErrorKind::kInternal, message));
}

TEST(Contract, AllowsWhatNeedsNoLoop) {
  EXPECT_NO_THROW(Verify("%0 = lamina.apply gemm(%x, %x) : (!x, !x) -> !x"));
  EXPECT_NO_THROW(Verify("%0 = lamina.apply reshape(%x) {shape = [4]} : (!x) -> tensor<4xf32>"));
}

TEST(Contract, NamesThePassAtFaultAndTheLine) {
  ExpectBreach("%0 = lamina.apply neg(%x) : (!x) -> !lamina.unknown", "infer-types");
  ExpectBreach("%0 = lamina.getitem %x[%n] : (!x, i64) -> tensor<2xf32>", "resolve-indexing");
  ExpectBreach("%0 = lamina.apply linear(%x, %x) : (!x, !x) -> !x", "decompose");
  ExpectBreach("%0 = lamina.tuple() : () -> tuple<>", "simplify");
  ExpectBreach("%0:2 = lamina.apply try_cholesky(%x) : (!x) -> (!x, tensor<i1>)",
               "insert-fallback");
  ExpectBreach("%0 = lamina.apply neg(%x) : (!x) -> !x", "fuse groups it (at model.py:3)");
}

TEST(Contract, AHostCallNeedsADefinition) {
  EXPECT_THAT([] { Verify(R"(%0 = lamina.host_call neg(%x) because "" : (!x) -> !x)"); },
              Fails(ErrorKind::kValue, "no definition"));
}

}  // namespace
}  // namespace lamina::codegen
