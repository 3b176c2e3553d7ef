// A program before it is compiled: its IR as text, and its weights. Everything that the command
// line emits is made from this, so that printed IR and the original cannot differ in meaning.
#pragma once

#include <map>

#include "frontend/program/traced_call.h"

namespace lamina::frontend {

struct ProgramSource {
  std::string ir;  // See ir/dialect/program_attrs.h.
  // One that is only declared has no memory.
  std::vector<runtime::Weight> weights;
};

// Begins the name of a weight that is no parameter or buffer, and so comes from no checkpoint.
inline constexpr std::string_view kConstantPrefix = "constant:";

// What a function does for some values of its dynamic sizes.
struct TracedVariant {
  runtime::Region region;
  // Two traces without a difference. The second shows what is the same in each call.
  std::shared_ptr<const TracedCall> call;
  std::shared_ptr<const TracedCall> repeated;
};

// `named` gives weights their names, and is in the order in which they should be tried.
ProgramSource Export(std::span<const TracedVariant> variants,
                     const std::vector<std::string>& size_names,
                     const std::vector<std::pair<std::string, Tensor>>& named);

// Reads IR at any stage. `path` is for locations.
ProgramSource ParseSource(std::string_view text, const std::string& path);

// Each of the following takes a target: "cpu", or a GPU architecture such as "sm_90".

// The first device of the target's kind. Throws if there is no such target.
Device DeviceOfTarget(const std::string& target);

enum class Stage : uint8_t { kTraced, kTyped, kFused };
// Of a named weight, only the type is printed unless `with_weights`.
std::string PrintIr(const ProgramSource& source, const std::string& target, Stage stage,
                    bool with_weights);

// The fused graph of the most general variant, for Graphviz.
std::string PrintDot(const ProgramSource& source, const std::string& target);

std::string PrintLlvm(const ProgramSource& source, const std::string& target);
// A name and a module for each distinct kernel.
std::vector<std::pair<std::string, std::string>> PrintPtx(const ProgramSource& source,
                                                          const std::string& target);

runtime::ProgramFile BuildProgramFile(const ProgramSource& source, const std::string& target);

// Uses the file's own code if it suits this release and the device, and else compiles its IR.
runtime::Program LoadProgram(const std::string& path, std::optional<Device> device);

}  // namespace lamina::frontend
