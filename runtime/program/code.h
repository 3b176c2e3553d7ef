// The part of a program that runs: plans, and how they meet the caller's tensors and the weights.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "runtime/plan.h"
#include "runtime/program/region.h"
#include "runtime/program/signature.h"

namespace lamina::runtime {

// The memory of one of a run's tensors.
struct Place {
  enum class Kind : uint8_t { kInput, kWeight, kNew };
  Kind kind = Kind::kInput;
  int index = 0;  // Among the inputs, the weights or the outputs.
  Size byte_offset = 0;
};

// A number that each run supplies.
enum class RunNumber : uint8_t { kRandomSeed, kRandomOffset };

// The program for some values of its dynamic sizes. Sizes of 1 change what ops mean, so a batch of
// one has a variant of its own.
struct Variant {
  Signature signature;
  Region region;
  std::shared_ptr<const Plan> plan;
  std::vector<Place> externals;    // For each external buffer of the plan.
  std::vector<RunNumber> numbers;  // For each of its numbers.
  std::vector<Place> outputs;      // New memory, or an input that is passed on.
  std::vector<int> written_inputs;
  int64_t draws = 0;  // How many offsets of the random stream a run uses.
};

// From the most general variant to the most special. The last one that covers a run does it.
using Code = std::vector<Variant>;

// Names the encoding below. It differs between releases, which keep only the IR readable.
std::string_view CodeStamp();

// Compiles the fallback of each library call, to store it too. Throws kNotImplemented for a step
// that the runtime cannot do without the rest of lamina.
std::string EncodeCode(const Code& code);
// Throws on malformed bytes. It cannot tell whether kernels stay within their buffers.
Code DecodeCode(std::string_view bytes);

}  // namespace lamina::runtime
