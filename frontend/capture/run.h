// Running a recording.
#pragma once

#include <exception>
#include <functional>

#include "frontend/capture/capture.h"
#include "frontend/capture/recording.h"

namespace lamina::frontend {

// The first op in program order that has raised. A loop counts as one op, at its start, and a
// failed check on a GPU is raised by the next op that waits for it. Every storage holds what it
// held just before that op; one that only later ops write has no memory.
//
// The exception is a collective that fails or is interrupted. It is reported at the last op before
// it that could have raised, or at 0, and some later writes may have happened.
struct Failure {
  size_t op = 0;
  std::exception_ptr error;
};

// Called about every 20 ms inside a loop, with the host's lock and the position of the loop. The
// storages are then as they were just before it. If this throws, the loop has failed.
using Pause = std::function<void(size_t op)>;

// Runs the first `op_count` ops, and gives the storages what `outcome` says. With `part`, the
// capture notes the graph as that one of its call.
//
// If it throws, as for a lack of memory, a compile error or an interrupt, nothing has happened, and
// the recording can be run again. After the first write to a storage that existed before, or the
// first loop or collective, it no longer polls the interrupt check.
[[nodiscard]] std::optional<Failure> RunRecording(Recording& recording, size_t op_count,
                                                  Recording::Outcome outcome, Capture& capture,
                                                  const Pause& pause,
                                                  std::optional<int64_t> part = std::nullopt);

// Whether a run is over in microseconds. It then keeps the host's lock: a thread that waits for
// Python's never gets it from one that gives it up and takes it back in quick succession.
bool IsBrief(const Trace& trace);

// The position of the first op that has an effect.
std::optional<size_t> FirstEffect(const Trace& trace);

}  // namespace lamina::frontend
