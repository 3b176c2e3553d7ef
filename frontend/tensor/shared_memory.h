// Memory that several processes map.
//
// It is a file without a name, which the kernel frees when its last descriptor and mapping go. So
// nothing is left behind, however a process ends.
#pragma once

#include "frontend/tensor/storage.h"

namespace lamina::frontend {

// A new storage of zeros, on a CPU device.
std::shared_ptr<Storage> NewSharedStorage(int64_t bytes, Device device);
// After a storage has taken the memory of such a one: lets `MapSharedStorage` find it.
void RememberShared(const std::shared_ptr<Storage>& storage);
// The first bytes of an open file, whose descriptor stays the caller's. If a storage already maps
// them, it is that one, since only tensors on one storage are known to overlap.
std::shared_ptr<Storage> MapSharedStorage(int descriptor, int64_t bytes, Device device);

// The file behind the storage, or -1 if it is not in shared memory.
int SharedDescriptor(const Storage& storage);

}  // namespace lamina::frontend
