#include "runtime/cpu/contraction/simd/microkernels.h"

#include <cstdlib>

namespace lamina::runtime::cpu::contraction {

const std::vector<Microkernels>& AvailableMicrokernels() {
  static const auto* const available = [] {
    __builtin_cpu_init();
    auto* sets = new std::vector{Sse2Microkernels()};
    if (!__builtin_cpu_supports("x86-64-v3")) return sets;
    sets->push_back(Avx2Microkernels(false));
    if (__builtin_cpu_supports("avxvnni")) sets->push_back(Avx2Microkernels(true));
    if (!__builtin_cpu_supports("x86-64-v4")) return sets;
    sets->push_back(Avx512Microkernels(false, false));
    if (__builtin_cpu_supports("avx512vnni"))
      sets->push_back(Avx512Microkernels(true, __builtin_cpu_supports("avx512bf16")));
    return sets;
  }();
  return *available;
}

const Microkernels& HostMicrokernels() {
  const std::vector<Microkernels>& sets = AvailableMicrokernels();
  const char* level = std::getenv("LAMINA_CPU");
  if (level == nullptr || !std::string_view(level).starts_with("x86-64")) return sets.back();
  const auto named = std::ranges::find(sets, level, &Microkernels::name);
  return named == sets.end() ? sets.front() : *named;
}

// A fork in the middle of the first call would leave the child waiting for it forever.
[[gnu::constructor]] static void FindMicrokernelsAtLoad() { AvailableMicrokernels(); }

}  // namespace lamina::runtime::cpu::contraction
