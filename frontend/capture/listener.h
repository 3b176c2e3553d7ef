// Lets a higher layer, replay, follow what the tapes of a thread run.
#pragma once

#include <span>

#include "frontend/capture/recording.h"
#include "frontend/modes.h"
#include "runtime/executable.h"

namespace lamina::frontend {

class TapeListener {
 public:
  virtual ~TapeListener() = default;

  // The one that listens to this thread, or null.
  static TapeListener*& Current() {
    static constinit thread_local TapeListener* current = nullptr;
    return current;
  }

  // `reason` completes "calls are not replayed because ...". The first one counts.
  virtual void Decline(std::string_view reason, const SourceLine* line) = 0;
  // The graph gets `address` for the bytes of `storage` from `offset` on.
  virtual void NoteInput(const void* address, const std::shared_ptr<Storage>& storage,
                         int64_t offset) = 0;
  // A check has passed while its op was recorded.
  virtual void NoteCheck(std::shared_ptr<const runtime::Executable> executable,
                         const RunArguments& arguments) = 0;
  // The graph is about to run. `arguments` holds only its inputs.
  virtual void NoteGraph(std::shared_ptr<const runtime::Executable> executable, const Trace& trace,
                         const RunArguments& arguments,
                         std::span<const std::shared_ptr<Storage>> outputs) = 0;
};

// Tells the thread's listener, if there is one, of something at the current line.
inline void DeclineReplay(std::string_view reason) {
  if (TapeListener* listener = TapeListener::Current()) listener->Decline(reason, CurrentLine());
}

}  // namespace lamina::frontend
