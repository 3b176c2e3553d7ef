#include "runtime/bound_plan.h"

#include <algorithm>
#include <numeric>
#include <ranges>
#include <string_view>
#include <utility>

#include "runtime/arena.h"
#include "runtime/checks.h"
#include "runtime/waves.h"

namespace lamina::runtime {
namespace {

using Base = Word::Base;
using Words = SmallVector<Word>;

constexpr Device kHost = {};
constexpr int kNever = INT32_MAX;

Word Constant(int64_t value) { return {.offset = value}; }

// From a tensor's first element to the end of its last.
int64_t SpannedBytes(const TensorLayout& layout) {
  if (layout.sizes.contains(0)) return 0;
  int64_t last = 0;
  for (size_t i = 0; i < layout.sizes.size(); ++i) {
    last += (layout.sizes[i] - 1) * layout.strides[i];
  }
  return (last + 1) * ItemSize(layout.dtype);
}

// What the steps of one plan refer to. A fallback has a scope of its own.
struct Scope {
  const Plan& plan;
  Words buffers;

  Device DeviceOf(const Address& address) const { return plan.buffers.at(address.buffer).device; }
};

struct Site {
  const Scope& scope;
  Device device;
  std::string_view location;
};

class Binder {
 public:
  Binder(std::span<const Buffer> externals, std::span<const int64_t> symbols)
      : externals_(externals), symbols_(symbols), first_uses_(externals.size(), kNever) {}

  // Gives the first command of each step, and then the end.
  std::vector<int> AddPlan(const Plan& plan, Words externals, std::string_view location) {
    Scope scope = {plan, std::move(externals)};
    for (size_t i = plan.external_count; i < plan.buffers.size(); ++i) {
      const Buffer& buffer = plan.buffers[i];
      scope.buffers.push_back(NewTemporary(buffer.device, buffer.bytes.Evaluate(symbols_)));
      temporaries_.back().is_tensor = true;
    }
    std::vector<Progress> starts;  // Of each step.
    std::vector<Progress> jumps;
    for (const Step& step : plan.steps) {
      starts.push_back(Now());
      const Site site = {scope, step.device, step.location.empty() ? location : step.location};
      ++step_count_;
      name_ = step.name;
      location_ = site.location;
      std::visit([&](const auto& work) { Add(work, site); }, step.work);
      if (const auto* jump = std::get_if<JumpStep>(&step.work)) {
        jumps.push_back(Now());
        if (jump->target < std::ssize(starts)) KeepAliveThroughLoop(starts.at(jump->target));
      }
    }
    starts.push_back(Now());
    for (const Progress after : jumps) {
      auto& jump = std::get<JumpCommand>(bound_.commands[after.commands - 1].work);
      const Progress target = starts.at(jump.target);
      jump = {target.commands, after.kernels - target.kernels};
    }
    const auto commands = starts | std::views::transform(&Progress::commands);
    return {commands.begin(), commands.end()};
  }

  BoundPlan Finish(const std::vector<int>& safepoints, int first_effect) {
    bound_.safepoints = safepoints;
    bound_.first_effect = first_effect;
    AddStretches();
    std::vector<ArenaLayout> layouts;
    for (size_t device = 0; device < bound_.devices.size(); ++device) {
      layouts.push_back(LayOutArena(ranges_[device], LendersOn(bound_.devices[device].device)));
      bound_.devices[device].arena_bytes = layouts.back().bytes;
    }
    for (Word& word : bound_.words) {
      if (word.base != Base::kTemporary) continue;
      const Temporary& temporary = temporaries_[word.index];
      const ArenaLayout& layout = layouts[temporary.device];
      const int lender = layout.lenders[temporary.range];
      const int64_t offset = word.offset + layout.offsets[temporary.range];
      word = lender == ArenaLayout::kNoLender ? Word{Base::kArena, temporary.device, offset}
                                              : Word{Base::kExternal, lender, offset};
    }
    return std::move(bound_);
  }

 private:
  // It takes up memory only once a command names it.
  struct Temporary {
    int device;
    int range;  // Into `ranges_[device]`.
    int64_t bytes;
    bool is_tensor = false;
  };

  struct Progress {
    int commands;
    int kernels;
  };

  Progress Now() const { return {static_cast<int>(bound_.commands.size()), bound_.kernel_count}; }

  void AddStretches() {
    std::vector<int> borders = bound_.safepoints;
    borders.push_back(bound_.first_effect);
    for (const Command& command : bound_.commands) {
      if (const auto* jump = std::get_if<JumpCommand>(&command.work))
        borders.push_back(jump->target);
    }
    bound_.stretches = FindStretches(bound_, externals_, std::move(borders));
    if (bound_.stretches.empty()) return;
    std::vector<const Stretch*> around(bound_.commands.size());
    for (const Stretch& stretch : bound_.stretches) {
      bound_.commands[stretch.begin].stretch = static_cast<int>(&stretch - bound_.stretches.data());
      std::fill(around.begin() + stretch.begin, around.begin() + stretch.end, &stretch);
    }
    for (LiveRange& range : std::views::join(ranges_)) {
      if (range.bytes == 0) continue;
      if (around[range.first] != nullptr) range.first = around[range.first]->begin;
      if (around[range.last] != nullptr) range.last = around[range.last]->end - 1;
    }
    for (int& first : first_uses_) {
      if (first != kNever && around[first] != nullptr) first = around[first]->begin;
    }
  }

  // One for each external buffer. The caller may use its outputs during a loop, so loans end there.
  std::vector<Lender> LendersOn(Device device) const {
    std::vector<Lender> lenders(externals_.size());
    for (size_t i = 0; i < lenders.size(); ++i) {
      if (externals_[i].device == device)
        lenders[i] = {externals_[i].bytes.Evaluate(symbols_),
                      std::min(first_uses_[i], first_loop_)};
    }
    return lenders;
  }

  // What a loop reads from before it, the next iteration reads too.
  void KeepAliveThroughLoop(Progress start) {
    first_loop_ = std::min(first_loop_, start.commands);
    for (LiveRange& range : std::views::join(ranges_)) {
      if (range.first < start.commands && range.last >= start.commands)
        range.last = Now().commands - 1;
    }
  }

  // The target stays that of the step until the end of `AddPlan`.
  void Add(const JumpStep& step, const Site& site) {
    Words words;
    if (step.unless) {
      const Device device = site.scope.DeviceOf(*step.unless);
      const Word flag = Locate(*step.unless, site);
      words.push_back(device.is_cpu() ? flag : NewTemporary(kHost, 1));
      if (!device.is_cpu()) EmitCopy(words.back(), kHost, flag, device, 1);
    }
    Emit(kHost, JumpCommand{step.target}, words);
  }

  void Add(const KernelStep& step, const Site& site) {
    const KernelImage& image = *step.image;
    const Dims symbols = Evaluate(step.symbols, symbols_);
    KernelCommand command = {.launches = BindLaunches(image, symbols),
                             .synchronize = image.has_checks && site.device.is_cpu()};
    if (command.launches.empty()) return;
    command.kernel = GetBackend(site.device).Load(step.image);

    Words words;
    for (const Address& buffer : step.buffers) words.push_back(Locate(buffer, site));
    for (const int number : step.numbers) {
      words.push_back({Base::kNumber, number});
      bound_.number_count = std::max(bound_.number_count, number + 1);
    }
    for (const Size size : image.size_arguments) words.push_back(Constant(size.Evaluate(symbols)));
    std::vector<int> written = step.written;
    if (image.scratch_bytes != 0) {
      written.push_back(static_cast<int>(words.size()));
      words.push_back(NewTemporary(site.device, image.scratch_bytes.Evaluate(symbols)));
    }
    if (image.has_checks) {
      words.push_back({Base::kStatus, IndexOf(site.device)});
      words.push_back(Constant(RegisterChecks(step.checks, site.location)));
    }
    const bool follows =
        step.follows == KernelStep::Follows::kByBlocks ||
        (step.follows == KernelStep::Follows::kByPieces && command.launches.front().pieces > 1);
    if (follows && awaits_epilogue_ == step_count_ - 1)
      return AddEpilogue(std::move(command), words, written);
    Emit(site.device, std::move(command), words, std::move(written));
    ++bound_.kernel_count;
  }

  void AddEpilogue(KernelCommand kernel, const Words& own, const std::vector<int>& written) {
    Command host = std::move(bound_.commands.back());
    bound_.commands.pop_back();
    Words words(bound_.words.begin() + host.first_word, bound_.words.end());
    bound_.words.resize(host.first_word);
    for (const int word : written) host.written.push_back(host.word_count + word);
    words.append(own.begin(), own.end());
    std::get<LibraryCommand>(host.work).epilogue = std::move(kernel);
    name_ = Str(host.name, "_", name_);
    location_ = host.location;
    Emit(bound_.devices[host.device].device, std::move(host.work), words, std::move(host.written));
    bound_.commands.back().new_bytes += host.new_bytes;
  }

  void Add(const LibraryStep& step, const Site& site) {
    LibraryCall call = {.op = step.op,
                        .geometry = step.geometry,
                        .attention = step.attention,
                        .recurrence = step.recurrence};
    Words words;
    bool has_empty_tensor = false;
    for (const TensorRef& tensor : step.tensors) {
      call.tensors.push_back(LayoutOf(tensor));
      words.push_back(Locate(tensor.address, site));
      has_empty_tensor |= call.tensors.back().sizes.contains(0);
    }
    const auto is_empty = [](const TensorLayout& tensor) { return tensor.sizes.contains(0); };
    if (std::ranges::all_of(std::span(call.tensors).last(step.result_count), is_empty)) return;

    auto plan = has_empty_tensor ? nullptr : GetBackend(site.device).Prepare(call);
    if (plan == nullptr) {
      Require(step.fallback != nullptr, ErrorKind::kInternal, "the library on ", site.device,
              " refused a call that has no fallback");
      AddPlan(step.fallback(), std::move(words), site.location);
      return;
    }
    LibraryCommand command = {plan, static_cast<int>(words.size())};
    if (plan->prepares_weights() && words[1].base == Base::kExternal) {
      command.weight = static_cast<int>(bound_.weights.size());
      bound_.weights.push_back(words[1].index);
    }
    if (plan->takes_epilogue()) {
      awaits_epilogue_ = step_count_;
      const Dims& sizes = call.tensors.back().sizes;
      command.columns = step.op == LibraryOp::kMatmul ? sizes.back() : sizes[1];
      command.rows = Product(step.tensors.back().sizes).Evaluate(symbols_) / command.columns;
    }
    words.push_back(NewTemporary(site.device, plan->workspace_bytes()));
    std::vector<int> written(step.result_count + 1);
    std::iota(written.begin(), written.end(), command.tensor_count - step.result_count);
    Emit(site.device, std::move(command), words, std::move(written));
    ++bound_.kernel_count;
  }

  void Add(const CopyStep& step, const Site& site) {
    EmitCopy(Locate(step.to, site), site.scope.DeviceOf(step.to), Locate(step.from, site),
             site.scope.DeviceOf(step.from), step.bytes.Evaluate(symbols_));
  }

  void Add(const HostStep& step, const Site& site) {
    HostCommand command = {.function = step.function};
    Words words;
    const auto add_tensor = [&](const TensorRef& tensor) {
      const int64_t bytes = SpannedBytes(command.layouts.emplace_back(LayoutOf(tensor)));
      const bool on_host = site.scope.DeviceOf(tensor.address).is_cpu();
      words.push_back(on_host ? Locate(tensor.address, site) : NewTemporary(kHost, bytes));
      return on_host ? 0 : bytes;
    };
    for (const TensorRef& operand : step.operands) {
      const int64_t staged_bytes = add_tensor(operand);
      EmitCopy(words.back(), kHost, Locate(operand.address, site),
               site.scope.DeviceOf(operand.address), staged_bytes);
    }
    Dims staged_bytes;
    for (const TensorRef& result : step.results) staged_bytes.push_back(add_tensor(result));
    Emit(site.device, std::move(command), words);
    for (size_t i = 0; i < step.results.size(); ++i) {
      const Address& result = step.results[i].address;
      EmitCopy(Locate(result, site), site.scope.DeviceOf(result), words[step.operands.size() + i],
               kHost, staged_bytes[i]);
    }
  }

  void Add(const CollectiveStep& step, const Site& site) {
    Words words = {Locate(step.input.address, site), Locate(step.output.address, site)};
    const int slot = step.output.address.buffer;
    if (step.phase == CollectiveStep::Phase::kFinish) {
      return Emit(site.device, FinishCommand{slot}, words);
    }
    auto call = std::make_shared<Collective>(step.call);
    call->sizes = Evaluate(step.input.sizes, symbols_);
    call->send_counts = Evaluate(step.send_counts, symbols_);
    call->receive_counts = Evaluate(step.receive_counts, symbols_);
    call->location = site.location;
    if (step.step_number) {
      words.push_back({Base::kNumber, *step.step_number});
      bound_.number_count = std::max(bound_.number_count, *step.step_number + 1);
    }
    const int64_t output_count = Product(step.output.sizes).Evaluate(symbols_);
    Emit(site.device, StartCommand{std::move(call), output_count, slot}, words);
  }

  void Add(const GroupStep& step, const Site& site) {
    GroupCommand command = {{}, step.sources.size(), step.dtype, step.count.Evaluate(symbols_)};
    if (command.count == 0) return;
    Words words;
    for (const auto* addresses : {&step.sources, &step.targets}) {
      for (const Address& address : *addresses) {
        IndexOf(site.scope.DeviceOf(address));
        command.gpus.push_back(site.scope.DeviceOf(address).index);
        words.push_back(Locate(address, site));
      }
    }
    Emit(site.device, std::move(command), words);
  }

  static SmallVector<BoundLaunch, 1> BindLaunches(const KernelImage& image, const Dims& symbols) {
    SmallVector<BoundLaunch, 1> launches;
    for (int index = 0; index < std::ssize(image.launches); ++index) {
      const Launch& launch = image.launches[index];
      BoundLaunch bound = {.index = index,
                           .grain = launch.grain.Evaluate(symbols),
                           .pieces = launch.pieces.Evaluate(symbols)};
      for (size_t axis = 0; axis < bound.grid.size(); ++axis) {
        bound.grid[axis] = launch.grid[axis].Evaluate(symbols);
        bound.block[axis] = launch.block[axis].Evaluate(symbols);
      }
      if (std::ranges::min(bound.grid) > 0) launches.push_back(bound);
    }
    return launches;
  }

  void EmitCopy(Word to, Device to_device, Word from, Device from_device, int64_t bytes) {
    if (bytes == 0) return;
    IndexOf(from_device);  // A later host command must wait for this device too.
    Emit(to_device, CopyCommand{to_device, from_device, bytes}, {to, from});
  }

  void Emit(Device device, Command::Work work, const Words& words, std::vector<int> written = {}) {
    const int now = static_cast<int>(bound_.commands.size());
    int64_t new_bytes = 0;
    for (const Word& word : words) {
      if (word.base == Base::kExternal)
        first_uses_[word.index] = std::min(first_uses_[word.index], now);
      if (word.base != Base::kTemporary) continue;
      const Temporary& temporary = temporaries_[word.index];
      LiveRange& range = ranges_[temporary.device][temporary.range];
      if (range.bytes == 0) {
        range = {.bytes = temporary.bytes, .first = now, .may_borrow = temporary.is_tensor};
        new_bytes += temporary.bytes;
      }
      range.last = now;
    }
    bound_.commands.push_back({.device = IndexOf(device),
                               .first_word = static_cast<int>(bound_.words.size()),
                               .word_count = static_cast<int>(words.size()),
                               .work = std::move(work),
                               .name = name_,
                               .location = location_,
                               .new_bytes = new_bytes,
                               .written = std::move(written)});
    bound_.words.insert(bound_.words.end(), words.begin(), words.end());
  }

  Word NewTemporary(Device device, int64_t bytes) {
    const int index = IndexOf(device);
    temporaries_.push_back({index, static_cast<int>(ranges_[index].size()), bytes});
    ranges_[index].emplace_back();
    return {Base::kTemporary, static_cast<int>(temporaries_.size()) - 1};
  }

  int IndexOf(Device device) {
    const auto found = std::ranges::find(bound_.devices, device, &BoundDevice::device);
    const int index = static_cast<int>(found - bound_.devices.begin());
    if (found == bound_.devices.end()) {
      bound_.devices.push_back({device, &GetBackend(device)});
      ranges_.emplace_back();
    }
    return index;
  }

  Word Locate(const Address& address, const Site& site) const {
    Word word = site.scope.buffers[address.buffer];
    word.offset += address.byte_offset.Evaluate(symbols_);
    return word;
  }

  TensorLayout LayoutOf(const TensorRef& tensor) const {
    return {tensor.dtype, Evaluate(tensor.sizes, symbols_), Evaluate(tensor.strides, symbols_)};
  }

  std::span<const Buffer> externals_;
  std::span<const int64_t> symbols_;
  std::vector<int> first_uses_;  // The first command that names each of `externals_`.
  int first_loop_ = kNever;
  int step_count_ = 0;
  int awaits_epilogue_ = kNever;  // A value of that.
  std::string name_;              // Of the step that is being added.
  std::string location_;
  BoundPlan bound_;
  std::vector<Temporary> temporaries_;
  std::vector<std::vector<LiveRange>> ranges_;  // For each of `bound_.devices`.
};

}  // namespace

BoundPlan Bind(const Plan& plan, std::span<const int64_t> symbols) {
  Words externals(plan.external_count);
  for (int i = 0; i < plan.external_count; ++i) externals[i] = {Base::kExternal, i};
  Binder binder(std::span(plan.buffers).first(plan.external_count), symbols);
  const std::vector<int> starts = binder.AddPlan(plan, std::move(externals), "");
  std::vector<int> safepoints;
  safepoints.reserve(plan.safepoints.size());
  for (const int step : plan.safepoints) safepoints.push_back(starts.at(step));
  BoundPlan bound = binder.Finish(safepoints, starts.at(plan.first_effect));
  bound.external_count = plan.external_count;
  return bound;
}

}  // namespace lamina::runtime
