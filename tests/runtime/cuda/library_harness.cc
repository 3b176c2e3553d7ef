#include "tests/runtime/cuda/library_harness.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <functional>
#include <random>

namespace lamina::runtime::cuda {
namespace {

int64_t OffsetOf(const TensorLayout& layout, const Dims& index) {
  int64_t offset = 0;
  for (size_t i = 0; i < index.size(); ++i) offset += index[i] * layout.strides[i];
  return offset;
}

int64_t MemoryLength(const TensorLayout& layout) {
  Dims last = layout.sizes;
  for (int64_t& index : last) --index;
  return OffsetOf(layout, last) + 1;
}

void ForEachIndex(const Dims& sizes, const std::function<void(const Dims&)>& visit) {
  for (Dims index(sizes.size(), 0);;) {
    visit(index);
    size_t i = sizes.size();
    while (i > 0 && ++index[i - 1] == sizes[i - 1]) index[--i] = 0;
    if (i == 0) return;
  }
}

// Values must be exact in bfloat16.
uint64_t Encode(DType dtype, double value) {
  if (dtype == DType::kFloat64) return std::bit_cast<uint64_t>(value);
  if (dtype == DType::kFloat16) return std::bit_cast<uint16_t>(static_cast<_Float16>(value));
  return std::bit_cast<uint32_t>(static_cast<float>(value)) >> (dtype == DType::kFloat32 ? 0 : 16);
}

double Decode(DType dtype, uint64_t bits) {
  if (dtype == DType::kFloat64) return std::bit_cast<double>(bits);
  if (dtype == DType::kFloat16) return std::bit_cast<_Float16>(static_cast<uint16_t>(bits));
  return std::bit_cast<float>(static_cast<uint32_t>(bits << (dtype == DType::kFloat32 ? 0 : 16)));
}

Values MatmulByLoops(const LibraryCall& call, const std::vector<Values>& in) {
  const auto& layouts = call.tensors;
  Values result(MemoryLength(layouts.back()));
  ForEachIndex(layouts.back().sizes, [&](const Dims& index) {
    double sum = in.size() == 3 ? in[2][index.back() * layouts[2].strides[0]] : 0;
    Dims a = index;
    Dims b = index;
    for (int64_t p = 0; p < layouts[0].sizes.back(); ++p) {
      a.back() = b[b.size() - 2] = p;
      sum += in[0][OffsetOf(layouts[0], a)] * in[1][OffsetOf(layouts[1], b)];
    }
    result[OffsetOf(layouts.back(), index)] = sum;
  });
  return result;
}

// Each (x, w, y) that meet add the product of the two operands to the result.
Values ConvolutionByLoops(const LibraryCall& call, const std::vector<Values>& in) {
  using Roles = std::array<size_t, 3>;
  const auto [x, w, y] = call.op == LibraryOp::kConvolution                ? Roles{0, 1, in.size()}
                         : call.op == LibraryOp::kConvolutionInputGradient ? Roles{2, 1, 0}
                                                                           : Roles{1, 2, 0};
  const auto& layouts = call.tensors;
  const ConvolutionGeometry& geometry = call.geometry;
  Dims taps = layouts[w].sizes;
  const int64_t group_outputs = std::exchange(taps[0], 1) / geometry.groups;
  Values result(MemoryLength(layouts.back()));
  std::vector<Dims> at(layouts.size());
  ForEachIndex(layouts[y].sizes, [&](const Dims& place) {
    if (in.size() == 3)
      result[OffsetOf(layouts[y], place)] = in[2][place[1] * layouts[2].strides[0]];
    ForEachIndex(taps, [&](const Dims& tap) {
      at[y] = place;
      at[w] = tap;
      at[w][0] = place[1];
      at[x] = {place[0], (place[1] / group_outputs * taps[1]) + tap[1]};
      for (size_t i = 2; i < place.size(); ++i) {
        at[x].push_back((place[i] * geometry.strides[i - 2]) +
                        (tap[i] * geometry.dilations[i - 2]) - geometry.padding[i - 2]);
        if (at[x][i] < 0 || at[x][i] >= layouts[x].sizes[i]) return;
      }
      result[OffsetOf(layouts.back(), at.back())] +=
          in[0][OffsetOf(layouts[0], at[0])] * in[1][OffsetOf(layouts[1], at[1])];
    });
  });
  return result;
}

}  // namespace

Values RunOnDevice(const LibraryCall& call, const std::vector<Values>& operands,
                   RunOptions options) {
  Backend& backend = GetBackend(options.device);
  const std::shared_ptr<const LibraryPlan> plan = backend.Prepare(call);
  Require(plan != nullptr, ErrorKind::kInternal, WhyRefused(options.device, call));
  const DType dtype = call.tensors[0].dtype;
  const int64_t item = ItemSize(dtype);
  std::vector<std::unique_ptr<DeviceMemory>> memory;
  std::vector<void*> addresses;
  for (size_t i = 0; i < call.tensors.size(); ++i) {
    std::vector<uint8_t> bytes((options.offset + MemoryLength(call.tensors[i])) * item, 0xff);
    for (size_t j = 0; i < operands.size() && j < operands[i].size(); ++j) {
      const uint64_t bits = Encode(dtype, operands[i][j]);
      std::memcpy(&bytes[(options.offset + j) * item], &bits, item);
    }
    memory.push_back(std::make_unique<DeviceMemory>(bytes, options.device));
    addresses.push_back(static_cast<char*>(memory.back()->data()) + (options.offset * item));
  }
  const DeviceMemory workspace(plan->workspace_bytes(), options.device);
  plan->Run(addresses, workspace.data(), backend.CurrentStream());

  const std::vector<uint8_t> bytes = memory.back()->Read<uint8_t>();
  Values result;
  for (size_t at = options.offset * item; at < bytes.size(); at += item) {
    uint64_t bits = 0;
    std::memcpy(&bits, &bytes[at], item);
    result.push_back(Decode(dtype, bits));
  }
  return result;
}

void ExpectMatchesLoops(const LibraryCall& call, RunOptions options) {
  std::mt19937 random(7);
  std::vector<Values> operands;
  for (size_t i = 0; i + 1 < call.tensors.size(); ++i) {
    Values& values = operands.emplace_back(MemoryLength(call.tensors[i]));
    for (double& value : values) value = static_cast<double>(random() % 7) - 3;
  }
  const Values expected = call.op == LibraryOp::kMatmul ? MatmulByLoops(call, operands)
                                                        : ConvolutionByLoops(call, operands);
  EXPECT_EQ(RunOnDevice(call, operands, options), expected) << ToString(call);
}

}  // namespace lamina::runtime::cuda
