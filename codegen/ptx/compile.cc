#include "codegen/ptx/compile.h"

#include <algorithm>
#include <mutex>

#include "codegen/kernel/elementary.h"
#include "codegen/llvm/machine_code.h"
#include "codegen/ptx/libdevice.h"
#include "codegen/ptx/loop.h"
#include "codegen/ptx/reduction.h"
#include "codegen/ptx/scan.h"
#include "codegen/ptx/sort.h"
#include "codegen/ptx/transpose.h"
#include "llvm-c/Target.h"
#include "runtime/base/error.h"

namespace lamina::codegen {
namespace {

// Unlike the CPU's, this machine is cheap to make, and hoards memory for every kernel it sees.
std::unique_ptr<llvm::TargetMachine> NewMachine(GpuArchitecture architecture) {
  static std::once_flag registered;
  std::call_once(registered, [] {
    LLVMInitializeNVPTXTargetInfo();
    LLVMInitializeNVPTXTarget();
    LLVMInitializeNVPTXTargetMC();
    LLVMInitializeNVPTXAsmPrinter();
  });
  return CreateMachine("nvptx64-nvidia-cuda", Str("sm_", architecture.sm),
                       Str("+ptx", architecture.isa));
}

// Whether there are surely fewer than 2^31 points on these axes.
bool HasFewPoints(const Kernel& kernel, const Phases& phases, const AxisList& axes) {
  const Size volume = Volume(kernel, axes);
  if (volume.is_static()) return volume.value() <= INT32_MAX;
  if (!kernel.small_buffers) return false;
  // Some access must take each of them to an element of its own.
  const auto separates = [&](const MemoryUse& use) {
    const Affine& element = kernel.accesses[use.access].element;
    if (use.offset != ir::kNoNode || (ToSet(axes) & ~UsedAxes(element)) != 0) return false;
    return (use.is_store && !IsScatter(kernel)) ||
           (axes.size() == 1 && element.strides[axes[0]].is_static());
  };
  const auto has_one = [&](const Work& work) {
    return std::ranges::any_of(MemoryUses(kernel, work), separates);
  };
  return has_one(phases.epilogue) || std::ranges::any_of(phases.passes, has_one);
}

IndexBits ChooseIndexBits(const Kernel& kernel, const Phases& phases) {
  // Its scratch memory may be large even if its buffers are not.
  if (IsSort(kernel)) return {};
  const bool few = HasFewPoints(kernel, phases, ParallelAxes(kernel)) &&
                   HasFewPoints(kernel, phases, SequentialAxes(kernel));
  return {.position = few ? 32 : 64, .offset = kernel.small_buffers ? 32 : 64};
}

void AddReduction(KernelModule& module, const Kernel& kernel, const Phases& phases) {
  const Teams teams = ChooseTeams(kernel, ChooseVectorAccess(kernel, phases, false));
  const Size pieces = CanSplit(phases) ? ChoosePieces(kernel, teams) : 1;
  if (pieces == 1) {
    return module.AddEntry("reduce",
                           [&] { return EmitReduction(module, kernel, phases, teams, nullptr); });
  }
  const SplitReduction split = Split(kernel, pieces);
  module.SetScratchBytes(split.scratch_bytes);
  module.AddEntry("reduce_pieces", [&] {
    return EmitReduction(module, split.partial, split.phases, teams, &split);
  });
  module.AddEntry("combine_pieces", [&] {
    runtime::Launch launch = EmitReduction(module, split.combine, PlanPhases(split.combine),
                                           ChooseCombiningTeams(split.combine), nullptr);
    launch.grid[0] *= split.combines;
    return launch;
  });
}

void AddEntries(KernelModule& module, const Kernel& kernel, const Phases& phases) {
  if (IsScan(kernel)) return AddGpuScan(module, kernel, phases);
  if (IsSort(kernel)) return AddGpuSort(module, kernel, phases);
  if (!phases.passes.empty()) return AddReduction(module, kernel, phases);
  if (const std::optional<Transpose> transpose = FindTranspose(kernel, phases)) {
    return module.AddEntry("transpose",
                           [&] { return EmitTranspose(module, kernel, phases, *transpose); });
  }
  module.AddEntry("loop", [&] { return EmitLoop(module, kernel, phases); });
}

}  // namespace

runtime::KernelImage CompileForGpu(const Kernel& kernel, GpuArchitecture architecture,
                                   std::string* listing) {
  Require(!HasColumnSums(kernel), ErrorKind::kInternal, "a GPU has no schedule for\n", kernel);
  Kernel expanded = ExpandElementaryFunctions(kernel);
  if (IsScatter(expanded)) {
    // A GPU applies colliding writes in any order.
    for (Axis& axis : expanded.axes) axis.sequential = false;
  }
  const Phases phases = PlanPhases(expanded);
  const std::unique_ptr<llvm::TargetMachine> machine = NewMachine(architecture);
  const TargetTraits target{
      .gpu = true, .converts_f16 = true, .converts_bf16 = architecture.sm >= 80};
  KernelModule module(expanded, *machine, target, ChooseIndexBits(expanded, phases));
  AddEntries(module, expanded, phases);

  runtime::KernelImage image = module.Finish();
  LinkLibdevice(module.module());
  image.code = EmitCode(module.module(), *machine, llvm::CodeGenFileType::AssemblyFile, listing);
  return image;
}

}  // namespace lamina::codegen
