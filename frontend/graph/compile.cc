#include "frontend/graph/compile.h"

#include "codegen/cache/fork_delay.h"
#include "codegen/kernel_compiler.h"
#include "codegen/plan/generate.h"
#include "frontend/graph/compile_steps.h"
#include "ir/dialect/memory_attrs.h"
#include "passes/memory/budget.h"
#include "passes/pipeline.h"
#include "runtime/interrupt.h"

namespace lamina::frontend {
namespace {

runtime::Plan CompileFallback(const codegen::LibraryWork& work);

Graph CompileWith(const Trace& trace, bool small_tensors, bool use_libraries) {
  std::optional<codegen::ForkDelay> fork_delay(std::in_place);
  // A context of its own keeps nothing alive afterwards, and shares no lock with another thread.
  mlir::MLIRContext context(mlir::MLIRContext::Threading::DISABLED);
  context.loadDialect<ir::LaminaDialect, mlir::func::FuncDialect>();
  const mlir::OwningOpRef<mlir::ModuleOp> module =
      mlir::ModuleOp::create(mlir::UnknownLoc::get(&context));
  mlir::func::FuncOp function = Translate(trace, *module);
  if (small_tensors) function->setAttr(ir::kSmallTensorsAttr, mlir::UnitAttr::get(&context));
  // One op is what eager mode runs, so it takes no more memory than that, whatever the passes do.
  if (trace.ops.size() == 1) passes::LiftMemoryLimit(function);
  passes::RunPipeline(*module, use_libraries, [&] {
    fork_delay.reset();  // The check needs Python's lock, which a thread that forks holds.
    runtime::CheckInterrupt();
    fork_delay.emplace();
  });
  fork_delay.reset();

  Graph graph{codegen::Generate(function, CompileFallback)};
  for (unsigned output = 0; output < function.getNumResults(); ++output) {
    graph.output_orders.push_back(ir::CallersResult(function, output).layout.order);
  }
  return graph;
}

runtime::Plan CompileFallback(const codegen::LibraryWork& work) {
  const auto type_of = [&](const runtime::TensorRef& tensor) {
    return ir::TensorType{tensor.dtype, tensor.sizes, work.device};
  };
  const auto layout_of = [](const runtime::TensorRef& tensor) {
    return ir::BoundaryLayout{ir::DenseOrder(tensor.sizes, tensor.strides)
                                  .value_or(ir::DimRange(0, std::ssize(tensor.sizes))),
                              tensor.strides};
  };
  Trace trace;
  Trace::Op op{work.op, work.attrs};
  for (const runtime::TensorRef& operand : llvm::drop_end(work.tensors, work.result_count)) {
    op.operands.push_back(trace.AddInput(type_of(operand), layout_of(operand)));
  }
  const auto results = std::span(work.tensors).last(work.result_count);
  ir::Types types;
  for (const runtime::TensorRef& result : results) types.push_back(type_of(result));
  const ValueIds values = trace.AddOp(op, types);
  for (size_t i = 0; i < results.size(); ++i)
    trace.outputs.push_back({values[i], layout_of(results[i])});
  return *CompileWith(trace, /*small_tensors=*/false, /*use_libraries=*/false).code.plan;
}

}  // namespace

codegen::CompiledGraph GenerateCode(mlir::func::FuncOp graph) {
  return codegen::Generate(graph, CompileFallback);
}

Graph Compile(const Trace& trace, bool small_tensors) {
  return CompileWith(trace, small_tensors, /*use_libraries=*/true);
}

std::vector<std::string> EmitPtx(const Graph& graph, std::string_view architecture) {
  Require(architecture.starts_with("sm_"), ErrorKind::kValue,
          "a GPU architecture is named like 'sm_90', but got '", architecture, "'");
  std::vector<std::string> modules;
  for (const auto& image : codegen::CompileKernels(graph.code.kernels, architecture)) {
    modules.push_back(image->code);
  }
  return modules;
}

}  // namespace lamina::frontend
