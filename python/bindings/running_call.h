// The Python side of a compiled call that is being traced, and which frames are part of it.
#pragma once

#include <pybind11/pybind11.h>

#include "frontend/capture/tape.h"
#include "python/bindings/fresh_objects.h"
#include "python/bindings/stand_ins.h"

namespace lamina::python {

struct RunningCall {
  explicit RunningCall(frontend::Tape& tape) : tape(tape) {}

  // This thread's innermost one, also while its tape is flushed. Null outside any.
  static RunningCall*& Current();
  // That one, if it is its Python that is running.
  static RunningCall* Active();

  // Whether tensors stand in for others that the graph has yet to choose, or has just chosen.
  bool HidesIdentities();
  bool HasStaleStandIns() const {
    return !stand_ins.empty() && tape.flush_count() > deciding_flush;
  }
  void ReplaceStaleStandIns(Frame innermost = {});
  bool NeedsWatching();
  FreshObjects Fresh();

  // Whether the frame runs for a finalizer, or for a function that is marked as unwatched.
  bool IsFinalizing() const;
  bool IsOutside(Frame frame) const;
  // The unmarked frames that are part of the call, outermost first.
  std::vector<Frame> Frames() const;

  frontend::Tape& tape;
  Frame root = Frame::Current();  // The caller's.
  bool has_tool = false;          // Whether it has acquired the `MonitoringTool`.
  int64_t repeats = 0;            // Iterations of Python's loops in the present speculative trace.
  int64_t starts = 0;             // Of functions, while it had the tool.

  pybind11::handle fresh_in_arm;  // In a speculative trace: the table of the innermost arm.
  pybind11::dict fresh;           // Otherwise: that of what was made since `fresh_since_op`.
  int64_t fresh_since_op = 0;

  StandIns stand_ins;
  int64_t deciding_flush = 0;
  pybind11::object result;  // A list that holds it, once there is one.
};

// Whether the frame runs for a function that is marked as unwatched, and called since `root`.
bool IsOwnWork(Frame frame, Frame root);

}  // namespace lamina::python
