// Two threads stand for two processes, each with a GPU.
#include "runtime/cuda/nccl_transport.h"

#include <cstdlib>

#include "runtime/cuda/backend.h"
#include "runtime/cuda/nccl_group.h"
#include "tests/runtime/cuda/simulated.h"

namespace lamina::runtime::cuda {
namespace {

using testing::ElementsAre;

class NcclTransportTest : public SimulatedTest {
 protected:
  static void OnRanks(const std::function<void(int rank, Transport&)>& work) {
    const std::string id = NewNcclId();
    OnThreads(2, [&](int rank) { work(rank, *ConnectNccl(id, rank, 2, Gpu(rank))); });
  }

  // Orders the current stream as the layer above does.
  static std::shared_ptr<Event> Start(Transport& transport, const Collective& call,
                                      const DeviceMemory& input, const DeviceMemory& output) {
    Stream& stream = GetBackend(call.device.index).CurrentStream();
    const auto transfer = transport.Start(call, input.data(), output.data(), stream.Record().get());
    while (!transfer->Advance()) continue;
    stream.Wait(*transfer->completion());
    return transfer->completion();
  }

  static Collective Call(CollectiveKind kind, int rank, Dims sizes) {
    return {.kind = kind, .device = Gpu(rank), .dtype = DType::kInt64, .sizes = std::move(sizes)};
  }
};

TEST_F(NcclTransportTest, ACollectiveFollowsTheKernelThatWritesItsInput) {
  OnRanks([](int rank, Transport& transport) {
    const DeviceMemory data(Integers{1, 2}, rank);
    Add(rank, data, data, int64_t{10} * rank, 2);
    Start(transport, Call(CollectiveKind::kAllReduce, rank, {2}), data, data);
    EXPECT_THAT(data.Read(), ElementsAre(12, 14));
  });
}

TEST_F(NcclTransportTest, TransportsShareNoStreamAndLeaveTheirsToTheNext) {
  CudaBackend& backend = CudaBackend::Get(0);
  const CudaStream* first_free = backend.LendStream().get();
  OnRanks([&](int rank, Transport&) {
    if (rank == 0) EXPECT_NE(backend.LendStream().get(), first_free);
  });
  EXPECT_EQ(backend.LendStream().get(), first_free);
}

TEST_F(NcclTransportTest, CountsAreThoseOfOneRank) {
  OnRanks([](int rank, Transport& transport) {
    const DeviceMemory whole(Integers{1, 2, 3 + rank, 4}, rank);
    const DeviceMemory part(16, rank);
    Start(transport, Call(CollectiveKind::kReduceScatter, rank, {2, 2}), whole, part);
    Start(transport, Call(CollectiveKind::kAllGather, rank, {2}), part, whole);
    EXPECT_THAT(whole.Read(), ElementsAre(2, 4, 7, 8));
  });
}

TEST_F(NcclTransportTest, CallsThatAreStartedTogetherRunInOrder) {
  OnRanks([](int rank, Transport& transport) {
    const DeviceMemory data(Integers{rank + 1}, rank);
    Collective product = Call(CollectiveKind::kAllReduce, rank, {1});
    product.reduction = ReduceOp::kProduct;
    const auto ready = GetBackend(rank).CurrentStream().Record();
    const auto first = transport.Start(product, data.data(), data.data(), ready.get());
    Start(transport, Call(CollectiveKind::kAllReduce, rank, {1}), data, data);
    EXPECT_TRUE(first->Advance());
    EXPECT_THAT(data.Read(), ElementsAre(4));
  });
}

TEST_F(NcclTransportTest, AnAllToAllMayHaveEmptyParts) {
  OnRanks([](int rank, Transport& transport) {
    Collective call = Call(CollectiveKind::kAllToAll, rank, {3});
    call.send_counts = rank == 0 ? Dims{1, 2} : Dims{0, 3};
    call.receive_counts = rank == 0 ? Dims{1, 0} : Dims{2, 3};
    const DeviceMemory input(rank == 0 ? Integers{1, 2, 3} : Integers{4, 5, 6}, rank);
    const DeviceMemory output(rank == 0 ? 8 : 40, rank);
    Start(transport, call, input, output);
    EXPECT_EQ(output.Read(), rank == 0 ? Integers{1} : Integers({2, 3, 4, 5, 6}));
  });
}

TEST_F(NcclTransportTest, AnAbortFreesAStreamThatWaitsForALostRank) {
  OnRanks([](int rank, Transport& transport) {
    if (rank == 1) return;
    const DeviceMemory data(Integers{1}, rank);
    const auto done = Start(transport, Call(CollectiveKind::kAllReduce, rank, {1}), data, data);
    for (int i = 0; i < 3; ++i) EXPECT_FALSE(done->Done());
    transport.Check();
    setenv("LAMINA_SIM_REFUSE", "network", 1);
    EXPECT_THAT([&] { transport.Check(); }, Raises(ErrorKind::kRuntime, "the network has failed"));
    unsetenv("LAMINA_SIM_REFUSE");
    transport.Abort("rank 1 is lost");
    EXPECT_THAT([&] { data.Read(); }, Raises(ErrorKind::kRuntime, "not valid: rank 1 is lost"));
    EXPECT_TRUE(done->Done());
  });
}

TEST_F(NcclTransportTest, RefusesWhatNcclWouldGetWrong) {
  const auto takes = [](DType dtype, ReduceOp reduction) {
    return NcclTakes({.reduction = reduction, .dtype = dtype});
  };
  EXPECT_TRUE(takes(DType::kBFloat16, ReduceOp::kAverage));
  EXPECT_TRUE(takes(DType::kBool, ReduceOp::kSum));
  EXPECT_FALSE(takes(DType::kInt32, ReduceOp::kAverage));
  EXPECT_FALSE(takes(DType::kInt32, ReduceOp::kOr));
  EXPECT_FALSE(takes(DType::kInt16, ReduceOp::kSum));
  EXPECT_TRUE(NcclTakes({.kind = CollectiveKind::kBroadcast, .dtype = DType::kInt16}));
}

TEST_F(NcclTransportTest, TheRootOfAGroupMayBeAnyGpu) {
  const DeviceMemory source(std::vector<float>{1, 2}, 1);
  const DeviceMemory copy(8, 0);
  const DeviceMemory sum(8, 1);
  const std::array<GpuMemory, 2> both = {{{1, source.data()}, {0, copy.data()}}};
  Broadcast(both[0], std::span(both).last(1), 8);
  Sum(both, sum.data(), DType::kFloat32, 2);
  EXPECT_THAT(sum.Read<float>(), ElementsAre(2, 4));
  EXPECT_THAT(copy.Read<float>(), ElementsAre(1, 2));
}

}  // namespace
}  // namespace lamina::runtime::cuda
