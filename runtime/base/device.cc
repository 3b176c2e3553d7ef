#include "runtime/base/device.h"

#include <charconv>

#include "runtime/base/error.h"

namespace lamina {

std::string ToString(Device device) {
  if (device == Device{}) return "cpu";
  if (device.is_meta()) return "meta";
  return Str(device.is_cpu() ? "cpu:" : "cuda:", int{device.index});
}

Device ParseDevice(std::string_view text) {
  const size_t colon = text.find(':');
  const std::string_view kind = text.substr(0, colon);
  Require(kind == "cpu" || kind == "cuda" || kind == "meta", ErrorKind::kRuntime,
          "a device is 'cpu', 'cuda' or 'meta', with an optional index, but got '", text, "'");
  int index = 0;
  if (colon != std::string_view::npos) {
    const char* end = text.data() + text.size();
    const auto [stop, error] = std::from_chars(text.data() + colon + 1, end, index);
    Require(error == std::errc() && stop == end && index >= 0 && index <= Device::kMaxIndex,
            ErrorKind::kRuntime, "a device index is a number from 0 to ", Device::kMaxIndex,
            ", but got '", text, "'");
  }
  if (kind == "meta") return {DeviceKind::kMeta};
  return {kind == "cpu" ? DeviceKind::kCpu : DeviceKind::kCuda, static_cast<uint8_t>(index)};
}

}  // namespace lamina
