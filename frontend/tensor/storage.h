// The bytes behind a tensor and all its views. Each tensor has its own dtype to read them with.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "frontend/tensor/batch.h"
#include "frontend/tensor/geometry.h"

namespace lamina::runtime {
class PreparedWeights;
}

namespace lamina::frontend {

class Tape;
struct Tangents;
struct TensorImpl;

// Memory that belongs to someone else, such as a NumPy array. Destroying it lets go of that.
class ForeignMemory {
 public:
  virtual ~ForeignMemory() = default;
  // Whether anything but the storage can still reach the memory.
  virtual bool IsReachable() const = 0;
};

// Raises if that is more than a storage can hold.
Size BytesOf(DType dtype, Size count);

class Storage {
 public:
  // Has no memory until `Allocate`.
  Storage(Size bytes, Device device) : device_(device), size_(bytes) {}
  Storage(Size bytes, Device device, void* data, std::unique_ptr<ForeignMemory> owner);
  ~Storage();
  Storage(const Storage&) = delete;
  Storage& operator=(const Storage&) = delete;

  Device device() const { return device_; }
  // In bytes. It is symbolic only while a program with dynamic sizes is traced.
  Size size() const { return size_; }
  int64_t bytes() const { return size_.value(); }
  // How many whole elements of this type fit.
  Size CountOf(DType dtype) const;

  // Grows with each storage that is made, in any thread.
  int64_t serial() const { return serial_; }
  static int64_t NextSerial() { return serial_count_++; }
  static int64_t SerialCount() { return serial_count_; }

  bool has_memory() const { return has_memory_; }
  void Allocate();
  // With a storage on the same device. No tape may be using either.
  void SwapMemory(Storage& other);
  // How many runs and transfers are going on without the host's lock, on the addresses of any
  // storages. While there is one, memory that has been swapped out must not be freed.
  static inline int unlocked_users = 0;
  std::unique_ptr<Storage> retired;
  // Null if lamina has allocated the memory.
  const ForeignMemory* owner() const { return owner_.get(); }
  // Throws if the storage has no memory, because it is pending or was never computed.
  std::byte* data() const {
    if (!has_memory_) FailWithoutMemory();
    return data_;
  }
  // An empty storage has a null address, to which not even an empty view's offset may be added.
  std::byte* AddressOf(int64_t byte) const { return data() + (size_ == 0 ? 0 : byte); }
  // Set once it has been made smaller, after which a tensor may reach past its end.
  bool has_shrunk = false;
  // Set once tensors may see it with several dtypes.
  bool is_reinterpreted = false;

  // Whether code outside lamina may read or write the memory at any moment.
  bool IsShared() const { return exports > 0 || (owner_ && owner_->IsReachable()); }
  int exports = 0;

  // Counts the writes that autograd must know of, and all writes.
  int64_t version = 0;
  int64_t write_count = 0;

  // The packed forms of the present content. Null if it could change without being counted.
  std::shared_ptr<runtime::PreparedWeights> Prepared();
  // For a write that was counted before it happened.
  void ForgetPrepared() { prepared_.reset(); }
  bool has_shown_address = false;

  // The slots of `vmap` and `jvp`; see batch.h and forward_ad/tangents.h.
  std::unique_ptr<Batch> batch;
  std::shared_ptr<Tangents> tangents;
  // The storage that has the elements: this one, unless it stands for samples.
  const Storage& memory() const { return batch ? *batch->memory : *this; }
  // With the writes to that memory from outside `vmap`.
  int64_t TotalVersion() const { return version + (batch ? batch->memory->version : 0); }
  // Raises for a storage that stands for samples, before its values are used outside an op.
  void RequireOneValue() const;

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
  // capture/choices.h. The tensors move to that memory when the graph has run.
  struct Users {
    std::vector<std::weak_ptr<TensorImpl>> tensors;
    bool have_true_strides = true;
    bool may_be_frozen = false;  // As in `TensorImpl::is_frozen_view`.
  };
  std::unique_ptr<Users> users;
  bool may_be_frozen() const { return users && users->may_be_frozen; }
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

  static inline constinit int64_t serial_count_ = 0;  // Under the host's lock.
  int64_t serial_ = NextSerial();
  Device device_;
  bool has_memory_ = false;
  Size size_;
  std::byte* data_ = nullptr;
  std::unique_ptr<ForeignMemory> owner_;
  std::shared_ptr<runtime::PreparedWeights> prepared_;
  int64_t prepared_at_ = 0;  // A value of `write_count`.
};

}  // namespace lamina::frontend
