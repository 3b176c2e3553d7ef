// Runs lamina's passes, and the generic ones of MLIR, on a file of MLIR.
#include "ir/dialect/dialect.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"
#include "mlir/Transforms/Passes.h"
#include "passes/pipeline.h"

int main(int argc, char** argv) {
  mlir::DialectRegistry registry;
  registry.insert<lamina::ir::LaminaDialect, mlir::func::FuncDialect>();
  lamina::passes::RegisterPasses();
  mlir::registerCanonicalizer();
  mlir::registerCSE();
  mlir::registerSCCP();
  return mlir::asMainReturnCode(mlir::MlirOptMain(argc, argv, "lamina's pass driver\n", registry));
}
