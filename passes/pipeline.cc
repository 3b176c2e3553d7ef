#include "passes/pipeline.h"

#include <unistd.h>

#include <atomic>
#include <cstdlib>
#include <exception>

#include "ir/dialect/dialect.h"
#include "llvm/Support/FileSystem.h"
#include "mlir/Pass/Pass.h"
#include "mlir/Pass/PassInstrumentation.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Pass/PassRegistry.h"
#include "passes/flatten.h"
#include "passes/passes.h"
#include "passes/walk.h"

namespace lamina::passes {
namespace {

struct PassInfo {
  llvm::StringLiteral name;
  llvm::StringLiteral description;
  void (*run)(mlir::func::FuncOp);
};

// `decompose` precedes `insert-fallback`, because a composite may expand to a host op.
constexpr PassInfo kPipeline[] = {
    {"infer-types", "Find the types that the IR leaves open", InferTypes},
    {"flatten-arguments", "Take the tensors of container arguments one by one", FlattenArguments},
    {"resolve-indexing", "Rewrite getitem and setitem by operand type", ResolveIndexing},
    {"flatten-results", "Return the tensors of container results one by one", FlattenResults},
    {"decompose", "Expand composite ops into primitives", Decompose},
    {"lower-complex", "Turn complex values into pairs of real ones", LowerComplex},
    {"limit-memory", "Set the memory that later passes may spend", LimitMemory},
    {"simplify", "Remove trivial, repeated and dead ops", Simplify},
    {"merge-matmuls", "Turn sums of thin matrix products into one product", MergeMatmuls},
    {"insert-fallback", "Turn work that has no kernel into host calls", InsertFallback},
    {"isolate-reads", "Copy the slices that outlive a write to their tensor", IsolateReads},
    {"assign-layouts", "Choose the order of dimensions in memory", AssignLayouts},
    {"fuse-casts", "Let contractions cast their own weights", FuseCasts},
    {"fuse", "Group loop ops into kernels", Fuse},
    {"sink-contractions", "Put each contraction just before its epilogue", SinkContractions},
};
constexpr PassInfo kExpandLibraryCalls = {
    "expand-library-calls", "Decompose, and expand matmul and convolution too", ExpandLibraryCalls};

class GraphPass : public mlir::PassWrapper<GraphPass, mlir::OperationPass<mlir::func::FuncOp>> {
 public:
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(GraphPass)

  explicit GraphPass(const PassInfo& info, llvm::function_ref<bool()> may_run = nullptr)
      : info_(info), may_run_(may_run) {}

  llvm::StringRef getName() const override { return info_.name; }
  llvm::StringRef getArgument() const override { return info_.name; }
  llvm::StringRef getDescription() const override { return info_.description; }

  // Exceptions must not unwind through MLIR, which is built without them.
  void runOnOperation() override {
    if (may_run_ && !may_run_()) return signalPassFailure();
    try {
      Require(getOperation().getBody().hasOneBlock(), ErrorKind::kValue, "a graph has one block");
      return info_.run(getOperation());
    } catch (const LocatedError& error) {
      std::ignore = ir::Report(error.location(), error);
    } catch (const AlreadyReported&) {  // NOLINT(bugprone-empty-catch)
    } catch (const std::exception& error) {
      mlir::emitError(getOperation().getLoc(), error.what());
    }
    signalPassFailure();
  }

 private:
  const PassInfo& info_;
  llvm::function_ref<bool()> may_run_;
};

// Writes FOLDER/PROCESS-GRAPH-STEP-NAME.mlir.
class IrDumper : public mlir::PassInstrumentation {
 public:
  IrDumper(const std::string& folder, mlir::ModuleOp module) : module_(module) {
    static std::atomic<int> graph_count = 0;
    const std::error_code error = llvm::sys::fs::create_directories(folder);
    Require(!error, ErrorKind::kOs, "LAMINA_DUMP_IR: cannot create ", folder, ": ",
            error.message());
    prefix_ = Str(folder, "/", getpid(), "-", graph_count++, "-");
    Dump("traced");
  }

  void runAfterPass(mlir::Pass* pass, mlir::Operation* op) override {
    if (mlir::isa<mlir::func::FuncOp>(op)) Dump(pass->getArgument());
  }

 private:
  void Dump(llvm::StringRef name) {
    std::error_code error;
    llvm::raw_fd_ostream file(Str(prefix_, step_++, "-", name.str(), ".mlir"), error);
    if (error) return;
    module_.print(file, mlir::OpPrintingFlags().enableDebugInfo().assumeVerified());
    file.close();
    file.clear_error();  // Or a full disk would abort the process.
  }

  mlir::ModuleOp module_;
  std::string prefix_;
  int step_ = 0;
};

std::string_view Setting(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

void AddPasses(mlir::OpPassManager& manager, bool use_libraries,
               llvm::function_ref<bool()> may_run = nullptr, std::string_view last = "") {
  for (const PassInfo& info : kPipeline) {
    if (std::string_view(info.name) == Setting("LAMINA_SKIP_PASS")) continue;
    manager.addNestedPass<mlir::func::FuncOp>(std::make_unique<GraphPass>(
        info.run == Decompose && !use_libraries ? kExpandLibraryCalls : info, may_run));
    if (std::string_view(info.name) == last) break;
  }
}

void Register(const PassInfo& info) {
  mlir::registerPass([&info] { return std::make_unique<GraphPass>(info); });
}

}  // namespace

void RegisterPasses() {
  for (const PassInfo& info : kPipeline) Register(info);
  Register(kExpandLibraryCalls);
  mlir::PassPipelineRegistration<>("lamina-pipeline", "Run every pass, as the compiler does",
                                   [](mlir::OpPassManager& manager) { AddPasses(manager, true); });
}

void RunPipeline(mlir::ModuleOp module, bool use_libraries, llvm::function_ref<void()> before_pass,
                 std::string_view last) {
  std::exception_ptr abandoned;
  const auto may_run = [&] {
    try {
      if (before_pass) before_pass();
    } catch (...) {
      abandoned = std::current_exception();
    }
    return abandoned == nullptr;
  };
  mlir::PassManager manager(module.getContext());
  manager.enableVerifier(!Setting("LAMINA_VERIFY_IR").empty());
  AddPasses(manager, use_libraries, may_run, last);
  if (const std::string_view folder = Setting("LAMINA_DUMP_IR"); !folder.empty()) {
    manager.addInstrumentation(std::make_unique<IrDumper>(std::string(folder), module));
  }
  std::string problem;
  ErrorKind kind = ErrorKind::kInternal;
  const mlir::ScopedDiagnosticHandler handler(
      module.getContext(), [&](mlir::Diagnostic& diagnostic) {
        if (!problem.empty()) return;
        kind = ir::ReportedKind(diagnostic).value_or(kind);
        const std::string location = ir::DescribeLocation(diagnostic.getLocation());
        problem = Str(diagnostic.str(), location.empty() ? "" : Str(" (at ", location, ")"));
      });
  if (mlir::succeeded(manager.run(module))) return;
  if (abandoned) std::rethrow_exception(abandoned);
  Fail(kind, "compilation failed: ", problem);
}

}  // namespace lamina::passes
