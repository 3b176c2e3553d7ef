// A program's IR in memory, on its way through the passes.
#pragma once

#include "frontend/program/source.h"
#include "ir/dialect/dialect.h"
#include "mlir/IR/BuiltinOps.h"

namespace lamina::frontend {

class ProgramModule {
 public:
  // Without functions.
  ProgramModule();
  // Upgrades the IR of an earlier release. Throws, naming the line, if the text is malformed.
  explicit ProgramModule(std::string_view text, const std::string& path = "the program's IR");
  ~ProgramModule();

  mlir::ModuleOp operator*() const { return *module_; }
  mlir::Operation* operator->() const { return *module_; }
  auto functions() const { return (**this).getOps<mlir::func::FuncOp>(); }

  // Puts every tensor on `device`.
  void MoveTo(Device device);
  // Runs the passes up to `stage`, unless the IR is past it.
  void Lower(Stage stage);
  std::string Print() const;

 private:
  mlir::MLIRContext context_{mlir::MLIRContext::Threading::DISABLED};
  mlir::OwningOpRef<mlir::ModuleOp> module_;
  std::optional<DType> outer_default_float_;  // Set while this module's has replaced it.
};

}  // namespace lamina::frontend
