// The layer of dispatch that gives results their history, while grad mode is on.
#include "frontend/autograd/history.h"
#include "frontend/autograd/op_node.h"
#include "frontend/dispatch/results.h"

namespace lamina::frontend {
namespace {

void AutogradLayer(OpCall& call) {
  const ir::OpDef& op = call.op;
  NeedsGrad needs;
  for (const Tensor& operand : call.operands) needs.push_back(RequiresGrad(operand));
  call.resolution = Resolve(op, call.operands, call.attrs, call.out, needs);
  const OpForm& form = call.resolution->form;
  const bool is_differentiable = needs.contains(true) && !form.result_types.empty() &&
                                 IsFloatOrComplex(form.result_types.front().dtype);
  const bool has_node = is_differentiable && op.gradient != nullptr;

  if (const Tensor& out = call.out) {
    const bool changes_history = is_differentiable || RequiresGrad(out);
    // Whether it may be written to depends on which tensor it turns out to be.
    if (changes_history || out->storage->may_be_frozen()) MaterializeChoices(*out);
    // A view from `no_grad` has no history of its own, but its base may have one.
    if (changes_history || (out->is_frozen_view && out->base && RequiresGrad(out->base)))
      RequireWritable(out);
    if (changes_history && !(has_node && FitsOut(call))) return ApplyThenCopy(call);
  }
  if (!has_node) {
    const bool follows_parts = is_differentiable && op.kind == ir::OpKind::kComposite;
    return follows_parts ? ApplyAsParts(call) : call.PassOn();
  }

  FindTargets(op, call.operands, call.out, form.result_types.size(), call.results);
  for (const int64_t i : call.resolution->overwritten) MaterializeChoices(*call.results[i]);
  const auto node = std::make_shared<OpNode>(std::shared_ptr<const OpForm>(call.resolution, &form),
                                             call.operands, call.results);
  call.PassOn();
  node->AttachResults(call.results);
}

void TrackView(const Tensor& view, const Tensor& source, std::shared_ptr<const OpForm> form) {
  if (!form) return SetViewHistory(view, StridedViewNode(source, view->dtype(), view->geometry));
  SetViewHistory(view, std::make_shared<OpNode>(std::move(form), std::span(&source, 1)));
}

[[maybe_unused]] const bool kIsInstalled = [] {
  InstallLayer(Layer::kAutograd, AutogradLayer);
  track_view = TrackView;
  return true;
}();

}  // namespace
}  // namespace lamina::frontend
