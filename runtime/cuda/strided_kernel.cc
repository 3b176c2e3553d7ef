#include "runtime/cuda/strided_kernel.h"

#include <algorithm>
#include <limits>
#include <map>
#include <mutex>

#include "runtime/cuda/layouts.h"
#include "runtime/cuda/refusal.h"

namespace lamina::runtime::cuda {
namespace {

constexpr int kThreads = 256;

// Leaves %to at this thread's element, and its index in %rest.
constexpr std::string_view kPrologue = R"(
  .reg .pred %past;
  .reg .b16 %half;
  .reg .b32 %rest, %size, %index, %outer, %a32, %b32;
  .reg .b64 %to, %from, %word, %wide, %a64, %b64;
  mov.u32 %outer, %ctaid.x;
  mov.u32 %size, %ntid.x;
  mov.u32 %index, %tid.x;
  mad.lo.u32 %rest, %outer, %size, %index;
  ld.param.u64 %word, [count];
  cvt.u32.u64 %size, %word;
  setp.ge.u32 %past, %rest, %size;
  @%past bra done;
  ld.param.u64 %to, [to];
  ld.param.u64 %from, [from];
  cvta.to.global.u64 %to, %to;
  cvta.to.global.u64 %from, %from;
)";

// From %a32 to %half, with ties to even. Only sm_80 and later have an instruction for it.
constexpr std::string_view kRoundToBFloat16 = R"(  shr.u32 %index, %a32, 16;
  and.b32 %index, %index, 1;
  add.u32 %index, %index, 0x7fff;
  add.u32 %index, %index, %a32;
  shr.u32 %index, %index, 16;
  setp.nan.f32 %past, %a32, %a32;
  selp.b32 %index, 0x7fff, %index, %past;
  cvt.u16.u32 %half, %index;
)";

// Takes one dimension's index off %rest and moves %from along it.
std::string StepAlong(int dimension) {
  return Str("  ld.param.u64 %word, [size", dimension, R"(];
  cvt.u32.u64 %size, %word;
  rem.u32 %index, %rest, %size;
  div.u32 %rest, %rest, %size;
  cvt.u64.u32 %wide, %index;
  ld.param.u64 %word, [stride)",
             dimension, "];\n  mad.lo.u64 %from, %wide, %word, %from;\n");
}

std::string Transfer(StridedKernel::Op op, DType dtype) {
  const int64_t bits = 8 * ItemSize(dtype);
  const std::string stored = bits == 16 ? "%half" : Str("%a", bits);
  const std::string store = Str("  st.global.b", bits, " [%to], ", stored, ";\n");
  if (op == StridedKernel::Op::kCopy) {
    return Str("  ld.global.b", bits, " ", stored, ", [%from];\n", store);
  }
  if (!IsHalf(dtype)) {
    return Str("  ld.global.b", bits, " %a", bits, ", [%to];\n",    //
               "  ld.global.b", bits, " %b", bits, ", [%from];\n",  //
               "  add.f", bits, " %a", bits, ", %a", bits, ", %b", bits, ";\n", store);
  }
  const auto load = [&](std::string_view value, std::string_view address) {
    return Str("  ld.global.b16 %half, [", address, "];\n",
               dtype == DType::kFloat16
                   ? Str("  cvt.f32.f16 ", value, ", %half;\n")
                   : Str("  cvt.u32.u16 %index, %half;\n  shl.b32 ", value, ", %index, 16;\n"));
  };
  return Str(load("%a32", "%to"), load("%b32", "%from"), "  add.f32 %a32, %a32, %b32;\n",
             dtype == DType::kFloat16 ? "  cvt.rn.f16.f32 %half, %a32;\n" : kRoundToBFloat16,
             store);
}

// One image for each text, since a back end knows an image by its address.
std::shared_ptr<const KernelImage> ImageOf(const std::string& ptx) {
  static constinit std::mutex mutex;
  static auto* const images = new std::map<std::string, std::shared_ptr<const KernelImage>>;
  const std::scoped_lock lock(mutex);
  auto& image = (*images)[ptx];
  if (image == nullptr) {
    image = std::make_shared<KernelImage>(
        KernelImage{.kind = DeviceKind::kCuda, .code = ptx, .launches = {{.entry = "strided"}}});
  }
  return image;
}

}  // namespace

std::string StridedKernel::Ptx(Op op, DType dtype, int rank) {
  std::string parameters = ".param .u64 to, .param .u64 from, .param .u64 count";
  std::string steps;
  for (int i = 0; i < rank; ++i) {
    parameters += Str(", .param .u64 size", i, ", .param .u64 stride", i);
    steps += StepAlong(i);
  }
  // For the oldest GPU that generated kernels run on.
  return Str(".version 7.0\n.target sm_70\n.address_size 64\n", ".visible .entry strided(",
             parameters, ") {", kPrologue, "  mad.wide.u32 %to, %rest, ", ItemSize(dtype),
             ", %to;\n", steps, Transfer(op, dtype), "done:\n  ret;\n}\n");
}

StridedKernel::StridedKernel(Backend& backend, Op op, const TensorLayout& to,
                             const Dims& from_strides) {
  const int64_t count = ElementCount(to);
  if (count > std::numeric_limits<int32_t>::max()) {
    Refuse("a tensor of ", count, " elements is too large to rearrange");
  }
  Dims order;
  for (size_t i = 0; i < to.sizes.size(); ++i) {
    if (to.sizes[i] > 1) order.push_back(i);
  }
  std::ranges::sort(order, {}, [&](int64_t i) { return to.strides[i]; });

  words_ = {0, 0, static_cast<uint64_t>(count)};
  int rank = 0;
  for (const int64_t i : order) {
    const uint64_t stride = from_strides[i] * ItemSize(to.dtype);
    uint64_t& inner_size = words_[words_.size() - 2];
    if (rank > 0 && inner_size * words_.back() == stride) {
      inner_size *= to.sizes[i];
    } else {
      words_.push_back(to.sizes[i]);
      words_.push_back(stride);
      ++rank;
    }
  }
  kernel_ = backend.Load(ImageOf(Ptx(op, to.dtype, rank)));
  launch_ = {.grid = {(count + kThreads - 1) / kThreads, 1, 1}, .block = {kThreads, 1, 1}};
}

void StridedKernel::Run(void* to, const void* from, Stream& stream) const {
  SmallVector<uint64_t, 16> words = words_;
  words[0] = reinterpret_cast<uint64_t>(to);
  words[1] = reinterpret_cast<uint64_t>(from);
  kernel_->Run(launch_, {words.data(), words.size()}, stream);
}

}  // namespace lamina::runtime::cuda
