// The memory behind a tensor and all its views.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "frontend/tensor/geometry.h"

namespace lamina::frontend {

class Tape;
struct TensorImpl;

// Memory that belongs to someone else, such as a NumPy array. Destroying it lets go of that.
class ForeignMemory {
 public:
  virtual ~ForeignMemory() = default;
  // Whether anything but the storage can still reach the memory.
  virtual bool IsReachable() const = 0;
};

class Storage {
 public:
  // Has no memory until `Allocate`.
  Storage(DType dtype, Size count, Device device);
  Storage(DType dtype, Size count, Device device, void* data, std::unique_ptr<ForeignMemory> owner);
  ~Storage();
  Storage(const Storage&) = delete;
  Storage& operator=(const Storage&) = delete;

  DType dtype() const { return dtype_; }
  Device device() const { return device_; }
  Size count() const { return count_; }
  int64_t bytes() const { return count_.value() * ItemSize(dtype_); }

  // Grows with each storage that is made, in any thread.
  int64_t serial() const { return serial_; }
  static int64_t NextSerial();

  bool has_memory() const { return has_memory_; }
  void Allocate();
  // Takes the memory of an equal storage, which lamina allocated, instead.
  void TakeMemory(Storage& other);
  // Throws if the storage has no memory, because it is pending or was never computed.
  std::byte* data() const {
    if (!has_memory_) FailWithoutMemory();
    return data_;
  }
  // An empty storage has a null address, to which not even an empty view's offset may be added.
  std::byte* AddressOf(int64_t element) const {
    return data() + (count_ == 0 ? 0 : element * ItemSize(dtype_));
  }

  // Whether code outside lamina may read or write the memory at any moment.
  bool IsShared() const { return exports > 0 || (owner_ && owner_->IsReachable()); }
  int exports = 0;

  // Counts the writes that autograd must know of, and all writes.
  int64_t version = 0;
  int64_t write_count = 0;

  // Set from a compiled call's creation of the storage until its tape is flushed.
  struct Pending {
    const Tape* tape = nullptr;
    int slot = 0;
    // A total in the tape's `MemoryDemand`, and this storage's part of it.
    int64_t* demand = nullptr;
    int64_t bytes = 0;
  };
  Pending pending;

  // A storage that only autograd holds can take whichever layout suits the compiler, provided that
  // every `SavedTensor` sees all of it in one way.
  struct Saves {
    int count = 0;
    Geometry geometry;
    std::optional<Shape> actual_strides;  // Set if they are no longer those of `geometry`.
  };
  std::unique_ptr<Saves> saves;

  int saved_count = 0;  // `SavedTensor`s of any layout.

  // Set while the storage is a copy that stands for memory which the graph has yet to choose; see
  // staging/choices.h. The tensors move to that memory when the graph has run.
  struct Users {
    std::vector<std::weak_ptr<TensorImpl>> tensors;
    bool have_true_strides = true;
  };
  std::unique_ptr<Users> users;
  // Set in the body of a staged loop that carries the storage, where it is such a copy too.
  bool is_carried = false;
  // What autograd has saved stays in the copy, but a write to the chosen memory invalidates it.
  struct Original {
    std::weak_ptr<Storage> storage;
    int64_t version = 0;
  };
  std::unique_ptr<Original> original;

  // A module's constant, or computed from constants alone: it follows the data to other devices.
  bool follows_data = false;
  struct Replica {
    int64_t write_count = 0;
    std::shared_ptr<Storage> storage;
  };
  std::vector<Replica> replicas;

 private:
  [[noreturn]] void FailWithoutMemory() const;

  int64_t serial_ = NextSerial();
  DType dtype_;
  Device device_;
  bool has_memory_ = false;
  Size count_;
  std::byte* data_ = nullptr;
  std::unique_ptr<ForeignMemory> owner_;
};

}  // namespace lamina::frontend
