// One call of the user's function, recorded but not run. Its dynamic sizes are symbols.
#pragma once

#include "frontend/capture/host_reads.h"
#include "frontend/capture/recording.h"
#include "frontend/program/decisions.h"
#include "runtime/program/program.h"

namespace lamina::frontend {

// A storage as a vector of one dtype.
struct TracedWeight {
  std::shared_ptr<Storage> storage;
  DType dtype = DType::kFloat32;

  auto operator<=>(const TracedWeight&) const = default;
};

struct TracedCall {
  // What an input of the trace is, or what an output overwrites.
  struct Source {
    enum class Kind : uint8_t { kInput, kWeight, kNumber };
    Kind kind = Kind::kInput;
    int index = 0;       // Among the caller's tensors, or in `weights`.
    int64_t offset = 0;  // In elements of the weight.
    Number number;
  };
  // What Python did to make the call's result, and to the containers among its arguments.
  struct Step {
    enum class Kind : uint8_t { kArgument, kTensor, kConstant, kBuild, kGetItem, kSetItem };
    Kind kind = Kind::kArgument;
    int index = 0;  // Of the argument, or of the trace's output.
    // The constant; the kind and keys of what is built; or the key of a subscript.
    runtime::Structure value;
    std::vector<int> operands;  // Earlier steps.
    bool operator==(const Step&) const = default;
  };

  Trace trace;
  std::vector<Source> sources;  // For each input of the trace.
  std::vector<Source> written;  // For the last outputs of the trace.
  // All memory that the call reads and has not computed: parameters, buffers and constants.
  std::vector<TracedWeight> weights;

  std::vector<runtime::Signature::Argument> arguments;
  std::vector<Step> steps;
  std::vector<int> results;  // Steps: the result, and then what each of `updated` has become.
  Dims updated;              // Arguments.

  runtime::RandomState random;
  int64_t draws = 0;
  std::vector<HostRead> host_reads;

  // For each value of the trace, whether it may depend on the caller's tensors.
  std::vector<bool> NeedsArguments() const;
};

// Describes a call from inside it. Each method that returns an int adds a step.
class Tracer {
 public:
  // Records `body`, which must call `Finish`. With `fills_caches`, the tensors that it leaves
  // behind get their values, unless they depend on its inputs or their sizes.
  static TracedCall Trace(const std::function<void(const std::shared_ptr<Tracer>&)>& body,
                          DecisionLog& log, bool fills_caches);

  const Shape& symbols() const { return symbols_; }
  // The next tensor of the arguments. Its value cannot be read.
  Tensor Input(DType dtype, const Shape& given);
  int Argument(std::string name, runtime::Structure structure);
  // Its value from now on is of no account, so this comes at the end of the call.
  int Output(const Tensor& given);
  int Add(TracedCall::Step step);
  void Finish(std::vector<int> results, Dims updated, runtime::RandomState random, int64_t draws);

 private:
  struct Leaf {
    ValueId value = 0;
    Tensor tensor;
  };

  Recording& recording() const;
  void RequireSteps(const std::vector<int>& steps) const;

  Shape symbols_;
  Recording* recording_ = nullptr;
  TracedCall call_;
  std::vector<Leaf> leaves_;
  std::vector<frontend::Trace::Output> outputs_;
};

// The first line that has `value` as an operand or a result, if there is one.
const SourceLine* FirstLineWith(const Trace& trace, ValueId value);

// The storage's elements in host memory, which is its own if it is there.
runtime::Array OnHost(const TracedWeight& weight);

}  // namespace lamina::frontend
