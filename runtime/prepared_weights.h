// Forms of a block of memory that suit the CPU's contractions better than its own: packed, cast or
// transformed. The owner of the memory keeps one of these for as long as nothing writes there.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <vector>

#include "runtime/base/hash.h"

namespace lamina::runtime {

// Safe to use from several threads.
class PreparedWeights {
 public:
  struct Key {
    const void* address = nullptr;
    Digest layout;
    uint64_t form = 0;
    bool operator==(const Key&) const = default;
  };

  // Has `prepare` make a form the second time that it is asked for, since a weight in training is
  // used only once. Null until then, and if the forms of all weights together would take more than
  // an eighth of the machine's memory.
  std::shared_ptr<std::byte> Find(const Key& key, int64_t bytes,
                                  const std::function<void(std::byte*)>& prepare);

  // Of all weights.
  static int64_t TotalBytes();

 private:
  struct Entry {
    Key key;
    std::shared_ptr<std::byte> memory;
  };
  std::vector<Entry> entries_;  // From the one that was used longest ago.
};

}  // namespace lamina::runtime
