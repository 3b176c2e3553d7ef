#include "frontend/tensor/shared_memory.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <map>
#include <system_error>
#include <tuple>

namespace lamina::frontend {
namespace {

void RequireSuccess(bool holds, int64_t bytes) {
  if (holds) return;
  const std::string reason = std::generic_category().message(errno);
  Fail(ErrorKind::kOs, "cannot share ", bytes, " bytes between processes: ", reason);
}

// A file's device and inode, and a storage's size and device.
using Key = std::tuple<uint64_t, uint64_t, int64_t, int>;

Key KeyOf(int descriptor, int64_t bytes, Device device) {
  struct stat file{};
  RequireSuccess(fstat(descriptor, &file) == 0, bytes);
  Require(bytes >= 0 && bytes <= file.st_size && device.is_cpu(), ErrorKind::kRuntime, "a file of ",
          file.st_size, " bytes cannot be a storage of ", bytes, " bytes on ", device);
  return {file.st_dev, file.st_ino, bytes, device.ordinal()};
}

std::map<Key, std::weak_ptr<Storage>>& Mapped() {
  static auto& storages = *new std::map<Key, std::weak_ptr<Storage>>;
  return storages;
}

class SharedMemory : public ForeignMemory {
 public:
  // Takes over the descriptor.
  explicit SharedMemory(int descriptor) : descriptor_(descriptor) {}
  ~SharedMemory() override {
    if (start_ != MAP_FAILED) munmap(start_, length_);
    if (descriptor_ >= 0) close(descriptor_);
  }
  SharedMemory(const SharedMemory&) = delete;
  SharedMemory& operator=(const SharedMemory&) = delete;

  bool IsReachable() const override { return true; }
  int descriptor() const { return descriptor_; }

  void* Map(int64_t bytes) {
    length_ = std::max<int64_t>(bytes, 1);  // No mapping is empty.
    start_ = mmap(nullptr, length_, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor_, 0);
    RequireSuccess(start_ != MAP_FAILED, bytes);
    return start_;
  }

 private:
  int descriptor_;
  void* start_ = MAP_FAILED;
  int64_t length_ = 0;
};

std::shared_ptr<Storage> StorageOn(std::unique_ptr<SharedMemory> memory, int64_t bytes,
                                   Device device) {
  void* start = memory->Map(bytes);
  return std::make_shared<Storage>(bytes, device, start, std::move(memory));
}

}  // namespace

std::shared_ptr<Storage> NewSharedStorage(int64_t bytes, Device device) {
  // The oldest C library that lamina runs on has no `memfd_create`, and no name for its flag.
  constexpr unsigned kCloseOnExec = 1;
  auto memory = std::make_unique<SharedMemory>(
      static_cast<int>(syscall(SYS_memfd_create, "lamina-storage", kCloseOnExec)));
  RequireSuccess(memory->descriptor() >= 0 && ftruncate(memory->descriptor(), bytes) == 0, bytes);
  return StorageOn(std::move(memory), bytes, device);
}

void RememberShared(const std::shared_ptr<Storage>& storage) {
  std::erase_if(Mapped(), [](const auto& entry) { return entry.second.expired(); });
  Mapped()[KeyOf(SharedDescriptor(*storage), storage->bytes(), storage->device())] = storage;
}

std::shared_ptr<Storage> MapSharedStorage(int descriptor, int64_t bytes, Device device) {
  if (std::shared_ptr<Storage> known = Mapped()[KeyOf(descriptor, bytes, device)].lock())
    return known;
  auto memory = std::make_unique<SharedMemory>(fcntl(descriptor, F_DUPFD_CLOEXEC, 0));
  RequireSuccess(memory->descriptor() >= 0, bytes);
  std::shared_ptr<Storage> storage = StorageOn(std::move(memory), bytes, device);
  RememberShared(storage);
  return storage;
}

int SharedDescriptor(const Storage& storage) {
  const auto* memory = dynamic_cast<const SharedMemory*>(storage.owner());
  return memory == nullptr ? -1 : memory->descriptor();
}

}  // namespace lamina::frontend
