#include "tests/cuda_sim/libraries/support.h"

#include <dlfcn.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "tests/cuda_sim/control.h"

namespace lamina::cuda_sim::libraries {
namespace {

// Like NVIDIA's, these libraries open the driver themselves.
void* DriverSymbol(const char* name) {
  static void* const driver = dlopen("libcuda.so.1", RTLD_NOW);
  void* symbol = driver != nullptr ? dlsym(driver, name) : nullptr;
  if (symbol == nullptr) {
    std::fprintf(stderr, "cuda_sim: the library stand-ins need the stand-in driver's %s\n", name);
    std::abort();
  }
  return symbol;
}

#define LAMINA_DRIVER(name) reinterpret_cast<decltype(&(name))>(DriverSymbol(#name))

// The driver has already recorded it.
struct Fault {};

using Attempt = std::function<bool()>;

CUresult RunAttempt(void* attempt) {
  try {
    return (*static_cast<Attempt*>(attempt))() ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
  } catch (const Fault&) {
    return CUDA_ERROR_ILLEGAL_ADDRESS;
  } catch (const Rejection&) {
    return CUDA_ERROR_LAUNCH_FAILED;
  }
}

void DestroyAttempt(void* attempt) { delete static_cast<Attempt*>(attempt); }

template <typename T, typename Visit>
void ForEachAs(const DeviceTensor& tensor, Visit visit) {
  int64_t count = 1;
  int64_t last = 0;
  for (size_t i = 0; i < tensor.sizes.size(); ++i) {
    count *= tensor.sizes[i];
    last += (tensor.sizes[i] - 1) * tensor.strides[i];
  }
  if (count == 0) return;
  T* element = reinterpret_cast<T*>(Translate(tensor.address, (last + 1) * sizeof(T),
                                              std::max<size_t>(tensor.alignment, sizeof(T))));
  std::vector<int64_t> index(tensor.sizes.size());
  for (int64_t n = 0; n < count; ++n) {
    visit(*element);
    for (size_t i = index.size(); i-- > 0;) {
      if (++index[i] < tensor.sizes[i]) {
        element += tensor.strides[i];
        break;
      }
      element -= (tensor.sizes[i] - 1) * tensor.strides[i];
      index[i] = 0;
    }
  }
}

template <typename Visit>
void ForEach(const DeviceTensor& tensor, Visit visit) {
  switch (tensor.element) {
    case Element::kFloat16:
      return ForEachAs<_Float16>(tensor, visit);
    case Element::kBFloat16:
      return ForEachAs<BFloat16>(tensor, visit);
    case Element::kFloat32:
      return ForEachAs<float>(tensor, visit);
    case Element::kFloat64:
      return ForEachAs<double>(tensor, visit);
  }
}

}  // namespace

void Violate(int status, const std::string& reason) {
  LAMINA_DRIVER(LaminaSimReportViolation)(reason.c_str());
  throw Rejection{status};
}

bool IsRefused(std::string_view word) {
  const char* list = std::getenv("LAMINA_SIM_REFUSE");
  return list != nullptr &&
         ("," + std::string(list) + ",").find("," + std::string(word) + ",") != std::string::npos;
}

CUcontext CurrentContext() {
  CUcontext context = nullptr;
  LAMINA_DRIVER(cuCtxGetCurrent)(&context);
  return context;
}

std::string CurrentUuid() {
  CUdevice device = 0;
  LAMINA_DRIVER(cuCtxGetDevice)(&device);
  CUuuid uuid = {};
  LAMINA_DRIVER(cuDeviceGetUuid_v2)(&uuid, device);
  return uuid.bytes;
}

CUcontext PrimaryContext(CUdevice device) {
  CUcontext context = nullptr;
  LAMINA_DRIVER(cuDevicePrimaryCtxRetain)(&context, device);
  return context;
}

ScopedContext::ScopedContext(CUcontext context)
    : is_pushed_(LAMINA_DRIVER(cuCtxPushCurrent_v2)(context) == CUDA_SUCCESS) {}

ScopedContext::~ScopedContext() {
  CUcontext popped = nullptr;
  if (is_pushed_) LAMINA_DRIVER(cuCtxPopCurrent_v2)(&popped);
}

const char* LastViolation() { return LAMINA_DRIVER(LaminaSimLastViolation)(); }

bool Enqueue(CUstream stream, const char* name, std::function<void()> work) {
  auto* attempt = new Attempt([work = std::move(work)] {
    work();
    return true;
  });
  return LAMINA_DRIVER(LaminaSimEnqueue)(stream, name, RunAttempt, DestroyAttempt, attempt) ==
         CUDA_SUCCESS;
}

bool EnqueueStalling(CUstream stream, const char* name, std::function<bool()> attempt) {
  return LAMINA_DRIVER(LaminaSimEnqueueStalling)(stream, name, RunAttempt, DestroyAttempt,
                                                 new Attempt(std::move(attempt))) == CUDA_SUCCESS;
}

bool AdvanceStallingWork() { return LAMINA_DRIVER(LaminaSimAdvanceStalling)() == CUDA_SUCCESS; }

char* Translate(const void* address, size_t bytes, size_t alignment) {
  void* host =
      LAMINA_DRIVER(LaminaSimTranslate)(reinterpret_cast<CUdeviceptr>(address), bytes, alignment);
  if (host == nullptr) throw Fault{};
  return static_cast<char*>(host);
}

int64_t ElementBytes(Element element) {
  if (element == Element::kFloat64) return 8;
  return element == Element::kFloat32 ? 4 : 2;
}

double RoundMantissa(double value, int bits) {
  if (!std::isfinite(value)) return value;
  int exponent = 0;
  const double fraction = std::frexp(value, &exponent);
  return std::ldexp(std::nearbyint(std::ldexp(fraction, bits + 1)), exponent - bits - 1);
}

double RoundTo(Element element, double value) {
  if (element == Element::kFloat16) return static_cast<_Float16>(value);
  if (element == Element::kBFloat16) return static_cast<double>(BFloat16(value));
  return element == Element::kFloat32 ? static_cast<float>(value) : value;
}

std::vector<double> DeviceTensor::Read() const {
  std::vector<double> values;
  ForEach(*this, [&](auto item) { values.push_back(static_cast<double>(item)); });
  return values;
}

void DeviceTensor::Write(const std::vector<double>& values) const {
  auto next = values.begin();
  ForEach(*this, [&]<typename T>(T& item) { item = static_cast<T>(*next++); });
}

void Scribble(const void* workspace, size_t bytes, size_t alignment) {
  std::memset(Translate(workspace, bytes, alignment), 0xff, bytes);
}

void AddScaled(double* sum, double factor, const double* terms, int64_t count) {
  for (int64_t i = 0; i < count; ++i) sum[i] += factor * terms[i];
}

double Dot(const double* a, const double* b, int64_t count) {
#pragma clang fp reassociate(on)
  double sum = 0;
  for (int64_t i = 0; i < count; ++i) sum += a[i] * b[i];
  return sum;
}

}  // namespace lamina::cuda_sim::libraries
