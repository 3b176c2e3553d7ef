#include "runtime/cpu/library/library.h"

#include <algorithm>
#include <list>
#include <mutex>
#include <string_view>
#include <unordered_map>
#include <utility>

#include "runtime/base/error.h"
#include "runtime/base/fork_safe_mutex.h"
#include "runtime/cpu/library/lowering.h"
#include "runtime/cpu/library/onednn_convolution.h"
#include "runtime/cpu/library/onednn_matmul.h"
#include "runtime/cpu/library/staged_plan.h"
#include "runtime/thread_pool.h"

namespace lamina::runtime::cpu::library {
namespace {

using PlanPointer = std::shared_ptr<const LibraryPlan>;

// Keeps the plans that were asked for last. Refusals are kept too.
class PlanCache {
 public:
  const PlanPointer* Find(const std::string& key) {
    const auto found = positions_.find(key);
    if (found == positions_.end()) return nullptr;
    entries_.splice(entries_.begin(), entries_, found->second);
    return &found->second->second;
  }

  const PlanPointer& Insert(std::string key, PlanPointer plan) {
    if (entries_.size() == kCapacity) {
      positions_.erase(entries_.back().first);
      entries_.pop_back();
    }
    entries_.emplace_front(std::move(key), std::move(plan));
    positions_.emplace(entries_.front().first, entries_.begin());
    return entries_.front().second;
  }

 private:
  static constexpr size_t kCapacity = 1024;
  using Entries = std::list<std::pair<std::string, PlanPointer>>;

  Entries entries_;  // The latest first.
  std::unordered_map<std::string_view, Entries::iterator> positions_;
};

// Also held while oneDNN makes primitives, so that a fork never inherits one of its locks.
ForkSafeMutex& mutex = *new ForkSafeMutex;
PlanCache& cache = *new PlanCache;

std::string KeyOf(const LibraryCall& call, int threads, const Engines& engines) {
  const auto& [strides, padding, dilations, groups] = call.geometry;
  const auto& [is_causal, has_mask, has_dropout] = call.attention;
  std::string key = Str(threads, ' ', reinterpret_cast<uintptr_t>(engines.kernels), ' ',
                        engines.has_amx, is_causal, has_mask, has_dropout,
                        static_cast<int>(call.recurrence.cell), call.recurrence.is_reversed,
                        static_cast<int>(call.op), strides, padding, dilations, groups);
  for (const TensorLayout& tensor : call.tensors)
    key += Str(tensor.dtype, tensor.sizes, tensor.strides);
  return key;
}

// Whether each side of a product fills the matrix registers.
bool SuitsAmx(Format format, int64_t rows, int64_t columns, int64_t depth) {
  return format == Format::kBFloat16 && std::min({rows, columns, depth}) >= 32;
}

bool AddConvolution(StagedPlan& plan, const Convolution& convolution, const Engines& engines) {
  const Format format = convolution.input.format;
  const int64_t groups = convolution.geometry.groups;
  const int64_t inputs = convolution.weight.size(1);
  const int64_t outputs = convolution.weight.size(0) / groups;
  const int64_t positions = convolution.output.layout.element_count() / outputs / groups;
  if (engines.has_amx && SuitsAmx(format, positions, outputs, inputs) &&
      AddOneDnn(plan, convolution, Quality::kDirect))
    return true;
  // oneDNN's lanes go across narrow groups, but for some it has only loops a hundred times slower.
  const bool has_narrow_groups = groups > 1 && std::min(inputs, outputs) < 8;
  if (has_narrow_groups && !IsDepthwise(convolution, plan.kernels())) {
    if (format == Format::kFloat32 && AddOneDnn(plan, convolution, Quality::kGemm)) return true;
    if (!ReadsAsFloat32(format) && inputs * outputs == 1) return false;  // A plain loop is faster.
  }
  AddContraction(plan, convolution);
  return true;
}

// False for many tiny matrices: a plain loop is done with one before its tile is set up.
bool AddMatmul(StagedPlan& plan, const Matmul& matmul, const Engines& engines) {
  const Format format = matmul.a.format;
  const int64_t rows = matmul.a.size(-2);
  const int64_t columns = matmul.b.size(-1);
  const int64_t depth = matmul.a.size(-1);
  if (rows * columns * depth <= 128 &&
      matmul.result.layout.element_count() >= 64 * rows * columns && matmul.b.format == format &&
      matmul.result.format == format)
    return false;
  if (engines.has_amx && SuitsAmx(format, rows, columns, depth)) {
    AddOneDnn(plan, matmul);
  } else {
    AddContraction(plan, matmul);
  }
  return true;
}

bool AddWork(StagedPlan& plan, const LibraryCall& call, const Engines& engines) {
  if (call.op == LibraryOp::kQuantizedMatmul) {
    AddQuantizedMatmul(plan, call);
  } else if (call.op == LibraryOp::kAttention || call.op == LibraryOp::kAttentionGradient) {
    AddAttention(plan, call);
  } else if (call.op == LibraryOp::kRecurrence || call.op == LibraryOp::kRecurrenceGradient) {
    AddRecurrence(plan, call);
  } else if (call.op == LibraryOp::kMatmul) {
    return AddMatmul(plan, Matmul(call), engines);
  } else {
    return AddConvolution(plan, Convolution(call), engines);
  }
  return true;
}

PlanPointer MakePlan(const LibraryCall& call, int threads, const Engines& engines) {
  try {
    auto plan = std::make_shared<StagedPlan>(*engines.kernels, threads);
    return AddWork(*plan, call, engines) ? plan : nullptr;
  } catch (const dnnl::error& error) {
    Require(error.status != dnnl_out_of_memory, ErrorKind::kOutOfMemory, "out of memory: oneDNN ",
            error.what());
    return nullptr;
  }
}

}  // namespace

bool Engines::HostHasAmx() { return __builtin_cpu_supports("amx-bf16"); }

PlanPointer Prepare(const LibraryCall& call, const Engines& engines) {
  const DType dtype = call.tensors[0].dtype;
  if (!FormatOf(dtype) || (!IsFloat(dtype) && FormatOf(dtype) != Format::kInt8)) return nullptr;
  const int threads = NumThreads();
  std::string key = KeyOf(call, threads, engines);
  const std::scoped_lock lock(mutex);
  if (const PlanPointer* plan = cache.Find(key)) return *plan;
  return cache.Insert(std::move(key), MakePlan(call, threads, engines));
}

std::string Describe(const LibraryPlan& plan) {
  return dynamic_cast<const StagedPlan&>(plan).description();
}

}  // namespace lamina::runtime::cpu::library
