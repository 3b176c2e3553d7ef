#include "runtime/cpu/routines/key_index.h"

#include <chrono>
#include <mutex>
#include <unordered_map>

#include "runtime/base/error.h"

namespace lamina::runtime {
namespace {

struct Registry {
  ForkSafeMutex mutex;
  std::unordered_map<int64_t, std::weak_ptr<KeyIndex>> indices;
  // Starts at the time, so that an id from another process names nothing here.
  int64_t next_id = std::chrono::system_clock::now().time_since_epoch().count();
};

Registry& GetRegistry() {
  static auto& registry = *new Registry;
  return registry;
}

// The finalizer of SplitMix64. Keys are often consecutive, or differ only in their high bits.
uint64_t Mix(uint64_t x) {
  x = (x ^ (x >> 30)) * 0xBF58476D1CE4E5B9;
  x = (x ^ (x >> 27)) * 0x94D049BB133111EB;
  return x ^ (x >> 31);
}

}  // namespace

std::shared_ptr<KeyIndex> KeyIndex::Create() {
  Registry& registry = GetRegistry();
  std::shared_ptr<KeyIndex> index(new KeyIndex(0));
  const std::scoped_lock lock(registry.mutex);
  index->id_ = registry.next_id++;
  registry.indices.emplace(index->id_, index);
  return index;
}

std::shared_ptr<KeyIndex> KeyIndex::WithId(int64_t id) {
  Registry& registry = GetRegistry();
  const std::scoped_lock lock(registry.mutex);
  const auto entry = registry.indices.find(id);
  std::shared_ptr<KeyIndex> index =
      entry == registry.indices.end() ? nullptr : entry->second.lock();
  Require(index != nullptr, ErrorKind::kRuntime,
          "the graph uses a MapTensor that does not exist in this process");
  return index;
}

KeyIndex::~KeyIndex() {
  Registry& registry = GetRegistry();
  const std::scoped_lock lock(registry.mutex);
  registry.indices.erase(id_);
}

int64_t KeyIndex::extent() const {
  const std::scoped_lock lock(mutex_);
  return std::ssize(keys_);
}

size_t KeyIndex::Probe(int64_t key) const {
  const size_t mask = buckets_.size() - 1;
  size_t at = Mix(key) & mask;
  while (buckets_[at].slot != kNoSlot && buckets_[at].key != key) at = (at + 1) & mask;
  return at;
}

void KeyIndex::Rehash() {
  buckets_ = std::vector<Bucket>(2 * buckets_.size());
  for (int64_t slot = kNoSlot + 1; slot < std::ssize(keys_); ++slot) {
    buckets_[Probe(keys_[slot])] = {keys_[slot], slot};
  }
}

void KeyIndex::Find(std::span<int64_t> keys, int64_t capacity) const {
  const std::scoped_lock lock(mutex_);
  for (int64_t& key : keys) {
    const int64_t slot = buckets_[Probe(key)].slot;
    key = slot < capacity ? slot : kNoSlot;
  }
}

void KeyIndex::Reserve(std::span<int64_t> keys, int64_t capacity) {
  const std::scoped_lock lock(mutex_);
  for (int64_t& key : keys) {
    if (2 * keys_.size() > buckets_.size()) Rehash();
    Bucket& bucket = buckets_[Probe(key)];
    if (bucket.slot == kNoSlot) {
      keys_.push_back(key);
      bucket = {key, std::ssize(keys_) - 1};
    }
    Require(bucket.slot < capacity, ErrorKind::kRuntime, "a MapTensor has no room for key ", key,
            ": something else has added keys to it since this call made room for its own");
    key = bucket.slot;
  }
}

std::vector<int64_t> KeyIndex::KeysAt(std::span<const int64_t> slots) const {
  const std::scoped_lock lock(mutex_);
  std::vector<int64_t> keys;
  keys.reserve(slots.size());
  for (const int64_t slot : slots) keys.push_back(keys_.at(slot));
  return keys;
}

}  // namespace lamina::runtime
