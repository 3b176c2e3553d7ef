// What one compiled call has done to tensors, in a form that can be done again without its Python.
//
// A replay plan names storages and tensors by position: first those of the call's `Outside`, then
// those that it makes. The storages of its `constants` come last.
#pragma once

#include <functional>
#include <span>

#include "frontend/replay/precondition.h"
#include "runtime/executable.h"

namespace lamina::frontend {

struct ReplayPlan {
  static constexpr int kNone = -1;

  struct Place {
    int storage = 0;
    int64_t offset = 0;  // In bytes.
  };
  struct Run {
    std::shared_ptr<const runtime::Executable> executable;
    std::vector<Place> buffers;
    std::vector<uint64_t> numbers;
    std::vector<std::pair<size_t, int>> varying;  // A number, and the variable that it follows.
  };
  // A number of the host's that reaches the graph and nothing else: a float as it is, such as a
  // learning rate, or an integer plus a constant, such as the position of a random generator.
  struct Variable {
    Number value;
    int leader = kNone;  // The variable that it must move with, maybe itself. Else it is fixed.
  };
  struct NewStorage {
    int64_t bytes = 0;
    Device device;
    bool follows_data = false;
  };
  // What a storage's counts grow by.
  struct Writes {
    int storage = 0;
    int64_t version = 0;
    int64_t write_count = 0;
  };
  struct NewTensor {
    int storage = 0;
    DType dtype = DType::kFloat32;
    Geometry geometry;
    int base = kNone;
    bool wants_grad = false;
    bool hides_writes = false;
    bool is_frozen_view = false;
  };
  struct Gradient {
    int owner = 0;
    int grad = kNone;
  };

  // Whether the variables may take these values.
  bool Takes(std::span<const Number> values) const;
  // Learns what follows the variables, from the replay plan of a call that differed only in them.
  // Returns false if they do not explain the difference.
  bool LearnVariables(const ReplayPlan& earlier);

  // Gives the call's results. If a check fails, nothing has happened that tracing the call could
  // notice, and it is up to that to raise the error. An interrupt in a loop leaves the tensors as
  // they were before that loop.
  std::optional<Tensors> Replay(Outside outside, std::span<const Number> values) const;

  Precondition precondition;
  std::vector<Variable> variables;
  std::vector<Run> runs;           // The checks that the graph leaves out, and then the graph.
  std::vector<Gradient> dropped;   // Old gradients, whose memory is freed before the graph runs.
  std::vector<Gradient> assigned;  // After it has run.
  std::vector<NewStorage> new_storages;
  std::vector<std::shared_ptr<Storage>> constants;
  std::vector<Writes> writes;
  std::vector<int> reinterpreted;  // Storages that tensors of several dtypes may see afterwards.
  std::vector<NewTensor> new_tensors;
  std::vector<int> results;
  bool uses_gpu = false;
  bool has_loop = false;
  bool is_brief = false;
  bool writes_early = false;  // The graph may have written to `Outside` when it stops.
};

}  // namespace lamina::frontend
