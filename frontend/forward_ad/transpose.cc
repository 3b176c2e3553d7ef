#include "frontend/forward_ad/transpose.h"

#include <ranges>

#include "frontend/autograd/op_node.h"
#include "frontend/dispatch/dispatch.h"
#include "frontend/modes.h"
#include "ir/ops/complex.h"
#include "ir/ops/creation.h"
#include "ir/ops/elementwise.h"

namespace lamina::frontend {
namespace {

class Transposer : public ir::Builder {
 public:
  explicit Transposer(std::string_view op_name) : op_name_(op_name) {}

  ir::Value Known(Tensor tensor) {
    const ir::TensorType type = tensor->type();
    return Add(type, {.tensor = std::move(tensor)});
  }
  ir::Value Unknown(const ir::TensorType& type) { return Add(type, {.is_linear = true}); }
  ir::Value Constant(Number value) override { return Known(WrapNumber(value, true)); }

  ir::Values Apply(const ir::OpDef& op, const ir::Values& operands,
                   const ir::Attrs& attrs) override {
    const bool is_linear = std::ranges::any_of(
        operands, [&](ir::Value operand) { return entries_[operand.id()].is_linear; });
    if (!is_linear || is_transposing_) return Compute(op, operands, attrs);
    const ir::Call call(*this, op, operands, attrs);
    if (op.kind == ir::OpKind::kComposite && op.gradient == nullptr) return op.expand(call);
    const ir::Types types = ir::Infer(call);
    const size_t differentiable = ir::CountDifferentiable(op, types);
    if (differentiable == 0) return Compute(op, operands, attrs);
    Require(op.gradient != nullptr, ErrorKind::kNotImplemented, op_name_,
            " has no forward derivative, because its gradient uses ", op.name, ", which has none");
    Step& step = steps_.emplace_back(&op, operands, attrs, differentiable);
    for (size_t i = 0; i < types.size(); ++i)
      step.results.push_back(Add(types[i], {.step = &step, .is_linear = i < differentiable}));
    return step.results;
  }

  // Adds `tangent` to what flows back from `value`.
  void Send(ir::Value value, ir::Value tangent) {
    if (!entries_[value.id()].is_linear) return;
    tangent = ConformGradient(tangent, value.type());
    const ir::Value sum = entries_[value.id()].tangent;
    entries_[value.id()].tangent = sum ? sum + tangent : tangent;
  }

  void Transpose(bool is_differentiated) {
    is_transposing_ = true;
    for (const Step& step : steps_ | std::views::reverse) {
      ir::Values grads;
      for (size_t i = 0; i < step.differentiable; ++i)
        grads.push_back(entries_[step.results[i].id()].tangent);
      if (std::ranges::none_of(grads, [](ir::Value grad) { return static_cast<bool>(grad); }))
        continue;
      NeedsGrad needs;
      for (const ir::Value operand : step.operands)
        needs.push_back(entries_[operand.id()].is_linear);
      const ir::Values found = ir::Gradients({{*this, *step.op, step.operands, step.attrs},
                                              {step.results, grads, needs, is_differentiated}});
      for (size_t i = 0; i < std::min(found.size(), needs.size()); ++i) {
        if (found[i]) Send(step.operands[i], found[i]);
      }
    }
  }

  // Null if nothing has reached it.
  Tensor TangentAt(ir::Value value) {
    const ir::Value tangent = entries_[value.id()].tangent;
    return tangent ? Evaluate(tangent) : nullptr;
  }

 private:
  struct Step {
    const ir::OpDef* op;
    ir::Values operands;
    ir::Attrs attrs;
    size_t differentiable;
    ir::Values results;
  };
  struct Entry {
    Tensor tensor;
    const Step* step = nullptr;
    bool is_linear = false;  // In the unknowns. Otherwise it does not depend on them.
    ir::Value tangent;
  };

  ir::Value Add(const ir::TensorType& type, Entry entry) {
    entries_.push_back(std::move(entry));
    return NewValue(type);
  }

  ir::Values Compute(const ir::OpDef& op, const ir::Values& operands, const ir::Attrs& attrs) {
    Tensors tensors;
    for (const ir::Value operand : operands) tensors.push_back(Evaluate(operand));
    ir::Values results;
    for (Tensor& result : frontend::Apply(op, std::move(tensors), attrs))
      results.push_back(Known(std::move(result)));
    return results;
  }

  // A rule rarely looks at a linear value, as to skip a gradient that is zero. It then sees the
  // value for unknowns of one.
  Tensor Evaluate(ir::Value value) {
    Entry& entry = entries_[value.id()];
    if (entry.tensor) return entry.tensor;
    if (entry.step == nullptr) return entry.tensor = Evaluate(ir::Full(*this, value.type(), 1));
    const Step& step = *entry.step;
    const ir::Values computed = Compute(*step.op, step.operands, step.attrs);
    for (size_t i = 0; i < computed.size(); ++i)
      entries_[step.results[i].id()].tensor = Evaluate(computed[i]);
    return entry.tensor;
  }

  std::string_view op_name_;
  std::deque<Entry> entries_;
  std::deque<Step> steps_;
  bool is_transposing_ = false;
};

}  // namespace

Tensors TransposeGradient(const OpForm& form, const Tensors& operands, const Tensors& results,
                          const Tensors& tangents) {
  Transposer transposer(form.op->name);
  ir::Values inputs;
  NeedsGrad needs;
  for (size_t i = 0; i < operands.size(); ++i) {
    inputs.push_back(transposer.Known(operands[i]));
    needs.push_back(tangents[i] != nullptr);
  }
  ir::Values outputs;
  for (const Tensor& result : results) outputs.push_back(transposer.Known(result));
  ir::Values unknowns(ir::CountDifferentiable(*form.op, form.result_types));
  for (size_t i = 0; i < unknowns.size(); ++i) unknowns[i] = transposer.Unknown(outputs[i].type());

  const bool is_differentiated = IsDifferentiating();
  const ir::Values grads = ir::Gradients(
      {{transposer, *form.op, inputs, form.attrs}, {outputs, unknowns, needs, is_differentiated}});
  for (size_t i = 0; i < std::min(grads.size(), needs.size()); ++i) {
    if (needs[i] && grads[i])
      transposer.Send(ConformGradient(grads[i], inputs[i].type()), transposer.Known(tangents[i]));
  }
  transposer.Transpose(is_differentiated);
  Tensors found;
  for (const ir::Value unknown : unknowns) found.push_back(transposer.TangentAt(unknown));
  return found;
}

}  // namespace lamina::frontend
