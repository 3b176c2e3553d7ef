// The tensors whose values Python reads while a program is traced. Those values become constants of
// the program, which is wrong for any tensor that the program goes on to change.
#pragma once

#include <memory>
#include <vector>

#include "frontend/modes.h"
#include "frontend/tensor/storage.h"

namespace lamina::frontend {

struct HostRead {
  std::weak_ptr<Storage> storage;
  const SourceLine* line = nullptr;
};

// Null unless this thread is tracing a program.
inline std::vector<HostRead>*& CurrentHostReads() {
  static constinit thread_local std::vector<HostRead>* reads = nullptr;
  return reads;
}

inline void NoteHostRead(const std::shared_ptr<Storage>& storage) {
  if (std::vector<HostRead>* reads = CurrentHostReads()) reads->push_back({storage, CurrentLine()});
}

}  // namespace lamina::frontend
