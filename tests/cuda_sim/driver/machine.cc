#include "tests/cuda_sim/driver/machine.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdlib>
#include <string_view>

#include "tests/cuda_sim/violation.h"

namespace lamina::cuda_sim {
namespace {

constexpr auto kArchitectures = std::to_array<Architecture>({
    {70, 60, 96 * 1024, 2048},
    {75, 63, 64 * 1024, 1024},
    {80, 70, 163 * 1024, 2048},
    {86, 71, 99 * 1024, 1536},
    {87, 74, 163 * 1024, 1536},
    {89, 78, 99 * 1024, 1536},
    {90, 78, 227 * 1024, 2048},
    {100, 86, 227 * 1024, 2048},
    {103, 88, 227 * 1024, 2048},
    {110, 90, 227 * 1024, 1536},
    {120, 87, 99 * 1024, 1536},
    {121, 88, 99 * 1024, 1536},
});

std::vector<int> ReadList(const char* variable, int fallback, int lowest, int highest) {
  const char* setting = std::getenv(variable);
  if (setting == nullptr) return {fallback};
  std::vector<int> values;
  for (std::string_view rest = setting;;) {
    const std::string_view item = rest.substr(0, rest.find(','));
    int value = 0;
    const auto [end, error] = std::from_chars(item.begin(), item.end(), value);
    if (error != std::errc() || end != item.end() || value < lowest || value > highest) {
      Violate(CUDA_ERROR_INVALID_VALUE, variable, " takes numbers from ", lowest, " to ", highest,
              ", not '", setting, "'");
    }
    values.push_back(value);
    if (item.size() == rest.size()) return values;
    rest.remove_prefix(item.size() + 1);
  }
}

int ReadNumber(const char* variable, int fallback, int lowest, int highest) {
  const std::vector<int> values = ReadList(variable, fallback, lowest, highest);
  if (values.size() != 1) Violate(CUDA_ERROR_INVALID_VALUE, variable, " takes one number");
  return values.front();
}

}  // namespace

const Architecture* FindArchitecture(int number) {
  const auto* found = std::ranges::find(kArchitectures, number, &Architecture::number);
  return found == kArchitectures.end() ? nullptr : found;
}

Machine Machine::FromEnvironment() {
  Machine machine = {
      .memory_bytes = static_cast<size_t>(ReadNumber("LAMINA_SIM_MEMORY_MB", 4096, 1, 1 << 20))
                      << 20,
      .multiprocessors = ReadNumber("LAMINA_SIM_MULTIPROCESSORS", 8, 1, 1024),
      .has_peer_access = ReadNumber("LAMINA_SIM_PEER_ACCESS", 1, 0, 1) == 1,
      .first_gpu = ReadNumber("LAMINA_SIM_FIRST_GPU", 0, 0, 1024),
  };
  const std::vector<int> numbers =
      ReadList("LAMINA_SIM_COMPUTE_CAPABILITY", 90, kArchitectures.front().number,
               kArchitectures.back().number);
  const int count = ReadNumber("LAMINA_SIM_DEVICES", 2, 0, 64);
  for (int device = 0; device < count; ++device) {
    const int number = numbers[device % numbers.size()];
    machine.devices.push_back(FindArchitecture(number));
    if (machine.devices.back() == nullptr) {
      Violate(CUDA_ERROR_INVALID_VALUE, "LAMINA_SIM_COMPUTE_CAPABILITY: there is no sm_", number);
    }
  }
  return machine;
}

}  // namespace lamina::cuda_sim
