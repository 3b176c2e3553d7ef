#include "runtime/cpu/contraction/attention.h"
#include "runtime/cpu/library/lowering.h"

namespace lamina::runtime::cpu::library {
namespace {

using contraction::AttentionTensors;
using contraction::HeadTensor;
using Role = HeadTensor AttentionTensors::*;

struct Roles {
  std::vector<Role> all;  // Of each tensor of the call.
  size_t operands = 0;
};

Roles RolesOf(const LibraryCall& call) {
  using T = AttentionTensors;
  std::vector<Role> roles = {&T::query, &T::key, &T::value, &T::scale};
  if (call.attention.has_mask) roles.push_back(&T::mask);
  if (call.attention.has_dropout) roles.insert(roles.end(), {&T::seeds, &T::probability});
  const bool is_forward = call.op == LibraryOp::kAttention;
  if (!is_forward) roles.insert(roles.end(), {&T::output_gradient, &T::statistics, &T::deltas});
  const size_t operands = roles.size();
  if (is_forward) {
    roles.insert(roles.end(), {&T::output, &T::statistics});
  } else {
    roles.insert(roles.end(),
                 {&T::query_gradient, &T::key_gradient, &T::value_gradient, &T::mask_gradient});
  }
  roles.resize(call.tensors.size());
  return {roles, operands};
}

// A copy leaves out the heads and rows that only repeat, as most of a mask's do.
Tensor OperandOf(StagedPlan& plan, Tensor tensor) {
  if (tensor.layout.sizes.empty() || tensor.layout.HasContiguousRows()) return tensor;
  const Dims strides = tensor.layout.strides;
  for (size_t dim = 0; dim + 1 < strides.size(); ++dim) {
    if (strides[dim] == 0) tensor.layout.sizes[dim] = 1;
  }
  tensor = WithDenseRows(plan, tensor);
  for (size_t dim = 0; dim + 1 < strides.size(); ++dim) {
    if (strides[dim] == 0) tensor.layout.strides[dim] = 0;
  }
  return tensor;
}

template <typename Work>
void AddWork(StagedPlan& plan, const Work& work, const std::vector<Role>& roles,
             const std::vector<Tensor>& tensors) {
  AttentionTensors layouts;
  std::vector<Place> places;
  for (size_t i = 0; i < roles.size(); ++i) {
    const Tensor& tensor = tensors[i];
    places.push_back(tensor.place);
    if (!tensor.layout.sizes.empty())
      layouts.*roles[i] = {
          {nullptr, tensor.stride(2), tensor.format}, tensor.stride(0), tensor.stride(1)};
  }
  places.push_back(plan.Reserve(work.workspace_bytes()));
  const auto run = [work, roles, layouts](StagedPlan::Addresses at, const LibraryPlan::Extras&) {
    AttentionTensors located = layouts;
    for (size_t i = 0; i < roles.size(); ++i) (located.*roles[i]).lines.data = at[i];
    work.Run(located, at.back());
  };
  plan.Add("attention", run, std::move(places));
}

}  // namespace

void AddAttention(StagedPlan& plan, const LibraryCall& call) {
  const auto [roles, operands] = RolesOf(call);
  std::vector<Tensor> tensors;
  std::vector<Staged> results;
  tensors.reserve(roles.size());
  for (size_t i = 0; i < roles.size(); ++i) {
    const Tensor tensor = TensorOf(call, i);
    tensors.push_back(i < operands ? OperandOf(plan, tensor)
                                   : results.emplace_back(WithDenseResultRows(plan, tensor)));
  }
  const Dims& query = call.tensors[0].sizes;
  const Dims& value = call.tensors[2].sizes;
  const contraction::AttentionShape shape = {tensors[0].format, query[0], query[1],
                                             value[1],          query[2], value[2],
                                             query[3],          value[3], call.attention.is_causal};
  if (call.op == LibraryOp::kAttention) {
    AddWork(plan, contraction::Attention(plan.kernels(), shape, plan.threads()), roles, tensors);
  } else {
    AddWork(plan, contraction::AttentionGradient(plan.kernels(), shape, plan.threads()), roles,
            tensors);
  }
  for (const Staged& result : results) result.Deliver(plan);
}

}  // namespace lamina::runtime::cpu::library
