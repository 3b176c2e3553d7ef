// Memory for the blocks that one thread is working on. It is reused from task to task, and so stays
// in that thread's caches.
#pragma once

#include "runtime/cpu/contraction/simd/lines.h"

namespace lamina::runtime::cpu::contraction {

// An odd number of cache lines, so that the lines of a block spread over all sets of a cache.
constexpr int64_t PitchFor(int64_t length, Format format) {
  return (((length * BytesOf(format) + kCacheLine - 1) / kCacheLine) | 1) * kCacheLine;
}

// What it gives is uninitialized, and lasts as long as it does. Objects of this class must nest.
class Scratch {
 public:
  Scratch();
  ~Scratch();
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;

  std::byte* Bytes(int64_t count);
  template <typename T>
  T* Array(int64_t count) {
    return reinterpret_cast<T*>(Bytes(count * sizeof(T)));
  }
  Lines Matrix(int64_t lines, int64_t length, Format format) {
    const int64_t pitch = PitchFor(length, format);
    return {Bytes(lines * pitch), pitch, format};
  }

 private:
  class Stack;
  Stack& stack_;
  size_t chunk_;
  int64_t used_;
};

// Of the cache that one core has to itself. Blocks are sized by it.
int64_t CoreCacheBytes();

}  // namespace lamina::runtime::cpu::contraction
