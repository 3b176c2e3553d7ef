#include "codegen/cpu/compile.h"

#include <mutex>

#include "codegen/cpu/emitter.h"
#include "codegen/cpu/sort.h"
#include "codegen/kernel/column_sums.h"
#include "codegen/kernel/elementary.h"
#include "codegen/llvm/machine_code.h"
#include "llvm-c/Target.h"

namespace lamina::codegen {
namespace {

// Setting a machine up takes as long as compiling a small kernel, so each thread keeps one.
llvm::TargetMachine& MachineFor(const Processor& processor) {
  static std::once_flag registered;
  std::call_once(registered, [] {
    LLVMInitializeX86TargetInfo();
    LLVMInitializeX86Target();
    LLVMInitializeX86TargetMC();
    LLVMInitializeX86AsmPrinter();
  });
  thread_local std::unique_ptr<llvm::TargetMachine> machine;
  if (!machine || machine->getTargetCPU() != processor.name ||
      machine->getTargetFeatureString() != processor.features) {
    machine = CreateMachine("x86_64-unknown-linux-gnu", processor.name, processor.features);
  }
  return *machine;
}

void AddWholeKernel(KernelModule& module, const Kernel& kernel, const Phases& phases,
                    int vector_axis, const Processor& processor) {
  const CpuSchedule schedule = ChooseSchedule(kernel, phases, vector_axis, processor);
  module.AddEntry("kernel",
                  [&] { return EmitCpuEntry(module, kernel, phases, schedule, nullptr); });
}

// `runs` is 0 or 1.
void AddCombining(KernelModule& module, const Kernel& kernel, Size runs,
                  const Processor& processor) {
  module.AddEntry("combine", [&] {
    const Phases phases = PlanPhases(kernel);
    const CpuSchedule schedule = ChooseCombiningSchedule(kernel, processor);
    runtime::Launch launch = EmitCpuEntry(module, kernel, phases, schedule, nullptr);
    launch.grid[0] *= runs;
    return launch;
  });
}

void AddSplitKernel(KernelModule& module, const SplitReduction& split, int vector_axis,
                    const Processor& processor) {
  module.SetScratchBytes(split.scratch_bytes);
  module.AddEntry("partial", [&] {
    // The piece axis comes before the others.
    const CpuSchedule schedule =
        ChooseSchedule(split.partial, split.phases, vector_axis + 1, processor);
    runtime::Launch launch = EmitCpuEntry(module, split.partial, split.phases, schedule, &split);
    if (!split.partial.axes[vector_axis + 1].sequential)
      launch.pieces = split.partial.axes[kPieceAxis].extent;
    return launch;
  });
  AddCombining(module, split.combine, split.combines, processor);
}

void AddColumnSums(KernelModule& module, const Kernel& kernel, const Processor& processor) {
  const auto [partial, combine, scratch_bytes] = SplitRows(kernel, ChoosePiecesOfRows(kernel));
  module.SetScratchBytes(scratch_bytes);
  // With the lanes along a row, no two of them add to the same sum.
  AddWholeKernel(module, partial, PlanPhases(partial), SequentialAxes(partial).front(), processor);
  AddCombining(module, combine, 1, processor);
}

void AddEntries(KernelModule& module, const Kernel& kernel, const Processor& processor) {
  const Phases phases = PlanPhases(kernel);
  if (IsSort(kernel)) return AddCpuSort(module, kernel, phases);
  if (HasColumnSums(kernel)) return AddColumnSums(module, kernel, processor);
  const int vector_axis = ChooseVectorAxis(kernel, phases, processor);
  const Size pieces = ChoosePieces(kernel, phases, vector_axis);
  if (pieces == 1) return AddWholeKernel(module, kernel, phases, vector_axis, processor);
  AddSplitKernel(module, Split(kernel, pieces), vector_axis, processor);
}

}  // namespace

runtime::KernelImage CompileForCpu(const Kernel& kernel, const Processor& processor,
                                   std::string* listing) {
  const Kernel expanded = ExpandElementaryFunctions(kernel);
  llvm::TargetMachine& machine = MachineFor(processor);
  KernelModule module(expanded, machine, {.converts_f16 = processor.converts_f16});
  AddEntries(module, expanded, processor);

  runtime::KernelImage image = module.Finish();
  image.code = EmitCode(module.module(), machine, llvm::CodeGenFileType::ObjectFile, listing);
  return image;
}

}  // namespace lamina::codegen
