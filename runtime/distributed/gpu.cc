#include "runtime/distributed/gpu.h"

#include <array>
#include <cstdio>
#include <map>

#include "runtime/base/error.h"
#include "runtime/cuda/cuda.h"
#include "runtime/cuda/nccl_group.h"
#include "runtime/cuda/nccl_transport.h"
#include "runtime/distributed/deadline.h"
#include "runtime/distributed/fingerprint.h"
#include "runtime/distributed/registry.h"

namespace lamina::runtime::distributed {
namespace {

// What a rank tells the others before their GPUs are connected.
struct Offer {
  std::array<char, 16> gpu = {};  // Its UUID. Under Slurm or in containers, each rank's is cuda:0.
  bool has_nccl = false;
  std::array<char, 128> nccl_id = {};  // From the first rank.
};

Offer OwnOffer(const Group& group, Device device) {
  Offer offer = {cuda::GetDeviceProperties(device.index).uuid};
  offer.has_nccl = cuda::DescribeNccl().problem.empty();
  if (offer.has_nccl && group.communicator.rank == 0)
    cuda::NewNcclId().copy(offer.nccl_id.data(), offer.nccl_id.size());
  return offer;
}

std::vector<Offer> GatherOffers(const Group& group, const Collective& call) {
  const Offer own = OwnOffer(group, call.device);
  std::vector<Offer> offers(group.members.size());
  Issue({.kind = CollectiveKind::kAllGather,
         .group = group.id,
         .dtype = DType::kUInt8,
         .sizes = {sizeof(Offer)},
         .label = "the connection of GPUs (for the first collective on them)",
         .location = call.location},
        &own, offers.data(), static_cast<int64_t>(offers.size() * sizeof(Offer)))
      ->Wait();
  return offers;
}

// Empty if NCCL can be used.
std::string Obstacle(const Group& group, const std::vector<Offer>& offers) {
  std::map<decltype(Offer::gpu), int> users;
  for (size_t i = 0; i < offers.size(); ++i) {
    const int rank = group.members[i];
    if (!offers[i].has_nccl) return Str("rank ", rank, " cannot load NCCL (see `lamina doctor`)");
    const auto [user, is_first] = users.emplace(offers[i].gpu, rank);
    if (!is_first) return Str("ranks ", user->second, " and ", rank, " share a GPU");
  }
  return "";
}

void Connect(Group& group, const Collective& call) {
  const std::vector<Offer> offers = GatherOffers(group, call);
  if (const std::string obstacle = Obstacle(group, offers); !obstacle.empty()) {
    static constinit std::atomic_flag has_warned;
    if (group.communicator.rank == 0 && !has_warned.test_and_set())
      std::fprintf(stderr, "lamina: %s, so collectives go through the host\n", obstacle.c_str());
    group.uses_nccl = false;
    return;
  }
  const Deadline deadline(group.timeout, Str("connecting GPUs timed out, in ", Describe(call)));
  const auto& id = offers.front().nccl_id;
  group.gpu_transport = cuda::ConnectNccl({id.data(), id.size()}, group.communicator.rank,
                                          group.communicator.size, call.device);
  group.gpu = call.device;
  GetEngine().Watch(group.gpu_transport);
}

}  // namespace

Transport* FindGpuTransport(Group& group, const Collective& call) {
  // Only two ranks take part in a send, and they cannot connect the whole group.
  if (!group.uses_nccl || call.is_point_to_point() || !cuda::NcclTakes(call)) return nullptr;
  if (group.gpu_transport == nullptr) Connect(group, call);
  Require(!group.uses_nccl || call.device == group.gpu, ErrorKind::kRuntime, call.label,
          ": a rank uses one GPU in a process group, but this tensor is on ", call.device,
          " and earlier ones were on ", group.gpu);
  return group.gpu_transport.get();
}

}  // namespace lamina::runtime::distributed
