// Where a tensor lives. "cpu:0" and "cpu:1" are as distinct as two GPUs.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace lamina {

// A tensor on kMeta has a type and strides, but no values: an op on it stops after its type rule.
enum class DeviceKind : uint8_t { kCpu, kCuda, kMeta };
inline constexpr int kDeviceKindCount = 3;

struct Device {
  static constexpr int kMaxIndex = 63;

  DeviceKind kind = DeviceKind::kCpu;
  uint8_t index = 0;

  bool is_cpu() const { return kind == DeviceKind::kCpu; }
  bool is_cuda() const { return kind == DeviceKind::kCuda; }
  bool is_meta() const { return kind == DeviceKind::kMeta; }
  // Distinct for distinct devices, and 0 for "cpu".
  int ordinal() const { return (static_cast<int>(kind) * (kMaxIndex + 1)) + index; }
  bool operator==(const Device&) const = default;
};

// "cpu" for cpu:0, "meta", and otherwise the kind with its index.
std::string ToString(Device device);

// Reads a kind with an optional index, such as "cpu" or "cuda:1". A missing index is 0, and so is
// any of "meta", of which there is only one. Throws on anything else.
Device ParseDevice(std::string_view text);

}  // namespace lamina
