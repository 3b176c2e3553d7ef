#include "runtime/cpu/library/library.h"

#include <algorithm>
#include <list>
#include <mutex>
#include <string_view>
#include <unordered_map>
#include <utility>

#include "runtime/base/error.h"
#include "runtime/base/fork_safe_mutex.h"
#include "runtime/cpu/library/onednn_convolution.h"
#include "runtime/cpu/library/onednn_matmul.h"
#include "runtime/cpu/library/staged_plan.h"
#include "runtime/cpu/library/tiled.h"
#include "runtime/cpu/products/tasks.h"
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

std::string KeyOf(const LibraryCall& call, int threads, const products::Tiles* tiles) {
  const ConvolutionGeometry& geometry = call.geometry;
  std::string key =
      Str(threads, ' ', reinterpret_cast<uintptr_t>(tiles), ' ', static_cast<int>(call.op),
          geometry.strides, geometry.padding, geometry.dilations, geometry.groups);
  for (const TensorLayout& tensor : call.tensors) key += Str(tensor.sizes, tensor.strides);
  return key;
}

bool HasNarrowGroups(const Convolution& convolution) {
  const Dims& weight = convolution.weight.layout.sizes;
  const int64_t groups = convolution.geometry.groups;
  return groups > 1 && std::min(weight[0] / groups, weight[1]) < 8;
}

bool AddWork(StagedPlan& plan, const LibraryCall& call, const products::Tiles* tiles) {
  if (call.op == LibraryOp::kMatmul) {
    const Matmul matmul(call);
    if (tiles != nullptr && SuitsTiles(matmul, *tiles)) {
      AddTiled(plan, matmul, *tiles);
    } else {
      AddOneDnn(plan, matmul);
    }
    return true;
  }
  const Convolution convolution(call);
  if (tiles == nullptr || !SuitsTiles(convolution))
    return AddOneDnn(plan, convolution, Quality::kReference);
  // oneDNN's lanes go across narrow groups, but for some it has only loops a hundred times slower.
  if (!HasNarrowGroups(convolution) || !AddOneDnn(plan, convolution, Quality::kGemm))
    AddTiled(plan, convolution, *tiles);
  return true;
}

PlanPointer MakePlan(const LibraryCall& call, int threads, const products::Tiles* tiles) {
  try {
    auto plan = std::make_shared<StagedPlan>(products::UsefulThreads(MultiplyAdds(call), threads));
    return AddWork(*plan, call, tiles) ? plan : nullptr;
  } catch (const dnnl::error& error) {
    Require(error.status != dnnl_out_of_memory, ErrorKind::kOutOfMemory, "out of memory: oneDNN ",
            error.what());
    return nullptr;
  }
}

}  // namespace

PlanPointer Prepare(const LibraryCall& call, const products::Tiles* tiles) {
  for (const TensorLayout& tensor : call.tensors) {
    if (tensor.dtype != DType::kFloat32) return nullptr;
  }
  const int threads = NumThreads();
  std::string key = KeyOf(call, threads, tiles);
  const std::scoped_lock lock(mutex);
  if (const PlanPointer* plan = cache.Find(key)) return *plan;
  return cache.Insert(std::move(key), MakePlan(call, threads, tiles));
}

std::string Describe(const LibraryPlan& plan) {
  return dynamic_cast<const StagedPlan&>(plan).description();
}

}  // namespace lamina::runtime::cpu::library
