#include "runtime/cuda/nccl_transport.h"

#include <chrono>
#include <deque>
#include <shared_mutex>
#include <thread>
#include <utility>

#include "runtime/base/error.h"
#include "runtime/cuda/backend.h"
#include "runtime/cuda/nccl_api.h"

namespace lamina::runtime::cuda {
namespace {

struct NcclReduction {
  ncclDataType_t type;
  ncclRedOp_t op;
};

std::optional<NcclReduction> ReductionOf(const Collective& call) {
  using enum ReduceOp;
  const std::optional<ncclDataType_t> type = NcclTypeOf(call.dtype);
  if (!type) return std::nullopt;
  const ReduceOp reduction = call.reduction;
  if (call.dtype == DType::kBool && reduction != kXor) {
    const bool is_all = reduction == kProduct || reduction == kMin || reduction == kAnd;
    return NcclReduction{*type, is_all ? ncclMin : ncclMax};
  }
  if (reduction == kSum) return NcclReduction{*type, ncclSum};
  if (reduction == kProduct) return NcclReduction{*type, ncclProd};
  if (reduction == kMin) return NcclReduction{*type, ncclMin};
  if (reduction == kMax) return NcclReduction{*type, ncclMax};
  // NCCL scales floats before it adds them, so half types do not overflow. It does not say how it
  // rounds the average of integers.
  if (reduction == kAverage && IsFloat(call.dtype)) return NcclReduction{*type, ncclAvg};
  return std::nullopt;
}

bool Reduces(const Collective& call) {
  return call.kind == CollectiveKind::kAllReduce || call.kind == CollectiveKind::kReduceScatter;
}

// The communicator is non-blocking: a call that has to connect ranks first, as early ones do, would
// otherwise hold this thread until they all make it, and could not be aborted. So calls wait in a
// queue, and each is handed to NCCL once the one before it has reached the stream. That stream is
// the transport's own, so that a collective overlaps with the kernels that follow it.
class NcclTransport final : public Transport {
 public:
  NcclTransport(const ncclUniqueId& id, int rank, int size, Device device)
      : nccl_(GetNccl()),
        context_(CudaBackend::Get(device.index).context()),
        stream_(CudaBackend::Get(device.index).LendStream()),
        size_(size) {
    const ContextScope on_device(context_);
    // NCCL may wait for the whole device while it starts or ends.
    const std::shared_lock no_capture(context_.capture_mutex());
    const std::string action = Str("connect rank ", rank, " of ", size, " on ", device);
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.blocking = 0;
    try {
      cuda::Check(nccl_.CommInitRankConfig(&communicator_, size, id, rank, &config), action);
      while (IsBusy(action)) std::this_thread::sleep_for(std::chrono::milliseconds(1));
    } catch (const Error&) {
      if (communicator_ != nullptr) nccl_.CommAbort(communicator_);
      throw;
    }
  }
  NcclTransport(const NcclTransport&) = delete;
  NcclTransport& operator=(const NcclTransport&) = delete;

  ~NcclTransport() override { End(queue_.empty() ? nccl_.CommDestroy : nccl_.CommAbort); }

  void Abort(const std::string& reason) noexcept override {
    if (MayHaveWork()) context_.Spoil(reason);
    End(nccl_.CommAbort);
  }

  void Check() override {
    if (communicator_ != nullptr) IsBusy("finish a collective");
  }

  std::unique_ptr<Transfer> Start(const Collective& call, const void* input, void* output,
                                  const Event* ready) override {
    Require(NcclTakes(call) && call.device == context_.device(), ErrorKind::kInternal, "NCCL on ",
            context_.device(), " cannot run ", call.label, " on ", call.device);
    // Calls that are still queued wait for it too. It cannot depend on them: they have no event
    // yet.
    if (ready != nullptr) stream_->Wait(*ready);
    auto transfer = std::make_unique<NcclTransfer>(
        *this, queue_.emplace_back(std::make_shared<Request>(call, input, output)));
    Pump();
    return transfer;
  }

 private:
  struct Request {
    Collective call;
    const void* input = nullptr;
    void* output = nullptr;
    bool is_issued = false;
    std::shared_ptr<Event> completion;
  };

  // The host's part ends when NCCL has put the call on the stream.
  class NcclTransfer final : public Transfer {
   public:
    NcclTransfer(NcclTransport& transport, std::shared_ptr<Request> request)
        : transport_(transport), request_(std::move(request)) {}
    bool Advance() override {
      if (request_->completion == nullptr) transport_.Pump();
      return request_->completion != nullptr;
    }
    std::shared_ptr<Event> completion() const override { return request_->completion; }

   private:
    NcclTransport& transport_;
    std::shared_ptr<Request> request_;
  };

  // Whether the last call is still on its way. Throws if the communicator has failed.
  bool IsBusy(std::string_view action) const {
    ncclResult_t state = ncclSuccess;
    cuda::Check(nccl_.CommGetAsyncError(communicator_, &state), action);
    cuda::Check(state, action);
    return state == ncclInProgress;
  }

  bool MayHaveWork() const noexcept {
    try {
      return !queue_.empty() || (last_completion_ != nullptr && !last_completion_->Done());
    } catch (const Error&) {
      return true;
    }
  }

  void Pump() {
    Require(communicator_ != nullptr, ErrorKind::kRuntime, "this group's NCCL calls were aborted");
    const ContextScope on_device(context_);
    for (; !queue_.empty(); queue_.pop_front()) {
      auto& [call, input, output, is_issued, completion] = *queue_.front();
      if (!std::exchange(is_issued, true)) {
        if (call.kind == CollectiveKind::kAllToAll) {
          InGroup([&] { Exchange(call, input, output); });
        } else {
          cuda::Check(Enqueue(call, input, output), "start a collective");
        }
      }
      if (IsBusy("start a collective")) return;
      last_completion_ = completion = stream_->Record();
    }
  }

  // What is only moved goes as bytes, which serves every dtype.
  ncclResult_t Enqueue(const Collective& call, const void* input, void* output) const {
    const int64_t count = call.input_count();
    const int64_t bytes = count * ItemSize(call.dtype);
    CUstream stream = stream_->handle();
    if (call.kind == CollectiveKind::kBroadcast) {
      return nccl_.Broadcast(input, output, bytes, ncclUint8, call.peer, communicator_, stream);
    }
    if (call.kind == CollectiveKind::kAllGather) {
      return nccl_.AllGather(input, output, bytes, ncclUint8, communicator_, stream);
    }
    const std::optional<NcclReduction> reduction = ReductionOf(call);
    if (!reduction) return ncclInvalidArgument;
    const auto [type, op] = *reduction;
    if (call.kind == CollectiveKind::kAllReduce) {
      return nccl_.AllReduce(input, output, count, type, op, communicator_, stream);
    }
    return nccl_.ReduceScatter(input, output, count / size_, type, op, communicator_, stream);
  }

  // Both sides of a pair skip an empty part, since their counts have been compared.
  void Exchange(const Collective& call, const void* input, void* output) const {
    const auto* from = static_cast<const std::byte*>(input);
    auto* to = static_cast<std::byte*>(output);
    for (int peer = 0; peer < size_; ++peer) {
      if (const int64_t bytes = call.send_counts[peer] * ItemSize(call.dtype); bytes > 0) {
        cuda::Check(nccl_.Send(from, bytes, ncclUint8, peer, communicator_, stream_->handle()),
                    "send a part");
        from += bytes;
      }
      if (const int64_t bytes = call.receive_counts[peer] * ItemSize(call.dtype); bytes > 0) {
        cuda::Check(nccl_.Recv(to, bytes, ncclUint8, peer, communicator_, stream_->handle()),
                    "receive a part");
        to += bytes;
      }
    }
  }

  // Does nothing in a forked child, or once the driver has shut down.
  void End(ncclResult_t (*end)(ncclComm_t)) noexcept {
    ncclComm_t communicator = std::exchange(communicator_, nullptr);
    if (communicator == nullptr) return;
    if (const ContextScope on_device{context_, std::nothrow}) {
      const std::shared_lock no_capture(context_.capture_mutex());
      end(communicator);
    }
  }

  const NcclApi& nccl_;
  const Context& context_;
  std::shared_ptr<CudaStream> stream_;
  int size_;
  ncclComm_t communicator_ = nullptr;
  std::deque<std::shared_ptr<Request>> queue_;
  std::shared_ptr<Event> last_completion_;
};

}  // namespace

bool NcclTakes(const Collective& call) {
  return !call.is_point_to_point() && (!Reduces(call) || ReductionOf(call).has_value());
}

std::string NewNcclId() {
  ncclUniqueId id = {};
  Check(GetNccl().GetUniqueId(&id), "make an id");
  return {id.internal, sizeof(id.internal)};
}

std::unique_ptr<Transport> ConnectNccl(std::string_view id, int rank, int size, Device device) {
  ncclUniqueId native = {};
  Require(id.size() == sizeof(native.internal) && device.is_cuda(), ErrorKind::kInternal,
          "NCCL cannot connect ", device, " with an id of ", id.size(), " bytes");
  std::ranges::copy(id, native.internal);
  return std::make_unique<NcclTransport>(native, rank, size, device);
}

}  // namespace lamina::runtime::cuda
