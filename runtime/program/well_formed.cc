#include "runtime/program/well_formed.h"

#include <algorithm>
#include <variant>

namespace lamina::runtime {
namespace {

bool IsBelow(int index, size_t count) { return index >= 0 && static_cast<size_t>(index) < count; }

// Each call says whether all that its argument names exists.
struct Exists {
  const Plan& plan;
  size_t number_count;

  bool operator()(const Address& address) const {
    return IsBelow(address.buffer, plan.buffers.size());
  }
  bool operator()(const TensorRef& tensor) const {
    return (*this)(tensor.address) && tensor.sizes.size() == tensor.strides.size();
  }
  bool operator()(const KernelStep& step) const {
    const auto is_number = [&](int number) { return IsBelow(number, number_count); };
    const auto is_buffer = [&](int index) { return IsBelow(index, step.buffers.size()); };
    return std::ranges::all_of(step.written, is_buffer) &&
           std::ranges::all_of(step.buffers, *this) && std::ranges::all_of(step.numbers, is_number);
  }
  bool operator()(const LibraryStep& step) const {
    constexpr int kFewestOperands = 2;
    return step.result_count > 0 &&
           std::ssize(step.tensors) - step.result_count >= kFewestOperands &&
           std::ranges::all_of(step.tensors, *this);
  }
  bool operator()(const CopyStep& step) const { return (*this)(step.to) && (*this)(step.from); }
  bool operator()(const JumpStep& step) const {
    return IsBelow(step.target, plan.steps.size() + 1) && (!step.unless || (*this)(*step.unless));
  }
  // The other steps are never stored.
  bool operator()(const HostStep& /*step*/) const { return true; }
  bool operator()(const CollectiveStep& /*step*/) const { return true; }
  bool operator()(const GroupStep& /*step*/) const { return true; }
};

}  // namespace

bool IsWellFormed(const Plan& plan, size_t number_count) {
  const auto is_sound = [&](const Step& step) {
    return std::visit(Exists{plan, number_count}, step.work);
  };
  const auto overlaps_externals = [&](const Buffer& buffer) {
    return std::ranges::all_of(buffer.overlaps,
                               [&](int input) { return IsBelow(input, plan.external_count); });
  };
  return IsBelow(plan.external_count, plan.buffers.size() + 1) &&
         std::ranges::all_of(plan.buffers, overlaps_externals) &&
         std::ranges::all_of(plan.steps, is_sound);
}

}  // namespace lamina::runtime
