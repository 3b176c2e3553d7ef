// Python runs a signal's handler between any two instructions. Inside a compiled call, that may be
// in an arm that is not taken, or ahead of an op that is going to fail. So while a call is traced,
// handlers are wrapped: they wait until the state is one that eager mode has, and run outside the
// call.
#pragma once

#include <functional>

namespace lamina::python {

// Runs `call` with the handlers wrapped, if this is the thread that gets the signals.
void WithSignalsDeferred(const std::function<void()>& call);
// No handler runs until `work` is done, so that it cannot take a handler's exception for its own.
void WithSignalsHeld(const std::function<void()>& work);
// Wraps those that the call itself has installed.
void DeferNewSignals();

// Whether a handler is waiting to run. The second runs them all, whatever the state.
bool HasDeferredSignals();
void HandleDeferredSignals();
// Runs them if the state allows it.
void HandleSignalsIfSafe();

// For `runtime::SetInterruptCheck`. Any other handler runs once the work is done, since it may use
// the tensors that are being computed.
void RaiseOnCtrlC();

// Whether the program has a handler of its own for any signal.
bool HasSignalHandlers();

}  // namespace lamina::python
