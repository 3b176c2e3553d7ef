#include "frontend/forward_ad/layer.h"

#include "frontend/dispatch/results.h"
#include "frontend/dispatch/tensor_builder.h"
#include "frontend/forward_ad/tangents.h"
#include "frontend/forward_ad/transpose.h"
#include "frontend/modes.h"
#include "ir/ops/creation.h"

namespace lamina::frontend {
namespace {

Tensors ApplyToTangents(const OpForm& form, Tensors operands, const Tensors& tangents) {
  TensorBuilder builder;
  for (int i = 0; i < std::ssize(operands) && i < form.op->linear_operands; ++i) {
    const ir::TensorType& type = form.operand_types[i];
    operands[i] = tangents[i] ? tangents[i]
                              : builder.Unwrap(type.is_number() ? builder.Constant(0)
                                                                : ir::Full(builder, type, 0));
  }
  return Apply(*form.op, std::move(operands), form.attrs);
}

}  // namespace

void ForwardAdLayer(OpCall& call) {
  const ir::OpDef& op = call.op;
  const auto has_tangent = [](const Tensor& tensor) { return tensor && HasTangent(*tensor); };
  if (!has_tangent(call.out) && std::ranges::none_of(call.operands, has_tangent))
    return call.PassOn();

  const std::shared_ptr<Resolution> resolution =
      Resolve(op, call.operands, call.attrs, call.out, NeedsGrad(call.operands.size()));
  const OpForm& form = resolution->form;
  call.resolution = resolution;
  const bool is_linear = op.linear_operands > 0;
  // A gradient may read the operands, so they have to outlast the op.
  if (call.out && !(is_linear && FitsOut(call))) return ApplyThenCopy(call);
  if (ir::CountDifferentiable(op, form.result_types) == 0) return call.PassOn();
  if (!is_linear && op.gradient == nullptr)
    return op.kind == ir::OpKind::kComposite ? ApplyAsParts(call) : call.PassOn();

  if (call.out) MaterializeChoices(*call.out);
  const Tensors operands = call.operands;
  const std::vector<DualLevel*> levels = OpenDualLevels();
  std::vector<Tensors> tangents(levels.size());
  for (size_t i = 0; i < levels.size(); ++i) {
    for (const Tensor& operand : operands) tangents[i].push_back(TangentOf(operand, *levels[i]));
  }
  call.PassOn();

  // From the outermost, since the rule at one level is differentiated by those around it.
  const Override no_autocast(CurrentModes().autocast, {});
  for (size_t i = 0; i < levels.size(); ++i) {
    const bool is_constant = std::ranges::count(tangents[i], nullptr) == std::ssize(operands);
    if (is_constant && !(call.out && TangentOf(call.out, *levels[i]))) continue;
    const Override outer(CurrentModes().dual_level, levels[i]->outer);
    const Tensors found = is_linear ? ApplyToTangents(form, operands, tangents[i])
                                    : TransposeGradient(form, operands, call.results, tangents[i]);
    for (size_t result = 0; result < found.size(); ++result) {
      if (found[result]) SetTangent(call.results[result], *levels[i], found[result]);
    }
  }
}

}  // namespace lamina::frontend
