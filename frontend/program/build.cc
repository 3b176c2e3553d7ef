// Compiles a program's IR to plans and kernels.
#include <set>

#include "codegen/kernel_compiler.h"
#include "codegen/listing.h"
#include "codegen/plan/target.h"
#include "frontend/graph/compile_steps.h"
#include "frontend/program/interface.h"
#include "frontend/program/module.h"
#include "runtime/backend.h"

namespace lamina::frontend {
namespace {

ProgramModule& Fused(ProgramModule& module, Device device) {
  module.MoveTo(device);
  module.Lower(Stage::kFused);
  return module;
}

runtime::Code BuildCode(ProgramModule& module, const std::vector<runtime::Weight>& weights) {
  runtime::Code code;
  for (const mlir::func::FuncOp function : module.functions()) {
    runtime::Variant& variant = code.emplace_back(ReadInterface(function, weights));
    variant.plan = GenerateCode(function).plan;
  }
  Require(code.size() == 1 || !code.front().region.ranges.empty(), ErrorKind::kValue,
          "a program is one function, or one for each range of its dynamic sizes, but the IR has ",
          code.size());
  return code;
}

struct NamedKernels {
  std::vector<codegen::Kernel> kernels;
  std::vector<std::string> names;  // Distinct.
  std::vector<std::string> codes;
};

// Those of all variants, each once, and named after the first step that runs it.
NamedKernels CollectKernels(const ProgramSource& source, const std::string& target) {
  const codegen::TargetScope scope(target);
  ProgramModule module(source.ir);
  NamedKernels found;
  std::set<std::string> seen;
  for (const mlir::func::FuncOp function : Fused(module, DeviceOfTarget(target)).functions()) {
    codegen::CompiledGraph graph = GenerateCode(function);
    std::map<std::string_view, std::string_view> step_names;
    for (const runtime::Step& step : graph.plan->steps) {
      if (const auto* work = std::get_if<runtime::KernelStep>(&step.work))
        step_names.try_emplace(work->image->code, step.name);
    }
    for (codegen::Kernel& kernel : graph.kernels) kernel.small_buffers &= target != "cpu";
    const auto images = codegen::CompileKernels(graph.kernels, target);
    for (const auto& [kernel, image] : llvm::zip(graph.kernels, images)) {
      if (!seen.insert(image->code).second) continue;
      const std::string_view name = step_names.try_emplace(image->code, "kernel").first->second;
      found.names.push_back(Str(name, "_", found.kernels.size()));
      found.kernels.push_back(kernel);
      found.codes.push_back(image->code);
    }
  }
  return found;
}

// LAMINA_CPU can make this machine count as a lesser one.
bool SuitsTarget(const runtime::ProgramFile& file) {
  const char* named = std::getenv("LAMINA_CPU");
  if (named == nullptr || *named == '\0') return true;
  const std::vector<std::string> allowed = codegen::TargetFeatures();
  return llvm::all_of(file.features,
                      [&](const auto& it) { return llvm::is_contained(allowed, it); });
}

}  // namespace

std::string PrintLlvm(const ProgramSource& source, const std::string& target) {
  const NamedKernels found = CollectKernels(source, target);
  return codegen::ListLlvm(found.kernels, found.names, target);
}

std::vector<std::pair<std::string, std::string>> PrintPtx(const ProgramSource& source,
                                                          const std::string& target) {
  Require(target != "cpu", ErrorKind::kValue, "PTX is for a GPU target, such as sm_90");
  const NamedKernels found = CollectKernels(source, target);
  std::vector<std::pair<std::string, std::string>> modules;
  for (const auto& [name, code] : llvm::zip(found.names, found.codes))
    modules.emplace_back(name, code);
  return modules;
}

runtime::ProgramFile BuildProgramFile(const ProgramSource& source, const std::string& target) {
  for (const auto& [name, array] : source.weights) {
    Require(array.memory != nullptr || array.bytes() == 0, ErrorKind::kValue, "the weight '", name,
            "' has no value");
  }
  runtime::ProgramFile file{.target = target, .weights = source.weights};
  if (target == "cpu") file.features = codegen::TargetFeatures();
  const codegen::TargetScope scope(target);
  ProgramModule module(source.ir);
  file.ir = module.Print();  // The source may be of an earlier release.
  const runtime::Code code = BuildCode(Fused(module, DeviceOfTarget(target)), source.weights);
  try {
    file.code = runtime::EncodeCode(code);
    file.code_stamp = runtime::CodeStamp();
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::kNotImplemented) throw;
    file.code = error.what();
  }
  return file;
}

runtime::Program LoadProgram(const std::string& path, std::optional<Device> device) {
  runtime::ProgramFile file = runtime::ReadProgramFile(path);
  const Device where = device.value_or(runtime::DefaultDevice(file));
  runtime::GetBackend(where);  // Raises if there is no such device.
  if (runtime::WhyCodeIsUnusable(file, where).empty() && SuitsTarget(file)) {
    return runtime::Program::FromFile(std::move(file), where, path);
  }
  ProgramModule module(file.ir, Str("the IR in '", path, "'"));
  runtime::Code code = BuildCode(Fused(module, where), file.weights);
  return {std::move(code), std::move(file.weights), where};
}

}  // namespace lamina::frontend
