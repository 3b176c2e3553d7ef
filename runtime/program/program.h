// A compiled program, ready to run. Needs neither Python nor the compiler; see examples/cpp.
#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "runtime/program/array.h"
#include "runtime/program/code.h"
#include "runtime/program/program_file.h"

namespace lamina::runtime {

// A place in the stream of random numbers that `lamina.manual_seed(seed)` starts.
struct RandomState {
  int64_t seed = 0;
  int64_t offset = 0;
};

// Gives the place from which a run may use `draws` offsets.
using RandomSource = std::function<RandomState(int64_t draws)>;

// Every failure is a `lamina::Error`.
class Program {
 public:
  // Throws if the file is damaged, or if its kernels do not suit this release and machine.
  static Program Load(const std::string& path);
  // `path` is for messages. The file's code must be usable on `device`.
  static Program FromFile(ProgramFile file, Device device, const std::string& path);
  Program(Code code, std::vector<Weight> weights, Device device);
  Program(Program&&) noexcept;
  ~Program();

  Device device() const { return device_; }
  const Code& code() const { return code_; }
  const Signature& signature() const { return code_.front().signature; }
  // On `device()`. What is written to them changes later runs, which therefore pack them afresh.
  const std::vector<Weight>& weights() const;

  struct Result {
    std::vector<Array> outputs;
    const Signature* signature = nullptr;  // That of the variant which ran.
  };

  // Takes one array on `device()` for each of `signature().inputs`. Several threads may run a
  // program at once, unless it writes to its weights. Without `random`, the runs of a program draw
  // from one stream of seed 0. On a GPU, the work may still be queued on return.
  Result Run(std::span<const Array> inputs, const RandomSource& random = nullptr) const;

 private:
  struct State;

  Code code_;
  std::vector<Weight> weights_;
  Device device_;
  std::unique_ptr<State> state_;
};

}  // namespace lamina::runtime
