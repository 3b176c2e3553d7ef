#include "runtime/executable.h"

#include <algorithm>
#include <bit>
#include <chrono>
#include <list>
#include <map>
#include <mutex>
#include <optional>
#include <ranges>
#include <vector>

#include "runtime/arena.h"
#include "runtime/backend.h"
#include "runtime/base/counters.h"
#include "runtime/bound_plan.h"
#include "runtime/cuda/nccl_group.h"
#include "runtime/distributed/pending.h"
#include "runtime/graph_launcher.h"
#include "runtime/interrupt.h"
#include "runtime/library_command.h"
#include "runtime/profiler.h"
#include "runtime/thread_pool.h"

namespace lamina::runtime {
namespace {

using Clock = std::chrono::steady_clock;

constexpr auto kBetweenPauses = std::chrono::milliseconds(20);

void* ToPointer(uint64_t word) { return std::bit_cast<void*>(word); }

// The state of one run, all of it on the stack.
class Runner {
 public:
  Runner(const BoundPlan& plan, std::span<void* const> externals, std::span<const uint64_t> numbers,
         Prepared prepared)
      : plan_(plan), externals_(externals), numbers_(numbers), prepared_(prepared) {
    Require(
        std::ssize(externals) >= plan.external_count && std::ssize(numbers) >= plan.number_count,
        ErrorKind::kInternal, "a plan takes ", plan.external_count, " buffers and ",
        plan.number_count, " numbers, but got ", externals.size(), " and ", numbers.size());
  }
  Runner(const Runner&) = delete;
  Runner& operator=(const Runner&) = delete;

  // A back end keeps freed memory from other streams until the enqueued work is done with it.
  ~Runner() {
    collectives_.clear();  // If a step has thrown, some may still be using the arena.
    for (size_t i = 0; i < devices_.size(); ++i) {
      if (devices_[i].memory == nullptr) continue;
      plan_.devices[i].backend->Free(devices_[i].memory, BytesToAllocate(plan_.devices[i]));
    }
  }

  void AcquireDevices() {
    for (const BoundDevice& device : plan_.devices) {
      Stream& stream = device.backend->CurrentStream();
      void* memory = device.arena_bytes == 0
                         ? nullptr
                         : device.backend->Allocate(BytesToAllocate(device), stream);
      devices_.push_back({&stream, memory});
    }
  }

  void EnqueueCommands() {
    while (next_ < std::ssize(plan_.commands)) EnqueueNext();
  }

  std::optional<Stop> EnqueueUntilStopped(const Pause& pause) {
    pause_ = &pause;
    while (next_ < std::ssize(plan_.commands)) {
      if (next_ < plan_.first_effect) CheckInterrupt();
      try {
        EnqueueNext();
      } catch (...) {
        return Stop{SafepointsPassed(), std::current_exception()};
      }
    }
    return std::nullopt;
  }

  int64_t kernel_count() const { return plan_.kernel_count + extra_kernels_; }

  bool TryLaunchGraph(GraphLauncher& graph_launcher) {
    if (IsProfiling()) return false;  // A graph would hide the commands.
    std::vector<uint64_t> words;
    words.reserve(plan_.words.size());
    for (const Word& word : plan_.words) words.push_back(BaseOf(word) + word.offset);
    return graph_launcher.TryRun(words, *devices_[0].stream, [this](int command, Stream& stream) {
      EnqueueCommand(plan_.commands[command], stream);
    });
  }

 private:
  using Words = SmallVector<uint64_t, 512>;  // A GPU kernel can take no more.

  struct DeviceState {
    Stream* stream;
    void* memory;  // Holds the arena, at its first aligned address.
  };

  static int64_t BytesToAllocate(const BoundDevice& device) {
    return device.arena_bytes + (device.device.is_cpu() ? kArenaAlignment : 0);
  }

  void EnqueueNext() {
    const Command& command = plan_.commands[next_++];
    // A profile shows the commands one by one.
    if (command.stretch >= 0 && !IsProfiling()) return RunInWaves(plan_.stretches[command.stretch]);
    Stream& stream = *devices_[command.device].stream;
    const Profiled profiled(plan_, command, externals_, stream);
    EnqueueCommand(command, stream);
  }

  void RunInWaves(const Stretch& stretch) {
    for (const Wave& wave : stretch.waves) {
      ParallelFor(std::ssize(wave.lanes), 1, [&](int64_t begin, int64_t end) {
        for (const Wave::Share& share :
             std::views::join(std::span(wave.lanes).subspan(begin, end - begin)))
          RunShare(share);
      });
      for (const int index : wave.alone)
        EnqueueCommand(plan_.commands[index], *devices_[plan_.commands[index].device].stream);
    }
    next_ = stretch.end;
  }

  void RunShare(const Wave::Share& share) const {
    const Command& command = plan_.commands[share.command];
    Words words;
    Resolve(command, words);
    if (const auto* kernel = std::get_if<KernelCommand>(&command.work))
      return kernel->kernel->host_entry(kernel->launches.front())(words.begin(), share.begin,
                                                                  share.end, 0, kAllColumns);
    const auto& call = std::get<LibraryCommand>(command.work);
    for (int64_t part = share.begin; part < share.end; ++part)
      runtime::Enqueue(call, words, PreparedFor(call), *devices_[command.device].stream, part);
  }

  // Those before the current command.
  int SafepointsPassed() const {
    return static_cast<int>(std::ranges::lower_bound(plan_.safepoints, next_) -
                            plan_.safepoints.begin());
  }

  void BetweenIterations() {
    if (pause_ == nullptr) return CheckInterrupt();
    if (next_pause_) {
      if (Clock::now() < *next_pause_) return;
      (*pause_)(SafepointsPassed());
    }
    next_pause_ = Clock::now() + kBetweenPauses;
  }

  uint64_t BaseOf(const Word& word) const {
    using enum Word::Base;
    if (word.base == kExternal) return std::bit_cast<uint64_t>(externals_[word.index]);
    if (word.base == kZero) return 0;
    if (word.base == kNumber) return numbers_[word.index];
    const DeviceState& device = devices_[word.index];
    if (word.base == kStatus) return std::bit_cast<uint64_t>(device.stream->status());
    return (std::bit_cast<uint64_t>(device.memory) + kArenaAlignment - 1) & -kArenaAlignment;
  }

  void Resolve(const Command& command, Words& words) const {
    words.clear();
    for (const Word& word : std::span(plan_.words).subspan(command.first_word, command.word_count))
      words.push_back(BaseOf(word) + word.offset);
  }

  PreparedWeights* PreparedFor(const LibraryCommand& command) const {
    return command.weight && *command.weight < std::ssize(prepared_)
               ? prepared_[*command.weight].get()
               : nullptr;
  }

  void EnqueueCommand(const Command& command, Stream& stream) {
    Resolve(command, words_);
    std::visit([&](const auto& work) { Enqueue(work, stream); }, command.work);
  }

  void Enqueue(const KernelCommand& command, Stream& stream) const {
    for (const BoundLaunch& launch : command.launches) command.kernel->Run(launch, words_, stream);
    if (command.synchronize) stream.Synchronize();
  }

  void Enqueue(const LibraryCommand& command, Stream& stream) const {
    runtime::Enqueue(command, words_, PreparedFor(command), stream);
  }

  void Enqueue(const CopyCommand& command, Stream& /*stream*/) const {
    Copy(ToPointer(words_[0]), command.to, ToPointer(words_[1]), command.from, command.bytes);
  }

  void Enqueue(const HostCommand& command, Stream& /*stream*/) const {
    for (const DeviceState& device : devices_) device.stream->Synchronize();
    std::vector<HostTensor> tensors(words_.size());
    for (size_t i = 0; i < tensors.size(); ++i) {
      tensors[i] = {ToPointer(words_[i]), command.layouts[i]};
    }
    Count(Counter::kFallbacks);
    command.function(tensors);
  }

  void Enqueue(const StartCommand& command, Stream& /*stream*/) {
    Collective call = *command.call;
    if (words_.size() > 2) call.step = static_cast<int64_t>(words_[2]);
    collectives_[command.slot] = distributed::Issue(std::move(call), ToPointer(words_[0]),
                                                    ToPointer(words_[1]), command.output_count);
  }

  void Enqueue(const FinishCommand& command, Stream& /*stream*/) {
    collectives_.extract(command.slot).mapped()->Wait();
  }

  void Enqueue(const GroupCommand& command, Stream& /*stream*/) const {
    std::vector<cuda::GpuMemory> buffers(words_.size());
    for (size_t i = 0; i < buffers.size(); ++i)
      buffers[i] = {command.gpus[i], ToPointer(words_[i])};
    if (command.source_count == 1) {
      cuda::Broadcast(buffers.front(), std::span(buffers).subspan(1),
                      command.count * ItemSize(command.dtype));
    } else {
      cuda::Sum(std::span(buffers).first(command.source_count), buffers.back().address,
                command.dtype, command.count);
    }
  }

  void Enqueue(const JumpCommand& command, Stream& /*stream*/) {
    if (!words_.empty() && *static_cast<const uint8_t*>(ToPointer(words_[0])) != 0) return;
    if (command.target < next_) BetweenIterations();
    next_ = command.target;
    extra_kernels_ += command.extra_kernels;
  }

  const BoundPlan& plan_;
  int next_ = 0;  // Command.
  int64_t extra_kernels_ = 0;
  const Pause* pause_ = nullptr;
  std::optional<Clock::time_point> next_pause_;  // Set once a loop has repeated.
  std::span<void* const> externals_;
  std::span<const uint64_t> numbers_;
  Prepared prepared_;
  SmallVector<DeviceState, 4> devices_;
  std::map<int, std::unique_ptr<distributed::Pending>> collectives_;  // By slot.
  Words words_;                                                       // Of the current command.
};

// A bound plan, for one value of `Backend::library_settings`.
struct Variant {
  Variant(const Plan& source, std::span<const int64_t> symbols, uint32_t settings)
      : settings(settings), plan(Bind(source, symbols)) {
    if (GraphLauncher::Suits(plan)) graph_launcher = std::make_unique<GraphLauncher>(plan);
  }

  uint32_t settings;
  BoundPlan plan;
  std::unique_ptr<GraphLauncher> graph_launcher;
};

// Only the libraries of a GPU have settings, and all GPUs share them.
std::optional<Device> DeviceWithSettings(const Plan& plan) {
  for (const Step& step : plan.steps) {
    if (!step.device.is_cpu() && std::holds_alternative<LibraryStep>(step.work)) return step.device;
  }
  return std::nullopt;
}

}  // namespace

class Executable::Binding {
 public:
  Binding(std::shared_ptr<const Plan> plan, std::span<const int64_t> symbols)
      : device_(DeviceWithSettings(*plan)), first_(*plan, symbols, CurrentSettings()) {
    if (!device_) return;
    source_ = std::move(plan);
    symbols_.assign(symbols.begin(), symbols.end());
  }

  const Variant& Current() const {
    const uint32_t settings = CurrentSettings();
    if (settings == first_.settings) return first_;
    const std::scoped_lock lock(mutex_);
    for (const Variant& variant : others_) {
      if (variant.settings == settings) return variant;
    }
    return others_.emplace_back(*source_, symbols_, settings);
  }

  // Only the CPU has any, so all variants agree.
  std::span<const int> weights() const { return first_.plan.weights; }

 private:
  uint32_t CurrentSettings() const { return device_ ? GetBackend(*device_).library_settings() : 0; }

  std::optional<Device> device_;
  Variant first_;
  // What it takes to bind again, if the settings can change.
  std::shared_ptr<const Plan> source_;
  std::vector<int64_t> symbols_;
  mutable std::mutex mutex_;
  mutable std::list<Variant> others_;
};

Executable::Executable(std::shared_ptr<const Plan> plan, std::span<const int64_t> symbols)
    : binding_(std::make_unique<Binding>(std::move(plan), symbols)) {}

Executable::~Executable() = default;

void Executable::Run(std::span<void* const> externals, std::span<const uint64_t> numbers,
                     Prepared prepared) const {
  const Variant& variant = binding_->Current();
  Runner runner(variant.plan, externals, numbers, prepared);
  runner.AcquireDevices();
  if (variant.graph_launcher == nullptr || !runner.TryLaunchGraph(*variant.graph_launcher))
    runner.EnqueueCommands();
  Count(Counter::kKernelsLaunched, runner.kernel_count());
}

std::optional<Stop> Executable::TryRun(std::span<void* const> externals,
                                       std::span<const uint64_t> numbers, const Pause& pause,
                                       Prepared prepared) const {
  const Variant& variant = binding_->Current();
  Runner runner(variant.plan, externals, numbers, prepared);
  runner.AcquireDevices();
  if (variant.graph_launcher == nullptr || !runner.TryLaunchGraph(*variant.graph_launcher)) {
    if (std::optional<Stop> stop = runner.EnqueueUntilStopped(pause)) return stop;
  }
  Count(Counter::kKernelsLaunched, runner.kernel_count());
  return std::nullopt;
}

std::span<const int> Executable::weights() const { return binding_->weights(); }

int64_t Executable::arena_bytes() const {
  int64_t bytes = 0;
  for (const BoundDevice& device : binding_->Current().plan.devices) bytes += device.arena_bytes;
  return bytes;
}

}  // namespace lamina::runtime
