#include "runtime/cpu/contraction/recurrence.h"
#include "runtime/cpu/library/lowering.h"

namespace lamina::runtime::cpu::library {

void AddRecurrence(StagedPlan& plan, const LibraryCall& call) {
  const bool is_gradient = call.op == LibraryOp::kRecurrenceGradient;
  const size_t operands = is_gradient ? 8 : 5;
  std::vector<Place> places;
  std::vector<Staged> results;
  places.reserve(call.tensors.size() + 1);
  for (size_t i = 0; i < call.tensors.size(); ++i) {
    const Tensor tensor = TensorOf(call, i);
    const Strided dense = RowMajor(tensor.layout.sizes);
    places.push_back(
        i < operands
            ? plan.Arrange(tensor, dense).place
            : results.emplace_back(plan, tensor, tensor.layout.SameAs(dense), dense).place);
  }
  const Dims& sizes = call.tensors[0].sizes;
  const contraction::Recurrence work(
      plan.kernels(), {call.recurrence, sizes[0], sizes[1], call.tensors[1].sizes[1], is_gradient},
      plan.threads());
  places.push_back(plan.Reserve(work.workspace_bytes()));
  const bool prepares = places[1].tensor == 1;
  const auto run = [work, prepares](StagedPlan::Addresses at, const LibraryPlan::Extras& extras) {
    work.Run(at, at.back(), prepares ? extras.prepared : nullptr);
  };
  plan.Add("recurrence", run, std::move(places));
  if (prepares) plan.NotePreparedWeights();
  for (const Staged& result : results) result.Deliver(plan);
}

}  // namespace lamina::runtime::cpu::library
