// What the library stand-ins share: the way to the driver, and tensors in device memory.
#pragma once

#include <cuda.h>

#include <bit>
#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace lamina::cuda_sim::libraries {

// Ends an entry point, which returns `status`.
struct Rejection {
  int status;
};

// Reports a broken rule and throws a `Rejection`.
[[noreturn]] void Violate(int status, const std::string& reason);

template <typename Status, typename Body>
Status Guard(Body body) {
  try {
    body();
    return Status{};
  } catch (const Rejection& rejection) {
    return static_cast<Status>(rejection.status);
  }
}

// Whether LAMINA_SIM_REFUSE lists `word`.
bool IsRefused(std::string_view word);

// Null if there is none.
CUcontext CurrentContext();
// Names the current device alike in all processes.
std::string CurrentUuid();
// Retains it for good.
CUcontext PrimaryContext(CUdevice device);

class ScopedContext {
 public:
  explicit ScopedContext(CUcontext context);
  ~ScopedContext();
  ScopedContext(const ScopedContext&) = delete;
  ScopedContext& operator=(const ScopedContext&) = delete;

 private:
  bool is_pushed_;
};

const char* LastViolation();

// Adds `work` to the stream, and says whether the driver took it.
bool Enqueue(CUstream stream, const char* name, std::function<void()> work);
// The same for work that stalls until `attempt` gives true.
bool EnqueueStalling(CUstream stream, const char* name, std::function<bool()> attempt);
// False after a fault of the device.
bool AdvanceStallingWork();

enum class Element : uint8_t { kFloat16, kBFloat16, kFloat32, kFloat64 };

int64_t ElementBytes(Element element);
// To the nearest number with that many bits after the leading one.
double RoundMantissa(double value, int bits);
double RoundTo(Element element, double value);

struct BFloat16 {
  explicit BFloat16(double value)
      : bits(std::bit_cast<uint32_t>(static_cast<float>(RoundMantissa(value, 7))) >> 16) {}
  explicit operator double() const { return std::bit_cast<float>(uint32_t{bits} << 16); }
  uint16_t bits;
};

// The rest is for enqueued work. A fault of the device ends that work.

char* Translate(const void* address, size_t bytes, size_t alignment);

struct DeviceTensor {
  const void* address = nullptr;
  Element element = Element::kFloat32;
  std::vector<int64_t> sizes;
  std::vector<int64_t> strides;
  int64_t alignment = 1;

  // Both take the elements in row-major order of `sizes`.
  std::vector<double> Read() const;
  void Write(const std::vector<double>& values) const;
};

// Fills a workspace with NaNs, so that nothing else can live there unnoticed.
void Scribble(const void* workspace, size_t bytes, size_t alignment);

// sum += factor * terms, and the sum of products, over `count` elements.
void AddScaled(double* sum, double factor, const double* terms, int64_t count);
double Dot(const double* a, const double* b, int64_t count);

}  // namespace lamina::cuda_sim::libraries
