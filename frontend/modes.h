// The settings of the current thread that change what dispatch does.
#pragma once

#include <array>
#include <optional>
#include <utility>

#include "frontend/host.h"
#include "runtime/base/device.h"
#include "runtime/base/dtype.h"

namespace lamina::frontend {

class SavedTensorHooks;
class Tape;
class VmapLevel;
struct DualLevel;

struct Modes {
  // By `DeviceKind`: the half type of autocast, where it is on.
  using Autocast = std::array<std::optional<DType>, kDeviceKindCount>;

  bool grad_enabled = true;
  bool detect_anomaly = false;
  Autocast autocast = {};
  // The innermost `vmap` and `jvp` that ops are subject to.
  VmapLevel* batch_level = nullptr;
  DualLevel* dual_level = nullptr;
  bool ignores_bounded_sizes =
      false;             // Set by the code that handles it, in bounded/bounded_size.h.
  Tape* tape = nullptr;  // Set inside a compiled call.
  // Set while a gradient runs: its ops belong to the line of the forward op.
  const SourceLine* line = nullptr;
  SavedTensorHooks* saved_tensor_hooks = nullptr;  // They get the tensors that autograd would save.
};

inline Modes& CurrentModes() {
  static constinit thread_local Modes modes;
  return modes;
}

// Whether the ops that run now are themselves differentiated, in either direction.
inline bool IsDifferentiating() {
  return CurrentModes().grad_enabled || CurrentModes().dual_level != nullptr;
}

inline const SourceLine* CurrentLine() {
  const SourceLine* line = CurrentModes().line;
  return line != nullptr ? line : GetHost().CurrentLine();
}

// The same with its layer, which takes longer to find.
inline const SourceLine* CurrentLineInLayer() {
  const SourceLine* line = CurrentModes().line;
  return line != nullptr ? line : GetHost().InCurrentLayer(GetHost().CurrentLine());
}

// Gives a variable another value until the end of the scope.
template <typename T>
class Override {
 public:
  Override(T& variable, std::type_identity_t<T> value)
      : variable_(variable), saved_(std::exchange(variable, std::move(value))) {}
  ~Override() { variable_ = std::move(saved_); }
  Override(const Override&) = delete;
  Override& operator=(const Override&) = delete;

 private:
  T& variable_;
  T saved_;
};

}  // namespace lamina::frontend
