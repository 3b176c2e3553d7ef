// The hash table of a MapTensor, which gives each key a slot: a position in the map's tensors.
//
// A key keeps its slot for as long as the index lives, and having one does not put it in the map.
// So nothing that a user can see changes here, and a graph may repeat, drop or roll back a lookup.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "runtime/base/fork_safe_mutex.h"

namespace lamina::runtime {

// No key has it. What is written there is never used.
inline constexpr int64_t kNoSlot = 0;

class KeyIndex {
 public:
  static std::shared_ptr<KeyIndex> Create();
  // Raises if there is no such index, as in another process.
  static std::shared_ptr<KeyIndex> WithId(int64_t id);
  ~KeyIndex();
  KeyIndex(const KeyIndex&) = delete;
  KeyIndex& operator=(const KeyIndex&) = delete;

  // How a graph names the index.
  int64_t id() const { return id_; }
  // One more than the last slot that was handed out.
  int64_t extent() const;

  // Each replaces keys by their slots, which are below `capacity`. `Find` gives kNoSlot for a key
  // that has none. `Reserve` gives it the next one, or raises if none is left.
  void Find(std::span<int64_t> keys, int64_t capacity) const;
  void Reserve(std::span<int64_t> keys, int64_t capacity);
  std::vector<int64_t> KeysAt(std::span<const int64_t> slots) const;

 private:
  struct Bucket {
    int64_t key = 0;
    int64_t slot = kNoSlot;
  };

  explicit KeyIndex(int64_t id) : id_(id) {}
  // The bucket that holds the key, or the empty one where it belongs.
  size_t Probe(int64_t key) const;
  void Rehash();

  int64_t id_;
  mutable ForkSafeMutex mutex_;
  std::vector<int64_t> keys_ = {0};  // By slot.
  // A power of two, and at most half full.
  std::vector<Bucket> buckets_ = std::vector<Bucket>(16);
};

}  // namespace lamina::runtime
