// What the frontend needs from the language that drives it.
//
// The frontend has no locks of its own. Its callers hold the host's (Python's GIL), which it gives
// up only while it compiles or runs kernels.
#pragma once

#include <exception>
#include <functional>
#include <memory>
#include <string>

namespace lamina::frontend {

class Tape;
struct TensorImpl;

// Interned: never freed, and equal lines have one address.
struct SourceLine {
  std::string file;
  int line = 0;
  // For an op's line: the layer that was running, such as "layer2.0.conv1 (Conv2d)", and the same
  // line in no layer. Only profiles and descriptions of graphs tell such lines apart.
  std::string layer;
  const SourceLine* without_layer = nullptr;
};

// " at file:line", or nothing for null.
std::string At(const SourceLine* line);

class Host {
 public:
  virtual ~Host() = default;
  // The innermost line of the user's code that is running, if there is one.
  virtual const SourceLine* CurrentLine() { return nullptr; }
  virtual const SourceLine* InCurrentLayer(const SourceLine* line) { return line; }
  // Such as "parameter 'head.weight'", or empty.
  virtual std::string NameOf(const std::shared_ptr<TensorImpl>& /*tensor*/) { return ""; }
  // Whether its object has a class or attributes that a copy would lack.
  virtual bool HasOwnState(const TensorImpl& /*tensor*/) { return false; }
  // Whether the exception means that the user wants the program stopped.
  virtual bool IsInterrupt(const std::exception_ptr& /*thrown*/) { return false; }
  // Gives a function that throws the exception, any number of times.
  virtual std::function<void()> Keep(const std::exception_ptr& thrown) {
    return [thrown] { std::rethrow_exception(thrown); };
  }

  // Surrounds the life of a tape in its thread.
  virtual void RunCall(Tape& /*tape*/, const std::function<void()>& call) { call(); }
  // From now until the flush, logs or refuses each effect of the call. False if it cannot.
  virtual bool Watch() { return true; }
  virtual void BeforeFlush() {}
  // Whether the call has a handler, or cleanup code, that an exception raised now would run.
  virtual bool MayCatch() { return false; }
  // Whether the running code is a finalizer, and so no part of the call that it has interrupted.
  virtual bool IsFinalizing() { return false; }

  // Signals wait while a tape is held. These let them through, and the second may throw.
  virtual bool HasSignals() { return false; }
  virtual void HandleSignals() {}

  virtual void* Unlock() { return nullptr; }
  virtual void Relock(void* /*state*/) {}
};

Host& GetHost();
void SetHost(Host& host);

// Lets other threads of the host run. Tensors must not be touched or freed meanwhile.
class Unlocked {
 public:
  Unlocked() : state_(GetHost().Unlock()) {}
  ~Unlocked() { GetHost().Relock(state_); }
  Unlocked(const Unlocked&) = delete;
  Unlocked& operator=(const Unlocked&) = delete;

 private:
  void* state_;
};

}  // namespace lamina::frontend
