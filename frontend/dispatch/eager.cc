#include "frontend/dispatch/eager.h"

#include "frontend/graph/graph_cache.h"
#include "ir/ops/complex.h"
#include "runtime/base/counters.h"

namespace lamina::frontend {
namespace {

// Whether the op takes less time than handing the host's lock over and back.
bool IsBrief(const OpForm& form) {
  constexpr int64_t kWorthUnlocking = 1 << 14;
  int64_t elements = 0;
  for (const ir::Types* types : {&form.operand_types, &form.result_types}) {
    for (const ir::TensorType& type : *types) elements += Product(type.shape).value();
  }
  return elements < kWorthUnlocking && !form.op->has_effect;
}

enum class Overlap : uint8_t { kNone, kPartial, kSameElements };

// By address, since two storages may wrap one NumPy array.
Overlap OverlapOf(const TensorImpl& a, const TensorImpl& b) {
  if (a.is_number() || a.device() != b.device()) return Overlap::kNone;
  const auto end = [](const TensorImpl& tensor) {
    return tensor.data() + (tensor.geometry.span().value() * ItemSize(tensor.dtype()));
  };
  if (a.data() >= end(b) || b.data() >= end(a)) return Overlap::kNone;
  const bool is_same = a.data() == b.data() && a.dtype() == b.dtype() && a.sizes() == b.sizes() &&
                       ir::SameStrides(a.sizes(), a.geometry.strides, b.geometry.strides);
  return is_same ? Overlap::kSameElements : Overlap::kPartial;
}

Trace TraceOf(const Resolution& resolution, const Tensors& operands, const Tensors& results) {
  const OpForm& form = resolution.form;
  Trace trace;
  Trace::Op op{form.op, form.attrs};
  Tensors inputs;
  for (const Tensor& operand : operands) {
    if (operand->is_literal) {
      op.operands.push_back(trace.AddLiteral(operand->number));
    } else if (operand->number.is_complex()) {
      const ir::TensorType part = ir::TensorType::OfNumber(DType::kFloat64);
      const ValueIds parts = {trace.AddInput(part), trace.AddInput(part)};
      op.operands.push_back(trace.AddOp({&ir::kComplex, {}, parts}, {operand->type()}).front());
      inputs.insert(inputs.end(), 2, operand);
    } else {
      op.operands.push_back(trace.AddInput(operand->type(), operand->geometry.Layout()));
      inputs.push_back(operand);
    }
  }
  const ValueIds values = trace.AddOp(op, form.result_types);
  for (size_t i = 0; i < results.size(); ++i)
    trace.outputs.push_back({values[i], results[i]->geometry.Layout()});
  for (const int64_t i : resolution.overwritten) {
    ir::Overwrite& overwrite = trace.outputs[i].overwrite.emplace();
    for (int64_t input = 0; input < std::ssize(inputs); ++input) {
      const Overlap overlap = OverlapOf(*inputs[input], *results[i]);
      if (overlap != Overlap::kNone) overwrite.overlapping.push_back(input);
      if (overlap == Overlap::kSameElements && !overwrite.same) overwrite.same = input;
    }
  }
  return trace;
}

bool CallsLibrary(const runtime::Plan& plan) {
  return std::ranges::any_of(plan.steps, [](const runtime::Step& step) {
    return std::holds_alternative<runtime::LibraryStep>(step.work);
  });
}

std::shared_ptr<const runtime::Executable> ExecutableFor(Resolution& resolution,
                                                         const Tensors& operands,
                                                         const Tensors& results) {
  Digest overlaps;
  if (!resolution.overwritten.empty()) {
    KeyWriter key;
    for (const int64_t i : resolution.overwritten) {
      for (const Tensor& operand : operands)
        key.Add(static_cast<int64_t>(OverlapOf(*operand, *results[i])));
    }
    overlaps = key.Finish();
  }
  for (const Resolution::Compiled& compiled : resolution.compiled) {
    if (compiled.overlaps != overlaps) continue;
    // The resolution outlasts the op, so its own executable needs no counted reference.
    if (compiled.owner) return {std::shared_ptr<void>(), compiled.owner.get()};
    if (auto executable = compiled.executable.lock()) return executable;
  }
  Trace trace = TraceOf(resolution, operands, results);
  const CompiledTrace compiled_trace = FindOrCompile(trace, Dynamism::kAll);
  std::erase_if(resolution.compiled,
                [](const Resolution::Compiled& compiled) { return compiled.executable.expired(); });
  resolution.compiled.push_back(
      {overlaps, compiled_trace.executable,
       CallsLibrary(*compiled_trace.graph->code.plan) ? nullptr : compiled_trace.executable});
  return compiled_trace.executable;
}

std::vector<std::shared_ptr<runtime::PreparedWeights>> PreparedFor(
    const runtime::Executable& executable, const Tensors& operands, const Tensors& results) {
  std::vector<std::shared_ptr<runtime::PreparedWeights>> prepared;
  for (int position : executable.weights()) {
    const auto weight = std::ranges::find_if(
        operands, [&](const Tensor& it) { return !it->is_number() && position-- == 0; });
    const bool is_constant =
        weight != operands.end() && std::ranges::none_of(results, [&](const Tensor& result) {
          return result->storage == (*weight)->storage;
        });
    prepared.push_back(is_constant ? (*weight)->storage->Prepared() : nullptr);
  }
  return prepared;
}

}  // namespace

void RunEagerly(Resolution& resolution, const Tensors& operands, const Tensors& results) {
  const auto executable = ExecutableFor(resolution, operands, results);
  SmallVector<void*, 16> addresses;
  SmallVector<uint64_t, 16> numbers;
  for (const Tensors* tensors : {&operands, &results}) {
    for (const Tensor& tensor : *tensors) {
      if (tensor->is_literal) continue;
      if (tensor->is_number()) {
        numbers.push_back(tensor->number.bits());
        if (tensor->number.is_complex()) numbers.push_back(Number(tensor->number.imag()).bits());
      } else {
        addresses.push_back(tensor->data());
      }
    }
  }
  CountUnderLock(Counter::kEagerOps);
  if (!resolution.is_brief) resolution.is_brief = IsBrief(resolution.form);
  if (*resolution.is_brief) return executable->Run(addresses, numbers);
  // Another thread could free the memory meanwhile, by assigning to `.data`.
  std::vector<std::shared_ptr<Storage>> in_use;
  for (const Tensors* tensors : {&operands, &results}) {
    for (const Tensor& tensor : *tensors) in_use.push_back(tensor->storage);
  }
  const std::vector<std::shared_ptr<runtime::PreparedWeights>> prepared =
      PreparedFor(*executable, operands, results);
  const Unlocked unlocked;
  executable->Run(addresses, numbers, prepared);
}

}  // namespace lamina::frontend
