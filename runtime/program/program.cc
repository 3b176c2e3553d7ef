#include "runtime/program/program.h"

#include <algorithm>
#include <atomic>
#include <deque>
#include <mutex>

#include "runtime/base/fork_safe_mutex.h"
#include "runtime/executable.h"
#include "runtime/program/matching.h"
#include "runtime/program/well_formed.h"

namespace lamina::runtime {
namespace {

constexpr size_t kMostBindings = 32;

// Whether the parts of a variant refer only to one another.
bool IsConsistent(const Variant& variant, const Signature& general, size_t weight_count) {
  const Signature& signature = variant.signature;
  const auto is_input = [&](int index) { return index < std::ssize(signature.inputs); };
  const auto exists = [&](const Place& place) {
    if (place.kind == Place::Kind::kInput) return is_input(place.index);
    return static_cast<size_t>(place.index) <
           (place.kind == Place::Kind::kWeight ? weight_count : signature.outputs.size());
  };
  return std::ranges::all_of(signature.updates,
                             [&](const Signature::Update& update) {
                               return update.argument < std::ssize(signature.arguments);
                             }) &&
         signature.InputNames().size() == signature.inputs.size() &&
         signature.OutputNames().size() == signature.outputs.size() &&
         signature.inputs.size() == general.inputs.size() &&
         signature.size_names == general.size_names &&
         variant.region.ranges.size() == signature.size_names.size() &&
         variant.outputs.size() == signature.outputs.size() &&
         std::ssize(variant.externals) == variant.plan->external_count &&
         IsWellFormed(*variant.plan, variant.numbers.size()) &&
         std::ranges::all_of(variant.externals, exists) &&
         std::ranges::all_of(variant.outputs, exists) &&
         std::ranges::all_of(variant.written_inputs, is_input);
}

}  // namespace

struct Program::State {
  std::shared_ptr<const Executable> Find(const Dims& symbols) {
    const std::scoped_lock lock(mutex);
    for (const auto& [key, executable] : bindings) {
      if (key == symbols) return executable;
    }
    return nullptr;
  }

  std::shared_ptr<const Executable> Bind(const Variant& variant, const Dims& symbols) {
    if (std::shared_ptr<const Executable> known = Find(symbols)) return known;
    // Neither binding nor freeing a binding may happen under the lock.
    auto executable = std::make_shared<const Executable>(variant.plan, symbols);
    std::shared_ptr<const Executable> oldest;
    const std::scoped_lock lock(mutex);
    if (bindings.size() == kMostBindings) {
      oldest = std::move(bindings.front().second);
      bindings.pop_front();
    }
    return bindings.emplace_back(symbols, std::move(executable)).second;
  }

  ForkSafeMutex mutex;
  std::deque<std::pair<Dims, std::shared_ptr<const Executable>>> bindings;
  std::atomic<int64_t> next_offset = 0;
  // For each weight that only the program can reach, and that it never writes.
  std::vector<std::shared_ptr<PreparedWeights>> prepared;
  std::atomic<bool> has_shown_weights = false;
};

Program Program::Load(const std::string& path) {
  ProgramFile file = ReadProgramFile(path);
  const Device device = DefaultDevice(file);
  const std::string problem = WhyCodeIsUnusable(file, device);
  Require(problem.empty(), ErrorKind::kRuntime, "the runtime cannot run '", path, "', because ",
          problem, ". ",
          file.code_stamp.empty()
              ? "Use lamina.load_program or `lamina exec`"
              : "`lamina compile FILE --emit program -o NEW` rebuilds it for this machine");
  return FromFile(std::move(file), device, path);
}

Program Program::FromFile(ProgramFile file, Device device, const std::string& path) {
  try {
    return {DecodeCode(file.code), std::move(file.weights), device};
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::kOutOfMemory) throw;
    Fail(ErrorKind::kRuntime, "cannot load '", path, "': ", error.what());
  }
}

Program::Program(Code code, std::vector<Weight> weights, Device device)
    : code_(std::move(code)),
      weights_(std::move(weights)),
      device_(device),
      state_(std::make_unique<State>()) {
  const auto is_consistent = [&](const Variant& variant) {
    return IsConsistent(variant, signature(), weights_.size());
  };
  Require(!code_.empty() && std::ranges::all_of(code_, is_consistent), ErrorKind::kRuntime,
          "the parts of its code do not fit together");
  for (Weight& weight : weights_) {
    weight.array = weight.array.To(device);
    state_->prepared.push_back(
        weight.array.memory.use_count() == 1 ? std::make_shared<PreparedWeights>() : nullptr);
  }
  for (const Variant& variant : code_) {
    for (size_t i = 0; i < variant.externals.size(); ++i) {
      if (variant.externals[i].kind == Place::Kind::kWeight && variant.plan->buffers[i].overwrites)
        state_->prepared[variant.externals[i].index] = nullptr;
    }
  }
}

const std::vector<Weight>& Program::weights() const {
  state_->has_shown_weights = true;
  return weights_;
}

Program::Program(Program&&) noexcept = default;
Program::~Program() = default;

Program::Result Program::Run(std::span<const Array> inputs, const RandomSource& random) const {
  const Match match = MatchInputs(code_, inputs, device_);
  const Variant& variant = code_[match.variant];
  const std::shared_ptr<const Executable> executable = state_->Bind(variant, match.symbols);

  Result result{.signature = &variant.signature};
  for (size_t i = 0; i < variant.outputs.size(); ++i) {
    const ArrayType& type = variant.signature.outputs[i];
    result.outputs.push_back(
        variant.outputs[i].kind == Place::Kind::kInput
            ? inputs[variant.outputs[i].index]
            : Array::Allocate(type.dtype, Evaluate(type.sizes, match.symbols), device_));
  }
  std::vector<void*> externals;
  for (const auto& [kind, index, byte_offset] : variant.externals) {
    const Array& array = kind == Place::Kind::kInput    ? inputs[index]
                         : kind == Place::Kind::kWeight ? weights_[index].array
                                                        : result.outputs[index];
    externals.push_back(array.data() + byte_offset.Evaluate(match.symbols));
  }
  const RandomState draw =
      random ? random(variant.draws) : RandomState{0, state_->next_offset.fetch_add(variant.draws)};
  std::vector<uint64_t> numbers;
  numbers.reserve(variant.numbers.size());
  for (const RunNumber number : variant.numbers) {
    numbers.push_back(number == RunNumber::kRandomSeed ? draw.seed : draw.offset);
  }
  std::vector<std::shared_ptr<PreparedWeights>> prepared;
  for (const int external : executable->weights()) {
    const Place& place = variant.externals[external];
    const bool is_constant = place.kind == Place::Kind::kWeight && !state_->has_shown_weights;
    prepared.push_back(is_constant ? state_->prepared[place.index] : nullptr);
  }
  executable->Run(externals, numbers, prepared);
  return result;
}

}  // namespace lamina::runtime
