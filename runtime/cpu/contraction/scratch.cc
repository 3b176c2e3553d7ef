#include "runtime/cpu/contraction/scratch.h"

#include <unistd.h>

#include <cstdlib>
#include <memory>
#include <vector>

#include "runtime/base/error.h"
#include "runtime/cpu/contraction/interval.h"

namespace lamina::runtime::cpu::contraction {

class Scratch::Stack {
 public:
  static constexpr int64_t kChunkBytes = 4 << 20;
  static constexpr size_t kKeptChunks = 2;

  struct Chunk {
    std::unique_ptr<std::byte, decltype([](std::byte* memory) { std::free(memory); })> memory;
    int64_t bytes = 0;
  };

  static Stack& OfThread() {
    thread_local Stack stack;
    return stack;
  }

  std::byte* Take(int64_t bytes) {
    while (chunk < chunks.size() && used + bytes > chunks[chunk].bytes) {
      ++chunk;
      used = 0;
    }
    if (chunk == chunks.size()) {
      const int64_t size = std::max(bytes, kChunkBytes);
      Chunk fresh = {.bytes = size};
      fresh.memory.reset(static_cast<std::byte*>(std::aligned_alloc(kCacheLine, size)));
      Require(fresh.memory != nullptr, ErrorKind::kOutOfMemory, "out of memory: cannot allocate ",
              size, " bytes on the CPU");
      chunks.push_back(std::move(fresh));
    }
    used += bytes;
    return chunks[chunk].memory.get() + (used - bytes);
  }

  // Gives back what only an unusually large task has needed.
  void Trim() {
    while (chunks.size() > kKeptChunks ||
           (!chunks.empty() && chunks.back().bytes > 4 * kChunkBytes))
      chunks.pop_back();
  }

  std::vector<Chunk> chunks;
  size_t chunk = 0;
  int64_t used = 0;
};

Scratch::Scratch() : stack_(Stack::OfThread()), chunk_(stack_.chunk), used_(stack_.used) {}

Scratch::~Scratch() {
  stack_.chunk = chunk_;
  stack_.used = used_;
  if (chunk_ == 0 && used_ == 0) stack_.Trim();
}

std::byte* Scratch::Bytes(int64_t count) { return stack_.Take(RoundUp(count + 1, kCacheLine)); }

// Set at load, since a fork could catch a lazy initialization half done.
static const int64_t core_cache_bytes =
    std::clamp<int64_t>(sysconf(_SC_LEVEL2_CACHE_SIZE), 256 << 10, 2 << 20);

int64_t CoreCacheBytes() { return core_cache_bytes; }

}  // namespace lamina::runtime::cpu::contraction
