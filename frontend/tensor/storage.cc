#include "frontend/tensor/storage.h"

#include <algorithm>
#include <bit>

#include "runtime/backend.h"
#include "runtime/prepared_weights.h"
#include "runtime/profiler.h"

namespace lamina::frontend {

Size BytesOf(DType dtype, Size count) {
  Require(!count.is_static() ||
              count <= Size::kLimit >> std::countr_zero(static_cast<uint64_t>(ItemSize(dtype))),
          ErrorKind::kRuntime, count, " elements of ", dtype, " overflow the size of a storage");
  return count * ItemSize(dtype);
}

Storage::Storage(Size bytes, Device device, void* data, std::unique_ptr<ForeignMemory> owner)
    : device_(device),
      has_memory_(true),
      size_(bytes),
      data_(static_cast<std::byte*>(data)),
      owner_(std::move(owner)) {}

Storage::~Storage() {
  if (pending.demand != nullptr) *pending.demand -= pending.bytes;
  if (data_ != nullptr && !owner_) runtime::GetBackend(device_).Free(data_, bytes());
}

Size Storage::CountOf(DType dtype) const {
  if (size_.is_static()) return size_.value() / ItemSize(dtype);
  const std::optional<Size> exact = ExactDiv(size_, ItemSize(dtype));
  return exact ? *exact : FloorDiv(size_, ItemSize(dtype));
}

void Storage::Allocate() {
  if (has_memory_ || device_.is_meta()) return;
  runtime::Backend& backend = runtime::GetBackend(device_);
  data_ = static_cast<std::byte*>(backend.Allocate(bytes(), backend.CurrentStream()));
  if (runtime::IsProfiling()) runtime::Profiled::NoteAllocation(data_, bytes());
  has_memory_ = true;
}

void Storage::SwapMemory(Storage& other) {
  std::swap(data_, other.data_);
  std::swap(has_memory_, other.has_memory_);
  std::swap(size_, other.size_);
  std::swap(owner_, other.owner_);
  ForgetPrepared();
  other.ForgetPrepared();
}

std::shared_ptr<runtime::PreparedWeights> Storage::Prepared() {
  if (owner_ || exports > 0 || has_shown_address) return prepared_ = nullptr;
  if (!prepared_ || prepared_at_ != write_count)
    prepared_ = std::make_shared<runtime::PreparedWeights>();
  prepared_at_ = write_count;
  return prepared_;
}

void Storage::RequireOneValue() const {
  if (!batch) return;
  Require(std::ranges::all_of(batch->levels, &BatchLevel::is_open), ErrorKind::kRuntime,
          "this tensor has escaped from inside a function being vmapped, and has a value for each "
          "sample; return it from the function instead");
  Fail(ErrorKind::kRuntime,
       "vmap: this tensor has a value for each sample, so Python cannot read it, branch on it or "
       "take a size from it, as `item`, `if`, `nonzero` and masks do; use `where` instead");
}

void Storage::FailWithoutMemory() const {
  Require(!device_.is_meta(), ErrorKind::kNotImplemented,
          "Cannot copy out of meta tensor; no data!");
  RequireOneValue();
  Fail(ErrorKind::kRuntime,
       "this tensor has no value, because the compiled call that made it ended at an earlier line");
}

}  // namespace lamina::frontend
