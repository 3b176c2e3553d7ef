// A plan with everything decided that does not change from run to run. `Bind` makes one, and
// `Executable::Run` only fills in addresses and numbers and enqueues its commands.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "runtime/backend.h"
#include "runtime/plan.h"

namespace lamina::runtime {

// One 64-bit argument: something that a run supplies, plus a constant.
struct Word {
  enum class Base : uint8_t {
    kZero,
    kExternal,   // The address of external buffer `index`.
    kNumber,     // Run-time number `index`.
    kArena,      // The address of the arena on `BoundPlan::devices[index]`.
    kStatus,     // The address of the status on `BoundPlan::devices[index]`.
    kTemporary,  // Only while binding, until temporary `index` has its place in an arena.
  };
  Base base = Base::kZero;
  int32_t index = 0;
  int64_t offset = 0;
};

// Its words are those of `KernelImage`.
struct KernelCommand {
  std::shared_ptr<const LoadedKernel> kernel;
  SmallVector<BoundLaunch, 1> launches;
  bool synchronize = false;  // To raise a failed check before the next command.
};

// Its words are the tensors, the workspace, and those of its epilogue.
struct LibraryCommand {
  std::shared_ptr<const LibraryPlan> plan;
  int tensor_count = 0;
  std::optional<int> weight;  // Into `BoundPlan::weights`.
  // Its first launch goes along with the call, and any others come after.
  std::optional<KernelCommand> epilogue;
  int64_t rows = 0;  // Of the result, as an epilogue sees it.
  int64_t columns = 0;
};

// Its words are the destination and then the source.
struct CopyCommand {
  Device to;
  Device from;
  int64_t bytes = 0;
};

// Its words are the tensors, all in host memory.
struct HostCommand {
  std::function<void(std::span<const HostTensor>)> function;
  std::vector<TensorLayout> layouts;
};

// Its words are the input, the output and, if there is one, the step of training.
struct StartCommand {
  std::shared_ptr<const Collective> call;
  int64_t output_count = 0;
  int slot = 0;
};

// Waits for the `StartCommand` with the same slot. Its words keep that one's buffers alive.
struct FinishCommand {
  int slot = 0;
};

// Its words are the sources and then the targets.
struct GroupCommand {
  std::vector<int> gpus;  // Of each word.
  size_t source_count = 0;
  DType dtype = DType::kFloat32;
  int64_t count = 0;
};

// Its word, if it has one, is the address of a bool in host memory that cancels the jump.
struct JumpCommand {
  int target = 0;
  int extra_kernels = 0;  // How taking it changes the count of kernels in a run.
};

struct Command {
  using Work = std::variant<KernelCommand, LibraryCommand, CopyCommand, HostCommand, StartCommand,
                            FinishCommand, GroupCommand, JumpCommand>;
  int device = 0;  // Into `BoundPlan::devices`.
  int first_word = 0;
  int word_count = 0;
  Work work;
  // For profiles: those of its step, and the temporaries that it is the first to name.
  std::string name;
  std::string location;
  int64_t new_bytes = 0;
  std::vector<int> written;  // Which of its words a kernel or a library call writes to.
  int stretch = -1;          // The one that it starts, in `BoundPlan::stretches`.
};

// Commands that do not depend on each other, and share one launch on the CPU's threads.
struct Wave {
  // Some units of a kernel's only launch, or some parts of a library call.
  struct Share {
    int command = 0;
    int64_t begin = 0;
    int64_t end = 0;
  };
  std::vector<std::vector<Share>> lanes;  // One for each thread, or none.
  std::vector<int> alone;                 // These follow, one after another.
};

// Consecutive commands that can be run as waves instead; see waves.h.
struct Stretch {
  int begin = 0;
  int end = 0;
  std::vector<Wave> waves;
};

struct BoundDevice {
  Device device;
  Backend* backend = nullptr;
  int64_t arena_bytes = 0;
};

struct BoundPlan {
  std::vector<BoundDevice> devices;
  std::vector<Command> commands;
  std::vector<Stretch> stretches;
  std::vector<Word> words;
  std::vector<int> weights;  // As in `Executable`.
  int external_count = 0;
  int number_count = 0;
  int kernel_count = 0;  // Kernel and library commands.
  // As in `Plan`, but counted in commands.
  std::vector<int> safepoints;
  int first_effect = 0;
};

// Steps with nothing to do are dropped, a refused library call is replaced by the commands of its
// fallback, and a host step is surrounded by the copies that stage its GPU tensors.
BoundPlan Bind(const Plan& plan, std::span<const int64_t> symbols);

}  // namespace lamina::runtime
