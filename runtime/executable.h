// Runs a plan. Needs neither Python nor the compiler.
#pragma once

#include <cstdint>
#include <exception>
#include <functional>
#include <memory>
#include <optional>
#include <span>

#include "runtime/plan.h"
#include "runtime/prepared_weights.h"

namespace lamina::runtime {

// Where a run has stopped, and why.
struct Stop {
  int safepoints = 0;  // How many of the plan's it has passed.
  std::exception_ptr error;
};

// Called between the iterations of a loop, with the number of safepoints passed.
using Pause = std::function<void(int safepoints)>;

// One for each of `Executable::weights`, or none at all. Each is null unless the memory of that
// buffer has not changed since the object was made, and the run does not write to it.
using Prepared = std::span<const std::shared_ptr<PreparedWeights>>;

// A plan with a value for each of its symbols: temporaries are laid out, kernels loaded, launch
// sizes evaluated and library calls prepared, all once. A change of the libraries' settings, such
// as TF32, makes the next run do that again. On a GPU, runs that repeat become CUDA graphs
// (graph_launcher.h).
class Executable {
 public:
  Executable(std::shared_ptr<const Plan> plan, std::span<const int64_t> symbols);
  ~Executable();

  // Enqueues the steps on the current stream of each device. `externals` holds the address of each
  // external buffer, and `numbers` the bits of each run-time number. Several threads may run one
  // executable at once.
  //
  // A failed check throws the step's `CheckMessage`: on the CPU before the next step starts, and on
  // a GPU from the stream's next `Synchronize`. Loops poll the interrupt check.
  void Run(std::span<void* const> externals, std::span<const uint64_t> numbers,
           Prepared prepared = {}) const;

  // As `Run`, but returns what a step throws. It throws only while nothing has happened: if memory
  // runs out, or from the interrupt check, which it polls until the plan's first effect. Loops call
  // `pause` in place of that check, about every 20 ms, and stop if it throws.
  std::optional<Stop> TryRun(std::span<void* const> externals, std::span<const uint64_t> numbers,
                             const Pause& pause, Prepared prepared = {}) const;

  // The external buffers that a library call would rather read in a form of its own.
  std::span<const int> weights() const;

  // The memory that one run takes for temporaries, scratch and workspaces.
  int64_t arena_bytes() const;

 private:
  class Binding;
  std::unique_ptr<const Binding> binding_;
};

}  // namespace lamina::runtime
