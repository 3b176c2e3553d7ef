// Watches the Python of a compiled call, instruction by instruction, through `sys.monitoring`.
//
// It is on only while that matters: while the call is ahead of an op that may fail or in a
// speculative trace, while a tensor stands in for one that is yet to be chosen, and while replay
// learns what a call reads. It sees each instruction's operands, and passes those that may have an
// effect to the rules in python/lamina/_capture/_speculation.
#pragma once

#include <pybind11/pybind11.h>

#include <functional>

#include "frontend/capture/tape.h"

namespace lamina::python {

// These serve the functions of `frontend::Host` with like names.
void RunMonitored(frontend::Tape& tape, const std::function<void()>& body);
bool WatchCall();
bool CallMayCatch();

// Adds `lamina._C.monitor`.
void BindMonitor(pybind11::module_& module);

}  // namespace lamina::python
