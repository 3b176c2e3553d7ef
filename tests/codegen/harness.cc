#include "tests/codegen/harness.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cmath>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <list>

#include "codegen/kernel_compiler.h"
#include "runtime/backend.h"
#include "runtime/base/error.h"
#include "runtime/cpu/object_loader.h"
#include "tests/codegen/interpreter.h"

namespace lamina::codegen::testing {
namespace {

using runtime::KernelImage;

std::string NewFolderIn(const std::string& parent) {
  std::string path = parent + "/lamina-XXXXXX";
  Require(mkdtemp(path.data()) != nullptr, ErrorKind::kOs, "cannot make a folder in ", parent);
  return path;
}

const std::string& RootFolder() {
  static const std::string root = NewFolderIn(::testing::TempDir());
  return root;
}

class Environment : public ::testing::Environment {
  void SetUp() override {
    setenv("LAMINA_CACHE_DIR", TemporaryFolder().c_str(), 1);
    setenv("LAMINA_SIM_COMPUTE_CAPABILITY", "80,90", 1);
  }
  void TearDown() override { std::filesystem::remove_all(RootFolder()); }
};

[[maybe_unused]] const auto* const kEnvironment =
    ::testing::AddGlobalTestEnvironment(new Environment);

// A copy of some bytes on a device. Out-of-bounds accesses fault on the CPU; on a GPU, where the
// allocator rounds sizes up, margins catch the writes.
class DeviceBytes {
 public:
  DeviceBytes(Device device, const Bytes& bytes, int64_t item, Placement placement)
      : device_(device), size_(std::ssize(bytes)) {
    const bool aligned = placement == Placement::kAligned;
    if (device.is_cpu()) {
      const int64_t page = sysconf(_SC_PAGESIZE);
      const int64_t usable = (size_ / page + 1) * page;
      total_ = usable + (2 * page);
      base_ = static_cast<std::byte*>(
          mmap(nullptr, total_, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
      mprotect(base_ + page, usable, PROT_READ | PROT_WRITE);
      start_ = aligned ? page : page + usable - size_;
      std::ranges::copy(bytes, base_ + start_);
      return;
    }
    start_ = kMargin + (aligned ? 0 : item);
    total_ = start_ + size_ + kMargin;
    runtime::Backend& backend = runtime::GetBackend(device);
    base_ = static_cast<std::byte*>(backend.Allocate(total_, backend.CurrentStream()));
    Bytes padded(total_, kFiller);
    std::ranges::copy(bytes, padded.begin() + start_);
    runtime::Copy(base_, device, padded.data(), kCpu, total_);
  }
  ~DeviceBytes() {
    if (device_.is_cpu()) {
      munmap(base_, total_);
    } else {
      runtime::GetBackend(device_).Free(base_, total_);
    }
  }
  DeviceBytes(const DeviceBytes&) = delete;
  DeviceBytes& operator=(const DeviceBytes&) = delete;

  uint64_t address() const { return reinterpret_cast<uint64_t>(base_ + start_); }

  Bytes Read() const {
    if (device_.is_cpu()) return {base_ + start_, base_ + start_ + size_};
    Bytes padded(total_);
    runtime::Copy(padded.data(), kCpu, base_, device_, total_);
    const auto first = padded.begin() + start_;
    EXPECT_EQ(std::count(padded.begin(), first, kFiller) +
                  std::count(first + size_, padded.end(), kFiller),
              total_ - size_)
        << "the kernel wrote outside a buffer";
    return {first, first + size_};
  }

 private:
  static constexpr int64_t kMargin = 256;
  static constexpr std::byte kFiller{0x7f};

  Device device_;
  int64_t size_;
  int64_t start_ = 0;
  int64_t total_ = 0;
  std::byte* base_ = nullptr;
};

runtime::BoundLaunch Bind(const KernelImage& image, int index, const Dims& symbols) {
  runtime::BoundLaunch bound{.index = index};
  for (size_t i = 0; i < 3; ++i) {
    bound.grid[i] = image.launches[index].grid[i].Evaluate(symbols);
    bound.block[i] = image.launches[index].block[i].Evaluate(symbols);
  }
  return bound;
}

}  // namespace

std::shared_ptr<const KernelImage> Compile(const Kernel& kernel, std::string_view architecture) {
  return CompileKernels({&kernel, 1}, architecture)[0];
}

Outcome RunOn(Device device, const Case& test, Placement placement, int64_t units_per_call) {
  runtime::Backend& backend = runtime::GetBackend(device);
  const std::shared_ptr<const KernelImage> image = Compile(test.kernel, backend.architecture());

  std::list<DeviceBytes> buffers;
  std::vector<uint64_t> words;
  words.reserve(test.buffers.size());
  for (size_t i = 0; i < test.buffers.size(); ++i) {
    words.push_back(
        buffers.emplace_back(device, test.buffers[i], ItemSize(test.kernel.buffers[i]), placement)
            .address());
  }
  for (const Number number : test.numbers) words.push_back(number.bits());
  for (const Size size : image->size_arguments) words.push_back(size.Evaluate(test.symbols));
  const DeviceBytes scratch(device,
                            Bytes(image->scratch_bytes.Evaluate(test.symbols), std::byte{0xee}), 64,
                            device.is_cpu() ? placement : Placement::kAligned);
  if (image->scratch_bytes != 0) words.push_back(scratch.address());
  const DeviceBytes status(device, Bytes(sizeof(runtime::Status)), 8, placement);
  if (image->has_checks) words.insert(words.end(), {status.address(), 1});

  for (size_t i = 0; i < image->launches.size(); ++i) {
    const runtime::BoundLaunch launch = Bind(*image, static_cast<int>(i), test.symbols);
    if (launch.grid[0] * launch.grid[1] * launch.grid[2] == 0) continue;
    if (device.is_cuda()) {
      backend.Load(image)->Run(launch, words, backend.CurrentStream());
      continue;
    }
    const runtime::cpu::LoadedObject object(image->code);
    const auto entry = reinterpret_cast<runtime::HostEntry>(object.Find(image->launches[i].entry));
    for (int64_t end = launch.grid[0]; end > 0; end -= units_per_call) {
      entry(words.data(), std::max<int64_t>(end - units_per_call, 0), end, 0, runtime::kAllColumns);
    }
  }
  backend.CurrentStream().Synchronize();

  Outcome outcome;
  for (const DeviceBytes& buffer : buffers) outcome.buffers.push_back(buffer.Read());
  std::memcpy(&outcome.status, status.Read().data(), sizeof(runtime::Status));
  scratch.Read();
  return outcome;
}

double Ulps(double actual, double expected, DType dtype) {
  if (std::isnan(actual) && std::isnan(expected)) return 0;
  if (std::isnan(actual) || std::isnan(expected)) return INFINITY;
  if (actual == expected) return std::signbit(actual) == std::signbit(expected) ? 0 : INFINITY;
  if (std::isinf(expected)) return INFINITY;
  const int bits = TraitsOf(dtype).fraction_bits;
  const int least = 1 - TraitsOf(dtype).exponent_bias;
  return std::abs(actual - expected) /
         std::ldexp(1.0, std::max(std::ilogb(expected), least) - bits);
}

::testing::AssertionResult Matches(const Case& test, const Outcome& actual, const Outcome& expected,
                                   Tolerance tolerance) {
  for (size_t buffer = 0; buffer < test.buffers.size(); ++buffer) {
    if (actual.buffers[buffer] == expected.buffers[buffer]) continue;
    const DType dtype = test.kernel.buffers[buffer];
    for (int64_t i = 0; i < std::ssize(test.buffers[buffer]) / ItemSize(dtype); ++i) {
      const Number got = ElementAt(actual.buffers[buffer], dtype, i);
      const Number wanted = ElementAt(expected.buffers[buffer], dtype, i);
      if (got == wanted) continue;
      if (IsFloat(dtype) && (Ulps(got.ToDouble(), wanted.ToDouble(), dtype) <= tolerance.ulps ||
                             std::abs(got.ToDouble() - wanted.ToDouble()) < tolerance.absolute)) {
        continue;
      }
      return ::testing::AssertionFailure()
             << Str("b", buffer, "[", i, "] is ", got, ", not ", wanted, ", with symbols ",
                    test.symbols, " in\n", test.kernel);
    }
  }
  if (actual.status.code != expected.status.code) {
    return ::testing::AssertionFailure() << Str("the status is ", actual.status.code, ", not ",
                                                expected.status.code, " in\n", test.kernel);
  }
  return ::testing::AssertionSuccess();
}

ScopedVariable::ScopedVariable(const char* name, const char* value) : name_(name) {
  if (const char* before = std::getenv(name)) before_ = before;
  value ? setenv(name, value, 1) : unsetenv(name);
}

ScopedVariable::~ScopedVariable() {
  before_ ? setenv(name_, before_->c_str(), 1) : unsetenv(name_);
}

std::string TemporaryFolder() { return NewFolderIn(RootFolder()); }

void TargetTest::SetUp() {
  if (GetParam().name == std::string_view("Avx2") && !__builtin_cpu_supports("x86-64-v3")) {
    GTEST_SKIP() << "this processor lacks AVX2";
  }
}

void TargetTest::ExpectCorrect(const Case& test, Tolerance tolerance) const {
  const Outcome expected = Interpret(test);
  for (const Placement placement : {Placement::kAligned, Placement::kMisaligned}) {
    const int64_t units_per_call = placement == Placement::kAligned ? 1'000'000 : 3;
    ASSERT_TRUE(
        Matches(test, RunOn(device(), test, placement, units_per_call), expected, tolerance));
  }
}

void TargetTest::ExpectCorrectAtAnySize(const Case& test, Tolerance tolerance) const {
  ExpectCorrect(test, tolerance);
  ExpectCorrect(WithSymbolicSizes(test), tolerance);
}

}  // namespace lamina::codegen::testing
