// All that a compiled call can find out about the tensors it starts with, their values aside, and
// about the thread's settings. Two calls that agree in this record the same tape.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "frontend/modes.h"
#include "frontend/tensor/tensor.h"

namespace lamina::frontend {

// The tensors that one call starts with, as a `Precondition` numbers them.
struct Outside {
  Tensors tensors;  // Those that were given, and then their gradients.
  std::vector<std::shared_ptr<Storage>> storages;
  // By storage: how many bytes further in it the tensors lie than they did at first.
  std::vector<int64_t> shifts;

  static Outside Of(Tensors given);
};

// Holds no tensor.
class Precondition {
 public:
  explicit Precondition(const Outside& outside);

  // Nothing if the call might go another way. Batches that are cut from one tensor match.
  std::optional<Outside> Match(Tensors given) const;

  // Whether the settings, and a tensor apart from its gradient, are still as they were.
  bool HasSameSettings() const { return settings_ == Settings::Now(); }
  bool IsUnchanged(size_t position, const Tensor& tensor) const;

  int storage_of(size_t position) const { return forms_[position].storage; }
  const Geometry& geometry_of(size_t position) const { return forms_[position].geometry; }

  // The call depends on where in their storages the tensors lie.
  void PinAll();
  void Pin(int storage) { storages_[storage].is_pinned = true; }
  void NoteWritten(int storage);

 private:
  struct Settings {
    bool grad_enabled = false;
    Modes::Autocast autocast;
    DType default_float = DType::kFloat32;

    static Settings Now();
    bool operator==(const Settings&) const = default;
  };
  struct Traits {
    DType dtype = DType::kFloat32;
    Device device;
    bool wants_grad = false;
    bool hides_writes = false;
    bool is_view = false;
    bool is_frozen_view = false;
    bool base_requires_grad = false;
    bool follows_data = false;

    static Traits Of(const TensorImpl& tensor);
    bool operator==(const Traits&) const = default;
  };
  struct Form {
    Traits traits;
    Geometry geometry;
    bool has_grad = false;
    int first = 0;  // The first position that holds the same tensor.
    int storage = 0;
  };
  struct StorageForm {
    int64_t bytes = 0;
    bool is_saved = false;
    bool is_pinned = false;
    bool is_written = false;
  };

  static bool Fits(const Form& form, const Tensor& tensor);
  static bool Fits(const StorageForm& form, const Storage& storage, int64_t shift);

  Settings settings_ = Settings::Now();
  std::vector<Form> forms_;
  std::vector<StorageForm> storages_;
};

// What a tensor has that a replay cannot account for, such as "has hooks", or else nothing.
std::string_view ObstacleIn(const Tensor& tensor);
// Whether the thread is in a state where every call has to be traced, as under the profiler.
bool MustTrace();

}  // namespace lamina::frontend
