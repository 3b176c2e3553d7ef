#include "runtime/cuda/nccl_api.h"

#include "runtime/base/error.h"
#include "runtime/cuda/driver.h"
#include "runtime/cuda/shared_library.h"

namespace lamina::runtime::cuda {
namespace {

NcclApi Load() {
  NcclApi api;
  const std::optional<SharedLibrary> library =
      SharedLibrary::Find("libnccl.so.2", api.info.problem);
  if (!library) return api;
  api.info.path = library->path();
#define LAMINA_BIND(name) library->Bind("nccl" #name, api.name, api.info.problem);
  LAMINA_NCCL_FUNCTIONS(LAMINA_BIND)
#undef LAMINA_BIND
  int version = 0;
  if (api.info.problem.empty() && api.GetVersion(&version) == ncclSuccess) {
    api.info.version = LibraryVersionText(version);
  }
  return api;
}

}  // namespace

const NcclApi& FindNccl() {
  static const auto* const api = new NcclApi(Load());
  return *api;
}

const NcclApi& GetNccl() {
  GetDriver();
  const NcclApi& api = FindNccl();
  Require(api.info.problem.empty(), ErrorKind::kRuntime,
          "NCCL is not available: ", api.info.problem);
  return api;
}

void Check(ncclResult_t result, std::string_view action) {
  if (result == ncclSuccess || result == ncclInProgress) return;
  // It ignores its argument, and gives the process's latest warning.
  const std::string_view detail = FindNccl().GetLastError(nullptr);
  Fail(ErrorKind::kRuntime, "NCCL failed to ", action, ": ", FindNccl().GetErrorString(result),
       detail.empty() ? "" : ". ", detail);
}

void InGroup(const std::function<void()>& body) {
  const NcclApi& nccl = GetNccl();
  Check(nccl.GroupStart(), "open a group");
  try {
    body();
  } catch (...) {
    nccl.GroupEnd();
    throw;
  }
  Check(nccl.GroupEnd(), "enqueue a group of calls");
}

std::optional<ncclDataType_t> NcclTypeOf(DType dtype) {
  switch (dtype) {
    case DType::kBool:
    case DType::kUInt8:
      return ncclUint8;
    case DType::kInt8:
      return ncclInt8;
    case DType::kInt32:
      return ncclInt32;
    case DType::kInt64:
      return ncclInt64;
    case DType::kFloat16:
      return ncclFloat16;
    case DType::kBFloat16:
      return ncclBfloat16;
    case DType::kFloat32:
      return ncclFloat32;
    case DType::kFloat64:
      return ncclFloat64;
    default:
      return std::nullopt;
  }
}

}  // namespace lamina::runtime::cuda
