// A bounded map that forgets what has not been used for the longest time.
#pragma once

#include <unordered_map>
#include <utility>

#include "runtime/base/hash.h"

namespace lamina::frontend {

// Entries live in two generations. Using one moves it to the young generation, and when that is
// full the old one is dropped. So a hit costs one lookup and no bookkeeping. `Pointer` is a shared
// pointer: what a caller holds outlives its entry.
//
// A dropped generation is freed an entry at a time, as new ones come. A full cache thus keeps its
// size, and each new entry reuses the memory of an old one, where a sweep would leave holes.
template <typename Pointer>
class RecentCache {
 public:
  explicit RecentCache(size_t generation_size) : generation_size_(generation_size) {}

  // Null on a miss.
  Pointer Find(Digest key) {
    if (const auto entry = young_.find(key); entry != young_.end()) return entry->second;
    auto entry = old_.extract(key);
    return entry ? Insert(key, std::move(entry.mapped())) : nullptr;
  }

  Pointer Insert(Digest key, Pointer value) {
    if (young_.size() >= generation_size_)
      dropped_ = std::exchange(old_, std::exchange(young_, {}));
    if (!dropped_.empty()) dropped_.erase(dropped_.begin());
    return young_[key] = std::move(value);
  }

 private:
  struct LowBits {
    size_t operator()(Digest digest) const noexcept { return digest.low; }
  };

  size_t generation_size_;
  std::unordered_map<Digest, Pointer, LowBits> young_;
  std::unordered_map<Digest, Pointer, LowBits> old_;
  std::unordered_map<Digest, Pointer, LowBits> dropped_;
};

}  // namespace lamina::frontend
